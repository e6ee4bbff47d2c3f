//! Waits until the watches show a series of writes.

use std::{sync::Arc, time::Duration};

use windlass_object::{Key, ObjectId};

use super::{Effect, account::Written};
use crate::{
    Cache, Detail, Query,
    informer::{Feed, Role, State},
    object::ordinal,
};

const ASK_AGAIN_AFTER: Duration = Duration::from_secs(1);

/// In order, since an object must be seen to come before its absence says that it went.
pub(super) async fn with_all(cache: &Cache, writes: &[Arc<Written>]) {
    for written in writes {
        let (kind, namespace) = (written.id.gvk().group_kind(), written.id.key().namespace());
        for informer in cache.informers_of(kind, namespace) {
            with_one(cache, &informer.feed, written).await;
        }
    }
}

async fn with_one(cache: &Cache, feed: &Feed, written: &Written) {
    let filter = &feed.source.filter;
    let goal = match &written.effect {
        Effect::Nothing => None,
        Effect::Unknown => ask(cache, feed, &written.id).await,
        Effect::Removed(uid) => Some(Goal::Without(written.id.key().clone(), uid)),
        Effect::Stored { meta, .. } => match ordinal(meta.resource_version()) {
            None => None,
            Some(version) if !filter.labels.matches(meta.labels()) => {
                Some(Goal::NothingOlder(meta.key().clone(), version))
            }
            Some(version) if filter.fields.is_empty() => Some(Goal::Reach(version)),
            Some(version) if Goal::Reach(version).is_met(&feed.state.read()) => None,
            // Only the server knows whether a field selector matches.
            Some(_) => {
                let id = ObjectId::new(written.id.gvk().clone(), meta.key().clone());
                ask(cache, feed, &id).await
            }
        },
    };
    if let Some(goal) = goal {
        feed.until(|state| goal.is_met(state).then_some(())).await;
    }
}

enum Goal<'a> {
    /// The watch has come as far as this version.
    Reach(u64),
    /// The key is absent, or at this version or a later one.
    NothingOlder(Key, u64),
    /// The key is absent, or has another UID.
    Without(Key, &'a str),
}

impl Goal<'_> {
    fn is_met(&self, state: &State) -> bool {
        let never_will_be = (state.failure.as_ref()).is_some_and(|error| error.is_lasting());
        let held = |key| state.store.get(key).map(|object| object.meta());
        never_will_be
            || match (self, state.role) {
                (_, Role::Idle) => true,
                (_, Role::Starting) | (Self::Reach(_), Role::Unserved) => false,
                (Self::Reach(version), _) => state.version.is_none_or(|own| own >= *version),
                (Self::NothingOlder(key, version), _) => held(key)
                    .and_then(|meta| ordinal(meta.resource_version()))
                    .is_none_or(|own| own >= *version),
                (Self::Without(key, uid), _) => held(key).is_none_or(|meta| meta.uid() != *uid),
            }
    }
}

/// Asks the server what this watch should show at `id`, or in its namespace if it has no name.
async fn ask(cache: &Cache, feed: &Feed, id: &ObjectId) -> Option<Goal<'static>> {
    let key = id.key();
    let mut query = (Query::new(id.gvk().clone()))
        .namespaces(key.namespace())
        .detail(Detail::Metadata);
    query.filter = match key.name() {
        "" => feed.source.filter.clone(),
        name => feed.source.filter.clone().named(name),
    };
    let version_of = |object: &crate::Object| ordinal(object.meta().resource_version());
    loop {
        let held = feed.state.read().store.get(key).and_then(version_of);
        match cache.list_live(&query).await {
            Ok(live) => {
                let newest = live.iter().filter_map(version_of).max();
                let gone = || Some(Goal::NothingOlder(key.clone(), held?.checked_add(1)?));
                return newest.map(Goal::Reach).or_else(gone);
            }
            Err(error) if error.is_lasting() || error.is_no_such_kind() => return None,
            Err(_) => tokio::time::sleep(ASK_AGAIN_AFTER).await,
        }
    }
}
