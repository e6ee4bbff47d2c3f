use std::{fmt, sync::Arc};

use windlass_object::ObjectId;
use windlass_workqueue::Priority;

/// What woke a key, for logs and debugging. Wakes merge, and only the first of the highest priority
/// is kept, so a reconcile must not decide by it what to look at.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Wake {
    /// A source's first list.
    Listed,
    /// The object changed.
    Changed,
    /// The cache's periodic resync.
    Resync,
    /// An object that a source maps to this key changed.
    Related(Arc<ObjectId>),
    /// The stream of this name gave the key.
    Source(Arc<str>),
    /// A watch lost some history.
    Relisted,
    /// This replica gained the key's shard, or was elected.
    ShardGained,
    /// A pause of the namespace or the controller began or ended.
    Pause,
    /// The backoff after a failure passed.
    Retry,
    /// The delay of the last outcome passed.
    Timer,
}

impl Wake {
    /// Low if nothing is known to have changed.
    pub(crate) fn priority(&self) -> Priority {
        match self {
            Self::Listed | Self::Resync | Self::Relisted | Self::ShardGained => Priority::Low,
            _ => Priority::Normal,
        }
    }
}

impl fmt::Display for Wake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Related(id) => return write!(f, "{id} changed"),
            Self::Source(name) => return write!(f, "source {name}"),
            Self::Listed => "listed",
            Self::Changed => "changed",
            Self::Resync => "resync",
            Self::Relisted => "relisted",
            Self::ShardGained => "shard gained",
            Self::Pause => "pause changed",
            Self::Retry => "retry",
            Self::Timer => "timer",
        })
    }
}
