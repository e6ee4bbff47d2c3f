use std::{any::TypeId, fmt, sync::Arc};

use futures::future::try_join_all;
use windlass_object::{Gvk, Key, Selector};

use crate::{
    Detail, Error, Object, Subscription,
    cache::Upstream,
    informer::{Extract, Feed, IndexId, Informer, Role, Store},
    subscription::Inbox,
};

/// The cached objects of one [`Query`](crate::Query). Clones are cheap, and a watch stops when its
/// last view is dropped.
///
/// Reads never wait. One that comes before [`synced`](Self::synced) may miss objects, so it is counted
/// in [`Cache::unsynced_reads`](crate::Cache::unsynced_reads): a controller then prunes nothing, and
/// runs that reconcile again.
#[derive(Clone)]
pub struct View(Arc<Parts>);

struct Parts {
    upstream: Arc<Upstream>,
    gvk: Gvk,
    detail: Detail,
    informers: Vec<Arc<Informer>>,
}

/// Finds a view's objects by a value that a function derives from each. See [`View::index`].
#[derive(Clone, Debug)]
pub struct Index {
    view: View,
    id: IndexId,
}

impl View {
    pub(crate) fn new(
        upstream: Arc<Upstream>,
        gvk: Gvk,
        detail: Detail,
        informers: Vec<Arc<Informer>>,
    ) -> Self {
        Self(Arc::new(Parts {
            upstream,
            gvk,
            detail,
            informers,
        }))
    }

    /// The kind.
    pub fn gvk(&self) -> &Gvk {
        &self.0.gvk
    }

    /// Waits for the first list, and for the answer to the first watch. A kind that is not served
    /// counts as synced and empty, and its objects appear once it is. A view that was found to be
    /// out of date is not synced until it has listed again.
    ///
    /// It fails at once if the server refuses the list or the watch, as for lack of permission.
    /// The watch keeps trying, so a later call may succeed. Through any other trouble it waits:
    /// give it a deadline, and see [`failure`](Self::failure). It is safe to cancel.
    pub async fn synced(&self) -> Result<(), Error> {
        let each = self.feeds().map(|feed| self.feed_synced(feed));
        try_join_all(each).await.map(drop)
    }

    /// As [`synced`](Self::synced), but only for the objects in this namespace, or in none.
    pub async fn synced_in(&self, namespace: Option<&str>) -> Result<(), Error> {
        match self.feed_of(namespace) {
            Some(feed) => self.feed_synced(feed).await,
            None => Ok(()),
        }
    }

    async fn feed_synced(&self, feed: &Feed) -> Result<(), Error> {
        feed.until(|state| match &state.failure {
            Some(error) if error.is_permanent() => Some(Err(error.clone())),
            _ => state.is_synced(self.0.detail).then_some(Ok(())),
        })
        .await
    }

    /// Whether it has had its first list, so that what it does not show does not exist.
    pub fn has_synced(&self) -> bool {
        self.feeds()
            .all(|feed| feed.state.read().holds(self.0.detail))
    }

    /// Why the view is not up to date, if its last request failed.
    pub fn failure(&self) -> Option<Error> {
        self.feeds()
            .find_map(|feed| feed.state.read().failure.clone())
    }

    /// Whether the kind has been listed, and is still served.
    pub fn is_served(&self) -> bool {
        self.feeds()
            .any(|feed| feed.state.read().role == Role::Watching)
    }

    /// Whether objects in this namespace, or in none, are watched at all.
    pub fn covers(&self, namespace: Option<&str>) -> bool {
        self.feed_of(namespace).is_some()
    }

    /// The object at `key`.
    pub fn get(&self, key: &Key) -> Option<Object> {
        let feed = self.feed_of(key.namespace())?;
        self.read(feed, |store| store.get(key).cloned())?
    }

    /// The objects that `labels` matches, in one namespace or all, ordered by key. It visits each
    /// object of the namespace: an [`index`](Self::index) visits only the results.
    pub fn list(&self, namespace: Option<&str>, labels: &Selector) -> Vec<Object> {
        let selected = |object: &&Object| labels.matches(object.meta().labels());
        let Some(namespace) = namespace else {
            return self
                .collect(|store, found| found.extend(store.all().filter(selected).cloned()));
        };
        let find = |store: &Store| {
            store
                .in_namespace(namespace)
                .filter(selected)
                .cloned()
                .collect()
        };
        let feed = self.feed_of(Some(namespace).filter(|name| !name.is_empty()));
        feed.and_then(|feed| self.read(feed, find))
            .unwrap_or_default()
    }

    /// The objects with an owner reference to `uid`, from an index that the first call builds.
    pub fn owned_by(&self, uid: &str) -> Vec<Object> {
        let uids = |object: &Object| object.meta().owners().map(|o| o.uid.to_owned()).collect();
        self.index("owner", uids).get(uid)
    }

    /// Files each object under the values that `extract` gives for it.
    ///
    /// The index lasts as long as the watch, and asking again with the same name and function
    /// costs nothing. `extract` must depend only on the object, and must not read the cache.
    pub fn index<F>(&self, name: &str, extract: F) -> Index
    where
        F: Fn(&Object) -> Vec<String> + Send + Sync + 'static,
    {
        self.add_index((name.into(), TypeId::of::<F>()), Arc::new(extract))
    }

    fn add_index(&self, id: IndexId, extract: Extract) -> Index {
        for feed in self.feeds() {
            if !feed.state.read().store.has_index(&id) {
                feed.state.write().store.add_index(&id, &extract);
            }
        }
        let view = self.clone();
        Index { view, id }
    }

    /// Every object that exists, then [`Notice::Synced`](crate::Notice::Synced), then each change.
    pub fn subscribe(&self) -> Subscription {
        let inbox = Inbox::new(self.0.informers.len());
        for feed in self.feeds() {
            feed.state.write().subscribe(&inbox, self.0.detail);
        }
        Subscription::new(inbox, self.clone())
    }

    fn feeds(&self) -> impl Iterator<Item = &Feed> {
        self.0.informers.iter().map(|informer| &*informer.feed)
    }

    /// The informers are in the order of their reach: the cluster's, and then the namespaces'.
    fn feed_of(&self, namespace: Option<&str>) -> Option<&Feed> {
        let informers = &self.0.informers;
        let before = informers.partition_point(|it| it.feed.source.reach.namespace() < namespace);
        // With no reach of its own, a namespace can only be covered by the last.
        let feed = &*informers.get(before).or(informers.last())?.feed;
        feed.source.reach.covers(namespace).then_some(feed)
    }

    fn collect(&self, find: impl Fn(&Store, &mut Vec<Object>)) -> Vec<Object> {
        let mut found = Vec::new();
        for feed in self.feeds() {
            self.read(feed, |store| find(store, &mut found));
        }
        found
    }

    /// Every read goes through here, so that one that comes too early is counted.
    fn read<T>(&self, feed: &Feed, read: impl FnOnce(&Store) -> T) -> Option<T> {
        let state = feed.state.read();
        let has_listed = state.holds(self.0.detail);
        if !has_listed || state.is_stale() || state.is_refused() {
            self.0.upstream.unsynced_reads.count_one();
        }
        has_listed.then(|| read(&state.store))
    }
}

impl Index {
    /// The objects filed under `value`, ordered by key.
    pub fn get(&self, value: &str) -> Vec<Object> {
        (self.view).collect(|store, found| found.extend(store.indexed(&self.id, value).cloned()))
    }
}

impl fmt::Debug for View {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "View({})", self.gvk())
    }
}
