//! What is remembered between reconciles. Losing it costs a read or an early retry, no more.

use std::{
    collections::HashMap,
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::Instant;
use windlass::{actuation::Severity, object::Key};
use windlass_helm::{Inputs, Operation, with_missing_rules};

use super::{
    repair::Manifest,
    resource::Resource,
    status::{self, Halt},
};

const FIRST_WAIT: Duration = Duration::from_secs(5);
const LONGEST_WAIT: Duration = Duration::from_secs(600);

#[derive(Default)]
pub(super) struct Memory {
    manifests: Mutex<HashMap<Key, Arc<Manifest>>>,
    failures: Mutex<HashMap<Key, Failure>>,
}

/// An operation that failed. The queue's backoff would not do: any event cuts that short.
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

/// What is tried for a resource. While it stays the same, each failure doubles the wait.
pub(super) struct Attempt<'a> {
    resource: &'a Resource<'a>,
    hash: u64,
}

impl<'a> Attempt<'a> {
    pub(super) fn of_deployment(resource: &'a Resource<'a>, inputs: &Inputs) -> Self {
        // Correcting one of our annotations may be what mends a failure.
        let annotations = resource.cx.object().meta().annotations().iter();
        let ours = Vec::from_iter(annotations.filter(|(key, _)| key.starts_with("windlass.dev/")));
        Self::new(
            resource,
            (
                inputs.digest(),
                resource.options.forces(Operation::Upgrade),
                ours,
            ),
        )
    }

    pub(super) fn of_uninstall(resource: &'a Resource<'a>) -> Self {
        Self::new(resource, resource.owner.uid())
    }

    fn new(resource: &'a Resource<'a>, what: impl Hash) -> Self {
        let mut hasher = DefaultHasher::new();
        what.hash(&mut hasher);
        Self {
            resource,
            hash: hasher.finish(),
        }
    }

    pub(super) fn last_failure(&self) -> Option<Failure> {
        self.resource
            .operator
            .memory
            .failure(self.resource.cx.key(), self.hash)
    }

    /// Halts while the wait after a failure lasts.
    pub(super) fn check_wait(&self) -> Result<(), Halt> {
        let waiting = self
            .last_failure()
            .filter(|failure| !failure.remaining_wait().is_zero());
        waiting.map_or(Ok(()), |failure| Err(Halt::BackingOff(failure)))
    }

    pub(super) async fn fail(&self, operation: Operation, mut cause: String) -> Halt {
        let Resource { cx, operator, .. } = self.resource;
        if operation == Operation::Rollback {
            let upgrade = self
                .last_failure()
                .map_or("the upgrade failed".into(), |it| it.cause);
            cause = format!("{upgrade}; the rollback failed too: {cause}");
        }
        let cause = with_missing_rules(&cause);
        cx.subject()
            .event(Severity::Warning, status::error_reason(operation), &cause)
            .await;
        Halt::Failed(
            operator
                .memory
                .note_failure(cx.key(), self.hash, operation, cause),
        )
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
    fn failure(&self, key: &Key, attempt: u64) -> Option<Failure> {
        let failures = self.failures.lock();
        failures
            .get(key)
            .filter(|failure| failure.attempt == attempt)
            .cloned()
    }

    fn note_failure(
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
