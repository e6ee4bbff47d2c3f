//! Time as the core counts it, and deadlines in order.

use std::collections::BTreeMap;
use std::time::Duration;

/// Nanoseconds since the queue was made. It saturates after 584 years.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Time(u64);

impl Time {
    pub(crate) const START: Self = Self(0);

    pub(crate) fn after(self, delay: Duration) -> Self {
        Self(
            self.0
                .saturating_add(delay.as_nanos().try_into().unwrap_or(u64::MAX)),
        )
    }

    pub(crate) fn since(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }

    pub(crate) fn elapsed(self) -> Duration {
        self.since(Self::START)
    }
}

/// Timers can be cancelled, so a superseded one does not stay until its deadline.
pub(crate) struct Timers<T> {
    pending: BTreeMap<Timer, T>,
    started: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Timer {
    pub(crate) due: Time,
    /// Timers with one deadline fire in the order they were started.
    sequence: u64,
}

impl<T> Timers<T> {
    pub(crate) fn new() -> Self {
        Self {
            pending: BTreeMap::new(),
            started: 0,
        }
    }

    #[cfg(test)]
    pub(crate) fn len(&self) -> usize {
        self.pending.len()
    }

    pub(crate) fn start(&mut self, due: Time, value: T) -> Timer {
        self.started += 1;
        let timer = Timer {
            due,
            sequence: self.started,
        };
        self.pending.insert(timer, value);
        timer
    }

    pub(crate) fn cancel(&mut self, timer: Timer) {
        self.pending.remove(&timer);
    }

    pub(crate) fn next_due(&self) -> Option<Time> {
        self.pending.first_key_value().map(|(timer, _)| timer.due)
    }

    pub(crate) fn pop_due(&mut self, now: Time) -> Option<(Time, T)> {
        let first = self
            .pending
            .first_entry()
            .filter(|first| first.key().due <= now)?;
        Some((first.key().due, first.remove()))
    }
}
