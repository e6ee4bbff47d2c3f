//! How long a failed key waits.

mod bucket;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

pub use self::bucket::TokenBucket;
use crate::InvalidLimit;

/// Decides how long a failed key waits for its retry.
///
/// The queue counts each key's failures, so a limiter needs no state per key and cannot leak any.
///
/// ```
/// use std::time::Duration;
/// use windlass_workqueue::{Exponential, MaxOf, Queue, TokenBucket};
///
/// let per_key = Exponential::new(Duration::from_millis(50), Duration::from_secs(60))?.jitter(0.2)?;
/// let overall = TokenBucket::new(10.0, 100)?;
/// let queue = Queue::<u64>::builder().rate_limiter(MaxOf::new(per_key, overall)).build();
/// # Ok::<(), windlass_workqueue::InvalidLimit>(())
/// ```
pub trait RateLimiter<K>: Send + Sync + 'static {
    /// The wait for a key that has sat out `step` backoffs since its last success.
    ///
    /// It is called once per backoff, under the queue's lock: do not call the queue.
    fn delay(&self, key: &K, step: u32, now: Instant) -> Duration;
}

impl<K, L: RateLimiter<K> + ?Sized> RateLimiter<K> for Arc<L> {
    fn delay(&self, key: &K, step: u32, now: Instant) -> Duration {
        L::delay(self, key, step, now)
    }
}

/// A wait that doubles with each step, up to a cap. The default goes from 5 ms to 1000 s.
#[derive(Debug)]
pub struct Exponential {
    base: Duration,
    cap: Duration,
    jitter: f64,
    random: Mutex<fastrand::Rng>,
}

impl Exponential {
    /// Starts at `base`, which must be above zero and no more than `cap`.
    pub fn new(base: Duration, cap: Duration) -> Result<Self, InvalidLimit> {
        if base.is_zero() {
            return Err(InvalidLimit(
                "the base delay is zero, so it would never grow".into(),
            ));
        }
        if base > cap {
            return Err(InvalidLimit(format!(
                "the base delay {base:?} is above the cap {cap:?}"
            )));
        }
        Ok(Self {
            base,
            cap,
            ..Self::default()
        })
    }

    /// Shortens each wait by a random part of up to `fraction` (0 to 1), so that keys which
    /// failed together spread out, at the cap too.
    pub fn jitter(self, fraction: f64) -> Result<Self, InvalidLimit> {
        if !(0.0..=1.0).contains(&fraction) {
            return Err(InvalidLimit(format!(
                "the jitter {fraction} is not between 0 and 1"
            )));
        }
        Ok(Self {
            jitter: fraction,
            ..self
        })
    }

    /// Makes the jitter repeatable.
    #[must_use]
    pub fn seed(self, seed: u64) -> Self {
        self.random.lock().seed(seed);
        self
    }
}

impl Default for Exponential {
    fn default() -> Self {
        Self {
            base: Duration::from_millis(5),
            cap: Duration::from_secs(1000),
            jitter: 0.0,
            random: Mutex::default(),
        }
    }
}

impl<K> RateLimiter<K> for Exponential {
    fn delay(&self, _: &K, step: u32, _: Instant) -> Duration {
        let nanos = self
            .base
            .as_nanos()
            .saturating_mul(2u128.saturating_pow(step));
        let full = Duration::from_nanos_u128(nanos.min(self.cap.as_nanos()));
        let cut = full.as_secs_f64() * self.jitter * self.random.lock().f64();
        full.saturating_sub(Duration::try_from_secs_f64(cut).unwrap_or(full))
    }
}

/// A few quick retries, then slow ones.
#[derive(Clone, Debug)]
pub struct FastSlow {
    fast: Duration,
    fast_retries: u32,
    slow: Duration,
}

impl FastSlow {
    /// Waits `fast` for the first `fast_retries` retries, and `slow` from then on.
    pub fn new(fast: Duration, fast_retries: u32, slow: Duration) -> Result<Self, InvalidLimit> {
        if slow.is_zero() {
            return Err(InvalidLimit(
                "the slow delay is zero, so it would limit nothing".into(),
            ));
        }
        if fast > slow {
            return Err(InvalidLimit(format!(
                "the fast delay {fast:?} is above the slow {slow:?}"
            )));
        }
        Ok(Self {
            fast,
            fast_retries,
            slow,
        })
    }
}

impl<K> RateLimiter<K> for FastSlow {
    fn delay(&self, _: &K, step: u32, _: Instant) -> Duration {
        if step < self.fast_retries {
            self.fast
        } else {
            self.slow
        }
    }
}

/// The longer wait of two limiters. Nest it for more.
#[derive(Clone, Debug)]
pub struct MaxOf<A, B>(A, B);

impl<A, B> MaxOf<A, B> {
    /// Both are asked every time.
    pub fn new(first: A, second: B) -> Self {
        Self(first, second)
    }
}

impl<K, A: RateLimiter<K>, B: RateLimiter<K>> RateLimiter<K> for MaxOf<A, B> {
    fn delay(&self, key: &K, step: u32, now: Instant) -> Duration {
        self.0
            .delay(key, step, now)
            .max(self.1.delay(key, step, now))
    }
}

/// Another limiter's wait, cut short at a cap.
#[derive(Clone, Debug)]
pub struct Capped<L> {
    limiter: L,
    cap: Duration,
}

impl<L> Capped<L> {
    /// The cap must be above zero.
    pub fn new(limiter: L, cap: Duration) -> Result<Self, InvalidLimit> {
        if cap.is_zero() {
            return Err(InvalidLimit(
                "the cap is zero, so it would limit nothing".into(),
            ));
        }
        Ok(Self { limiter, cap })
    }
}

impl<K, L: RateLimiter<K>> RateLimiter<K> for Capped<L> {
    fn delay(&self, key: &K, step: u32, now: Instant) -> Duration {
        self.limiter.delay(key, step, now).min(self.cap)
    }
}
