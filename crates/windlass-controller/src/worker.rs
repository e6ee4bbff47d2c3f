//! One key's turn: from leaving the queue to going back with a verdict.

use std::{
    any::Any,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::Duration,
};

use futures::{FutureExt, future::select};
use tokio::{
    sync::OwnedSemaphorePermit,
    time::{Instant, timeout},
};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;
use windlass_cache::{Fence, Object, Outset};
use windlass_lease::Claim;
use windlass_object::Key;
use windlass_workqueue::{Cause, Item};

use crate::{Context, Ending, Error, Handle, Outcome, Wake, actuation, reconciler::AnyReconciler};

/// How long a key may keep a worker while it waits for the cache.
const SETTLE_WITH_WORKER: Duration = Duration::from_secs(2);

pub(crate) struct Worker {
    pub(crate) handle: Handle,
    pub(crate) reconciler: Arc<dyn AnyReconciler>,
    pub(crate) shutdown: CancellationToken,
    /// Cancelled when the time for a shutdown is up.
    pub(crate) deadline: CancellationToken,
}

type Verdict = Result<Outcome, (Ending, Error)>;

impl Worker {
    pub(crate) async fn process(self: Arc<Self>, item: Item<Key>, permit: OwnedSemaphorePermit) {
        let (shared, key) = (&self.handle.0, item.key());
        let permit = match self
            .shutdown
            .run_until_cancelled(self.settle(key, permit))
            .await
        {
            Some(Some(permit)) => permit,
            Some(None) => return item.retry(),
            None => return item.done(),
        };
        let Ok(departed) = self.departed(key).await else {
            return item.retry();
        };
        // The claim outlives the reconcile, so that its shard is not handed over before.
        let claim = (shared.settings.shards.as_ref()).map(|all| all.claim(shared.shard(key)));
        // So does the term, which keeps the key's children in the cache.
        let term = shared.term(key);
        let is_ours = claim
            .as_ref()
            .is_none_or(|it| it.is_some() && term.is_some());
        let Some((object, wake)) = self.begin(&item, is_ours, departed) else {
            return item.done();
        };
        let claim = claim.flatten();
        let fence = self.fence(key, claim.as_ref());
        let writer = (shared.ledger).writer(key.clone(), &shared.settings.field_manager);
        let writer = writer.fenced(fence.clone());
        let cx = Context {
            subject: shared.actuator.subject(writer.clone(), object.clone()),
            handle: self.handle.clone(),
            object,
            writer,
            fence,
            stopping: claim.as_ref().map(Claim::draining).unwrap_or_default(),
            wake,
            attempt: item.attempt(),
            term: term.as_ref().map(|it| it.number),
            worker: Some(permit).into(),
        };
        let (controller, attempt) = (self.handle.name(), cx.attempt);
        let span = tracing::info_span!("reconcile", controller, %key, attempt, wake = %cx.wake);
        let start = Instant::now();
        (shared.settings.observers.iter()).for_each(|it| it.reconcile_started());
        let outset = Outset::now(cx.cache());
        let verdict = self.supervise(&cx).instrument(span.clone()).await;
        shared.readers.end_reconcile(key, verdict.is_ok());
        if verdict.is_ok() && shared.holds(key) {
            shared.actuator.cool(key);
        }
        let verdict = match verdict {
            Ok(_) | Err((Ending::Terminal, _)) if outset.has_read_unsynced() => {
                Err((Ending::Again, "a view was read before it had synced".into()))
            }
            verdict => verdict,
        };
        let ending = span.in_scope(|| self.finish(item, verdict));
        (shared.settings.observers.iter())
            .for_each(|it| it.reconcile_ended(ending, start.elapsed()));
    }

    /// Waits until the cache shows the key's writes, and is not known to be stale. It gives the worker
    /// back unless that takes long or the watch is refused, so that other keys go on.
    async fn settle(
        &self,
        key: &Key,
        worker: OwnedSemaphorePermit,
    ) -> Option<OwnedSemaphorePermit> {
        let shared = &self.handle.0;
        let mut settled = std::pin::pin!(async {
            shared.ledger.settle(key).await;
            shared.primary.synced_in(key.namespace()).await.is_ok()
        });
        if let Ok(is_current) = timeout(SETTLE_WITH_WORKER, &mut settled).await {
            return is_current.then_some(worker);
        }
        drop(worker);
        settled.await;
        None
    }

    /// The object, if it has left the selector and its deletion waits for this controller.
    async fn departed(&self, key: &Key) -> Result<Option<Object>, windlass_cache::Error> {
        let shared = &self.handle.0;
        let Some(held) = (shared.held.as_ref()).filter(|_| shared.primary.get(key).is_none())
        else {
            return Ok(None);
        };
        let object = held.read_deleted(&shared.settings.cache, key).await;
        let object = object.inspect_err(
            |error| tracing::error!(%key, error = format!("{error:#}"), "deletion held up"),
        )?;
        Ok(object.filter(|it| shared.actuator.holds_up(it)))
    }

