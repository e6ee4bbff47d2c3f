use std::{any::TypeId, borrow::Cow, fmt, sync::Arc};

use futures::{
    StreamExt,
    future::{OptionFuture, ready, try_join_all},
    stream::FuturesUnordered,
};
use windlass_object::{Gvk, Key, Selector};

use crate::{
    Detail, Error, Object, Query, Subscription,
    cache::Upstream,
    choice::{Choice, Follower},
    informer::{Extract, Feed, IndexId, Informer, Reach, Role, State, Store},
    reads,
    subscription::Inbox,
};

/// The cached objects of one [`Query`]. Clones are cheap, and a watch stops when its
/// last view is dropped.
///
/// Reads never wait. One that comes before [`synced`](Self::synced) may miss objects, so it is counted
/// in [`Cache::unsynced_reads`](crate::Cache::unsynced_reads): a controller then prunes nothing, and
/// runs that reconcile again. Before it deletes anything, it also confirms its [`Reads`](crate::Reads).
#[derive(Clone)]
pub struct View(Arc<Parts>);

#[derive(Clone)]
struct Parts {
    upstream: Arc<Upstream>,
    gvk: Gvk,
    detail: Detail,
    watches: Watches,
    is_recorded: bool,
}

#[derive(Clone)]
enum Watches {
    Fixed(Informers),
    /// They come and go with the namespaces that a selector chooses.
    Following(Arc<Follower>),
}

/// In the order of their reach: the cluster's, and then the namespaces'.
pub(crate) type Informers = Arc<[Arc<Informer>]>;

/// Finds a view's objects by a value that a function derives from each. See [`View::index`].
#[derive(Clone, Debug)]
pub struct Index {
    view: View,
    id: IndexId,
}

impl View {
    pub(crate) fn of(
        upstream: &Arc<Upstream>,
        query: &Query,
        reaches: impl IntoIterator<Item = Reach>,
    ) -> Self {
        let join = |reach| upstream.join(&query.filter, reach, query.detail);
        let watches = Watches::Fixed(reaches.into_iter().map(join).collect());
        Self::new(upstream, query.gvk(), query.detail, watches)
    }

    pub(crate) fn following(upstream: &Arc<Upstream>, query: &Query, choice: &Arc<Choice>) -> Self {
        let watches = Watches::Following(choice.follower(query));
        Self::new(upstream, query.gvk(), query.detail, watches)
    }

    fn new(upstream: &Arc<Upstream>, gvk: &Gvk, detail: Detail, watches: Watches) -> Self {
        Self(Arc::new(Parts {
            upstream: Arc::clone(upstream),
            gvk: gvk.clone(),
            detail,
            watches,
            is_recorded: true,
        }))
    }

