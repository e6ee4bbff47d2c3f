//! What is remembered between reconciles. Losing it costs a read or an early retry, no more.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;
use windlass::object::Key;

use super::{manifest::Manifest, status::Operation};

const FIRST_WAIT: Duration = Duration::from_secs(5);
const LONGEST_WAIT: Duration = Duration::from_secs(600);

#[derive(Default)]
pub(super) struct Memory {
    manifests: Mutex<HashMap<Key, Arc<Manifest>>>,
    failures: Mutex<HashMap<Key, Failure>>,
}

/// A Helm run that failed. The queue's backoff would not do: any event cuts that short.
#[derive(Clone, Debug)]
pub(super) struct Failure {
    pub(super) operation: Operation,
    pub(super) cause: String,
    /// A hash of what was tried. Anything else may be tried at once.
    attempt: u64,
    wait: Duration,
    at: Instant,
}

impl Failure {
    pub(super) fn remaining_wait(&self) -> Duration {
        self.wait.saturating_sub(self.at.elapsed())
    }
}

impl Memory {
    pub(super) fn manifest(&self, key: &Key) -> Option<Arc<Manifest>> {
        self.manifests.lock().get(key).cloned()
    }

    pub(super) fn keep_manifest(&self, key: &Key, manifest: Arc<Manifest>) {
        self.manifests.lock().insert(key.clone(), manifest);
    }

    /// The last failure of this same attempt.
    pub(super) fn failure(&self, key: &Key, attempt: u64) -> Option<Failure> {
        let failures = self.failures.lock();
        failures
            .get(key)
            .filter(|failure| failure.attempt == attempt)
            .cloned()
    }

    pub(super) fn note_failure(
        &self,
        key: &Key,
        attempt: u64,
        operation: Operation,
        cause: String,
    ) -> Failure {
        let doubled = self.failure(key, attempt).map(|last| last.wait * 2);
        let failure = Failure {
            operation,
            cause,
            attempt,
            wait: doubled.unwrap_or(FIRST_WAIT).min(LONGEST_WAIT),
            at: Instant::now(),
        };
        self.failures.lock().insert(key.clone(), failure.clone());
        failure
    }

    pub(super) fn clear_failure(&self, key: &Key) {
        self.failures.lock().remove(key);
    }

    pub(super) fn forget(&self, key: &Key) {
        self.manifests.lock().remove(key);
        self.clear_failure(key);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn the_wait_doubles_to_a_limit_and_starts_over_for_other_inputs() {
        let (memory, key) = (Memory::default(), Key::cluster("web"));
        let fail = |attempt| {
            let failure = memory.note_failure(&key, attempt, Operation::Upgrade, String::new());
            failure.remaining_wait().as_secs()
        };
        assert_eq!([1; 9].map(fail), [5, 10, 20, 40, 80, 160, 320, 600, 600]);
        assert!(memory.failure(&key, 2).is_none());
        assert_eq!(fail(2), 5);
        tokio::time::advance(Duration::from_secs(3)).await;
        assert_eq!(
            memory.failure(&key, 2).unwrap().remaining_wait().as_secs(),
            2
        );
    }
}
