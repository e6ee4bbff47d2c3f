//! What the other commands ask about the workspace's packages.

use std::path::Path;

use anyhow::Result;
use cargo_metadata::{Dependency, DependencyKind, Metadata, MetadataCommand, Package, Target};

/// The workspace around `folder`, without the dependencies' packages.
pub(crate) fn workspace_at(folder: impl AsRef<Path>) -> Result<Metadata> {
    let mut command = MetadataCommand::new();
    Ok(command.current_dir(folder.as_ref()).no_deps().exec()?)
}

pub(crate) fn published(workspace: &Metadata) -> impl Iterator<Item = &Package> {
    workspace.packages.iter().filter(|it| it.publish.is_none())
}

pub(crate) fn member<'a>(workspace: &'a Metadata, name: &str) -> Option<&'a Package> {
    workspace.packages.iter().find(|it| it.name == name)
}

pub(crate) fn is_library(package: &Package) -> bool {
    package.targets.iter().any(Target::is_lib)
}

pub(crate) fn is_for_tests(dependency: &Dependency) -> bool {
    dependency.kind == DependencyKind::Development
}
