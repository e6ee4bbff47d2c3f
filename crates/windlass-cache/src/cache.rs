use std::{
    collections::BTreeSet,
    fmt,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use futures::{StreamExt, future::BoxFuture, stream::FuturesUnordered};
use http::Method;
use kube::Client;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::Semaphore;
use windlass_object::{Clock, GroupKind, Gvk, ObjectId, Random, Scope, Selector};
use windlass_restmapper::{Mapper, Mapping};

use crate::{
    Detail, Error, Object, Query, View, WatchStats, Writer,
    choice::Choice,
    error::Cause,
    informer::{Informer, Moment, Reach, Source, verify},
    list::{List, PAGES_AT_ONCE},
    object::{Raw, Strip},
    query::Filter,
    reads::UnsyncedReads,
    registry::Registry,
    request::Request,
    write::resolve,
};

const DEFAULT_RESYNC: Duration = Duration::from_secs(10 * 60 * 60);
/// The server sends a bookmark about once a minute.
const DEFAULT_IDLE_TIMEOUT: Duration = Duration::from_secs(90);
const SHORTEST_IDLE_TIMEOUT: Duration = Duration::from_secs(1);

/// Starts and shares watches, and makes [`Writer`]s. Clones share everything.
#[derive(Clone)]
pub struct Cache(Arc<Shared>);

struct Shared {
    upstream: Arc<Upstream>,
    namespaces: BTreeSet<String>,
    /// The Namespaces to work in, if a selector chooses them.
    chosen_by: Option<Query>,
    /// Started by the first watch that follows it.
    choice: OnceLock<Arc<Choice>>,
}

/// What informers need of the cache.
pub(crate) struct Upstream {
    pub(crate) client: Client,
    pub(crate) mapper: Mapper,
    pub(crate) resync: Duration,
    pub(crate) idle_timeout: Duration,
    pub(crate) strip: Option<Strip>,
    pub(crate) clock: Clock,
    pub(crate) random: Random,
    pub(crate) unsynced_reads: UnsyncedReads,
    /// The moment of the last read of a recorded view outside `isolate_reads`.
    pub(crate) last_stray_read: AtomicU64,
    pub(crate) page_turns: Arc<Semaphore>,
    moments: AtomicU64,
    era: AtomicU64,
    rewinds: AtomicU64,
    informers: Mutex<Registry>,
}

impl Upstream {
    /// The running informer of this source, or a new one.
    pub(crate) fn join(
        self: &Arc<Self>,
        filter: &Filter,
        reach: Reach,
        detail: Detail,
    ) -> Arc<Informer> {
        let (mut running, filter) = (self.informers.lock(), filter.clone());
        let source = Source { filter, reach };
        if let Some(informer) = running.get(&source) {
            if informer.feed.state.read().wanted < detail {
                informer.feed.update(|state| state.wanted = detail);
            }
            informer.feed.retry_discovery();
            return informer;
        }
        let informer = Arc::new(Informer::start(Arc::clone(self), source, detail));
        running.insert(&informer);
        informer
    }

    /// A restore takes every kind back. The other watches may not notice for seconds, in which their
    /// lost objects would be compared with the restored ones. One that has listed `since` is spared.
    pub(crate) fn suspect_restore(&self, since: Moment) {
        self.era.fetch_add(1, Ordering::SeqCst);
        (self.informers().iter()).for_each(|it| it.feed.demand_list(since));
    }

    /// The server will give out the lost versions again, to other contents.
    pub(crate) fn note_rewind(&self) {
        self.rewinds.fetch_add(1, Ordering::SeqCst);
        self.suspect_restore(self.now());
    }

    /// It rises whenever the server may have been restored.
    pub(crate) fn era(&self) -> u64 {
        self.era.load(Ordering::SeqCst)
    }

    /// How often the server's version is known to have gone back.
    pub(crate) fn rewinds(&self) -> u64 {
        self.rewinds.load(Ordering::SeqCst)
    }

    pub(crate) fn informers(&self) -> Vec<Arc<Informer>> {
        self.informers.lock().all()
    }

    /// A moment that is later than every one given before.
    pub(crate) fn now(&self) -> Moment {
        Moment(self.moments.fetch_add(1, Ordering::SeqCst) + 1)
    }
}

/// The settings of a [`Cache`].
#[must_use]
pub struct CacheBuilder {
    upstream: Upstream,
    namespaces: BTreeSet<String>,
    namespace_selector: Selector,
}

impl Cache {
    /// A cache with the default settings. It makes no request until something is watched.
    pub fn new(client: Client) -> Self {
        Self::builder(client).build()
    }

    /// Starts from the default settings.
    pub fn builder(client: Client) -> CacheBuilder {
        CacheBuilder {
            upstream: Upstream {
                mapper: Mapper::new(client.clone()),
                client,
                resync: DEFAULT_RESYNC,
                idle_timeout: DEFAULT_IDLE_TIMEOUT,
                strip: None,
                clock: Clock::system(),
                random: Random::from_entropy(),
                unsynced_reads: UnsyncedReads::default(),
                last_stray_read: AtomicU64::new(0),
                page_turns: Arc::new(Semaphore::new(PAGES_AT_ONCE)),
                moments: AtomicU64::new(0),
                era: AtomicU64::new(0),
                rewinds: AtomicU64::new(0),
                informers: Mutex::default(),
            },
            namespaces: BTreeSet::new(),
            namespace_selector: Selector::everything(),
        }
    }

    /// The client that it uses.
    pub fn client(&self) -> &Client {
        &self.0.upstream.client
    }

    /// The mapper that it uses.
    pub fn mapper(&self) -> &Mapper {
        &self.0.upstream.mapper
    }

    /// The wall clock of everything that is built on this cache.
    pub fn clock(&self) -> &Clock {
        &self.0.upstream.clock
    }

    /// The random numbers of everything that is built on this cache.
    pub fn random(&self) -> &Random {
        &self.0.upstream.random
    }

    /// The selector that narrows [`namespaces`](Self::namespaces), if there is one.
    pub fn namespace_selector(&self) -> Option<&Selector> {
        self.0.chosen_by.as_ref().map(Query::label_selector)
    }

    /// The namespaces that were named for a query that names none, in order. None means all.
    pub fn namespaces(&self) -> impl Iterator<Item = &str> {
        self.0.namespaces.iter().map(String::as_str)
    }

    /// How often any of its views or indexes has been read before it had its first list, or while
    /// it was known to be out of date. What was computed while this rose may be missing objects.
    pub fn unsynced_reads(&self) -> u64 {
        self.0.upstream.unsynced_reads.total()
    }

    /// Starts watching, or joins the watches that already have this kind, namespace and selector.
    /// Asking for more [`Detail`] than a running watch has makes it list again.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    pub fn watch(&self, query: Query) -> View {
        let upstream = &self.0.upstream;
        let Some(chosen_by) = self.chooser_of(&query) else {
            return View::of(upstream, &query, self.reaches(&query));
        };
        let start = || Choice::start(upstream, chosen_by, self.0.namespaces.clone());
        View::following(upstream, &query, self.0.choice.get_or_init(start))
    }

    /// Waits until each running watch has had its first list, or is failing. It is safe to cancel.
    pub async fn listed(&self) {
        for informer in self.0.upstream.informers() {
            informer.feed.listed_or_failing().await;
        }
    }

    /// Waits until each running watch shows what the server held when this was called. Call it before
    /// taking over another replica's work. It costs a list of metadata for each watch, and one that
    /// lags lists afresh. It is safe to cancel.
    ///
    /// A watch that is failing is not waited for, but its views are not [`synced`](View::synced)
    /// until it has listed.
    pub async fn catch_up(&self) {
        let upstream = &*self.0.upstream;
        let since = upstream.now();
        // Lets callers that woke together share their lists.
        tokio::task::yield_now().await;
        let informers = upstream.informers();
        let each = informers.iter().map(|it| verify(upstream, &it.feed, since));
        each.collect::<FuturesUnordered<_>>().collect::<()>().await;
    }

    /// One entry for each running watch.
    pub fn stats(&self) -> Vec<WatchStats> {
        let informers = self.0.upstream.informers();
        informers.iter().filter_map(|i| i.feed.stats()).collect()
    }

    /// A writer under this field manager. For read-your-writes, see [`Ledger`](crate::Ledger).
    pub fn writer(&self, field_manager: &str) -> Writer {
        Writer::new(self.clone(), field_manager)
    }

    /// Reads one whole object from the server, `managedFields` included. Like every request of this
    /// crate, it waits out a 429.
    pub async fn read_live(&self, id: &ObjectId) -> Result<Option<Object>, Error> {
        let read = async {
            let (mapping, id) = resolve(self.mapper(), id).await?;
            let path = mapping.path(id.key().namespace(), Some(id.key().name()));
            match Request::new(Method::GET, path)
                .fetch_patiently(self.client())
                .await
            {
                Ok(reply) => Object::from_reply(id.gvk(), &reply).map(Some),
                Err(cause) => match self.explain(id.gvk(), cause).await {
                    cause if cause.code() == Some(404) => Ok(None),
                    cause => Err(cause),
                },
            }
        };
        (read.await).map_err(|cause: Cause| cause.during(format_args!("get {id}")))
    }

    /// Lists from the server, in pages. Objects are whole, `managedFields` included, unless the
    /// query asks for [`Detail::Metadata`].
    pub async fn list_live(&self, query: &Query) -> Result<Vec<Object>, Error> {
        let gvk = query.gvk();
        let mapping = (self.mapper().mapping(gvk).await)
            .map_err(|error| Cause::from(error).during(format_args!("list {gvk}")))?;
        let reaches = match self.chooser_of(query) {
            Some(chosen_by) if mapping.scope() == Scope::Namespaced => {
                let matching = Box::pin(self.list_live(chosen_by)).await?;
                let names = matching.iter().map(|it| it.key().name().to_owned());
                let allowed = &self.0.namespaces;
                (names.filter(|name| allowed.is_empty() || allowed.contains(name)))
                    .map(Reach::Namespace)
                    .collect()
            }
            _ => self.reaches(query),
        };
        let mut objects = Vec::new();
        for reach in reaches {
            match self.list_within(&reach, query, &mapping).await {
                Ok(more) => objects.extend(more),
                Err(cause) => {
                    let cause = self.explain(gvk, cause).await;
                    return Err(cause.during(reach.operation("list", &mapping)));
                }
            }
        }
        Ok(objects)
    }

    fn list_within<'a>(
        &'a self,
        reach: &'a Reach,
        query: &'a Query,
        mapping: &'a Mapping,
    ) -> BoxFuture<'a, Result<Vec<Object>, Cause>> {
        Box::pin(async move {
            let Some(path) = reach.path(mapping) else {
                return Ok(Vec::new());
            };
            let list = List {
                upstream: &self.0.upstream,
                path: &path,
                filter: &query.filter,
                detail: match query.detail {
                    Detail::Metadata => Detail::Metadata,
                    _ => Detail::ManagedFields,
                },
            };
            let keep = |raw: &Raw<'_>| Object::live(query.gvk(), raw, list.detail).map(Some);
            Ok(list.run(keep).await?.items)
        })
    }

    /// A 404 that names no object is about the resource, so the kind may be gone.
    pub(crate) async fn explain(&self, gvk: &Gvk, cause: Cause) -> Cause {
        let details = cause.status().and_then(|status| status.details.as_ref());
        if cause.code() == Some(404) && details.is_none_or(|details| details.name.is_empty()) {
            self.mapper().invalidate(gvk);
            if let Err(error) = self.mapper().mapping(gvk).await {
                return error.into();
            }
        }
        cause.without_secrets_of(gvk)
    }

    /// The running informers that could see an object of this kind in this namespace.
    pub(crate) fn informers_of(
        &self,
        kind: &GroupKind,
        namespace: Option<&str>,
    ) -> Vec<Arc<Informer>> {
        self.0.upstream.informers.lock().covering(kind, namespace)
    }

    pub(crate) fn now(&self) -> Moment {
        self.0.upstream.now()
    }

    pub(crate) fn upstream(&self) -> &Arc<Upstream> {
        &self.0.upstream
    }

    /// What chooses the namespaces of `query`, unless they are fixed.
    fn chooser_of(&self, query: &Query) -> Option<&Query> {
        (self.0.chosen_by.as_ref()).filter(|_| query.namespaces.is_empty())
    }

    /// In the order of [`Reach`], which lets a view find one by halving.
    fn reaches(&self, query: &Query) -> Vec<Reach> {
        let chosen = [&query.namespaces, &self.0.namespaces];
        let mut reaches = vec![Reach::Cluster];
        match chosen.into_iter().find(|names| !names.is_empty()) {
            Some(names) => reaches.extend(names.iter().cloned().map(Reach::Namespace)),
            None => reaches.push(Reach::AllNamespaces),
        }
        reaches
    }
}

