//! What the kernel says of a container's processes.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};

/// A process, by its folder in `/proc`.
pub(super) struct Task(pub(super) PathBuf);

impl Task {
    /// All that share a process namespace with the first process whose command line has `word`.
    pub(super) fn in_container_of(word: &str) -> Result<Vec<Self>> {
        let mut all = Vec::new();
        for entry in fs::read_dir("/proc")? {
            all.push(Self(entry?.path()));
        }
        let namespace = |task: &Self| fs::read_link(task.0.join("ns/pid")).ok();
        let found = all.iter().find(|it| it.read("cmdline").contains(word));
        let container = found
            .and_then(namespace)
            .with_context(|| format!("no process has {word}"))?;
        all.retain(|it| namespace(it).as_ref() == Some(&container));
        Ok(all)
    }

    /// The first word of a line of its `status`.
    pub(super) fn status(&self, field: &str) -> String {
        let status = self.read("status");
        let line = status
            .lines()
            .find_map(|it| it.strip_prefix(field)?.strip_prefix(':'));
        line.and_then(|it| it.split_whitespace().next())
            .unwrap_or_default()
            .to_owned()
    }

    /// One of its files, or nothing if it has ended.
    pub(super) fn read(&self, file: &str) -> String {
        fs::read_to_string(self.0.join(file)).unwrap_or_default()
    }
}