    /// Records the start of a reconcile, or frees the key if there is to be none.
    fn begin(
        &self,
        item: &Item<Key>,
        is_ours: bool,
        departed: Option<Object>,
    ) -> Option<(Object, Wake)> {
        let (shared, key) = (&self.handle.0, item.key());
        // The record comes first: a delete that the read below misses will find it.
        let mut record = shared.records.entry(key.clone()).or_default();
        let (pending, deleted) = (record.pending.take(), std::mem::take(&mut record.deleted));
        let last_wake = record.last_run.as_ref().map(|(wake, _)| wake.clone());
        drop(record);

        let object = shared.primary.get(key).or(departed).filter(|_| is_ours);
        let object = object.filter(|it| !deleted || pending.is_some() || shared.admits(it));
        if last_wake.is_some() && (deleted || object.is_none()) {
            shared.actuator.forget(key);
            shared.readers.forget(key);
            catch_panic(|| self.reconciler.forget_key(key));
        }
        let Some(object) = object else {
            shared.records.remove(key);
            // A replica that has handed shards over gets their memory back.
            if shared.records.len() < shared.records.capacity() / 4 {
                shared.records.shrink_to_fit();
            }
            return None;
        };
        let wake = pending.unwrap_or(match item.cause() {
            Cause::Retry => Wake::Retry,
            Cause::Delay => Wake::Timer,
            _ => last_wake.unwrap_or(Wake::Changed),
        });
        let mut record = shared.records.entry(key.clone()).or_default();
        record.last_run = Some((wake.clone(), Instant::now()));
        Some((object, wake))
    }

    /// It also closes while the key's namespace is not among the chosen ones.
    fn fence(&self, key: &Key, claim: Option<&Claim>) -> Fence {
        let (validity, deadline) = (claim.map(Claim::validity), self.deadline.clone());
        let (primary, key) = (self.handle.0.primary.clone(), key.clone());
        Fence::new(claim.map(Claim::token).unwrap_or_default()).valid_while(move || {
            !deadline.is_cancelled()
                && primary.covers(key.namespace())
                && validity.as_ref().is_none_or(|lease| lease.is_valid())
        })
    }

    /// Runs the reconcile until it ends or is interrupted.
    async fn supervise(&self, cx: &Context) -> Verdict {
        let _close_fence = cx.fence.token().drop_guard_ref();
        let interrupted = async {
            either(&self.shutdown, &cx.stopping).await;
            cx.stopping.cancel();
            either(&self.deadline, cx.fence.token()).await;
        };
        tokio::select! {
            biased;
            () = interrupted => Err((Ending::Interrupted, "dropped for a lost Lease or a shutdown".into())),
            verdict = self.attempt(cx) => verdict,
        }
    }

    async fn attempt(&self, cx: &Context) -> Verdict {
        let limit = self.handle.0.settings.timeout;
        let reconcile = AssertUnwindSafe(actuation::around(&*self.reconciler, cx)).catch_unwind();
        let (ending, error) = match timeout(limit, reconcile).await {
            Ok(Ok(Ok(outcome))) => return Ok(outcome),
            Ok(Ok(Err(error))) if error.is_terminal() => return Err((Ending::Terminal, error)),
            Ok(Ok(Err(error))) => return Err((Ending::Failed, error)),
            Ok(Err(panic)) => (
                Ending::Panicked,
                format!("panicked: {}", panic_text(&*panic)),
            ),
            Err(_) => (Ending::TimedOut, format!("timed out after {limit:?}")),
        };
        actuation::show_abrupt_end(cx, ending).await;
        Err((ending, error.into()))
    }

    fn finish(&self, item: Item<Key>, verdict: Verdict) -> Ending {
        if let Some(mut record) = self.handle.0.records.get_mut(item.key()) {
            record.last_error = (verdict.as_ref().err()).map(|(_, error)| error.to_string().into());
        }
        match verdict.map(|outcome| outcome.again) {
            Ok(None) => {
                tracing::debug!("reconciled");
                item.done();
                Ending::Done
            }
            Ok(Some((delay, priority))) => {
                tracing::debug!(again_after = ?delay, "reconciled");
                item.next_priority(priority).again_after(delay);
                Ending::Again
            }
            Err((Ending::Again, reason)) => {
                tracing::debug!(%reason, "the reconcile is to be repeated");
                item.retry();
                Ending::Again
            }
            Err((Ending::Terminal, error)) => {
                tracing::error!(%error, "reconcile failed, and waits for a change");
                item.done();
                Ending::Terminal
            }
            Err((ending, error)) => {
                tracing::error!(%error, "reconcile failed");
                item.retry();
                ending
            }
        }
    }
}

async fn either(one: &CancellationToken, other: &CancellationToken) {
    select(
        std::pin::pin!(one.cancelled()),
        std::pin::pin!(other.cancelled()),
    )
    .await;
}

/// Calls a user's function, so that a panic over one object does not deafen the controller.
pub(crate) fn catch_panic<T: Default>(callback: impl FnOnce() -> T) -> T {
    catch_unwind(AssertUnwindSafe(callback)).unwrap_or_else(|panic| {
        let panic = panic_text(&*panic);
        tracing::error!(panic, "a handler, a predicate or `forget` panicked");
        T::default()
    })
}

pub(crate) fn panic_text(panic: &(dyn Any + Send)) -> &str {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    (text.or_else(|| panic.downcast_ref().copied())).unwrap_or("with no message")
}