impl CacheBuilder {
    /// Shares this mapper instead of making one.
    pub fn mapper(mut self, mapper: Mapper) -> Self {
        self.upstream.mapper = mapper;
        self
    }

    /// The namespaces of a query that names none. The default, none, means all.
    pub fn namespaces(mut self, namespaces: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.namespaces = namespaces.into_iter().map(Into::into).collect();
        self
    }

    /// Narrows [`namespaces`](Self::namespaces) to those whose labels match, as they come and go. It
    /// takes `list` and `watch` on Namespaces, and one watch for each kind in each chosen namespace.
    ///
    /// The objects of a namespace that is dropped leave each view, which subscribers hear as deletes.
    /// A read in a namespace that is not chosen counts among the [`unsynced_reads`](Cache::unsynced_reads).
    pub fn namespace_selector(mut self, selector: Selector) -> Self {
        self.namespace_selector = selector;
        self
    }

    /// How often subscribers get every object again, with no request to the server. The default is
    /// 10 hours, up to a tenth is added at random, and zero means never.
    pub fn resync(mut self, period: Duration) -> Self {
        self.upstream.resync = period;
        self
    }

    /// How long a watch may be silent before it is reconnected: 90 s by default, and 1 s at least.
    pub fn idle_timeout(mut self, timeout: Duration) -> Self {
        self.upstream.idle_timeout = timeout.max(SHORTEST_IDLE_TIMEOUT);
        self
    }

