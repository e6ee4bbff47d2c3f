use windlass_object::{ApiVersionError, Gvk, SelectorError};

use crate::manifest;

/// An owner, manifest, reference or annotation that cannot be used.
///
/// It names the object and the field, and shows nothing from outside `metadata`.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct Error(Box<Reason>);

impl Error {
    /// Whether the dependent already has another controller.
    pub fn is_already_controlled(&self) -> bool {
        matches!(*self.0, Reason::Object(_, Problem::Controlled(_)))
    }
}

impl From<Reason> for Error {
    fn from(reason: Reason) -> Self {
        Self(Box::new(reason))
    }
}

impl From<manifest::Error> for Error {
    fn from(error: manifest::Error) -> Self {
        Reason::Manifest(error).into()
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Reason {
    #[error("{0}: {1}")]
    Object(String, Problem),
    #[error("cannot find the scope of {0}")]
    Scope(Gvk, #[source] Box<dyn std::error::Error + Send + Sync>),
    #[error(transparent)]
    Label(SelectorError),
    #[error(transparent)]
    Manifest(manifest::Error),
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Problem {
    #[error("{0} is missing")]
    Missing(&'static str),
    #[error("{0} must be {1}")]
    Type(String, &'static str),
    #[error(transparent)]
    ApiVersion(#[from] ApiVersionError),
    #[error("metadata.ownerReferences already names {0} as the controller")]
    Controlled(String),
    #[error("metadata.ownerReferences[{0}]: {1}")]
    Reference(usize, Box<Problem>),
    #[error("a cluster-scoped object cannot refer to a namespaced owner")]
    OutOfScope,
    #[error("annotation {0} is {1:?}, which is neither `namespace/name` nor `/name`")]
    Annotation(&'static str, String),
}

impl Problem {
    pub(crate) fn of(self, object: impl ToString) -> Error {
        Reason::Object(object.to_string(), self).into()
    }
}
