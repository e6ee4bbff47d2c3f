//! Takes over the keys of each shard that is gained, and frees those of each that is lost.

use std::{collections::BTreeMap, iter, sync::Arc};

use futures::FutureExt;
use windlass_lease::{Change, Shards};

use crate::{Wake, handle::Shared};

pub(crate) async fn follow_shards(shared: Arc<Shared>, shards: Shards) {
    let mut changes = shards.changes();
    while let Some(first) = changes.next().await {
        // Shards that come together share one catch-up.
        let ready = iter::from_fn(|| changes.next().now_or_never().flatten());
        let mut gained = BTreeMap::new();
        for change in iter::once(first).chain(ready) {
            match change {
                Change::Gained(shard) => gained.extend(shards.term(shard).map(|it| (shard, it))),
                Change::Lost(shard) => free(&shared, shard),
            }
        }
        if !gained.is_empty() {
            take_over(&shared, gained).await;
        }
    }
}

/// A standby's watches may lag, and acting on an old spec would undo the former holder's work.
async fn take_over(shared: &Shared, terms: BTreeMap<u32, u64>) {
    shared.settings.cache.catch_up().await;
    shared.terms.write().extend(&terms);
    shared.wake_all(&Wake::ShardGained, |key| {
        terms.contains_key(&shared.shard(key))
    });
}

fn free(shared: &Shared, shard: u32) {
    #[expect(clippy::disallowed_methods, reason = "they are sorted below")]
    let mut keys = Vec::from_iter(shared.records.iter().map(|it| it.key().clone()));
    keys.retain(|key| shared.shard(key) == shard);
    keys.sort();
    for key in &keys {
        shared
            .primary
            .get(key)
            .inspect(|it| shared.actuator.warm(it));
        shared.retire(key);
    }
}
