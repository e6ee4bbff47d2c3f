use std::{fmt, sync::Arc, time::Duration};

use futures::{FutureExt, future::try_join_all};
use tokio::{
    sync::{Semaphore, mpsc, oneshot},
    task::JoinSet,
    time::{Instant, sleep, timeout},
};
use tokio_util::sync::CancellationToken;
use windlass_cache::{Cache, Query, View, isolate_reads};
use windlass_object::Scope;

use crate::{
    ControllerBuilder, ControllerError, Handle, Reconciler, Source,
    error::Problem,
    handle::Shared,
    reconciler::AnyReconciler,
    shards::follow_shards,
    source::follow_held,
    worker::{Worker, panic_text},
};

/// How often the start looks whether the controller's own kind is served.
const SERVED_POLL: Duration = Duration::from_millis(100);
/// How long dropped reconciles have to let go. Only one that blocks its thread takes longer.
const DROP_GRACE: Duration = Duration::from_secs(1);

/// Runs a [`Reconciler`] for the objects of one query.
#[must_use = "a controller does nothing until it is run"]
pub struct Controller {
    pub(crate) handle: Handle,
    pub(crate) sources: mpsc::UnboundedReceiver<Source>,
    pub(crate) reconciler: Arc<dyn AnyReconciler>,
}

impl Controller {
    /// Starts a controller. The name is for logs and metrics, and is its default field manager.
    pub fn builder(
        name: impl Into<String>,
        cache: &Cache,
        query: Query,
        reconciler: impl Reconciler,
    ) -> ControllerBuilder {
        ControllerBuilder::new(name.into(), cache, query, reconciler)
    }

    /// A handle that stays usable while the controller runs.
    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// Syncs the sources, then reconciles until `shutdown` is cancelled. Reconciles in progress may
    /// then finish; queued keys are left to the next start. Dropping this future drops them all.
    ///
    /// It fails if a watch is refused, if the first lists outlast the sync timeout, or if reconciles
    /// outlast the shutdown timeout. Of kinds that are not served, only its own is waited for.
    pub async fn run(mut self, shutdown: CancellationToken) -> Result<(), ControllerError> {
        let shared = Arc::clone(&self.handle.0);
        let mut pumps = JoinSet::new();
        let Some(synced) = shutdown.run_until_cancelled(self.sync(&mut pumps)).await else {
            return Ok(());
        };
        let scope = synced?;
        pumps.spawn(follow_held(Arc::clone(&shared)));
        let (controller, program) = (&shared.settings.name, &shared.settings.program);
        tracing::info!(controller, program, "started");
        if let Some(shards) = shared.settings.shards.clone() {
            pumps.spawn(follow_shards(Arc::clone(&shared), shards));
            if scope == Scope::Namespaced {
                let actuator = shared.actuator.clone();
                pumps.spawn(async move { actuator.warm_namespaces().await });
            }
        }
        let worker = Arc::new(Worker {
            handle: self.handle,
            reconciler: self.reconciler,
            shutdown: shutdown.clone(),
            deadline: CancellationToken::new(),
        });
        let _close_fences = worker.deadline.clone().drop_guard();
        let workers = shared.settings.concurrency.min(Semaphore::MAX_PERMITS);
        let workers = Arc::new(Semaphore::new(workers));
        let mut reconciles = JoinSet::new();
        loop {
            // A key leaves the queue only for a free worker, so that priorities count until then.
            let next = async {
                let permit = Arc::clone(&workers).acquire_owned().await.ok()?;
                Some((shared.queue.get().await?, permit))
            };
            tokio::select! {
                biased;
                () = shutdown.cancelled() => break,
                Some(_) = reconciles.join_next() => {}
                Some(ended) = pumps.join_next() => {
                    if let Err(Ok(panic)) = ended.map_err(|error| error.try_into_panic()) {
                        let (controller, panic) = (&shared.settings.name, panic_text(&*panic));
                        tracing::error!(controller, panic, "a stream source panicked, and has ended");
                    }
                }
                Some(source) = self.sources.recv() => {
                    pumps.spawn(source.pump(Arc::clone(&shared), scope, None));
                }
                Some((item, permit)) = next => {
                    // Boxed, since each wrapper would copy the large future once more.
                    let turn = Box::pin(Arc::clone(&worker).process(item, permit));
                    reconciles.spawn(isolate_reads(turn));
                }
            }
        }
        shared.queue.shutdown();
        let limit = shared.settings.shutdown_timeout;
        let overdue = join_within(limit, &mut reconciles).await;
        worker.deadline.cancel();
        join_within(DROP_GRACE, &mut reconciles).await;
        match overdue {
            0 => Ok(()),
            count => Err(shared.settings.error(Problem::Overdue(count, limit))),
        }
    }

