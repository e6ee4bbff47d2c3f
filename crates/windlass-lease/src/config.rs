use std::time::Duration;

use windlass_object::{Clock, Random};

use crate::Error;

/// Every shard costs one write per retry period.
const MAX_SHARDS: u32 = 256;
/// An object's name has 253 characters, and ours leave room for a suffix.
const MAX_NAME: usize = 220;
const MAX_NAMESPACE: usize = 63;
const MAX_DURATION: Duration = Duration::from_secs(24 * 60 * 60);
const MIN_RETRY: Duration = Duration::from_millis(10);

/// Which election to join, and how. [`Elector::new`](crate::Elector::new) checks it.
#[derive(Clone, Debug)]
pub struct Config {
    pub(crate) namespace: String,
    pub(crate) name: String,
    pub(crate) replica: Option<String>,
    pub(crate) shards: u32,
    pub(crate) timings: Timings,
    pub(crate) drain_timeout: Duration,
    pub(crate) clock: Clock,
    pub(crate) random: Random,
}

impl Config {
    /// Leader election on the Lease `namespace/name`.
    pub fn new(namespace: impl Into<String>, name: impl Into<String>) -> Self {
        Self {
            namespace: namespace.into(),
            name: name.into(),
            replica: None,
            shards: 1,
            timings: Timings::default(),
            drain_timeout: Duration::from_secs(30),
            clock: Clock::system(),
            random: Random::from_entropy(),
        }
    }

    /// Divides the keys into 1 to 256 shards. All replicas must use the same number.
    #[must_use]
    pub fn shards(mut self, count: u32) -> Self {
        self.shards = count;
        self
    }

    /// Replaces client-go's default timings.
    #[must_use]
    pub fn timings(mut self, timings: Timings) -> Self {
        self.timings = timings;
        self
    }

    /// Names this replica in its Leases, in place of the host name. A random suffix is always
    /// added, so that two processes never pass for one.
    #[must_use]
    pub fn replica(mut self, name: impl Into<String>) -> Self {
        self.replica = Some(name.into());
        self
    }

    /// How long work may go on before a hand-over, until its claims are cancelled. 30 s by default.
    #[must_use]
    pub fn drain_timeout(mut self, timeout: Duration) -> Self {
        self.drain_timeout = timeout;
        self
    }

    /// Takes the times that are written in Leases from this clock. Expiry never depends on it.
    #[must_use]
    pub fn clock(mut self, clock: Clock) -> Self {
        self.clock = clock;
        self
    }

    /// Draws the suffix of this replica's name from this generator. Replicas must not share a seed.
    #[must_use]
    pub fn random(mut self, random: Random) -> Self {
        self.random = random;
        self
    }

    pub(crate) fn validate(&self) -> Result<(), Error> {
        let problem = if !(1..=MAX_SHARDS).contains(&self.shards) {
            format!(
                "the shard count is {}, but must be 1 to {MAX_SHARDS}",
                self.shards
            )
        } else if self.name.len() > MAX_NAME || !self.name.split('.').all(is_dns_label) {
            format!(
                "the name {:?} must be at most {MAX_NAME} lower-case letters, digits, '-' and '.', \
                 with a letter or digit at each end",
                self.name
            )
        } else if self.namespace.len() > MAX_NAMESPACE || !is_dns_label(&self.namespace) {
            format!("{:?} is not the name of a namespace", self.namespace)
        } else {
            return Ok(());
        };
        Err(Error::Setting(problem))
    }

    /// The election's Lease, as `namespace/name`.
    pub(crate) fn lease(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }
}

fn is_dns_label(text: &str) -> bool {
    let allowed = |c| matches!(c, b'a'..=b'z' | b'0'..=b'9' | b'-');
    !text.is_empty() && !text.starts_with('-') && !text.ends_with('-') && text.bytes().all(allowed)
}

/// The three periods of an election. The default is client-go's: 15 s, 10 s and 2 s.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timings {
    pub(crate) duration: Duration,
    pub(crate) renew_deadline: Duration,
    pub(crate) retry: Duration,
}

