//! The plan against a toy cluster. What it assumes of the real one is tested in the controller crate.

mod deletions;
mod fights;
mod manifests;
mod model;
mod owners;
mod stages;
mod toy;
