//! Charts on disk, as folders or archives. Helm renders them; this identifies them.

mod contents;
mod files;
mod ignore;
#[cfg(test)]
mod tests;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::Mutex;
use serde_json::{Map, Value};

pub(crate) use self::files::Files;
use self::{contents::Contents, files::Fingerprint};

/// The chart at one path, which may change while the operator runs.
#[derive(Clone, Debug)]
pub(crate) struct ChartSource {
    name: Arc<str>,
    latest: Arc<Mutex<Arc<Chart>>>,
}

/// One state of a chart. It holds none of the files, so a large chart costs no memory at rest.
#[derive(Debug)]
pub(crate) struct Chart {
    path: PathBuf,
    name: String,
    version: String,
    digest: String,
    bytes: usize,
    fingerprint: Fingerprint,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot load the chart {}: {cause}", path.display())]
pub(crate) struct Error {
    path: PathBuf,
    cause: String,
}

impl ChartSource {
    pub(crate) fn open(path: &Path) -> Result<Self, Error> {
        let chart = Chart::load(path)?;
        Ok(Self {
            name: chart.name.as_str().into(),
            latest: Arc::new(Mutex::new(Arc::new(chart))),
        })
    }

    /// The name at start-up. Watches select objects by it, so it cannot change.
    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn path(&self) -> PathBuf {
        self.latest.lock().path.clone()
    }

    /// The chart as it is now. Files are read again only if their sizes or times changed.
    pub(crate) async fn current(&self) -> Result<Arc<Chart>, Error> {
        let source = self.clone();
        match tokio::task::spawn_blocking(move || source.refresh()).await {
            Ok(outcome) => outcome,
            Err(stopped) => Err(failure(&self.latest.lock().path)(stopped.to_string())),
        }
    }

    fn refresh(&self) -> Result<Arc<Chart>, Error> {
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
    pub(crate) fn load(path: &Path) -> Result<Self, Error> {
        // Symbolic links stay unresolved, so that swapping one counts as a change.
        let path = std::path::absolute(path).map_err(|error| failure(path)(error.to_string()))?;
        let load = || {
            // Taken first: an edit during the read then shows at the next look.
            let fingerprint = Fingerprint::take(&path)?;
            let files = Files::read(&path)?;
            let (digest, bytes) = (files.digest(), files.bytes());
            let (name, version) = Contents::parse(files)?.installable()?;
            Ok(Self {
                path: path.clone(),
                name,
                version,
                digest,
                bytes,
                fingerprint,
            })
        };
        load().map_err(failure(&path))
    }

    /// The size of its files together.
    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    /// Absolute, so Helm cannot take it for a flag or a repository's name.
    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn version(&self) -> &str {
        &self.version
    }

    /// SHA-256, in hex, of the names and bytes of the files that Helm reads.
    pub(crate) fn digest(&self) -> &str {
        &self.digest
    }

    /// Reads the files from disk.
    pub(crate) fn files(&self) -> Result<Files, Error> {
        Files::read(&self.path).map_err(failure(&self.path))
    }

    /// Reads `values.yaml` from disk.
    pub(crate) fn default_values(&self) -> Result<Map<String, Value>, Error> {
        contents::default_values(&self.files()?).map_err(failure(&self.path))
    }

    /// Reads the default values from disk, with those of each subchart under its key.
    pub(crate) fn all_default_values(&self) -> Result<Map<String, Value>, Error> {
        self.contents()?
            .with_defaults(None)
            .map_err(failure(&self.path))
    }

    /// Reads the text of the templates from disk, with those of the subcharts.
    pub(crate) fn templates(&self) -> Result<Vec<String>, Error> {
        Ok(self.contents()?.templates())
    }

    /// Reads the objects under `crds/` from disk, with those of the subcharts that `values` enable.
    pub(crate) fn crds(&self, values: &Map<String, Value>) -> Result<Vec<Value>, Error> {
        self.contents()?.crds(values).map_err(failure(&self.path))
    }

    fn contents(&self) -> Result<Contents, Error> {
        Contents::parse(self.files()?).map_err(failure(&self.path))
    }
}

fn failure(path: &Path) -> impl FnOnce(String) -> Error {
    move |cause| Error {
        path: path.to_owned(),
        cause,
    }
}
