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
    Cache,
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
    seen: Seen,
}

/// How far a watch had come.
#[derive(Clone, Copy, Default, PartialEq)]
struct Seen {
    changes: u64,
    needed_as_of: Moment,
}

/// The last two states of one watch that were read outside [`isolate_reads`], and when each last was.
#[derive(Default)]
pub(crate) struct StrayReads([(Moment, Seen); 2]);

/// Runs `work` with a record of its own reads, so that they count for no other work. Any other read
/// counts for all work under way, since it may come from a task that the work has spawned. That
/// holds for [`Reads`], and for [`unsynced_reads`](crate::Cache::unsynced_reads).
pub fn isolate_reads<F: Future>(work: F) -> impl Future<Output = F::Output> {
    OWN.scope(RefCell::default(), work)
}

/// The beginning of some work that reads a cache.
pub struct Outset {
    upstream: Arc<Upstream>,
    moment: Moment,
    unsynced: u64,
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

impl Outset {
    /// The work begins now.
    pub fn now(cache: &Cache) -> Self {
        Self {
            upstream: Arc::clone(cache.upstream()),
            moment: cache.now(),
            unsynced: cache.unsynced_reads(),
        }
    }

    /// Whether a view has been read that had not listed, or was known to be out of date.
    pub fn has_read_unsynced(&self) -> bool {
        self.upstream.unsynced_reads.total() != self.unsynced
    }

    /// What the work has read so far, or may have. Ask in the work's own task.
    pub fn reads(&self) -> Reads {
        let mut reads = (OWN.try_with(|own| own.borrow().reads.clone())).unwrap_or_default();
        if self.upstream.last_stray_read.load(Relaxed) > self.moment.0 {
            let stray = |informer: Arc<Informer>| {
                let seen = informer.feed.stray_reads.lock().first_since(self.moment)?;
                Some(Read {
                    upstream: Arc::clone(&self.upstream),
                    informer,
                    seen,
                })
            };
            reads.extend(self.upstream.informers().into_iter().filter_map(stray));
        }
        Reads(reads)
    }
}

impl StrayReads {
    fn note(&mut self, now: Moment, seen: Seen) {
        let [earlier, latest] = &mut self.0;
        if latest.1 != seen {
            *earlier = *latest;
        }
        *latest = (now, seen);
    }

    /// Two states are enough, since the older already shows that the watch has changed.
    fn first_since(&self, moment: Moment) -> Option<Seen> {
        let (_, seen) = self.0.iter().find(|(read_at, _)| *read_at > moment)?;
        Some(*seen)
    }
}

impl Reads {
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
        match state.store.changes() == self.seen.changes {
            _ if state.is_stale() => Freshness::Behind,
            true => Freshness::Current,
            false if state.needed_as_of == self.seen.needed_as_of => Freshness::Changed,
            false => Freshness::Behind,
        }
    }
}

impl fmt::Debug for Reads {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Reads(of {} watches)", self.0.len())
    }
}

impl fmt::Debug for Outset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Outset").finish_non_exhaustive()
    }
}

/// Records a read of `state`, which is the informer's.
pub(crate) fn record(upstream: &Arc<Upstream>, informer: &Arc<Informer>, state: &State) {
    let seen = Seen {
        changes: state.store.changes(),
        needed_as_of: state.needed_as_of,
    };
    let isolated = OWN.try_with(|own| {
        let mut own = own.borrow_mut();
        if own.addresses.insert(Arc::as_ptr(informer).addr()) {
            own.reads.push(Read {
                upstream: Arc::clone(upstream),
                informer: Arc::clone(informer),
                seen,
            });
        }
    });
    if isolated.is_err() {
        let (mut strays, now) = (informer.feed.stray_reads.lock(), upstream.now());
        strays.note(now, seen);
        upstream.last_stray_read.fetch_max(now.0, Relaxed);
    }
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

    #[test]
    fn work_is_given_an_outdated_state_if_one_was_read_since_it_began() {
        let mut strays = StrayReads::default();
        for (moment, changes) in [(2, 10), (4, 11), (6, 12), (8, 12)] {
            let needed_as_of = Moment::default();
            strays.note(
                Moment(moment),
                Seen {
                    changes,
                    needed_as_of,
                },
            );
        }
        let since = |moment| strays.first_since(Moment(moment)).map(|it| it.changes);
        assert_eq!(
            [1, 3, 5, 7, 9].map(since),
            [Some(11), Some(11), Some(12), Some(12), None]
        );
    }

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
