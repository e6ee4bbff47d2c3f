use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::sync::CancellationToken;

use super::fault::{Effect, Fault, Stage};
use super::matching::Match;
use super::request::Request;
use crate::error::{Error, Result};
use crate::wait::PATIENCE;

/// A fault in force on a [`Proxy`](crate::Proxy). Dropping this handle leaves it in force.
#[derive(Clone, Debug)]
pub struct Rule(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    requests: Match,
    fault: Fault,
    seen: AtomicUsize,
    /// The verdict on each watch, which counts once however many events it has.
    watches: Mutex<HashMap<u64, bool>>,
    hits: watch::Sender<usize>,
    removed: CancellationToken,
}

impl Rule {
    pub(crate) fn new(requests: Match, fault: Fault) -> Self {
        Self(Arc::new(Inner {
            requests,
            fault,
            seen: AtomicUsize::new(0),
            watches: Mutex::default(),
            hits: watch::Sender::new(0),
            removed: CancellationToken::new(),
        }))
    }

    /// How many requests, replies or events it has acted on, those that it now holds included.
    pub fn hits(&self) -> usize {
        *self.0.hits.borrow()
    }

    /// Waits until it has acted `count` times.
    pub async fn wait_for_hits(&self, count: usize) -> Result<()> {
        timeout(PATIENCE, self.reach(count)).await.map_err(|_| {
            let (requests, hits) = (&self.0.requests, self.hits());
            Error::new(format!(
                "the rule for {requests:?} acted {hits} of {count} times in {PATIENCE:?}"
            ))
        })
    }

    async fn reach(&self, count: usize) {
        // The sender is ours, so the channel cannot close.
        let _ = self
            .0
            .hits
            .subscribe()
            .wait_for(|hits| *hits >= count)
            .await;
    }

    /// Ends the fault, and lets go of whatever it holds or delays.
    pub fn remove(&self) {
        self.0.removed.cancel();
    }

    pub(super) fn is_active(&self) -> bool {
        !self.0.removed.is_cancelled()
    }

    pub(super) fn stage(&self) -> Stage {
        self.0.fault.stage
    }

    /// Counts a new request, and says whether the fault applies to it.
    pub(super) fn takes(&self, request: &Request) -> bool {
        let Inner { requests, seen, .. } = &*self.0;
        self.is_active()
            && requests.selects(request)
            && requests.takes_position(seen.fetch_add(1, Ordering::Relaxed))
    }

    pub(super) fn takes_watch(&self, id: u64, request: &Request) -> bool {
        self.is_active()
            && *self
                .0
                .watches
                .lock()
                .entry(id)
                .or_insert_with(|| self.takes(request))
    }

    /// Does the fault's waiting, with a delay counted from `since`. Returns what is left to do.
    pub(super) async fn act(&self, since: Instant) -> &Effect {
        self.0.hits.send_modify(|hits| *hits += 1);
        let removed = self.0.removed.cancelled();
        match self.0.fault.effect {
            Effect::Delay(by) => match since.checked_add(by) {
                Some(deadline) => drop(timeout_at(deadline, removed).await),
                None => removed.await,
            },
            Effect::Hold => removed.await,
            _ => {}
        }
        &self.0.fault.effect
    }
}
