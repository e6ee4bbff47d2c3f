//! What the server knows of a write besides its body.

use std::time::SystemTime;

use jiff::Timestamp;

/// The context of a write: its URL, the time and a source of randomness.
///
/// Everything is optional. Without a namespace or a name, the object's own count; the time is
/// the Unix epoch, and the seed zero.
#[derive(Clone, Debug, Default)]
pub struct Request {
    api_version: Option<String>,
    namespace: Option<String>,
    name: Option<String>,
    time: Timestamp,
    seed: u64,
}

impl Request {
    /// A request that says nothing beyond its body.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the group and version of the URL, such as `apps/v1`.
    #[must_use]
    pub fn with_api_version(self, api_version: impl Into<String>) -> Self {
        Self {
            api_version: Some(api_version.into()),
            ..self
        }
    }

    /// Sets the namespace of the URL.
    #[must_use]
    pub fn with_namespace(self, namespace: impl Into<String>) -> Self {
        Self {
            namespace: Some(namespace.into()),
            ..self
        }
    }

    /// Sets the name in the URL of an update.
    #[must_use]
    pub fn with_name(self, name: impl Into<String>) -> Self {
        Self {
            name: Some(name.into()),
            ..self
        }
    }

    /// Sets the time, for creation and deletion timestamps. It is clamped to years of four digits.
    #[must_use]
    pub fn with_time(self, time: SystemTime) -> Self {
        let nearest = if time < SystemTime::UNIX_EPOCH {
            Timestamp::MIN
        } else {
            Timestamp::MAX
        };
        let time = Timestamp::try_from(time).unwrap_or(nearest);
        Self { time, ..self }
    }

    /// Sets the seed of the UID and of a generated name.
    #[must_use]
    pub fn with_seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// The group and version of the URL.
    pub fn api_version(&self) -> Option<&str> {
        self.api_version.as_deref()
    }

    /// The namespace of the URL.
    pub fn namespace(&self) -> Option<&str> {
        self.namespace.as_deref()
    }

    /// The name in the URL.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// The time of the request.
    pub fn time(&self) -> SystemTime {
        self.time.into()
    }

    pub(crate) fn timestamp(&self) -> Timestamp {
        self.time
    }

    pub(crate) fn seed(&self) -> u64 {
        self.seed
    }
}