    /// The same view, whose reads are left out of [`Reads`](crate::Reads). It suits one on which no
    /// deletion rests.
    #[must_use]
    pub fn unrecorded(self) -> Self {
        Self(Arc::new(Parts {
            is_recorded: false,
            ..Arc::unwrap_or_clone(self.0)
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
        self.all_synced(|informers| informers, |_| false).await
    }

    /// As [`synced`](Self::synced), but only for the objects in this namespace, or in none.
    pub async fn synced_in(&self, namespace: Option<&str>) -> Result<(), Error> {
        let only = |informers| {
            covering(&informers, namespace)
                .into_iter()
                .cloned()
                .collect()
        };
        self.all_synced(only, |_| false).await
    }

    /// As [`synced`](Self::synced), but a refusal in a namespace that a selector chose is no failure,
    /// since its RoleBinding may come after its label.
    pub async fn started(&self) -> Result<(), Error> {
        let may_wait = |reach: &Reach| self.follower().is_some() && reach.namespace().is_some();
        self.all_synced(|informers| informers, may_wait).await
    }

    /// Waits for the watches that `pick` leaves, and starts over when the namespaces change.
    async fn all_synced(
        &self,
        pick: impl Fn(Informers) -> Informers,
        may_be_refused: impl Fn(&Reach) -> bool,
    ) -> Result<(), Error> {
        loop {
            let choice = self.follower().map(|it| &*it.choice);
            let changed = choice.map(|it| it.changed.notified());
            let (is_chosen, informers) = (self.is_chosen(), pick(self.informers().into_owned()));
            if let Some(choice) = choice.filter(|_| !is_chosen) {
                let matching = choice.matching.informers().into_owned();
                for informer in matching.iter() {
                    choice.matching.feed_synced(&informer.feed).await?;
                }
            }
            let mut each = Vec::new();
            for informer in informers.iter() {
                let is_spared = may_be_refused(&informer.feed.source.reach);
                each.push(async move {
                    let synced = self.feed_synced(&informer.feed).await;
                    if is_spared { Ok(()) } else { synced }
                });
            }
            tokio::select! {
                biased;
                Some(()) = OptionFuture::from(changed) => {}
                synced = try_join_all(each), if is_chosen => return synced.map(drop),
            }
        }
    }

    async fn feed_synced(&self, feed: &Feed) -> Result<(), Error> {
        feed.until(|state| match &state.failure {
            Some(error) if error.is_permanent() => Some(Err(error.clone())),
            _ => state.is_synced(self.0.detail).then_some(Ok(())),
        })
        .await
    }

    /// One object of a first list that takes several pages, without waiting for the rest. It gives
    /// none if the lists are short, or over. It is only a hint of what is to come.
    pub async fn sample(&self) -> Option<Object> {
        let informers = self.informers().into_owned();
        let sample_of = |state: &State| match state.holds(self.0.detail) {
            true => Some(None),
            false => state.sample.clone().map(Some),
        };
        let each = informers.iter().map(|it| it.feed.until(sample_of));
        FuturesUnordered::from_iter(each)
            .filter_map(ready)
            .next()
            .await
    }

    /// Whether it has had its first list, so that what it does not show does not exist.
    pub fn has_synced(&self) -> bool {
        let has_listed = |it: &Arc<Informer>| it.feed.state.read().holds(self.0.detail);
        self.is_chosen() && self.informers().iter().all(has_listed)
    }

    /// Why the view is not up to date, if its last request failed.
    pub fn failure(&self) -> Option<Error> {
        let own = (self.informers().iter()).find_map(|it| it.feed.state.read().failure.clone());
        own.or_else(|| self.follower()?.choice.matching.failure())
    }

    /// Whether the kind has been listed, and is still served.
    pub fn is_served(&self) -> bool {
        (self.informers().iter()).any(|it| match it.feed.state.read().role {
            Role::Watching => true,
            // The kind is namespaced, and there may be no namespace to list it in.
            Role::Idle => self.follower().is_some(),
            Role::Starting | Role::Unserved => false,
        })
    }

    /// Whether objects in this namespace, or in none, are watched at all.
    pub fn covers(&self, namespace: Option<&str>) -> bool {
        covering(&self.informers(), namespace).is_some()
    }

    /// A view of only the watch that covers this namespace, or objects in none. Trouble with the other
    /// watches does not touch it. It keeps its watch running, so do not store it.
    pub fn part_for(&self, namespace: Option<&str>) -> Option<Self> {
        let informer = Arc::clone(covering(&self.informers(), namespace)?);
        Some(Self(Arc::new(Parts {
            watches: Watches::Fixed(Arc::new([informer])),
            ..Parts::clone(&self.0)
        })))
    }

    /// The object at `key`.
    pub fn get(&self, key: &Key) -> Option<Object> {
        self.read_in(key.namespace(), |store| store.get(key).cloned())?
    }

    /// The objects that have been listed so far, ordered by key. This never counts as an unsynced
    /// read, so conclude nothing from what is missing.
    pub fn cached(&self) -> Vec<Object> {
        let mut found = Vec::new();
        for informer in self.informers().iter() {
            let state = informer.feed.state.read();
            if state.holds(self.0.detail) {
                found.extend(state.store.all().cloned());
            }
        }
        found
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
        self.read_in(Some(namespace).filter(|name| !name.is_empty()), find)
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
        if let Some(follower) = self.follower() {
            follower.keep_index(&id, &extract);
        }
        for informer in self.informers().iter() {
            let state = &informer.feed.state;
            if !state.read().store.has_index(&id) {
                state.write().store.add_index(&id, &extract);
            }
        }
        let view = self.clone();
        Index { view, id }
    }

    /// Every object that exists, then [`Notice::Synced`](crate::Notice::Synced), then each change.
    pub fn subscribe(&self) -> Subscription {
        match &self.0.watches {
            Watches::Fixed(informers) => {
                let inbox = Inbox::new(informers.len());
                for informer in informers.iter() {
                    informer.feed.state.write().subscribe(&inbox, self.0.detail);
                }
                Subscription::new(inbox, self.clone())
            }
            Watches::Following(follower) => {
                let inbox = Inbox::new(0);
                follower.subscribe(&inbox);
                Subscription::announcing_start(inbox, self.clone())
            }
        }
    }

    fn informers(&self) -> Cow<'_, Informers> {
        match &self.0.watches {
            Watches::Fixed(informers) => Cow::Borrowed(informers),
            Watches::Following(follower) => Cow::Owned(follower.informers()),
        }
    }

    fn follower(&self) -> Option<&Follower> {
        match &self.0.watches {
            Watches::Fixed(_) => None,
            Watches::Following(follower) => Some(follower),
        }
    }

    /// Whether it is known which namespaces to watch. Ask before taking the informers.
    fn is_chosen(&self) -> bool {
        self.follower().is_none_or(|it| it.choice.is_made())
    }

    fn collect(&self, find: impl Fn(&Store, &mut Vec<Object>)) -> Vec<Object> {
        if !self.is_chosen() {
            self.0.upstream.unsynced_reads.count_one();
        }
        // Which namespaces there are is part of what is read.
        if let Some(follower) = self.follower() {
            for informer in follower.choice.matching.informers().iter() {
                self.record(informer, &informer.feed.state.read());
            }
        }
        let mut found = Vec::new();
        for informer in self.informers().iter() {
            self.read(informer, |store| find(store, &mut found));
        }
        found
    }

    fn read_in<T>(&self, namespace: Option<&str>, read: impl FnOnce(&Store) -> T) -> Option<T> {
        let informers = self.informers();
        let informer = covering(&informers, namespace);
        // The namespace may have been chosen a moment ago, and its objects are still there.
        if informer.is_none() && self.follower().is_some() {
            self.0.upstream.unsynced_reads.count_one();
        }
        self.read(informer?, read)
    }

    /// Every read goes through here, so that one that comes too early is counted.
    fn read<T>(&self, informer: &Arc<Informer>, read: impl FnOnce(&Store) -> T) -> Option<T> {
        let state = informer.feed.state.read();
        self.record(informer, &state);
        let has_listed = state.holds(self.0.detail);
        if !has_listed || state.is_stale() || state.is_refused() {
            self.0.upstream.unsynced_reads.count_one();
        }
        has_listed.then(|| read(&state.store))
    }

    fn record(&self, informer: &Arc<Informer>, state: &State) {
        if self.0.is_recorded && state.role != Role::Idle {
            reads::record(&self.0.upstream, informer, state);
        }
    }
}

fn covering<'a>(informers: &'a Informers, namespace: Option<&str>) -> Option<&'a Arc<Informer>> {
    let before = informers.partition_point(|it| it.feed.source.reach.namespace() < namespace);
    // With no reach of its own, a namespace can only be covered by the last.
    let informer = informers.get(before).or(informers.last())?;
    informer
        .feed
        .source
        .reach
        .covers(namespace)
        .then_some(informer)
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
