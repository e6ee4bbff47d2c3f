use std::num::NonZeroU32;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use governor::Quota;
use governor::clock::{Clock, FakeRelativeClock};
use governor::middleware::NoOpMiddleware;
use governor::nanos::Nanos;
use governor::state::{InMemoryState, NotKeyed};
use parking_lot::Mutex;

use crate::{InvalidLimit, RateLimiter};

/// `governor` counts nanoseconds in 64 bits, which last 584 years. Its sums stay below that when
/// neither the time nor a refill passes this.
const HORIZON: Duration = Duration::from_secs(100 * 365 * 24 * 60 * 60);

type Governor =
    governor::RateLimiter<NotKeyed, InMemoryState, FakeRelativeClock, NoOpMiddleware<Nanos>>;

/// Limits the retries of all keys together. Clones share the bucket, across queues too.
///
/// Each retry books the next free token, so a crowd of failed keys comes back at the set rate.
#[derive(Clone, Debug)]
pub struct TokenBucket {
    shared: Arc<Bucket>,
}

#[derive(Debug)]
struct Bucket {
    /// `governor` grants a token only for the present, so its clock is moved on to the time of
    /// each booking. It shows the later of the real time and the last booking.
    governor: Mutex<Governor>,
    first_use: OnceLock<Instant>,
}

impl TokenBucket {
    /// Allows `burst` retries at once, and `per_second` in the long run.
    pub fn new(per_second: f64, burst: u32) -> Result<Self, InvalidLimit> {
        if per_second.is_nan() || per_second <= 0.0 {
            return Err(InvalidLimit(format!(
                "the rate {per_second} is not above zero"
            )));
        }
        let burst =
            NonZeroU32::new(burst).ok_or_else(|| InvalidLimit("the burst is zero".into()))?;
        let quota = Duration::try_from_secs_f64(per_second.recip())
            .ok()
            .filter(|period| period.saturating_mul(burst.get()) <= HORIZON)
            .and_then(|period| Quota::with_period(period.max(Duration::from_nanos(1))))
            .ok_or_else(|| {
                InvalidLimit(format!(
                    "a burst of {burst} at {per_second} a second takes over 100 years to refill"
                ))
            })?;
        let governor =
            Governor::direct_with_clock(quota.allow_burst(burst), FakeRelativeClock::default());
        let bucket = Bucket {
            governor: Mutex::new(governor),
            first_use: OnceLock::new(),
        };
        Ok(Self {
            shared: Arc::new(bucket),
        })
    }
}

impl<K> RateLimiter<K> for TokenBucket {
    fn delay(&self, _: &K, _: u32, now: Instant) -> Duration {
        let now = now.saturating_duration_since(*self.shared.first_use.get_or_init(|| now));
        let governor = self.shared.governor.lock();
        let clock = governor.clock();
        let mut booking = now.max(clock.now().into());
        while booking <= HORIZON {
            clock.advance(booking.saturating_sub(clock.now().into()));
            match governor.check() {
                Ok(()) => return booking - now,
                Err(refusal) => booking = refusal.earliest_possible().into(),
            }
        }
        Duration::MAX
    }
}
