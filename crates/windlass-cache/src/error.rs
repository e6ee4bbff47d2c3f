use std::{fmt, sync::Arc, time::Duration};

use kube::core::Status;
use windlass_object::Gvk;

/// A read or write that failed. It names the operation and the object, and its `source` is the
/// cause. The alternate form, `{:#}`, prints the causes too.
#[derive(Clone, Debug)]
pub struct Error(Arc<Failed>);

#[derive(Debug)]
struct Failed {
    operation: String,
    cause: Cause,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Cause {
    #[error("{}", .0.message)]
    Refused(Box<Status>),
    #[error(transparent)]
    Mapper(#[from] windlass_restmapper::Error),
    #[error(transparent)]
    Transport(Box<dyn std::error::Error + Send + Sync>),
    #[error("no reply within {0:?}")]
    TimedOut(Duration),
    #[error("the server sent more than the limit of {0} bytes")]
    TooLarge(usize),
    #[error("the server's reply is malformed")]
    Malformed(#[from] serde_json::Error),
    #[error("{0}")]
    Unreadable(String),
    #[error("{0}")]
    BadRequest(String),
    #[error("the server's resource version went back from {0} to {1}, as after a restore")]
    Rewound(u64, u64),
    #[error("this replica may no longer write")]
    Fenced,
}

impl Error {
    /// The server's answer, if it refused the request.
    pub fn status(&self) -> Option<&Status> {
        self.0.cause.status()
    }

    /// Whether the object, or its namespace, does not exist.
    pub fn is_not_found(&self) -> bool {
        self.status().is_some_and(Status::is_not_found)
    }

    /// Whether a version or UID precondition failed.
    pub fn is_conflict(&self) -> bool {
        self.status().is_some_and(Status::is_conflict)
    }

    /// Whether a create met an object of that name.
    pub fn is_already_exists(&self) -> bool {
        self.status().is_some_and(Status::is_already_exists)
    }

    /// Whether authorization or admission forbade the request.
    pub fn is_forbidden(&self) -> bool {
        self.status().is_some_and(Status::is_forbidden)
    }

    /// Whether the object failed validation, or lacked what a request needs, such as a name.
    pub fn is_invalid(&self) -> bool {
        matches!(self.0.cause, Cause::BadRequest(_))
            || self.status().is_some_and(Status::is_invalid)
    }

    /// Whether the same request may well succeed later: there was no answer, or the server was
    /// busy or broken. Otherwise the request itself was judged.
    pub fn is_transient(&self) -> bool {
        match &self.0.cause {
            // The server answers an apply with a field of the wrong name or type with a 500.
            Cause::Refused(status) if status.message.contains("failed to create typed") => false,
            Cause::Refused(status) => matches!(status.code, 401 | 408 | 409 | 410 | 429 | 500..),
            Cause::Mapper(_) => !self.is_no_such_kind(),
            Cause::TooLarge(_) | Cause::Unreadable(_) | Cause::BadRequest(_) => false,
            _ => true,
        }
    }

    /// Whether the server does not serve the kind.
    pub fn is_no_such_kind(&self) -> bool {
        self.0.cause.is_no_such_kind()
    }

    /// Whether the writer's [`Fence`](crate::Fence) had closed.
    pub fn is_fenced(&self) -> bool {
        matches!(self.0.cause, Cause::Fenced)
    }

    /// Whether the same request would fail again until a person changes something.
    pub(crate) fn is_permanent(&self) -> bool {
        matches!(self.0.cause, Cause::BadRequest(_))
            || matches!(self.0.cause.code(), Some(400 | 401 | 403 | 405 | 422))
    }
}

impl Cause {
    pub(crate) fn during(self, operation: impl fmt::Display) -> Error {
        Error(Arc::new(Failed {
            operation: operation.to_string(),
            cause: self,
        }))
    }

    pub(crate) fn transport(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self::Transport(error.into())
    }

    pub(crate) fn status(&self) -> Option<&Status> {
        match self {
            Self::Refused(status) => Some(status),
            _ => None,
        }
    }

    pub(crate) fn code(&self) -> Option<u16> {
        self.status().map(|status| status.code)
    }

    pub(crate) fn is_no_such_kind(&self) -> bool {
        matches!(self, Self::Mapper(error) if error.is_no_such_kind())
    }

    /// How long the server asked us to wait, within reason.
    pub(crate) fn retry_after(&self) -> Option<Duration> {
        const LONGEST_SECONDS: u32 = 600;
        let seconds = self.status()?.details.as_ref()?.retry_after_seconds;
        (seconds > 0).then(|| Duration::from_secs(seconds.min(LONGEST_SECONDS).into()))
    }

    /// The server quotes the whole object, or a Go value, when it cannot decode a write.
    pub(crate) fn without_secrets_of(mut self, gvk: &Gvk) -> Self {
        if let (Self::Refused(status), true) = (&mut self, is_secret(gvk)) {
            let causes = status.details.iter_mut().flat_map(|all| &mut all.causes);
            for message in causes
                .map(|cause| &mut cause.message)
                .chain([&mut status.message])
            {
                if let Some(dump) = ["{", "map["].iter().filter_map(|s| message.find(s)).min() {
                    message.replace_range(dump.., "[withheld: it may quote the Secret]");
                }
            }
        }
        self
    }
}

pub(crate) fn is_secret(gvk: &Gvk) -> bool {
    gvk.group().is_empty() && gvk.kind() == "Secret"
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot {}", self.0.operation)?;
        if f.alternate() {
            std::iter::successors(std::error::Error::source(self), |cause| cause.source())
                .try_for_each(|cause| write!(f, ": {cause}"))?;
        }
        Ok(())
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&self.0.cause)
    }
}
