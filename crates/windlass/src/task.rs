//! Work that is neither a controller nor a webhook.

use tokio_util::sync::CancellationToken;
use windlass_cache::{Cache, Fence};
use windlass_lease::Shards;

use crate::BoxError;

/// Runs `task` once for each term in which this replica holds the first shard.
pub(crate) async fn while_leading<F>(
    shards: Option<Shards>,
    cache: Cache,
    shutdown: CancellationToken,
    mut task: impl FnMut(CancellationToken, Fence) -> F,
) -> Result<(), BoxError>
where
    F: Future<Output = Result<(), BoxError>>,
{
    let Some(shards) = shards else {
        let open = CancellationToken::new();
        let _closes = open.drop_guard_ref();
        return task(shutdown, Fence::new(open.clone())).await;
    };
    while let Some(Some(claim)) = shutdown.run_until_cancelled(shards.wait_for(0)).await {
        let (draining, lost, validity) = (claim.draining(), claim.token(), claim.validity());
        let fence = Fence::new(claim.token()).valid_while(move || validity.is_valid());
        if draining
            .run_until_cancelled(cache.catch_up())
            .await
            .is_some()
        {
            let run = task(claim.draining(), fence);
            lost.run_until_cancelled(run).await.transpose()?;
        }
        drop(claim);
        draining.cancelled().await;
    }
    Ok(())
}
