//! Compares a store with the server, since a watch that lags looks like one with nothing to say.

use std::{collections::BTreeSet, time::Duration};

use windlass_object::Key;

use super::{Feed, Moment, Role, State};
use crate::{
    Detail, Object,
    cache::Upstream,
    list::List,
    object::{Raw, ordinal},
};

/// How long a watch has to bring what it lacks, before it is replaced by a list.
const LAG_ALLOWED: Duration = Duration::from_secs(1);

/// Returns when the store shows all that came before `since`, or is marked stale and is failing.
pub(crate) async fn verify(upstream: &Upstream, feed: &Feed, since: Moment) {
    let _turn = feed.verifying.lock().await;
    feed.listed_or_failing().await;
    let is_current = |state: &State| state.current_as_of > since || state.role == Role::Idle;
    if is_current(&feed.state.read()) {
        return;
    }
    let began = upstream.now();
    match matches_server(upstream, feed).await {
        Some(()) => feed.update(|state| state.current_as_of = state.current_as_of.max(began)),
        None => feed.demand_list(since),
    }
    feed.until(|state| (is_current(state) || state.failure.is_some()).then_some(()))
        .await;
}

async fn matches_server(upstream: &Upstream, feed: &Feed) -> Option<()> {
    let is_live = |state: &State| !state.is_stale() && state.failure.is_none();
    let ours_before = Some(feed.state.read()).filter(|it| is_live(it))?.version?;
    let filter = &feed.source.filter;
    let mapping = upstream.mapper.mapping(&filter.gvk).await.ok()?;
    let list = List {
        upstream,
        path: &feed.source.reach.path(&mapping)?,
        filter,
        detail: Detail::Metadata,
    };
    let mut newest = None;
    let key_of = |raw: &Raw<'_>| {
        let meta = raw.meta()?;
        newest = newest.max(ordinal(meta.resource_version()));
        Ok(meta.key().clone())
    };
    let listed = list.run(key_of).await.ok()?;
    let version = ordinal(&listed.version).filter(|theirs| *theirs >= ours_before)?;
    let keys = BTreeSet::from_iter(listed.items);

    // A quiet watch never reaches the list's own version, which other kinds advance too.
    let caught_up = async {
        feed.until(|state| (state.version >= newest).then_some(()))
            .await;
        let is_listed = |object: &&Object| keys.contains(object.key());
        let deleted: Vec<Key> = {
            let state = feed.state.read();
            let unlisted = state.store.all().filter(|object| !is_listed(object));
            unlisted.map(|object| object.key().clone()).collect()
        };
        for key in deleted {
            let is_past =
                |state: &State| state.version >= Some(version) || state.store.get(&key).is_none();
            feed.until(|state| is_past(state).then_some(())).await;
        }
    };
    tokio::time::timeout(LAG_ALLOWED, caught_up).await.ok()
}
