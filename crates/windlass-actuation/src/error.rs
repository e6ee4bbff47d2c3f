use std::fmt;

use windlass_gate::GateError;
use windlass_object::text::with_causes;
use windlass_plan::InventoryError;
use windlass_status::reason::{INVALID_ANNOTATION, UPDATE_FAILED};

use crate::report::Plan;

/// Why actuation failed. Its text includes the causes, and is safe to put in status. Its
/// `source` is the first request that failed.
#[derive(Debug)]
pub struct Error(Kind);

#[derive(Debug)]
enum Kind {
    Request(windlass_cache::Error),
    Annotation(GateError),
    Children(Plan),
    UnwritableStatus(String),
    /// What the reconcile read is not what the cluster has.
    Outdated(String),
    Other(String),
}

impl Error {
    pub(crate) fn other(problem: impl fmt::Display) -> Self {
        Self(Kind::Other(problem.to_string()))
    }

    pub(crate) fn unwritable_status(why: &str) -> Self {
        Self(Kind::UnwritableStatus(why.to_owned()))
    }

    pub(crate) fn outdated(why: impl fmt::Display) -> Self {
        Self(Kind::Outdated(why.to_string()))
    }

    pub(crate) fn is_outdated(&self) -> bool {
        matches!(self.0, Kind::Outdated(_))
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
            Kind::Annotation(_) => INVALID_ANNOTATION,
            Kind::Children(plan) => plan.failure_reason(),
            _ => UPDATE_FAILED,
        }
    }

    /// Whether an object had changed since it was read. Trying again is all that is needed.
    pub fn is_conflict(&self) -> bool {
        self.is_outdated() || self.request().is_some_and(|error| error.is_conflict())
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

impl From<InventoryError> for Error {
    fn from(error: InventoryError) -> Self {
        GateError::in_annotation(&error.key, &error).into()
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
            Kind::UnwritableStatus(problem) | Kind::Outdated(problem) | Kind::Other(problem) => {
                f.write_str(problem)
            }
        }
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        let request = self
            .request()
            .or_else(|| self.plan()?.steps().iter().find_map(|it| it.error()));
        request.map(|error| error as _)
    }
}
