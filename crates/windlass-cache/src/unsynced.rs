//! Counts the reads of views that had not synced, for the task that made them if that is known.

use std::{
    cell::Cell,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

tokio::task_local! {
    static OWN: Cell<u64>;
}

/// Runs `work` so that its own reads of unsynced views show in no other task's
/// [`unsynced_reads`](crate::Cache::unsynced_reads). Those of a task that it spawns show in all.
pub fn isolate_reads<F: Future>(work: F) -> impl Future<Output = F::Output> {
    OWN.scope(Cell::new(0), work)
}

#[derive(Default)]
pub(crate) struct UnsyncedReads(AtomicU64);

impl UnsyncedReads {
    pub(crate) fn count_one(&self) {
        if OWN.try_with(|own| own.set(own.get() + 1)).is_err() {
            self.0.fetch_add(1, Relaxed);
        }
    }

    pub(crate) fn total(&self) -> u64 {
        self.0.load(Relaxed) + OWN.try_with(Cell::get).unwrap_or(0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn an_isolated_read_shows_only_to_its_own_work_and_any_other_to_all() {
        let reads = UnsyncedReads::default();
        reads.count_one();
        let own = isolate_reads(async {
            reads.count_one();
            reads.total()
        });
        assert_eq!(own.await, 2);
        assert_eq!(isolate_reads(async { reads.total() }).await, 1);
    }
}
