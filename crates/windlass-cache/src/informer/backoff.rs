use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use windlass_object::Random;

const FIRST: Duration = Duration::from_millis(100);

/// Doubling waits that can start over, with jitter so that replicas do not retry in step.
pub(super) struct Backoff {
    waits: Option<ExponentialBackoff>,
    cap: Duration,
    random: Random,
}

impl Backoff {
    pub(super) fn up_to(cap: Duration, random: Random) -> Self {
        let waits = None;
        Self { waits, cap, random }
    }

    pub(super) fn reset(&mut self) {
        self.waits = None;
    }

    pub(super) fn next(&mut self) -> Duration {
        // The jitter adds up to as much again.
        let start = || {
            (ExponentialBuilder::new().without_max_times())
                .with_min_delay(FIRST / 2)
                .with_max_delay(self.cap / 2)
                .with_jitter()
                .with_jitter_seed(self.random.u64())
                .build()
        };
        let waits = self.waits.get_or_insert_with(start);
        waits.next().unwrap_or(self.cap)
    }
}
