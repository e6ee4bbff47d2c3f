//! Whether a revision that someone else made is of a given chart and values.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;

use super::Release;
use crate::{Chart, Error, Values};

/// Files that a record holds in another form, or not always.
const PARSED_FILES: [&str; 6] = [
    "Chart.yaml",
    "Chart.lock",
    "requirements.yaml",
    "requirements.lock",
    "values.yaml",
    "values.schema.json",
];

/// How a revision compares with a chart and values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Likeness {
    /// It was made from them.
    Same,
    /// All that it holds is the same, but the chart has subcharts, which a record leaves out.
    Unsure,
    /// It was not.
    Different,
}

#[derive(Default, Deserialize)]
struct StoredChart {
    templates: Option<Vec<StoredFile>>,
    files: Option<Vec<StoredFile>>,
    values: Option<Values>,
}

#[derive(Deserialize)]
struct StoredFile {
    name: String,
    data: Option<String>,
}

impl Release {
    /// Compares what it was made from with the chart's files on disk, and with `values`.
    pub fn likeness(&self, chart: &Chart, values: &Values) -> Result<Likeness, Error> {
        let stored: StoredChart = self.get("chart")?;
        let stored_files: BTreeMap<_, _> = [stored.templates, stored.files]
            .into_iter()
            .flatten()
            .flatten()
            .filter(|file| is_compared(&file.name))
            .map(|file| (file.name, file.data.unwrap_or_default()))
            .collect();
        let on_disk = chart.files()?;
        let files = on_disk.iter().filter(|(name, _)| is_compared(name));
        let files = files.map(|(name, bytes)| {
            let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
            (name.to_owned(), BASE64_STANDARD.encode(bytes))
        });
        let is_alike = self.chart.name == chart.name()
            && self.chart.version == chart.version()
            && self.chart.app_version == chart.app_version()
            && self.values()? == *values
            && stored_files == files.collect();
        Ok(if !is_alike {
            Likeness::Different
        } else if chart.has_subcharts() {
            // The stored defaults have those of the subcharts mixed in, too.
            Likeness::Unsure
        } else if stored.values.unwrap_or_default() == chart.default_values()? {
            Likeness::Same
        } else {
            Likeness::Different
        })
    }

    /// Whether it has the same objects and hooks as `other`.
    pub fn renders_as(&self, other: &Self) -> Result<bool, Error> {
        Ok(self.objects()? == other.objects()? && self.hook_objects()? == other.hook_objects()?)
    }
}

/// Names that start with two dots are the dated folders of a mounted ConfigMap.
fn is_compared(name: &str) -> bool {
    !PARSED_FILES.contains(&name) && !name.starts_with("charts/") && !name.starts_with("..")
}
