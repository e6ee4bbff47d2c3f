//! Charts on disk, as folders or archives. Helm renders them; this identifies them.

mod contents;
mod files;
mod ignore;
mod metadata;
#[cfg(test)]
mod tests;

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::Mutex;
use serde_json::Value;

pub use self::files::Files;
use self::{contents::Contents, files::Fingerprint};
use crate::{Error, Values};

/// The chart at one path, which may change while the program runs.
#[derive(Clone, Debug)]
pub struct ChartSource {
    name: Arc<str>,
    latest: Arc<Mutex<Arc<Chart>>>,
}

/// One state of a chart. It holds none of the files, so a large chart costs no memory at rest.
#[derive(Debug)]
pub struct Chart {
    path: PathBuf,
    name: String,
    version: String,
    app_version: String,
    has_subcharts: bool,
    lacks_dependencies: bool,
    digest: String,
    bytes: usize,
    fingerprint: Fingerprint,
}

impl ChartSource {
    /// Loads the folder or archive at `path`.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let chart = Chart::load(path)?;
        Ok(Self {
            name: chart.name.as_str().into(),
            latest: Arc::new(Mutex::new(Arc::new(chart))),
        })
    }

    /// The name at start-up. Watches select objects by it, so it cannot change.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Where it is.
    pub fn path(&self) -> PathBuf {
        self.latest.lock().path.clone()
    }

    /// The chart as it is now. Files are read again only if their sizes or times changed.
    ///
    /// It blocks on the file system.
    pub fn current(&self) -> Result<Arc<Chart>, Error> {
        let mut latest = self.latest.lock();
        if Fingerprint::take(&latest.path).map_err(failure(&latest.path))? != latest.fingerprint {
            let chart = Chart::load(&latest.path)?;
            if chart.name != *self.name {
                let cause = format!(
                    "its name changed from {:?} to {:?}, which needs a restart",
                    self.name, chart.name
                );
                return Err(failure(&chart.path)(cause));
            }
            *latest = Arc::new(chart);
        }
        Ok(Arc::clone(&latest))
    }
}

impl Chart {
    /// Reads the folder or archive at `path`.
    pub fn load(path: &Path) -> Result<Self, Error> {
        // Symbolic links stay unresolved, so that swapping one counts as a change.
        let path = std::path::absolute(path).map_err(|error| failure(path)(error.to_string()))?;
        let load = || {
            // Taken first: an edit during the read then shows at the next look.
            let fingerprint = Fingerprint::take(&path)?;
            let files = Files::read(&path)?;
            let (digest, bytes) = (files.digest(), files.bytes());
            let contents = Contents::parse(files)?;
            contents.check_installable()?;
            let lacks_dependencies = contents.missing_dependencies().next().is_some();
            Ok(Self {
                path: path.clone(),
                has_subcharts: contents.has_subcharts(),
                lacks_dependencies,
                name: contents.metadata.name,
                version: contents.metadata.version,
                app_version: contents.metadata.app_version,
                digest,
                bytes,
                fingerprint,
            })
        };
        load().map_err(failure(&path))
    }

    /// The size of its files together.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Absolute, so Helm cannot take it for a flag or a repository's name.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The name in `Chart.yaml`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The version in `Chart.yaml`.
    pub fn version(&self) -> &str {
        &self.version
    }

    /// SHA-256, in hex, of the names and bytes of the files that Helm reads.
    pub fn digest(&self) -> &str {
        &self.digest
    }

    /// Reads the files from disk.
    pub fn files(&self) -> Result<Files, Error> {
        Files::read(&self.path).map_err(failure(&self.path))
    }

    /// Reads `values.yaml` from disk.
    pub fn default_values(&self) -> Result<Values, Error> {
        contents::default_values(&self.files()?).map_err(failure(&self.path))
    }

    /// Reads the default values from disk, with those of each subchart under its key.
    pub fn all_default_values(&self) -> Result<Values, Error> {
        self.contents()?
            .with_defaults(None)
            .map_err(failure(&self.path))
    }

    /// Reads the text of the templates from disk, with those of the subcharts.
    pub fn templates(&self) -> Result<Vec<String>, Error> {
        Ok(self.contents()?.templates())
    }

    /// Reads the objects under `crds/` from disk, with those of the subcharts that `values` enable.
    pub fn crds(&self, values: &Values) -> Result<Vec<Value>, Error> {
        self.contents()?.crds(values).map_err(failure(&self.path))
    }

    pub(crate) fn app_version(&self) -> &str {
        &self.app_version
    }

    pub(crate) fn has_subcharts(&self) -> bool {
        self.has_subcharts
    }

    /// The path of a chart that Helm accepts. Helm wants every dependency under `charts/`, even one
    /// that `values` disable, so a chart that lacks some is copied to `folder` with empty stand-ins.
    pub(crate) fn complete_in(&self, folder: &Path, values: &Values) -> Result<PathBuf, Error> {
        if !self.lacks_dependencies {
            return Ok(self.path.clone());
        }
        let stand_ins = self
            .contents()?
            .stand_ins(values)
            .map_err(failure(&self.path))?;
        let files = self.files()?;
        let stand_ins = stand_ins
            .iter()
            .map(|(name, text)| (name.as_str(), text.as_bytes()));
        for (name, bytes) in files.iter().chain(stand_ins) {
            let path = folder.join(name);
            let written = path
                .parent()
                .map_or(Ok(()), fs::create_dir_all)
                .and_then(|()| fs::write(&path, bytes));
            written.map_err(Error::during(format!("cannot write {}", path.display())))?;
        }
        Ok(folder.to_owned())
    }

    fn contents(&self) -> Result<Contents, Error> {
        Contents::parse(self.files()?).map_err(failure(&self.path))
    }
}

fn failure(path: &Path) -> impl FnOnce(String) -> Error {
    move |cause| Error::new(format!("cannot load the chart {}: {cause}", path.display()))
}
