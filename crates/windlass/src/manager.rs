#[cfg(feature = "probes")]
use std::net::SocketAddr;
use std::{fmt, sync::Arc, time::Duration};

use kube::{Client, Resource};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use windlass_cache::{Cache, Fence, Query};
use windlass_controller::{Controller, ControllerBuilder, Handle, Reconciler};
use windlass_lease::{Elector, Shards};

#[cfg(feature = "metrics")]
use crate::Metrics;
use crate::{
    BoxError, ManagerBuilder, ManagerError, NotReady, Registrar,
    lifecycle::{Part, Running, Stage},
    readiness::Readiness,
    signals, task,
};
#[cfg(feature = "probes")]
use crate::{port::Port, routes};

const SYNC_POLL: Duration = Duration::from_millis(50);

/// One replica: its controllers, webhooks and tasks, and what they share.
#[must_use = "a manager does nothing until it is run"]
pub struct Manager {
    pub(crate) name: String,
    pub(crate) cache: Cache,
    pub(crate) elector: Option<Elector>,
    pub(crate) shards: Option<Shards>,
    #[cfg(feature = "probes")]
    pub(crate) probes: Option<Port>,
    #[cfg(feature = "metrics")]
    pub(crate) metrics: Metrics,
    #[cfg(feature = "metrics")]
    pub(crate) metrics_port: Option<Port>,
    #[cfg(feature = "probes")]
    pub(crate) debug_route: bool,
    pub(crate) shutdown_timeout: Duration,
    pub(crate) readiness: Arc<Readiness>,
    pub(crate) controllers: Mutex<Vec<Handle>>,
    pub(crate) parts: Mutex<Vec<Part>>,
}

impl Manager {
    /// Starts a manager. Its name is the default name of its Lease.
    pub fn builder(name: impl Into<String>) -> ManagerBuilder {
        ManagerBuilder::new(name.into())
    }

    /// The shared client. Its writes are not fenced: in a reconcile, use the context's writer.
    pub fn client(&self) -> &Client {
        self.cache.client()
    }

    /// The shared cache, which also has the mapper.
    pub fn cache(&self) -> &Cache {
        &self.cache
    }

    /// The shards that this replica holds, if there is an election.
    pub fn shards(&self) -> Option<&Shards> {
        self.shards.as_ref()
    }

    /// The metrics, to add your own.
    #[cfg(feature = "metrics")]
    pub fn metrics(&self) -> &Metrics {
        &self.metrics
    }

    /// Where the probes are served.
    #[cfg(feature = "probes")]
    pub fn probe_address(&self) -> Option<SocketAddr> {
        self.probes.as_ref().map(|port| port.address)
    }

    /// Where the metrics are served.
    #[cfg(feature = "metrics")]
    pub fn metrics_address(&self) -> Option<SocketAddr> {
        self.metrics_port.as_ref().map(|port| port.address)
    }

    /// Starts a controller of every object of the reconciler's kind, named for that kind in lower
    /// case. End with [`register`](ControllerBuilder::register).
    pub fn controller<R>(&self, reconciler: R) -> ControllerBuilder<Registrar<'_>>
    where
        R: Reconciler<Object: Resource<DynamicType = ()>>,
    {
        let name = R::Object::kind(&()).to_lowercase();
        self.controller_for(name, Query::of::<R::Object>(), reconciler)
    }

