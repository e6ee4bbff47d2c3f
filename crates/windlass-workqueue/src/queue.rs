//! The driver: a lock, a clock and wake-ups around the state machine.

#[cfg(test)]
mod interleavings;
#[cfg(test)]
mod simulated;

use std::fmt;
use std::hash::{BuildHasher, Hash};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use hashbrown::DefaultHashBuilder;
#[cfg(not(test))]
use {
    parking_lot::Mutex,
    tokio::sync::Notify,
    tokio::time::{Instant, timeout, timeout_at},
};

#[cfg(test)]
use self::simulated::{Instant, Mutex, Notify, timeout, timeout_at};
use crate::state::{State, Verdict};
use crate::table::SlotId;
use crate::{Closed, DrainError, Exponential, Item, KeyStatus, Observer, Priority, RateLimiter};

/// A work queue. Clones share it.
///
/// Only waiting needs a tokio runtime, with time enabled: any thread may add and finish keys.
/// A key is cloned each time that it is handed out, so prefer one that is cheap to clone.
pub struct Queue<K> {
    shared: Arc<Shared<K>>,
}

struct Shared<K> {
    state: Mutex<State<K>>,
    hasher: DefaultHashBuilder,
    /// Wakes one `get` for each key that a step makes ready. Each also sleeps no longer than to
    /// the first deadline, so none relies on another that might be cancelled.
    work: Notify,
    settled: Notify,
}

/// Whether a step measures from the present, and so must read the clock.
#[derive(PartialEq)]
enum Clock {
    Read,
    IfNeeded,
}

impl<K: Hash + Eq + Clone + 'static> Queue<K> {
    /// A queue with the default backoff and no observer.
    pub fn new() -> Self {
        Self::builder().build()
    }

    /// Starts a queue with another rate limiter or an observer.
    pub fn builder() -> QueueBuilder<K> {
        QueueBuilder {
            limiter: Box::new(Exponential::default()),
            observer: None,
        }
    }

    /// Asks for a run of `key` now, at normal priority.
    pub fn add(&self, key: K) -> Result<(), Closed> {
        self.add_with(key, Priority::Normal)
    }

    /// Asks for a run of `key` now. A key that is already due keeps the higher priority.
    pub fn add_with(&self, key: K, priority: Priority) -> Result<(), Closed> {
        let hash = self.hash(&key);
        self.step(Clock::IfNeeded, |state| {
            state.add(key, hash, priority, Duration::ZERO)
        })
    }

    /// Asks for a run of `key` after `delay`. Any earlier run takes its place.
    pub fn add_after(&self, key: K, delay: Duration) -> Result<(), Closed> {
        let hash = self.hash(&key);
        self.step(Clock::Read, |state| {
            state.add(key, hash, Priority::Normal, delay)
        })
    }

    /// Waits for a key. Returns `None` once the queue is shut down or drained.
    ///
    /// Cancel-safe: a key leaves the queue only in the poll that returns it.
    pub async fn get(&self) -> Option<Item<K>> {
        if let Some(item) = self.try_get() {
            return Some(item);
        }
        loop {
            // Listen before looking, so that nothing can happen unnoticed in between.
            let mut woken = pin!(self.shared.work.notified());
            woken.as_mut().enable();
            let (taken, exhausted, deadline) = self.step(Clock::IfNeeded, |state| {
                (state.take(), state.is_exhausted(), state.next_deadline())
            });
            match (taken, deadline) {
                (Some(taken), _) => return Some(Item::new(self.clone(), taken)),
                _ if exhausted => return None,
                (None, Some(deadline)) => timeout_at(deadline.into(), woken).await.unwrap_or(()),
                (None, None) => woken.await,
            }
        }
    }

    /// Takes a key if one is ready.
    pub fn try_get(&self) -> Option<Item<K>> {
        let taken = self.step(Clock::IfNeeded, State::take)?;
        Some(Item::new(self.clone(), taken))
    }

    /// Drops the key's next run and its backoff, for when the thing it names is gone.
    ///
    /// If a worker holds the key, its `retry` or `again_after` is void. A later add counts.
    pub fn forget(&self, key: &K) {
        let hash = self.hash(key);
        self.step(Clock::IfNeeded, |state| state.forget(key, hash));
    }

    /// Where a key stands, or `None` if the queue holds nothing about it.
    pub fn inspect(&self, key: &K) -> Option<KeyStatus> {
        let hash = self.hash(key);
        self.step(Clock::IfNeeded, |state| state.status(key, hash))
    }

    /// How many keys wait for a worker. Delayed keys and those in progress do not count.
    pub fn len(&self) -> usize {
        self.step(Clock::IfNeeded, |state| state.ready())
    }

    /// Whether no key waits for a worker.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Stops at once: queued keys are dropped, adds are refused and every `get` returns `None`.
    /// Items in progress can still be finished. Calling it again does nothing.
    pub fn shutdown(&self) {
        self.step(Clock::IfNeeded, State::shut_down);
    }

    /// Refuses further adds, and waits up to `deadline` for the workers to finish what is due.
    ///
    /// `Ok` means that every key that was ready, in progress or owed a rerun has been handed out
    /// and finished, or forgotten. Delayed keys and retries are dropped, and counted. Either way
    /// the queue ends shut down. If this future is dropped, the drain goes on with no deadline.
    pub async fn drain(&self, deadline: Duration) -> Result<Drained, DrainError> {
        let settled = self.shared.settled.notified();
        self.step(Clock::IfNeeded, State::drain);
        timeout(deadline, settled).await.unwrap_or(());
        let (dropped, in_progress) = self.step(Clock::IfNeeded, |state| {
            state.shut_down();
            (state.dropped(), state.in_progress())
        });
        match (dropped.due, in_progress) {
            (0, 0) => Ok(Drained {
                delayed_dropped: dropped.delayed,
            }),
            (abandoned, in_progress) => Err(DrainError {
                abandoned,
                in_progress,
            }),
        }
    }

    pub(crate) fn finish(&self, id: SlotId, verdict: Verdict, priority: Priority) {
        let clock = if verdict == Verdict::Done {
            Clock::IfNeeded
        } else {
            Clock::Read
        };
        self.step(clock, |state| state.finish(id, verdict, priority));
    }

    /// Runs one step of the state machine, then wakes whoever it concerns.
    fn step<T>(&self, clock: Clock, step: impl FnOnce(&mut State<K>) -> T) -> T {
        let Shared {
            state,
            work,
            settled,
            ..
        } = &*self.shared;
        let mut state = state.lock();
        if clock == Clock::Read || state.needs_time() {
            state.advance(Instant::now().into_std());
        }
        let (ready, deadline) = (state.ready(), state.next_due());
        let result = step(&mut state);
        let more_ready = state.ready() > ready;
        let sooner = state
            .next_due()
            .is_some_and(|new| deadline.is_none_or(|old| new < old));
        let (is_exhausted, is_settled) = (state.is_exhausted(), state.is_settled());
        drop(state);

        if sooner || is_exhausted {
            work.notify_waiters();
        } else if more_ready {
            work.notify_one();
        }
        if is_settled {
            settled.notify_waiters();
        }
        result
    }

    fn hash(&self, key: &K) -> u32 {
        self.shared.hasher.hash_one(key) as u32
    }
}

