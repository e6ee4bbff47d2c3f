//! What a chart's files say: its identity, default values, subcharts and `crds/`.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use windlass_manifest as manifest;
use windlass_object::is_label_value;

use super::{
    files::{Allowance, Files},
    metadata::{Dependency, Metadata},
};
use crate::{Values, merge, read_values};

const MAX_SUBCHART_DEPTH: usize = 16;

pub(super) struct Contents {
    pub(super) metadata: Metadata,
    files: Files,
    subcharts: Vec<Contents>,
}

impl Contents {
    pub(super) fn parse(files: Files) -> Result<Self, String> {
        Self::parse_at(files, 0, &mut Allowance::full())
    }

    fn parse_at(mut files: Files, depth: usize, allowance: &mut Allowance) -> Result<Self, String> {
        if depth > MAX_SUBCHART_DEPTH {
            return Err(format!(
                "subcharts may nest at most {MAX_SUBCHART_DEPTH} deep"
            ));
        }
        let metadata = Metadata::read(&files)?;
        let mut nested = files.take_under("charts/");
        let entries: BTreeSet<String> = nested
            .iter()
            .map(|(name, _)| name.split_once('/').map_or(name, |(top, _)| top).to_owned())
            .filter(|entry| !entry.starts_with(['_', '.']) && !entry.ends_with(".prov"))
            .collect();
        let mut subcharts = Vec::new();
        for entry in entries {
            let files = match nested.get(&entry) {
                Some(archive) => Files::unpack(archive, allowance),
                None => Ok(nested.take_under(&format!("{entry}/"))),
            };
            let subchart = files.and_then(|files| Self::parse_at(files, depth + 1, allowance));
            subcharts.push(subchart.map_err(|cause| format!("charts/{entry}: {cause}"))?);
        }
        Ok(Self {
            metadata,
            files,
            subcharts,
        })
    }

    pub(super) fn check_installable(&self) -> Result<(), String> {
        let name = &self.metadata.name;
        if self.metadata.is_library {
            return Err("Chart.yaml: type: a library chart cannot be installed".into());
        }
        if !is_label_value(name) {
            return Err(format!(
                "Chart.yaml: name: {name:?} is not a valid label value, and every object is labelled with it"
            ));
        }
        let needed = self
            .missing_dependencies()
            .find(|dependency| !dependency.is_optional());
        needed.map_or(Ok(()), |dependency| Err(is_missing(dependency)))
    }

    pub(super) fn has_subcharts(&self) -> bool {
        !self.subcharts.is_empty() || !self.metadata.dependencies.is_empty()
    }

    pub(super) fn missing_dependencies(&self) -> impl Iterator<Item = &Dependency> {
        let is_vendored = |name: &str| self.subcharts.iter().any(|it| it.metadata.name == name);
        self.metadata
            .dependencies
            .iter()
            .filter(move |it| !is_vendored(&it.name))
    }

    /// The path and text of an empty chart for each missing dependency. All must be disabled.
    pub(super) fn stand_ins(&self, values: &Values) -> Result<Vec<(String, String)>, String> {
        let values = self.with_defaults(Some(values))?;
        let stand_in = |(index, dependency): (usize, &Dependency)| {
            if dependency.is_enabled(&values, values.get("tags")) {
                return Err(is_missing(dependency));
            }
            let chart = json!({"apiVersion": "v2", "name": dependency.name, "version": "0.0.0"});
            Ok((
                format!("charts/stand-in-{index}/Chart.yaml"),
                chart.to_string(),
            ))
        };
        self.missing_dependencies()
            .enumerate()
            .map(stand_in)
            .collect()
    }

    /// The templates of this chart and all its subcharts.
    pub(super) fn templates(&self) -> Vec<String> {
        let own = self
            .files
            .iter()
            .filter(|(name, _)| name.starts_with("templates/"));
        own.map(|(_, text)| String::from_utf8_lossy(text).into_owned())
            .chain(self.subcharts.iter().flat_map(Self::templates))
            .collect()
    }

    pub(super) fn crds(&self, values: &Values) -> Result<Vec<Value>, String> {
        let values = self.with_defaults(Some(values))?;
        let mut objects = Vec::new();
        self.collect_crds(&values, values.get("tags"), &mut objects)?;
        Ok(objects)
    }

    fn collect_crds(
        &self,
        values: &Values,
        tags: Option<&Value>,
        objects: &mut Vec<Value>,
    ) -> Result<(), String> {
        for (name, text) in self.files.iter() {
            if name.starts_with("crds/")
                && [".yaml", ".yml", ".json"]
                    .iter()
                    .any(|end| name.to_lowercase().ends_with(end))
            {
                objects.extend(
                    manifest::parse(text)
                        .map_err(|error| format!("{name} of {}: {error}", self.metadata.name))?,
                );
            }
        }
        for subchart in &self.subcharts {
            let enabled = self.uses(subchart).into_iter().find(|(_, dependency)| {
                dependency.is_none_or(|dependency| dependency.is_enabled(values, tags))
            });
            if let Some(Value::Object(scoped)) = enabled.and_then(|(key, _)| values.get(key)) {
                subchart.collect_crds(scoped, tags, objects)?;
            }
        }
        Ok(())
    }

    /// `given` over this chart's defaults, over those of its subcharts.
    pub(super) fn with_defaults(&self, given: Option<&Values>) -> Result<Values, String> {
        let mut values = default_values(&self.files)?;
        given.inspect(|given| merge(&mut values, given));
        for subchart in &self.subcharts {
            for (key, _) in self.uses(subchart) {
                let scoped = subchart.with_defaults(values.get(key).and_then(Value::as_object))?;
                values.insert(key.to_owned(), scoped.into());
            }
        }
        Ok(values)
    }

    /// The key of each use of a subchart in the values. One that is not listed is used once.
    fn uses<'a>(&'a self, subchart: &'a Self) -> Vec<(&'a str, Option<&'a Dependency>)> {
        let name = subchart.metadata.name.as_str();
        let listed = self
            .metadata
            .dependencies
            .iter()
            .filter(|it| it.name == name);
        let uses: Vec<_> = listed.map(|it| (it.key(), Some(it))).collect();
        if uses.is_empty() {
            vec![(name, None)]
        } else {
            uses
        }
    }
}

fn is_missing(Dependency { name, .. }: &Dependency) -> String {
    format!("the dependency {name:?} is missing from charts/; run `helm dependency build`")
}

pub(super) fn default_values(files: &Files) -> Result<Values, String> {
    read_values(files.get("values.yaml").unwrap_or_default())
        .map_err(|error| format!("values.yaml: {error}"))
}
