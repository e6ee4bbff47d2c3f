//! The part of a kind's objects that one replica keeps.

use std::{
    collections::BTreeMap,
    fmt,
    hash::{Hash, Hasher},
    panic::{RefUnwindSafe, UnwindSafe},
    sync::{Arc, Weak},
};

use parking_lot::RwLock;
use windlass_object::{Key, Meta};

use crate::{Cache, cache::Upstream, informer::Informer};

/// The shards whose objects a replica keeps. Clones share them.
///
/// A watch [`within`](crate::Query::within) it drops every other object as it arrives. The server
/// still sends those, since it cannot select by a hash.
#[derive(Clone)]
pub struct Share(Arc<Shards>);

struct Shards {
    upstream: Weak<Upstream>,
    shard_of: Box<dyn Fn(&Key) -> u32 + Send + Sync>,
    /// How many holds each shard has.
    holds: RwLock<BTreeMap<u32, usize>>,
}

/// Keeps a shard in its [`Share`]. When the last one is dropped, the shard's objects leave each view,
/// which subscribers hear as deletes.
#[must_use = "the shard is let go when this is dropped"]
pub struct ShardHold {
    share: Share,
    shard: u32,
}

/// A share, and how the objects of one query come to belong to it. Each is equal only to its clones.
#[derive(Clone)]
pub(crate) struct Membership {
    pub(crate) share: Share,
    keys_of: Arc<KeysOf>,
}

type KeysOf = dyn Fn(&Meta) -> Vec<Key> + Send + Sync;

impl Share {
    /// A share with no shard yet, for the watches of `cache`.
    pub fn new(cache: &Cache, shard_of: impl Fn(&Key) -> u32 + Send + Sync + 'static) -> Self {
        Self(Arc::new(Shards {
            upstream: Arc::downgrade(cache.upstream()),
            shard_of: Box::new(shard_of),
            holds: RwLock::default(),
        }))
    }

    /// Adds a shard. If it is new, the share's watches are not [`synced`](crate::View::synced) until
    /// they have listed again.
    pub fn hold(&self, shard: u32) -> ShardHold {
        let mut holds = self.0.holds.write();
        let count = holds.entry(shard).or_default();
        *count += 1;
        let is_new = *count == 1;
        drop(holds);
        if let Some(upstream) = self.0.upstream.upgrade().filter(|_| is_new) {
            let now = upstream.now();
            (self.informers(&upstream)).for_each(|it| it.feed.demand_list(now));
        }
        let share = self.clone();
        ShardHold { share, shard }
    }

    fn informers(&self, upstream: &Upstream) -> impl Iterator<Item = Arc<Informer>> {
        upstream.informers().into_iter().filter(|informer| {
            let membership = informer.feed.source.filter.membership.as_ref();
            membership.is_some_and(|it| Arc::ptr_eq(&it.share.0, &self.0))
        })
    }
}

impl Drop for ShardHold {
    fn drop(&mut self) {
        let mut holds = self.share.0.holds.write();
        match holds.get_mut(&self.shard) {
            Some(count @ 2..) => return *count -= 1,
            _ => holds.remove(&self.shard),
        };
        drop(holds);
        let Some(upstream) = self.share.0.upstream.upgrade() else {
            return;
        };
        for informer in self.share.informers(&upstream) {
            let filter = &informer.feed.source.filter;
            (informer.feed).update(|state| state.retain(|meta| filter.keeps(meta)));
        }
    }
}

impl Membership {
    pub(crate) fn new(
        share: &Share,
        keys_of: impl Fn(&Meta) -> Vec<Key> + Send + Sync + 'static,
    ) -> Self {
        let (share, keys_of) = (share.clone(), Arc::new(keys_of));
        Self { share, keys_of }
    }

    pub(crate) fn includes(&self, object: &Meta) -> bool {
        let (keys, shards) = ((self.keys_of)(object), &self.share.0);
        let holds = shards.holds.read();
        let is_held = |key| holds.contains_key(&(shards.shard_of)(key));
        !holds.is_empty() && (keys.is_empty() || keys.iter().any(is_held))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.share.0.holds.read().is_empty()
    }
}

impl PartialEq for Membership {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.keys_of, &other.keys_of)
    }
}

impl Eq for Membership {}

// Its functions only map keys, and no user's code runs while the holds change. A query stays unwind-safe so.
impl UnwindSafe for Membership {}
impl RefUnwindSafe for Membership {}

impl Hash for Membership {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        Arc::as_ptr(&self.keys_of).addr().hash(hasher);
    }
}

impl fmt::Debug for Membership {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.share.fmt(f)
    }
}

impl fmt::Debug for Share {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Share({:?})", self.0.holds.read().keys())
    }
}

impl fmt::Debug for ShardHold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ShardHold({})", self.shard)
    }
}

#[cfg(test)]
mod tests {
    use std::panic::catch_unwind;

    use windlass_object::Gvk;

    use crate::Query;

    #[test]
    fn a_query_can_cross_an_unwind_boundary() {
        let query = Query::new(Gvk::new("", "v1", "Pod"));
        assert_eq!(catch_unwind(|| query.clone()).unwrap(), query);
    }
}