    /// Starts the sources, and waits until each has handled its first list.
    async fn sync(&mut self, pumps: &mut JoinSet<()>) -> Result<Scope, ControllerError> {
        let shared = &self.handle.0;
        let mut sources = vec![Source::primary(shared)];
        sources.extend(std::iter::from_fn(|| self.sources.try_recv().ok()));
        let queries = sources.iter().filter_map(|source| source.query().cloned());
        let views: Vec<_> = queries.map(|it| shared.settings.cache.watch(it)).collect();
        *shared.unsynced.lock() = views.iter().map(|view| view.gvk().clone()).collect();

        pumps.spawn(list_children_early(Arc::clone(shared)));
        let all_listed = async {
            let scope = served_scope(shared).await?;
            let mut lists = Vec::new();
            for source in sources {
                let (listed, heard) = oneshot::channel();
                lists.extend(source.query().map(|_| heard));
                pumps.spawn(source.pump(Arc::clone(shared), scope, Some(listed)));
            }
            let each = views.iter().zip(lists).map(|(view, heard)| async move {
                synced(shared, view).await?;
                heard.map(drop).await;
                let mut unsynced = shared.unsynced.lock();
                let position = unsynced.iter().position(|kind| kind == view.gvk());
                position.map(|position| unsynced.remove(position));
                Ok(())
            });
            try_join_all(each).await.map(|_| scope)
        };
        let (began, limit) = (Instant::now(), shared.settings.sync_timeout);
        let scope = timeout(limit, all_listed).await;
        let scope = scope.unwrap_or_else(|_| Err(not_synced(shared, &views)))?;
        // The reconciler may read views that are no source. One that is slow need not end the start,
        // since reading it early only repeats a reconcile.
        let _ = timeout(
            limit.saturating_sub(began.elapsed()),
            shared.settings.cache.listed(),
        )
        .await;
        Ok(scope)
    }
}

/// Owners mostly have children of the same kinds, which can be listed while the owners still are.
async fn list_children_early(shared: Arc<Shared>) {
    let sample = shared.primary.sample().await;
    if let Some(owner) = sample.filter(|it| shared.admits(it)) {
        shared.actuator.warm(&owner);
        if owner.key().namespace().is_some() {
            shared.actuator.warm_namespaces().await;
        }
    }
}

async fn synced(shared: &Shared, view: &View) -> Result<(), ControllerError> {
    view.started().await.map_err(|cause| ControllerError {
        source: Some(cause.into()),
        ..shared.settings.error(Problem::Refused(view.gvk().clone()))
    })
}

/// Waits until the controller's own kind is served, as its CRD may be installed beside it.
async fn served_scope(shared: &Shared) -> Result<Scope, ControllerError> {
    let (view, mapper) = (&shared.primary, shared.settings.cache.mapper());
    loop {
        synced(shared, view).await?;
        if view.is_served()
            && let Ok(mapping) = mapper.mapping(view.gvk()).await
        {
            return Ok(mapping.scope());
        }
        sleep(SERVED_POLL).await;
    }
}

fn not_synced(shared: &Shared, views: &[View]) -> ControllerError {
    let unsynced = shared.unsynced.lock();
    let view = (views.iter().find(|view| unsynced.contains(view.gvk()))).unwrap_or(&shared.primary);
    let is_unserved = !view.is_served() && matches!(view.synced().now_or_never(), Some(Ok(())));
    let unserved = is_unserved.then(|| "the server does not serve this kind".into());
    let problem = Problem::NotSynced(view.gvk().clone(), shared.settings.sync_timeout);
    ControllerError {
        source: unserved.or_else(|| view.failure().map(Into::into)),
        ..shared.settings.error(problem)
    }
}

/// Returns how many tasks are left.
async fn join_within(limit: Duration, tasks: &mut JoinSet<()>) -> usize {
    let all = async { while tasks.join_next().await.is_some() {} };
    timeout(limit, all).await.map_or(tasks.len(), |()| 0)
}

impl fmt::Debug for Controller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Controller({})", self.handle.name())
    }
}
