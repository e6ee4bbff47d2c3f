use std::time::Duration;

use crate::GateError;

/// What the [`Gate`](crate::Gate) decided.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// Reconcile the object.
    #[non_exhaustive]
    Run {
        /// The mean time to the next run that the object asks for. Zero asks for no timer.
        interval: Option<Duration>,
    },
    /// The interval is 0 and the object is up to date: leave drift alone.
    Skip,
    /// The object is being deleted.
    Delete(DeletionPolicy),
    /// Do nothing until the pause ends.
    Paused(PausedBy),
    /// An annotation makes no sense. Report it and change nothing.
    Invalid(GateError),
}

/// What becomes of the things that an object manages when it is deleted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DeletionPolicy {
    /// They go with it.
    Delete,
    /// They stay, with no owner.
    Abandon,
}

/// Where a pause was asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PausedBy {
    /// An annotation on the object.
    Object,
    /// An annotation on its namespace.
    Namespace,
    /// The switch of the whole controller.
    Controller,
}
