//! Compares a store with the server, since a watch that lags looks like one with nothing to say.

use std::{collections::BTreeSet, time::Duration};

use futures::future::BoxFuture;
use tokio::time::Instant;
use windlass_object::{Key, Meta};

use super::{Feed, Moment, Role, State};
use crate::{
    Detail,
    cache::Upstream,
    list::List,
    object::{Raw, ordinal},
};

/// How long a watch has to bring what it lacks, before it is replaced by a list.
const LAG_ALLOWED: Duration = Duration::from_secs(1);
/// A comparison is recent for at least this long.
const RECENT: Duration = Duration::from_secs(1);

/// Returns when the store shows all that came before `since`, or is marked stale and is failing.
pub(crate) async fn verify(upstream: &Upstream, feed: &Feed, since: Moment) {
    let _turn = feed.verifying.lock().await;
    catch_up(upstream, feed, since).await;
}

/// The same for the present moment, unless that was done recently. A slow comparison stays recent for
/// as long as it took, so that a large kind is not listed all the time.
pub(crate) async fn verify_lately(upstream: &Upstream, feed: &Feed) {
    let mut recent_until = feed.verifying.lock().await;
    let began = Instant::now();
    if recent_until.is_none_or(|until| until <= began) {
        catch_up(upstream, feed, upstream.now()).await;
        *recent_until = Some(Instant::now() + began.elapsed().max(RECENT));
    }
}

fn catch_up<'a>(upstream: &'a Upstream, feed: &'a Feed, since: Moment) -> BoxFuture<'a, ()> {
    Box::pin(async move {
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
    })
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
    let shows = |state: &State, key: &Key, theirs: Option<&Meta>| match state.store.get(key) {
        Some(ours) => theirs.is_some_and(|it| ours.is_version_of(it)),
        None => theirs.is_none(),
    };
    let mut differences = Vec::new();
    let key_of = |raw: &Raw<'_>| {
        let meta = raw.meta()?;
        let key = filter.keeps(&meta).then(|| meta.key().clone());
        if key.is_some() && !shows(&feed.state.read(), meta.key(), Some(&meta)) {
            differences.push((meta.key().clone(), Some(meta)));
        }
        Ok(key)
    };
    let listed = list.run_for_share(key_of).await.ok()?;
    let version = ordinal(&listed.version).filter(|theirs| *theirs >= ours_before)?;
    let keys = BTreeSet::from_iter(listed.items);
    differences.extend(
        (feed.state.read().store.all())
            .filter(|object| !keys.contains(object.key()))
            .map(|object| (object.key().clone(), None)),
    );

    // A quiet watch never reaches the list's own version, which other kinds advance too.
    let caught_up = async {
        for (key, theirs) in &differences {
            let is_past =
                |state: &State| state.version > Some(version) || shows(state, key, theirs.as_ref());
            feed.until(|state| is_past(state).then_some(())).await;
        }
    };
    tokio::time::timeout(LAG_ALLOWED, caught_up).await.ok()
}
