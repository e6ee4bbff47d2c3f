//! What a task has read: which watches, and how often one that had not synced.

use std::{
    cell::RefCell,
    collections::HashSet,
    fmt,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use futures::future::join_all;

use crate::{
    cache::Upstream,
    informer::{Informer, Moment, State, verify_lately},
};

tokio::task_local! {
    static OWN: RefCell<Record>;
}

#[derive(Default)]
struct Record {
    unsynced: u64,
    /// The first read of each watch.
    reads: Vec<Read>,
    addresses: HashSet<usize>,
}

#[derive(Clone)]
struct Read {
    upstream: Arc<Upstream>,
    informer: Arc<Informer>,
    changes: u64,
    needed_as_of: Moment,
}

/// Runs `work` with a record of its own [`Reads`]. Its reads of unsynced views then show in no other
/// task's [`unsynced_reads`](crate::Cache::unsynced_reads). Those of a task that it spawns show in all.
pub fn isolate_reads<F: Future>(work: F) -> impl Future<Output = F::Output> {
    OWN.scope(RefCell::default(), work)
}

/// The watches that some work has read, and how far each had come.
#[derive(Default)]
pub struct Reads(Vec<Read>);

/// How [`Reads`] compare with the server. The later variants are the worse.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Freshness {
    /// Each watch still shows what was read, and so does the server.
    Current,
    /// A watch keeps up with the server, and has changed since it was read.
    Changed,
    /// A watch was behind the server, or cannot be compared with it.
    Behind,
}

impl Reads {
    /// What this task has read so far within [`isolate_reads`]. Outside it, nothing is recorded.
    pub fn so_far() -> Self {
        Self((OWN.try_with(|own| own.borrow().reads.clone())).unwrap_or_default())
    }

    /// Whether no watch was read.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Asks the server, for the price of a list of metadata for each watch. An answer serves all
    /// callers for a second, or for as long as it took. It is safe to cancel.
    pub async fn freshness(&self) -> Freshness {
        let each = join_all(self.0.iter().map(Read::freshness)).await;
        each.into_iter().max().unwrap_or(Freshness::Current)
    }
}

impl Read {
    async fn freshness(&self) -> Freshness {
        verify_lately(&self.upstream, &self.informer.feed).await;
        let state = self.informer.feed.state.read();
        match state.store.changes() == self.changes {
            _ if state.is_stale() => Freshness::Behind,
            true => Freshness::Current,
            false if state.needed_as_of == self.needed_as_of => Freshness::Changed,
            false => Freshness::Behind,
        }
    }
}

impl fmt::Debug for Reads {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Reads(of {} watches)", self.0.len())
    }
}

/// Adds a read of `state`, which is the informer's, to this task's record.
pub(crate) fn record(upstream: &Arc<Upstream>, informer: &Arc<Informer>, state: &State) {
    let _outside_a_record = OWN.try_with(|own| {
        let mut own = own.borrow_mut();
        if own.addresses.insert(Arc::as_ptr(informer).addr()) {
            own.reads.push(Read {
                upstream: Arc::clone(upstream),
                informer: Arc::clone(informer),
                changes: state.store.changes(),
                needed_as_of: state.needed_as_of,
            });
        }
    });
}

#[derive(Default)]
pub(crate) struct UnsyncedReads(AtomicU64);

impl UnsyncedReads {
    pub(crate) fn count_one(&self) {
        if OWN.try_with(|own| own.borrow_mut().unsynced += 1).is_err() {
            self.0.fetch_add(1, Relaxed);
        }
    }

    pub(crate) fn total(&self) -> u64 {
        self.0.load(Relaxed) + OWN.try_with(|own| own.borrow().unsynced).unwrap_or(0)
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
