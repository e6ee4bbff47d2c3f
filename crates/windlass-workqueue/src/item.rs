use std::fmt;
use std::hash::Hash;
use std::time::Duration;

use crate::Queue;
use crate::state::{Taken, Verdict};

/// A key that one worker holds. No other worker gets it until this is finished.
///
/// Dropping it counts as [`retry`](Self::retry), since the work was not seen to succeed.
#[must_use = "an item that is dropped without `done` is retried"]
pub struct Item<K: Hash + Eq + Clone + 'static> {
    queue: Queue<K>,
    taken: Taken<K>,
    verdict: Verdict,
    next_priority: Priority,
}

impl<K: Hash + Eq + Clone + 'static> Item<K> {
    pub(crate) fn new(queue: Queue<K>, taken: Taken<K>) -> Self {
        Self {
            queue,
            taken,
            verdict: Verdict::Retry,
            next_priority: Priority::Normal,
        }
    }

    /// What to work on.
    pub fn key(&self) -> &K {
        &self.taken.key
    }

    /// One more than the key's failures since its last success.
    pub fn attempt(&self) -> u32 {
        self.taken.attempt
    }

    /// The line that the key came from.
    pub fn priority(&self) -> Priority {
        self.taken.run.priority
    }

    /// What made the key due.
    pub fn cause(&self) -> Cause {
        self.taken.run.cause
    }

    /// Sets the priority of the run that `retry` or `again_after` asks for. Without this it is
    /// normal, whichever line the key came from.
    pub fn next_priority(mut self, priority: Priority) -> Self {
        self.next_priority = priority;
        self
    }

    /// The work succeeded, or is not worth another try. Resets the key's backoff.
    pub fn done(mut self) {
        self.verdict = Verdict::Done;
    }

    /// The work failed. The key comes back when the rate limiter says.
    pub fn retry(self) {}

    /// The work succeeded, and is wanted again within `delay`. Resets the key's backoff.
    pub fn again_after(mut self, delay: Duration) {
        self.verdict = Verdict::AgainAfter(delay);
    }
}

impl<K: Hash + Eq + Clone + 'static> Drop for Item<K> {
    fn drop(&mut self) {
        self.queue
            .finish(self.taken.id, self.verdict, self.next_priority);
    }
}

impl<K: Hash + Eq + Clone + fmt::Debug + 'static> fmt::Debug for Item<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Item")
            .field("key", self.key())
            .field("attempt", &self.attempt())
            .finish_non_exhaustive()
    }
}

/// Which line a key waits in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Priority {
    /// Bulk work, such as a start-up scan or a resync. It gets every eighth turn at least.
    Low,
    /// A fresh change.
    #[default]
    Normal,
}

/// What made a key due. Of several merged requests, it is the first of the highest priority.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cause {
    /// An add with no delay.
    Added,
    /// The delay of [`Queue::add_after`] or [`Item::again_after`] passed.
    Delay,
    /// Its backoff passed.
    Retry,
}
