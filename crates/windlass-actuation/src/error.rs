use std::fmt;

use crate::{GateError, Plan, condition::UPDATE_FAILED, text::with_causes};

/// Why actuation failed. Its text includes the causes, and is safe to put in status.
#[derive(Debug)]
pub struct Error(Kind);

#[derive(Debug)]
enum Kind {
    Request(windlass_cache::Error),
    Annotation(GateError),
    Children(Plan),
    UnwritableStatus(String),
    Other(String),
}

impl Error {
    pub(crate) fn other(problem: impl fmt::Display) -> Self {
        Self(Kind::Other(problem.to_string()))
    }

    pub(crate) fn unwritable_status(why: &str) -> Self {
        Self(Kind::UnwritableStatus(why.to_owned()))
    }

    pub(crate) fn children(plan: Plan) -> Self {
        Self(Kind::Children(plan))
    }

    pub(crate) fn request(&self) -> Option<&windlass_cache::Error> {
        match &self.0 {
            Kind::Request(error) => Some(error),
            _ => None,
        }
    }

    /// What was done to each child, if the failure is that some were refused.
    pub fn plan(&self) -> Option<&Plan> {
        match &self.0 {
            Kind::Children(plan) => Some(plan),
            _ => None,
        }
    }

    /// A reason for a condition: `InvalidAnnotation`, `ManagementConflict` or `UpdateFailed`.
    pub fn reason(&self) -> &'static str {
        match &self.0 {
            Kind::Annotation(_) => crate::condition::INVALID_ANNOTATION,
            Kind::Children(plan) => plan.failure_reason(),
            Kind::Request(_) | Kind::UnwritableStatus(_) | Kind::Other(_) => UPDATE_FAILED,
        }
    }

    /// Whether an object kept changing under the write. Trying again is all that is needed.
    pub fn is_conflict(&self) -> bool {
        self.request().is_some_and(|error| error.is_conflict())
    }

    /// Whether what was to be written is itself at fault.
    pub(crate) fn is_invalid(&self) -> bool {
        matches!(self.0, Kind::UnwritableStatus(_))
            || self.request().is_some_and(|it| it.is_invalid())
    }

    pub(crate) fn is_forbidden(&self) -> bool {
        self.request().is_some_and(|error| error.is_forbidden())
    }
}

impl From<windlass_cache::Error> for Error {
    fn from(error: windlass_cache::Error) -> Self {
        Self(Kind::Request(error))
    }
}

impl From<GateError> for Error {
    fn from(error: GateError) -> Self {
        Self(Kind::Annotation(error))
    }
}

impl From<windlass_ownership::Error> for Error {
    fn from(error: windlass_ownership::Error) -> Self {
        Self::other(with_causes(&error))
    }
}

impl From<windlass_ownership::manifest::Error> for Error {
    fn from(error: windlass_ownership::manifest::Error) -> Self {
        Self::other(with_causes(&error))
    }
}

impl From<windlass_restmapper::Error> for Error {
    fn from(error: windlass_restmapper::Error) -> Self {
        Self::other(with_causes(&error))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Kind::Request(error) => write!(f, "{error:#}"),
            Kind::Annotation(error) => error.fmt(f),
            Kind::Children(plan) => f.write_str(&plan.refusals()),
            Kind::UnwritableStatus(problem) | Kind::Other(problem) => f.write_str(problem),
        }
    }
}

impl std::error::Error for Error {}
