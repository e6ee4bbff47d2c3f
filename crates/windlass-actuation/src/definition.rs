//! Waits for a CustomResourceDefinition to take effect.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use serde_json::Value;
use windlass_cache::{Cache, Object};
use windlass_plan::served_kinds;
use windlass_status::Readiness;

use crate::error::Error;

const PATIENCE: Duration = Duration::from_secs(30);
const PAUSES: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(50))
    .with_max_delay(Duration::from_secs(1))
    .without_max_times()
    .with_total_delay(Some(PATIENCE));

/// Waits until a definition is established and discovery lists its kinds.
pub(crate) async fn await_served(cache: &Cache, mut definition: Object) -> Result<Object, Error> {
    let mut pauses = PAUSES.build();
    loop {
        let Some(lack) = lack(cache, &definition.decode()?).await else {
            return Ok(definition);
        };
        let Some(pause) = pauses.next() else {
            return Err(Error::other(format!(
                "not served after {PATIENCE:?}: {lack}"
            )));
        };
        tokio::time::sleep(pause).await;
        let live = cache.read_live(&definition.id()).await?;
        definition = live.ok_or_else(|| Error::other("it was deleted before it was served"))?;
    }
}

async fn lack(cache: &Cache, definition: &Value) -> Option<String> {
    if let Readiness::Waiting(why) | Readiness::Failed(why) = Readiness::of(definition) {
        return Some(why);
    }
    for (gvk, _) in served_kinds(definition) {
        if let Err(error) = cache.mapper().mapping(&gvk).await {
            cache.mapper().invalidate(&gvk);
            return Some(error.to_string());
        }
    }
    None
}