    /// Edits each object before it is stored, to drop what nobody reads. If the hook panics, or
    /// changes the namespace, name, UID or version, that object is stored unedited.
    pub fn strip(mut self, hook: impl Fn(&Gvk, &mut Value) + Send + Sync + 'static) -> Self {
        self.upstream.strip = Some(Arc::new(hook));
        self
    }

    /// Tells the wall time with this clock instead of the system's.
    pub fn clock(mut self, clock: Clock) -> Self {
        self.upstream.clock = clock;
        self
    }

    /// Draws jitter from this generator, so that a seed repeats a run.
    pub fn random(mut self, random: Random) -> Self {
        self.upstream.random = random;
        self
    }

    /// Makes the cache.
    pub fn build(self) -> Cache {
        let chosen_by = (!self.namespace_selector.selects_everything()).then(|| {
            let namespaces = Query::new(Gvk::new("", "v1", "Namespace"));
            (namespaces.labels(self.namespace_selector)).detail(Detail::Metadata)
        });
        Cache(Arc::new(Shared {
            chosen_by,
            choice: OnceLock::new(),
            upstream: Arc::new(self.upstream),
            namespaces: self.namespaces,
        }))
    }
}

impl fmt::Debug for Cache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cache").finish_non_exhaustive()
    }
}

impl fmt::Debug for CacheBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CacheBuilder").finish_non_exhaustive()
    }
}
