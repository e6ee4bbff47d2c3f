use windlass_object::ApiVersionError;

use crate::yaml;

/// Text that is not a stream of objects.
///
/// It names a line, or an object and a field, and quotes nothing from outside `metadata`.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct Error(Box<Reason>);

#[derive(Debug, thiserror::Error)]
enum Reason {
    #[error("{0}: {1}")]
    Object(String, Problem),
    #[error(transparent)]
    Yaml(yaml::Error),
}

impl From<yaml::Error> for Error {
    fn from(error: yaml::Error) -> Self {
        Self(Box::new(Reason::Yaml(error)))
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Problem {
    #[error("{0} is missing")]
    Missing(&'static str),
    #[error("{0} must be {1}")]
    Type(&'static str, &'static str),
    #[error(transparent)]
    ApiVersion(#[from] ApiVersionError),
}

impl Problem {
    pub(crate) fn of(self, object: impl ToString) -> Error {
        Error(Box::new(Reason::Object(object.to_string(), self)))
    }
}
