//! Writes a project's files, or none of them if any is in the way.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};

use windlass_helm::Chart;

type Files = Vec<(PathBuf, Vec<u8>)>;

pub(super) struct Project {
    root: PathBuf,
    files: Files,
    /// The copy of the chart and its files, unless the chart is there already.
    copy: Option<(PathBuf, Files)>,
}

impl Project {
    /// A project in `root`, with `chart` at `chart_path` within it.
    pub(super) fn new(root: &Path, chart: &Chart, chart_path: &str) -> Result<Self> {
        let source = resolve(chart.path())?;
        ensure!(
            !resolve(root)?.starts_with(&source),
            "the project would become part of the chart; name a folder outside it with --output"
        );
        let folder = root.join(chart_path);
        let destination = resolve(&folder)?;
        let copy = if destination == source {
            None
        } else {
            ensure!(
                !source.starts_with(&destination),
                "the chart is inside {}, where its copy would go",
                folder.display()
            );
            let files = chart
                .files()?
                .iter()
                .map(|(name, bytes)| (folder.join(name), bytes.to_vec()))
                .collect();
            Some((folder, files))
        };
        Ok(Self {
            root: root.to_owned(),
            files: Vec::new(),
            copy,
        })
    }

    pub(super) fn add(&mut self, name: &str, text: String) {
        self.files.push((self.root.join(name), text.into_bytes()));
    }

    pub(super) fn write(self, replace: bool) -> Result<()> {
        let (folder, chart_files) = self.copy.unzip();
        let is_taken = |path: &&PathBuf| path.symlink_metadata().is_ok();
        let targets = self.files.iter().map(|(path, _)| path).chain(&folder);
        let taken: Vec<_> = targets
            .filter(is_taken)
            .map(|path| path.display().to_string())
            .collect();
        ensure!(
            replace || taken.is_empty(),
            "nothing was written, because these exist (--force replaces them): {}",
            taken.join(", ")
        );

        // A template that only the old copy has would still be rendered.
        if let Some(folder) = folder.as_ref().filter(is_taken) {
            fs::remove_dir_all(folder)
                .with_context(|| format!("cannot replace {}", folder.display()))?;
        }
        for (path, bytes) in self
            .files
            .into_iter()
            .chain(chart_files.into_iter().flatten())
        {
            path.parent()
                .map_or(Ok(()), fs::create_dir_all)
                .and_then(|()| fs::write(&path, bytes))
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(())
    }
}

/// Follows links as far as the path exists.
fn resolve(path: &Path) -> Result<PathBuf> {
    let path = std::path::absolute(path)?;
    let resolved = path.ancestors().find_map(|start| {
        Some(
            start
                .canonicalize()
                .ok()?
                .join(path.strip_prefix(start).ok()?),
        )
    });
    Ok(resolved.unwrap_or(path))
}
