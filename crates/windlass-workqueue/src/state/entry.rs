//! What the queue knows about one key.

use std::time::Duration;

use crate::table::Value;
use crate::timers::{Time, Timer};
use crate::{Cause, Priority};

#[derive(Default)]
pub(super) struct Entry {
    pub(super) place: Place,
    /// Forgotten while in progress, so the worker's verdict is void.
    pub(super) forgotten: bool,
    /// Boxed, as most keys pass through with neither a timer nor a failure.
    timing: Option<Box<Timing>>,
    hash: u32,
}

impl Value for Entry {
    fn with_hash(hash: u32) -> Self {
        Self {
            hash,
            ..Self::default()
        }
    }

    fn hash(&self) -> u32 {
        self.hash
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Place {
    /// On no line.
    #[default]
    Aside,
    Ready(Run),
    Working {
        rerun: Option<Run>,
    },
}

/// A request to hand a key out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Run {
    pub(crate) priority: Priority,
    pub(crate) cause: Cause,
}

#[derive(Default)]
struct Timing {
    timer: Option<Timer>,
    backoff: Backoff,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Backoff {
    /// Every failure since the last success.
    pub(super) failures: u32,
    /// Those of them that did not fall within an earlier backoff.
    pub(super) step: u32,
    pub(super) until: Time,
}

/// Where a key stands. See [`Queue::inspect`](crate::Queue::inspect).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct KeyStatus {
    /// Whether a worker holds the key.
    pub in_progress: bool,
    /// How long until its next run is due: zero if it only waits for a worker.
    pub next_run_in: Option<Duration>,
    /// Failed attempts since its last success.
    pub failures: u32,
}

impl Entry {
    pub(super) fn is_due(&self) -> bool {
        matches!(
            self.place,
            Place::Ready(_) | Place::Working { rerun: Some(_) }
        )
    }

    pub(super) fn timer(&self) -> Option<Timer> {
        self.timing.as_ref()?.timer
    }

    pub(super) fn set_timer(&mut self, timer: Timer) {
        self.timing.get_or_insert_default().timer = Some(timer);
    }

    pub(super) fn take_timer(&mut self) -> Option<Timer> {
        self.timing.as_mut()?.timer.take()
    }

    pub(super) fn backoff(&self) -> Backoff {
        self.timing
            .as_ref()
            .map(|timing| timing.backoff)
            .unwrap_or_default()
    }

    pub(super) fn set_backoff(&mut self, backoff: Backoff) {
        self.timing.get_or_insert_default().backoff = backoff;
    }

    pub(super) fn reset_backoff(&mut self) {
        if let Some(timing) = &mut self.timing {
            timing.backoff = Backoff::default();
        }
    }

    pub(super) fn status(&self, now: Time) -> KeyStatus {
        let due = if self.is_due() {
            Some(now)
        } else {
            self.timer().map(|timer| timer.due)
        };
        KeyStatus {
            in_progress: matches!(self.place, Place::Working { .. }),
            next_run_in: due.map(|due| due.since(now)),
            failures: self.backoff().failures,
        }
    }
}
