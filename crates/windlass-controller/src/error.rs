use std::{error::Error as StdError, fmt, iter, time::Duration};

use windlass_object::Gvk;

use crate::ReadError;

type BoxError = Box<dyn StdError + Send + Sync>;

/// Why a reconcile failed. `?` makes one from any error or text, and the key is retried with
/// backoff. It displays with its causes.
#[derive(Debug)]
pub struct Error {
    cause: BoxError,
    terminal: bool,
}

impl Error {
    /// A failure that no retry can mend. The key's backoff is reset, and it waits for a change.
    pub fn terminal(cause: impl Into<Self>) -> Self {
        let (cause, terminal) = (cause.into().cause, true);
        Self { cause, terminal }
    }

    /// Whether it is [`terminal`](Self::terminal). So is the absence of what was read, since its
    /// arrival wakes the key.
    pub fn is_terminal(&self) -> bool {
        self.terminal || self.find().is_some_and(ReadError::is_missing)
    }

    /// The first of its causes that is an `E`.
    pub fn find<E: StdError + 'static>(&self) -> Option<&E> {
        self.causes().find_map(|cause| cause.downcast_ref())
    }

    fn causes(&self) -> impl Iterator<Item = &(dyn StdError + 'static)> {
        let first: &(dyn StdError + 'static) = &*self.cause;
        iter::successors(Some(first), |&cause| cause.source())
    }
}

impl<E: Into<BoxError>> From<E> for Error {
    fn from(cause: E) -> Self {
        let (cause, terminal) = (cause.into(), false);
        Self { cause, terminal }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = self.cause.to_string();
        // Some errors already spell out their causes.
        for cause in self.causes().skip(1).map(ToString::to_string) {
            if !text.contains(&cause) {
                text = format!("{text}: {cause}");
            }
        }
        f.write_str(&text)
    }
}

/// Why a controller could not be built, start, or stop in time.
#[derive(Debug, thiserror::Error)]
#[error("controller {controller:?} {problem}")]
pub struct ControllerError {
    pub(crate) controller: String,
    pub(crate) problem: Problem,
    pub(crate) source: Option<BoxError>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Problem {
    #[error("needs {0}")]
    Needs(&'static str),
    #[error("cannot watch {0}")]
    Refused(Gvk),
    #[error("did not sync {0} within {1:?}")]
    NotSynced(Gvk, Duration),
    #[error("dropped {0} reconciles that outlasted the shutdown timeout of {1:?}")]
    Overdue(usize, Duration),
}
