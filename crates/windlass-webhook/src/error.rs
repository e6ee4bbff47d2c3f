use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;

/// Why a webhook server cannot start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The certificate or key file cannot be read, or holds no usable PEM.
    #[error("cannot read {}", path.display())]
    #[non_exhaustive]
    File {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        source: Box<dyn std::error::Error + Send + Sync>,
    },
    /// The key is of an unsupported type, or is not the certificate's.
    #[error("cannot serve {} with the key {}", certificate.display(), key.display())]
    #[non_exhaustive]
    Key {
        /// The certificate file.
        certificate: PathBuf,
        /// The key file.
        key: PathBuf,
        /// What is wrong with the pair.
        source: Box<dyn std::error::Error + Send + Sync>,
    },
    /// No certificate can be made, as for a name that is not a host's.
    #[error("cannot make a certificate for {host:?}")]
    #[non_exhaustive]
    Issue {
        /// The name that it was to have.
        host: String,
        /// Why not.
        source: Box<dyn std::error::Error + Send + Sync>,
    },
    /// Two hooks are for the same resource and version.
    #[error("two hooks would be served at {0}")]
    DuplicateHook(String),
    /// The address cannot be bound.
    #[error("cannot listen on {address}")]
    #[non_exhaustive]
    Listen {
        /// The address.
        address: SocketAddr,
        /// The operating system's reason.
        source: io::Error,
    },
}
