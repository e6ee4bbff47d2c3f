//! Waits until the watches show a series of writes.

use std::{sync::Arc, time::Duration};

use futures::future::BoxFuture;
use windlass_object::{Key, ObjectId};

use super::{Effect, account::Written};
use crate::{
    Cache, Detail, Query,
    informer::{Feed, Informer, Role, State},
    object::ordinal,
};

const ASK_AGAIN_AFTER: Duration = Duration::from_secs(1);

/// In order, since an object must be seen to come before its absence says that it went.
pub(super) async fn wait_for_all(cache: &Cache, writes: &[Arc<Written>], patience: Duration) {
    for written in writes {
        for informer in informers(cache, written) {
            let feed = &informer.feed;
            let shown = wait_for_one(cache, feed, written);
            if tokio::time::timeout(patience, shown).await.is_err() {
                let object = &written.id;
                tracing::warn!(%object, ?patience, "a watch has not shown our write; listing afresh");
                feed.demand_list(written.ended);
                feed.until(|state| needs_no_wait(state, written).then_some(()))
                    .await;
            }
        }
    }
}

/// Whether the watches are known to show these writes, without a question to the server.
pub(super) fn are_shown(cache: &Cache, writes: &[Arc<Written>]) -> bool {
    writes.iter().all(|written| {
        informers(cache, written).iter().all(|informer| {
            let state = informer.feed.state.read();
            needs_no_wait(&state, written)
                || goal(&informer.feed, written).is_some_and(|goal| goal.is_met(&state))
        })
    })
}

fn informers(cache: &Cache, written: &Written) -> Vec<Arc<Informer>> {
    cache.informers_of(written.id.gvk().group_kind(), written.id.key().namespace())
}

/// A list that began after the write shows it, even if versions have gone back since. A watch that
/// is refused never will, and its reads count as unsynced.
fn needs_no_wait(state: &State, written: &Written) -> bool {
    state.current_as_of > written.ended || state.role == Role::Idle || state.is_refused()
}

fn wait_for_one<'a>(cache: &'a Cache, feed: &'a Feed, written: &'a Written) -> BoxFuture<'a, ()> {
    Box::pin(async move {
        if needs_no_wait(&feed.state.read(), written) {
            return;
        }
        let has_fields = !feed.source.filter.fields.is_empty();
        let goal = match (goal(feed, written), &written.effect) {
            // Only the server knows whether a field selector matches.
            (Some(goal @ Goal::Reach(_)), Effect::Stored { meta, .. })
                if has_fields && !goal.is_met(&feed.state.read()) =>
            {
                let id = ObjectId::new(written.id.gvk().clone(), meta.key().clone());
                ask(cache, feed, &id).await
            }
            (Some(goal), _) => goal,
            (None, _) => ask(cache, feed, &written.id).await,
        };
        feed.until(|state| (needs_no_wait(state, written) || goal.is_met(state)).then_some(()))
            .await;
    })
}

/// What shows the write in this watch, or none if its effect is unknown.
fn goal<'a>(feed: &Feed, written: &'a Written) -> Option<Goal<'a>> {
    Some(match &written.effect {
        Effect::Unknown => return None,
        Effect::Nothing => Goal::Nothing,
        Effect::Removed(uid) => Goal::Without(written.id.key().clone(), uid),
        Effect::Stored { meta, .. } => match ordinal(meta.resource_version()) {
            None => Goal::Nothing,
            Some(version) if feed.source.filter.labels.matches(meta.labels()) => {
                Goal::Reach(version)
            }
            Some(version) => Goal::NothingOlder(meta.key().clone(), version),
        },
    })
}

enum Goal<'a> {
    Nothing,
    /// The watch has come as far as this version.
    Reach(u64),
    /// The key is absent, or at this version or a later one.
    NothingOlder(Key, u64),
    /// The key is absent, or has another UID.
    Without(Key, &'a str),
}

impl Goal<'_> {
    fn is_met(&self, state: &State) -> bool {
        let held = |key| state.store.get(key).map(|object| object.meta());
        match (self, state.role) {
            (Self::Nothing, _) => true,
            // Its versions may be from before a restore.
            _ if state.is_stale() => false,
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
async fn ask(cache: &Cache, feed: &Feed, id: &ObjectId) -> Goal<'static> {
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
                return newest
                    .map(Goal::Reach)
                    .or_else(gone)
                    .unwrap_or(Goal::Nothing);
            }
            Err(error) if error.is_permanent() || error.is_no_such_kind() => return Goal::Nothing,
            Err(_) => tokio::time::sleep(ASK_AGAIN_AFTER).await,
        }
    }
}
