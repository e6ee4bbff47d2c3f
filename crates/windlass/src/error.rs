use std::{io, path::PathBuf};

use crate::Address;

/// Any error of a task.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Why a [`Manager`](crate::Manager) could not start, or why it stopped.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ManagerError {
    /// The given kubeconfig file is not usable.
    #[error("cannot use the kubeconfig {}", path.display())]
    #[non_exhaustive]
    Kubeconfig {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        source: BoxError,
    },
    /// No client could be made.
    #[error("cannot make a Kubernetes client")]
    Client(#[source] BoxError),
    /// The text is no [`Address`].
    #[error("{0:?} is not an address: write HOST:PORT, :PORT for every interface, or 0 for none")]
    Address(String),
    /// A port is in use, or may not be used.
    #[error("cannot serve {what} on {address}")]
    #[non_exhaustive]
    Listen {
        /// `probes`, `metrics` or `webhooks`.
        what: &'static str,
        /// Where.
        address: Address,
        /// The system's answer.
        source: io::Error,
    },
    /// The log filter cannot be parsed.
    #[error("{filter:?} is not a log filter")]
    #[non_exhaustive]
    LogFilter {
        /// The filter.
        filter: String,
        /// What is wrong with it.
        source: BoxError,
    },
    /// The `OTEL_*` variables ask for what cannot be done.
    #[cfg(feature = "otlp")]
    #[error("cannot send traces")]
    Traces(#[source] BoxError),
    /// The debug route has no port to be served on.
    #[error("the debug route is served with the probes, which are turned off")]
    DebugWithoutProbes,
    /// Two controllers would share their metrics and their field manager.
    #[error("a controller named {0:?} is registered already")]
    DuplicateController(String),
    /// The election cannot start or go on.
    #[error(transparent)]
    Lease(#[from] windlass_lease::Error),
    /// A controller cannot start or go on.
    #[error(transparent)]
    Controller(#[from] windlass_controller::ControllerError),
    /// The webhooks cannot be installed or served.
    #[error("cannot serve the webhooks")]
    Webhooks(#[source] BoxError),
    /// A task or a server failed or panicked.
    #[error("{name} failed")]
    #[non_exhaustive]
    Task {
        /// Which one.
        name: String,
        /// Its error.
        source: BoxError,
    },
    /// These did not stop by the shutdown's deadline, and were dropped.
    #[error("still running at the shutdown's deadline: {}", .0.join(", "))]
    Overdue(Vec<String>),
    /// The process cannot be told to stop.
    #[error("cannot listen for signals")]
    Signals(#[source] io::Error),
}
