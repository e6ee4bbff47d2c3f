//! What the command line decides for every watch.

use std::time::Duration;

/// What holds for every [`Watch`](crate::Watch). The defaults are those of the flags.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// Where the releases of cluster-scoped custom resources live.
    pub release_namespace: String,
    /// The workers for each kind.
    pub max_concurrent_reconciles: usize,
    /// The longest that an operation waits for one hook, or retries one step.
    pub helm_timeout: Duration,
    /// The revisions kept of each release.
    pub max_history: u32,
    /// Whether the values of overrides are hidden in Events.
    pub suppress_override_values: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            release_namespace: "default".into(),
            max_concurrent_reconciles: 1,
            helm_timeout: Duration::from_secs(300),
            max_history: 10,
            suppress_override_values: true,
        }
    }
}

impl Settings {
    /// How long another Helm client may go without writing its record. It waits several times in a row.
    pub(crate) fn patience(&self) -> Duration {
        self.helm_timeout
            .saturating_mul(3)
            .saturating_add(Duration::from_secs(60))
    }
}
