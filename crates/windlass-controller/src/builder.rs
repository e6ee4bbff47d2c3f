use std::{fmt, sync::Arc, time::Duration};

use tokio::sync::mpsc;
use windlass_actuation::Policy;
use windlass_cache::{Cache, Ledger, Object, Query, Share};
use windlass_handler::Predicate;
use windlass_lease::Shards;
use windlass_object::Key;
use windlass_workqueue::{Queue, RateLimiter};

use crate::{
    Controller, ControllerError, Handle, Observer, Reconciler, Source, error::Problem,
    handle::Shared, held::Held, reconciler::AnyReconciler,
};

/// The API server's limit.
const FIELD_MANAGER_BYTES: usize = 128;

/// Settings for a [`Controller`]. `H` is its [`Host`], if it has one.
#[must_use = "a controller does nothing until it is built and run, or registered"]
pub struct ControllerBuilder<H = ()> {
    settings: Settings,
    queue: windlass_workqueue::QueueBuilder<Key>,
    sources: Vec<Source>,
    reconciler: Arc<dyn AnyReconciler>,
    host: H,
}

pub(crate) struct Settings {
    pub(crate) name: String,
    pub(crate) program: Option<String>,
    pub(crate) cache: Cache,
    pub(crate) query: Query,
    pub(crate) filter: Predicate<Object>,
    pub(crate) policy: Policy,
    pub(crate) concurrency: usize,
    pub(crate) timeout: Duration,
    pub(crate) sync_timeout: Duration,
    pub(crate) shutdown_timeout: Duration,
    pub(crate) field_manager: String,
    pub(crate) observers: Vec<Arc<dyn Observer>>,
    pub(crate) shards: Option<Shards>,
}

/// Something that runs controllers, such as a manager.
pub trait Host {
    /// Why a controller was not taken.
    type Error: From<ControllerError>;

    /// Takes charge of running `controller`.
    fn adopt(self, controller: Controller) -> Result<(), Self::Error>;
}

impl ControllerBuilder {
    pub(crate) fn new(name: String, cache: &Cache, query: Query, inner: impl Reconciler) -> Self {
        let settings = Settings {
            field_manager: name.clone(),
            name,
            program: None,
            cache: cache.clone(),
            query,
            filter: Predicate::always(),
            policy: inner.policy(),
            concurrency: 1,
            timeout: Duration::from_secs(600),
            sync_timeout: Duration::from_secs(120),
            shutdown_timeout: Duration::from_secs(30),
            observers: Vec::new(),
            shards: None,
        };
        Self {
            settings,
            queue: Queue::builder(),
            sources: Vec::new(),
            reconciler: Arc::new(inner),
            host: (),
        }
    }

    /// Makes the controller, or names the setting that cannot work. Call it in a tokio runtime: the
    /// watch of its own kind starts here.
    pub fn build(self) -> Result<Controller, ControllerError> {
        let mut settings = self.settings;
        settings.check()?;
        // With one shard, a standby keeps everything, so that it takes over at once.
        if let Some(shards) = settings.shards.clone().filter(|it| it.count() > 1) {
            let shard_of = move |key: &Key| shards.shard_of(key.namespace(), key.name());
            let share = Share::new(&settings.cache, shard_of);
            settings.query = (settings.query).within(&share, |it| vec![it.key().clone()]);
        }
        let (added, sources) = mpsc::unbounded_channel();
        let handle = Handle(Arc::new_cyclic(|shared| {
            let actuator = crate::actuation::actuator(&settings, shared.clone());
            Shared {
                held: actuator
                    .held_among(&settings.query)
                    .map(|query| Held::new(&settings.cache, query)),
                has_cleanup: Default::default(),
                readers: Default::default(),
                actuator,
                primary: settings.cache.watch(settings.query.clone()).unrecorded(),
                ledger: Ledger::new(&settings.cache),
                queue: self.queue.build(),
                records: Default::default(),
                terms: Default::default(),
                reference_indexes: Default::default(),
                known_sources: Default::default(),
                unsynced: vec![settings.query.gvk().clone()].into(),
                added,
                settings,
            }
        }));
        self.sources.into_iter().for_each(|it| handle.add(it));
        Ok(Controller {
            handle,
            sources,
            reconciler: self.reconciler,
        })
    }

