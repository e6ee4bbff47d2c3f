#[cfg(feature = "probes")]
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
#[cfg(feature = "probes")]
use windlass_controller::Handle;

/// Keeps `/readyz` failing until it is dropped. See [`Manager::not_ready`](crate::Manager::not_ready).
#[derive(Debug)]
#[must_use = "the manager is ready as soon as this is dropped"]
pub struct NotReady {
    _reason: Arc<str>,
}

/// What stands between this replica and being ready. A Lease never does.
#[derive(Debug, Default)]
pub(crate) struct Readiness {
    reasons: Mutex<Vec<Weak<str>>>,
    /// A list may need this replica's conversion webhook, which gets no request until it is ready.
    #[cfg(feature = "probes")]
    pub(crate) serves_conversions: AtomicBool,
}

impl Readiness {
    pub(crate) fn hold(&self, reason: &str) -> NotReady {
        let reason = Arc::from(reason);
        let mut reasons = self.reasons.lock();
        reasons.retain(|reason| reason.strong_count() > 0);
        reasons.push(Arc::downgrade(&reason));
        NotReady { _reason: reason }
    }

    /// One line for each thing that is waited for.
    #[cfg(feature = "probes")]
    pub(crate) fn obstacles(&self, controllers: &[Handle]) -> Vec<String> {
        let reasons = self.reasons.lock();
        let held = reasons.iter().filter_map(Weak::upgrade);
        let controllers = match self.serves_conversions.load(Ordering::Relaxed) {
            true => &[],
            false => controllers,
        };
        let syncing = controllers.iter().flat_map(|controller| {
            let sources = controller.waiting_for().into_iter();
            sources.map(|source| format!("controller {} waits for {source}", controller.name()))
        });
        held.map(|reason| reason.to_string())
            .chain(syncing)
            .collect()
    }
}