impl<K: Hash + Eq + Clone + 'static> Default for Queue<K> {
    fn default() -> Self {
        Self::new()
    }
}

impl<K> Clone for Queue<K> {
    fn clone(&self) -> Self {
        Self {
            shared: self.shared.clone(),
        }
    }
}

impl<K> fmt::Debug for Queue<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Queue").finish_non_exhaustive()
    }
}

/// The result of a drain that finished.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Drained {
    /// Runs that were not yet due and never will be: delayed keys, retries and repeats.
    pub delayed_dropped: usize,
}

/// Settings for a [`Queue`].
#[must_use]
pub struct QueueBuilder<K> {
    limiter: Box<dyn RateLimiter<K>>,
    observer: Option<Arc<dyn Observer>>,
}

impl<K: Hash + Eq + Clone + 'static> QueueBuilder<K> {
    /// Sets how long a failed key waits. The default is [`Exponential::default`].
    pub fn rate_limiter(mut self, limiter: impl RateLimiter<K>) -> Self {
        self.limiter = Box::new(limiter);
        self
    }

    /// Adds a receiver of the queue's measurements.
    pub fn observer(mut self, observer: Arc<dyn Observer>) -> Self {
        self.observer = Some(match self.observer {
            Some(earlier) => Arc::new(crate::observer::Both([earlier, observer])),
            None => observer,
        });
        self
    }

    /// Makes the queue.
    pub fn build(self) -> Queue<K> {
        let state = State::new(Instant::now().into_std(), self.limiter, self.observer);
        let shared = Shared {
            state: Mutex::new(state),
            hasher: DefaultHashBuilder::default(),
            work: Notify::new(),
            settled: Notify::new(),
        };
        Queue {
            shared: Arc::new(shared),
        }
    }
}

impl<K> fmt::Debug for QueueBuilder<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("QueueBuilder").finish_non_exhaustive()
    }
}
