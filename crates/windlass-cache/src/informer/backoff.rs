use std::time::Duration;

use windlass_object::Random;

const FIRST: Duration = Duration::from_millis(100);

/// Doubling waits, each cut by up to half at random so that replicas do not retry in step.
pub(super) struct Backoff {
    next: Duration,
    cap: Duration,
    random: Random,
}

impl Backoff {
    pub(super) fn up_to(cap: Duration, random: Random) -> Self {
        Self {
            next: FIRST,
            cap,
            random,
        }
    }

    pub(super) fn reset(&mut self) {
        self.next = FIRST;
    }

    pub(super) fn next(&mut self) -> Duration {
        let wait = self.next;
        self.next = (wait * 2).min(self.cap);
        wait.mul_f64(0.5 + self.random.f64() / 2.0)
    }
}
