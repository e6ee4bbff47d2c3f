//! One shared list-and-watch, and the store that it fills.

mod backoff;
mod driver;
#[cfg(test)]
mod fuzz;
mod state;
mod store;
#[cfg(test)]
mod tests;
mod verify;
mod watch;

use std::{sync::Arc, time::Duration};

use parking_lot::{Mutex, RwLock};
use tokio::{sync::Notify, time::Instant};
use tokio_util::task::AbortOnDropHandle;
use windlass_object::{Gvk, Scope};
use windlass_restmapper::Mapping;

use crate::{Detail, cache::Upstream, query::Filter, reads::StrayReads};

pub(crate) use state::{Moment, Role, State};
pub(crate) use store::{Extract, IndexId, Store, events_between};
pub(crate) use verify::{verify, verify_lately};

/// Dropping it stops the watch.
pub(crate) struct Informer {
    pub(crate) feed: Arc<Feed>,
    _driver: AbortOnDropHandle<()>,
}

/// The part of an informer that its driver shares with its readers.
pub(crate) struct Feed {
    pub(crate) source: Source,
    pub(crate) state: RwLock<State>,
    pub(crate) stray_reads: Mutex<StrayReads>,
    changed: Notify,
    /// Ends the driver's wait for a kind that is not served.
    kind_may_be_served: Notify,
    last_heard: Mutex<Instant>,
    /// Held during a comparison with the server, so that callers share one. It has the time until
    /// which the last one counts as recent.
    verifying: tokio::sync::Mutex<Option<Instant>>,
}

/// Informers with the same source are one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Source {
    pub(crate) filter: Filter,
    pub(crate) reach: Reach,
}

/// A view is made before its kind's scope is known, so it has informers for both scopes, and those
/// of the wrong one stay idle.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Reach {
    Cluster,
    AllNamespaces,
    Namespace(String),
}

/// A snapshot of one watch, for metrics and readiness.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct WatchStats {
    /// The kind.
    pub gvk: Gvk,
    /// The namespace, if the watch is on just one.
    pub namespace: Option<String>,
    /// How many objects it holds.
    pub objects: usize,
    /// The compressed size of their bodies.
    pub bytes: usize,
    /// The time since the server last answered for it. Bookmarks keep this near a minute at most.
    pub age: Duration,
    /// Whether it has had its first list, or has found that the kind is not served.
    pub synced: bool,
}

impl Informer {
    pub(crate) fn start(upstream: Arc<Upstream>, source: Source, detail: Detail) -> Self {
        let feed = Arc::new(Feed {
            source,
            state: RwLock::new(State::new(detail)),
            stray_reads: Mutex::default(),
            changed: Notify::new(),
            kind_may_be_served: Notify::new(),
            last_heard: Mutex::new(Instant::now()),
            verifying: Default::default(),
        });
        let driver = tokio::spawn(driver::run(upstream, Arc::clone(&feed)));
        Self {
            feed,
            _driver: AbortOnDropHandle::new(driver),
        }
    }
}

impl Feed {
    pub(crate) fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let result = change(&mut self.state.write());
        self.changed.notify_waiters();
        result
    }

    /// Waits until `check` gives something.
    pub(crate) async fn until<T>(&self, check: impl Fn(&State) -> Option<T>) -> T {
        loop {
            let changed = self.changed.notified();
            if let Some(result) = check(&self.state.read()) {
                return result;
            }
            changed.await;
        }
    }

    pub(crate) async fn listed_or_failing(&self) {
        let is_over = |state: &State| state.holds(state.wanted) || state.failure.is_some();
        self.until(|state| is_over(state).then_some(())).await;
    }

    /// Has the driver list afresh, unless the store is known to show what came before `moment`.
    pub(crate) fn demand_list(&self, moment: Moment) {
        self.update(|state| state.needed_as_of = state.needed_as_of.max(moment));
        self.retry_discovery();
    }

    /// There is reason to think that the kind is served now.
    pub(crate) fn retry_discovery(&self) {
        if self.state.read().role == Role::Unserved {
            self.kind_may_be_served.notify_one();
        }
    }

    fn heard(&self) {
        *self.last_heard.lock() = Instant::now();
    }

    fn age(&self) -> Duration {
        self.last_heard.lock().elapsed()
    }

    pub(crate) fn stats(&self) -> Option<WatchStats> {
        let state = self.state.read();
        let stands_for_the_view = match state.role {
            Role::Watching => true,
            Role::Idle => false,
            Role::Unserved => self.source.reach != Reach::Cluster,
            Role::Starting => true,
        };
        stands_for_the_view.then(|| WatchStats {
            gvk: self.source.filter.gvk.clone(),
            namespace: self.source.reach.namespace().map(str::to_owned),
            objects: state.store.all().len(),
            bytes: state.store.body_bytes(),
            age: self.age(),
            synced: state.holds(state.wanted),
        })
    }
}

impl Reach {
    pub(crate) fn namespace(&self) -> Option<&str> {
        match self {
            Self::Namespace(namespace) => Some(namespace),
            Self::Cluster | Self::AllNamespaces => None,
        }
    }

    /// Whether an object in this namespace, or in none, is within reach.
    pub(crate) fn covers(&self, namespace: Option<&str>) -> bool {
        match self {
            Self::Cluster => namespace.is_none(),
            Self::AllNamespaces => namespace.is_some(),
            Self::Namespace(own) => namespace == Some(own),
        }
    }

    /// The collection's path, unless the kind has the other scope.
    pub(crate) fn path(&self, mapping: &Mapping) -> Option<String> {
        let fits = (*self == Self::Cluster) == (mapping.scope() == Scope::Cluster);
        fits.then(|| mapping.path(self.namespace(), None))
    }

    /// Why a list can never work, where the server's own answer would mislead: it says 404 as if
    /// the kind had just gone, or gives an empty list.
    pub(crate) fn why_unlistable(&self, mapping: &Mapping) -> Option<&'static str> {
        let is_label = |name: &str| {
            let allowed = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-');
            (1..=63).contains(&name.len()) && name.bytes().all(allowed)
        };
        if !mapping.supports("list") {
            Some("the server does not list this kind")
        } else if !self.namespace().is_none_or(is_label) {
            Some("a namespace's name is 1 to 63 lower-case letters, digits and hyphens")
        } else {
            None
        }
    }

    /// As RBAC names it: `list deployments.apps in namespace shop`.
    pub(crate) fn operation(&self, verb: &str, mapping: &Mapping) -> String {
        let mut text = format!("{verb} {}", mapping.plural());
        if !mapping.gvk().group().is_empty() {
            text.extend([".", mapping.gvk().group()]);
        }
        if let Some(namespace) = self.namespace() {
            text.extend([" in namespace ", namespace]);
        }
        text
    }
}