    /// Starts a controller with a name of your choice, of the objects that `query` selects. The
    /// kind may be one that is only known at run time.
    pub fn controller_for(
        &self,
        name: impl Into<String>,
        query: Query,
        reconciler: impl Reconciler,
    ) -> ControllerBuilder<Registrar<'_>> {
        Registrar::host(
            self,
            Controller::builder(name, &self.cache, query, reconciler),
        )
    }

    /// Runs a webhook server of your own on every replica, until the controllers have stopped.
    /// [`serve_webhooks`](Self::serve_webhooks) also sees to its certificate and configurations.
    #[cfg(feature = "webhook")]
    pub fn webhook(&self, server: windlass_webhook::Server) {
        #[cfg(feature = "metrics")]
        let server = self.metrics.watch_webhooks(server);
        let name = format!("the webhook server on {}", server.local_addr());
        self.add_task(name, Stage::Services, |stop| async {
            server.run(stop).await;
            Ok(())
        });
    }

    /// Runs `task` on every replica. Its token is cancelled once the controllers have stopped.
    ///
    /// It may end early. An error or a panic shuts the manager down.
    pub fn task<F>(&self, name: &str, task: impl FnOnce(CancellationToken) -> F + Send + 'static)
    where
        F: Future<Output = Result<(), BoxError>> + Send + 'static,
    {
        self.add_task(format!("task {name}"), Stage::Services, task);
    }

    /// Runs `task` on one replica at a time, anew each time that this one becomes the leader or
    /// gains shard 0, and its cache has caught up. With no election, it runs once.
    ///
    /// When the token is cancelled, the task should finish. When the fence closes, it is dropped:
    /// write through a writer that is [`fenced`](windlass_cache::Writer::fenced) with it. An error
    /// or a panic shuts the manager down.
    pub fn leader_task<F>(
        &self,
        name: &str,
        task: impl FnMut(CancellationToken, Fence) -> F + Send + 'static,
    ) where
        F: Future<Output = Result<(), BoxError>> + Send + 'static,
    {
        let (shards, cache) = (self.shards.clone(), self.cache.clone());
        self.add_task(format!("task {name}"), Stage::Work, |stop| {
            task::while_leading(shards, cache, stop, task)
        });
    }

    /// Makes `/readyz` fail, with `reason` as one of its lines, until the result is dropped.
    pub fn not_ready(&self, reason: &str) -> NotReady {
        self.readiness.hold(reason)
    }

    /// Runs until SIGTERM or Ctrl-C, and then shuts down as [`run_until`](Self::run_until) does.
    ///
    /// This takes charge of the process's end. A second signal ends it at once, with status 1, and
    /// so does still being alive 10 seconds past the shutdown timeout.
    ///
    /// # Errors
    ///
    /// The first failure of any part, or work that did not stop in time.
    pub async fn run(self) -> Result<(), ManagerError> {
        let limit = Running::limit(self.shutdown_timeout);
        let signalled = signals::listen(limit).map_err(ManagerError::Signals)?;
        self.run_until(signalled.cancelled()).await
    }

    /// Runs until `shutdown` completes or a part fails, and leaves signals alone.
    ///
    /// Then `/readyz` fails, controllers and leader tasks finish, Leases are released, webhooks and
    /// other tasks finish, and the ports close, in that order. Dropping this future cancels
    /// everything at once, and leaves the Leases to expire.
    ///
    /// # Errors
    ///
    /// The first failure of any part, or work that did not stop in time.
    pub async fn run_until(self, shutdown: impl Future<Output = ()>) -> Result<(), ManagerError> {
        let (readiness, timeout) = (Arc::clone(&self.readiness), self.shutdown_timeout);
        let mut running = Running::start(self.into_parts());
        tokio::select! {
            biased;
            () = shutdown => {}
            () = running.failed() => {}
        }
        let _stopping = readiness.hold("shutting down");
        tracing::info!(?timeout, "shutting down");
        let stopped = running.stop(timeout).await;
        #[cfg(feature = "otlp")]
        crate::traces::flush().await;
        stopped
    }

    pub(crate) fn add_task<F>(
        &self,
        name: String,
        stage: Stage,
        task: impl FnOnce(CancellationToken) -> F + Send + 'static,
    ) where
        F: Future<Output = Result<(), BoxError>> + Send + 'static,
    {
        let part = Part::new(name.clone(), stage, |stop| async {
            (task(stop).await).map_err(|source| ManagerError::Task { name, source })
        });
        self.parts.lock().push(part);
    }

    fn into_parts(self) -> Vec<Part> {
        let controllers: Arc<[Handle]> = self.controllers.into_inner().into();
        let mut parts = self.parts.into_inner();
        if let Some(elector) = self.elector {
            let controllers = Arc::clone(&controllers);
            parts.push(Part::new("the election", Stage::Election, |stop| {
                elect(elector, controllers, stop)
            }));
        }
        #[cfg(feature = "probes")]
        if let Some(port) = self.probes {
            let mut routes = routes::probes(self.readiness, Arc::clone(&controllers));
            if self.debug_route {
                routes = routes.merge(routes::debug(controllers));
            }
            parts.push(port.serve(routes));
        }
        #[cfg(feature = "metrics")]
        parts.extend((self.metrics_port).map(|port| port.serve(routes::metrics(self.metrics))));
        parts
    }
}

async fn elect(
    elector: Elector,
    controllers: Arc<[Handle]>,
    stop: CancellationToken,
) -> Result<(), ManagerError> {
    // A replica that joins is given shards at once, and they would lie idle while it lists.
    let sharded = elector.shards().count() > 1;
    let syncing = || controllers.iter().any(|it| !it.waiting_for().is_empty());
    while sharded && syncing() && !stop.is_cancelled() {
        tokio::time::sleep(SYNC_POLL).await;
    }
    Ok(elector.run(stop).await?)
}

impl fmt::Debug for Manager {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Manager")
            .field("controllers", &*self.controllers.lock())
            .finish_non_exhaustive()
    }
}
