//! What a program needs in a cluster: its manifests, and the role that its tests work out.

mod check;
#[cfg(feature = "flags")]
mod command;
mod manifests;
mod needs;
mod request;
mod role;
#[cfg(test)]
mod tests;

use std::{fmt, io, path::PathBuf};

pub use self::{check::RoleCheck, manifests::Manifests};

/// Why [`Manifests`] cannot be printed, or a [`RoleCheck`] failed.
#[derive(thiserror::Error)]
#[error(transparent)]
pub struct DeployError(#[from] Problem);

#[derive(Debug, thiserror::Error)]
enum Problem {
    #[error(
        "the {what} {name:?} must be at most {longest} lower-case letters, digits and inner hyphens"
    )]
    Name {
        what: &'static str,
        name: String,
        longest: usize,
    },
    #[error("the role is not a list of RBAC rules: {0}")]
    Role(String),
    #[error("cannot write an object: {0}")]
    Object(String),
    #[error("cannot use {}: {cause}", file.display())]
    File { file: PathBuf, cause: io::Error },
    #[error("no request was recorded: give the manager the check's `client`")]
    NothingRecorded,
    #[error(
        "the printed role falls short. It lacks:\n{rules}Run the tests with WINDLASS_ROLE=add to add that to {}",
        file.display()
    )]
    Short { rules: String, file: PathBuf },
    #[error("{} allows more than the program needs:\n{rules}", file.display())]
    Surplus { rules: String, file: PathBuf },
}

/// A test that returns an error prints this, so it is the message.
impl fmt::Debug for DeployError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
