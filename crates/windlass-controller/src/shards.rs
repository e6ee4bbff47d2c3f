//! Takes over the keys of each shard that is gained, and frees those of each that is lost.

use std::{collections::BTreeMap, iter, sync::Arc};

use futures::FutureExt;
use windlass_cache::ShardHold;
use windlass_lease::{Change, Shards};

use crate::{Wake, handle::Shared};

/// One time that this replica holds a shard. The cache keeps the shard's objects while a clone lives.
#[derive(Clone)]
pub(crate) struct Term {
    pub(crate) number: u64,
    _hold: Option<Arc<ShardHold>>,
}

pub(crate) async fn follow_shards(shared: Arc<Shared>, shards: Shards) {
    let mut changes = shards.changes();
    while let Some(first) = changes.next().await {
        // Shards that come together share one catch-up.
        let ready = iter::from_fn(|| changes.next().now_or_never().flatten());
        let mut gained = BTreeMap::new();
        for change in iter::once(first).chain(ready) {
            match change {
                Change::Gained(shard) => gained.extend(shards.term(shard).map(|it| (shard, it))),
                Change::Lost(shard) => {
                    gained.remove(&shard);
                    free(&shared, shard);
                }
            }
        }
        if !gained.is_empty() {
            take_over(&shared, gained).await;
        }
    }
}

/// A standby's watches may lag, and acting on an old spec would undo the former holder's work.
async fn take_over(shared: &Shared, numbers: BTreeMap<u32, u64>) {
    let term = |(&shard, &number)| {
        let _hold = (shared.settings.query.share()).map(|it| Arc::new(it.hold(shard)));
        (shard, Term { number, _hold })
    };
    let terms = Vec::from_iter(numbers.iter().map(term));
    shared.settings.cache.catch_up().await;
    shared.terms.write().extend(terms);
    shared.wake_all(&Wake::ShardGained, |key| {
        numbers.contains_key(&shared.shard(key))
    });
}

fn free(shared: &Shared, shard: u32) {
    // Dropped outside the lock, since that may empty views.
    let _term = shared.terms.write().remove(&shard);
    #[expect(clippy::disallowed_methods, reason = "they are sorted below")]
    let mut keys = Vec::from_iter(shared.records.iter().map(|it| it.key().clone()));
    keys.retain(|key| shared.shard(key) == shard);
    keys.sort();
    let stays_cached = shared.settings.query.share().is_none();
    for key in &keys {
        if stays_cached && let Some(owner) = shared.primary.get(key) {
            shared.actuator.warm(&owner);
        }
        shared.retire(key);
    }
}