impl Timings {
    /// Others wait `duration` for a silent holder, a holder stops `renew_deadline` after it sent
    /// its last successful renewal, and it renews every `retry`.
    ///
    /// The gap between the first two is the allowance for clock drift and for requests in flight.
    /// A Lease stores whole seconds, so others see `duration` rounded up.
    ///
    /// # Errors
    ///
    /// Unless a day ≥ `duration` > `renew_deadline` > 1.2 × `retry`, and `retry` ≥ 10 ms.
    pub fn new(
        duration: Duration,
        renew_deadline: Duration,
        retry: Duration,
    ) -> Result<Self, Error> {
        let problem = if duration > MAX_DURATION {
            format!("the lease duration ({duration:?}) must be at most a day")
        } else if duration <= renew_deadline {
            format!(
                "the lease duration ({duration:?}) must be longer than the renew deadline \
                 ({renew_deadline:?}), or a successor could start before the holder stops"
            )
        } else if renew_deadline <= retry.saturating_add(retry / 5) {
            format!(
                "the renew deadline ({renew_deadline:?}) must be longer than 1.2 times the retry \
                 period ({retry:?}), or the holder would stop between renewals"
            )
        } else if retry < MIN_RETRY {
            format!("the retry period ({retry:?}) must be at least {MIN_RETRY:?}")
        } else {
            return Ok(Self {
                duration,
                renew_deadline,
                retry,
            });
        };
        Err(Error::Timings(problem))
    }

    /// How long others wait for a silent holder.
    pub fn duration(&self) -> Duration {
        self.duration
    }

    /// How long a holder works on without a successful renewal.
    pub fn renew_deadline(&self) -> Duration {
        self.renew_deadline
    }

    /// How often a holder renews.
    pub fn retry(&self) -> Duration {
        self.retry
    }

    /// Leaves time for a second try when one request hangs.
    pub(crate) fn request_timeout(&self) -> Duration {
        (self.renew_deadline / 2).max(Duration::from_secs(1))
    }
}

impl Default for Timings {
    fn default() -> Self {
        Self {
            duration: Duration::from_secs(15),
            renew_deadline: Duration::from_secs(10),
            retry: Duration::from_secs(2),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn timings_that_cannot_be_safe_are_refused_with_the_cause() {
        for (millis, cause) in [
            (
                [10_000, 10_000, 2_000],
                "longer than the renew deadline (10s)",
            ),
            ([15_000, 2_400, 2_000], "1.2 times the retry period (2s)"),
            ([15_000, 10_000, u64::MAX], "1.2 times the retry period"),
            ([15_000, 10_000, 0], "at least 10ms"),
            ([u64::MAX, 10_000, 2_000], "at most a day"),
        ] {
            let [duration, deadline, retry] = millis.map(Duration::from_millis);
            let error = Timings::new(duration, deadline, retry)
                .unwrap_err()
                .to_string();
            assert!(error.contains(cause), "{error}");
        }
        let [duration, deadline, retry] = [15, 10, 2].map(Duration::from_secs);
        assert_eq!(
            Timings::new(duration, deadline, retry).unwrap(),
            Timings::default()
        );
    }

    #[test]
    fn unusable_names_and_counts_are_refused() {
        for (config, cause) in [
            (Config::new("ns", "lock").shards(0), "shard count is 0"),
            (Config::new("ns", "lock").shards(257), "shard count is 257"),
            (Config::new("ns", ""), "the name \"\""),
            (Config::new("ns", "../secrets"), "the name \"../secrets\""),
            (Config::new("ns", "a".repeat(221)), "at most 220"),
            (
                Config::new("a/b", "lock"),
                "\"a/b\" is not the name of a namespace",
            ),
        ] {
            let error = config.validate().unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
        Config::new("ns", "86f835c3.example.com")
            .validate()
            .unwrap();
    }
}
