use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::Priority;

/// Receives a queue's measurements. Every method does nothing by default.
///
/// Calls are made in order, under the queue's lock: be quick, and do not call the queue. A queue
/// with no observer and no pending delay does not even read the clock.
pub trait Observer: Send + Sync + 'static {
    /// A key became due. An add that merges with a due run is not counted.
    fn added(&self) {}

    /// The number of keys of one priority that wait for a worker changed.
    fn depth(&self, _priority: Priority, _keys: usize) {}

    /// An item failed, and will be tried again.
    fn retried(&self) {}

    /// A run was asked for after a delay, other than a retry.
    fn delayed(&self) {}

    /// A worker took a key that had been ready for this long.
    fn started(&self, _waited: Duration) {}

    /// A worker gave a key back after this long.
    fn finished(&self, _worked: Duration) {}

    /// The work in progress changed. Keep the latest value, and ask it for ages when they are
    /// wanted: a stuck worker then shows with no timer.
    fn in_progress(&self, _work: WorkInProgress) {}
}

/// Tells two observers, in order.
pub(crate) struct Both(pub(crate) [Arc<dyn Observer>; 2]);

impl Observer for Both {
    fn added(&self) {
        self.0.iter().for_each(|it| it.added());
    }

    fn depth(&self, priority: Priority, keys: usize) {
        self.0.iter().for_each(|it| it.depth(priority, keys));
    }

    fn retried(&self) {
        self.0.iter().for_each(|it| it.retried());
    }

    fn delayed(&self) {
        self.0.iter().for_each(|it| it.delayed());
    }

    fn started(&self, waited: Duration) {
        self.0.iter().for_each(|it| it.started(waited));
    }

    fn finished(&self, worked: Duration) {
        self.0.iter().for_each(|it| it.finished(worked));
    }

    fn in_progress(&self, work: WorkInProgress) {
        self.0.iter().for_each(|it| it.in_progress(work));
    }
}

/// The keys that workers hold. The default is none.
#[derive(Clone, Copy, Debug, Default)]
pub struct WorkInProgress {
    keys: usize,
    oldest_start: Option<Instant>,
    /// The sum of how much later than the oldest each key started.
    head_start: Duration,
}

impl WorkInProgress {
    /// `oldest` and the `starts` that were summed are counted from `epoch`.
    pub(crate) fn new(
        epoch: Instant,
        keys: usize,
        oldest: Option<Duration>,
        starts: Duration,
    ) -> Self {
        let head_start = starts.saturating_sub(times(oldest.unwrap_or_default(), keys));
        Self {
            keys,
            oldest_start: oldest.map(|oldest| epoch + oldest),
            head_start,
        }
    }

    /// How many there are.
    pub fn keys(&self) -> usize {
        self.keys
    }

    /// How long the oldest has been held at `now`.
    pub fn oldest(&self, now: Instant) -> Duration {
        self.oldest_start
            .map(|start| now.saturating_duration_since(start))
            .unwrap_or_default()
    }

    /// How long they have been held at `now`, summed.
    pub fn total(&self, now: Instant) -> Duration {
        times(self.oldest(now), self.keys).saturating_sub(self.head_start)
    }
}

fn times(duration: Duration, count: usize) -> Duration {
    duration.saturating_mul(count.try_into().unwrap_or(u32::MAX))
}
