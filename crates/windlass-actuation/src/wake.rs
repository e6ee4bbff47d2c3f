use std::sync::Arc;

use windlass_cache::Object;
use windlass_object::{Event, Key};

/// Objects that need another reconcile.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Affected<'a> {
    /// One whose child changed. The event may be the echo of its own write.
    Owner(&'a Key, &'a Event<Object>),
    /// All in this namespace, or all of them, because a pause began or ended.
    Pause(Option<&'a str>),
    /// All, because a watch lost history: a child may have come and gone unseen.
    Gap,
}

pub(crate) type Waker = Arc<dyn Fn(Affected<'_>) + Send + Sync>;