    /// Ends the chain with [`register`](ControllerBuilder::register) in place of `build`.
    pub fn hosted_by<H: Host>(self, host: H) -> ControllerBuilder<H> {
        self.swap_host(host).0
    }
}

impl<H> ControllerBuilder<H> {
    /// How many reconciles may run at once. The default is 1.
    pub fn concurrency(mut self, workers: usize) -> Self {
        self.settings.concurrency = workers;
        self
    }

    /// When a reconcile is dropped and retried. The default is 10 minutes; `Duration::MAX` is never.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.settings.timeout = timeout;
        self
    }

    /// How long the first lists may take. The default is 2 minutes.
    pub fn sync_timeout(mut self, timeout: Duration) -> Self {
        self.settings.sync_timeout = timeout;
        self
    }

    /// How long a shutdown waits for reconciles before it drops them. The default is 30 seconds.
    pub fn shutdown_timeout(mut self, timeout: Duration) -> Self {
        self.settings.shutdown_timeout = timeout;
        self
    }

    /// The field manager of its writes. The default is the controller's name.
    pub fn field_manager(mut self, name: impl Into<String>) -> Self {
        self.settings.field_manager = name.into();
        self
    }

    /// The program that it is part of, which keeps its children apart from those of another
    /// program's controller of the same name. A manager sets its own name.
    pub fn program(mut self, name: impl Into<String>) -> Self {
        self.settings.program = Some(name.into());
        self
    }

    /// How long a failed key waits. The default doubles from 5 ms to 1000 s.
    pub fn rate_limiter(mut self, limiter: impl RateLimiter<Key>) -> Self {
        self.queue = self.queue.rate_limiter(limiter);
        self
    }

    /// Adds a receiver of its measurements. A manager's metrics are one already.
    pub fn observer(mut self, observer: Arc<dyn Observer>) -> Self {
        self.queue = self.queue.observer(observer.clone());
        self.settings.observers.push(observer);
        self
    }

    /// Reconciles only the keys whose shard this replica holds, once its cache has caught up with the
    /// former holder. With several shards, it also caches only those objects and their children.
    pub fn shards(mut self, shards: Shards) -> Self {
        self.settings.shards = Some(shards);
        self
    }

    /// Drops events of the controller's own kind; each call adds a condition. Other sources can
    /// still wake any key: to hide objects, narrow the query.
    pub fn filter(mut self, predicate: Predicate<Object>) -> Self {
        self.settings.filter = self.settings.filter.and(predicate);
        self
    }

    /// Adds a source.
    pub fn watch(mut self, source: Source) -> Self {
        self.sources.push(source);
        self
    }

    fn swap_host<N>(self, host: N) -> (ControllerBuilder<N>, H) {
        let builder = ControllerBuilder {
            settings: self.settings,
            queue: self.queue,
            sources: self.sources,
            reconciler: self.reconciler,
            host,
        };
        (builder, self.host)
    }
}

impl<H: Host> ControllerBuilder<H> {
    /// Builds the controller and gives it to its host.
    pub fn register(self) -> Result<Handle, H::Error> {
        let (builder, host) = self.swap_host(());
        let controller = builder.build()?;
        let handle = controller.handle();
        host.adopt(controller).map(|()| handle)
    }
}

impl<H> fmt::Debug for ControllerBuilder<H> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ControllerBuilder({})", self.settings.name)
    }
}

impl Settings {
    fn check(&self) -> Result<(), ControllerError> {
        let manager = &self.field_manager;
        let needed = if self.name.is_empty() {
            "a name"
        } else if self.concurrency == 0 {
            "a concurrency of at least 1"
        } else if self.timeout.is_zero() || self.sync_timeout.is_zero() {
            "a timeout and a sync timeout above zero"
        } else if !(1..=FIELD_MANAGER_BYTES).contains(&manager.len())
            || manager.contains(char::is_control)
        {
            "a field manager (by default its name) of 1 to 128 printable bytes"
        } else {
            return Ok(());
        };
        Err(self.error(Problem::Needs(needed)))
    }

    pub(crate) fn error(&self, problem: Problem) -> ControllerError {
        ControllerError {
            controller: self.name.clone(),
            problem,
            source: None,
        }
    }
}
