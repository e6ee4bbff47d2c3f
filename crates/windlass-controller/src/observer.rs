use std::time::Duration;

use crate::QueueObserver;

/// Receives the measurements of a controller and its queue. Every method does nothing by default.
pub trait Observer: QueueObserver {
    /// A reconcile began.
    fn reconcile_started(&self) {}

    /// A reconcile ended, after this long.
    fn reconcile_ended(&self, _ending: Ending, _took: Duration) {}
}

/// How a reconcile ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ending {
    /// It succeeded.
    Done,
    /// It succeeded, and asked to run again.
    Again,
    /// It returned an error, and will be retried.
    Failed,
    /// It returned a terminal error.
    Terminal,
    /// It panicked, and will be retried.
    Panicked,
    /// It was dropped at the timeout, and will be retried.
    TimedOut,
    /// It was dropped for a lost Lease or the shutdown deadline.
    Interrupted,
}
