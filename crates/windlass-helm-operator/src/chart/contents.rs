//! What a chart's files say: its identity, default values, subcharts and `crds/`.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::{Map, Value};
use windlass::object::is_label_value;
use windlass::ownership::{manifest, yaml};

use super::files::{Allowance, Files};
use crate::overrides::merge;

const MAX_SUBCHART_DEPTH: usize = 16;

type Values = Map<String, Value>;

pub(super) struct Contents {
    manifest: Manifest,
    files: Files,
    subcharts: Vec<Contents>,
}

#[derive(Deserialize)]
struct Manifest {
    name: String,
    version: String,
    #[serde(rename = "type")]
    kind: Option<String>,
    dependencies: Option<Vec<Dependency>>,
}

/// Charts of `apiVersion: v1` list their dependencies in `requirements.yaml`.
#[derive(Deserialize)]
struct Requirements {
    dependencies: Option<Vec<Dependency>>,
}

#[derive(Deserialize)]
struct Dependency {
    name: String,
    alias: Option<String>,
    condition: Option<String>,
    tags: Option<Vec<String>>,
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
        let text = files.get("Chart.yaml").ok_or("it has no Chart.yaml")?;
        let mut manifest: Manifest =
            yaml::document(text).map_err(|error| format!("Chart.yaml: {error}"))?;
        if let Some(text) = files.get("requirements.yaml") {
            let listed: Option<Requirements> =
                yaml::document(text).map_err(|error| format!("requirements.yaml: {error}"))?;
            manifest.dependencies = listed
                .and_then(|listed| listed.dependencies)
                .or(manifest.dependencies);
        }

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
            manifest,
            files,
            subcharts,
        })
    }

    /// The name and version, if the operator can install this chart.
    pub(super) fn installable(self) -> Result<(String, String), String> {
        let Manifest {
            name,
            version,
            kind,
            dependencies,
        } = self.manifest;
        if kind.as_deref() == Some("library") {
            return Err("Chart.yaml: type: a library chart cannot be installed".into());
        }
        if name.is_empty() || !is_label_value(&name) {
            return Err(format!(
                "Chart.yaml: name: {name:?} is not a valid label value, and every object is labelled with it"
            ));
        }
        for Dependency { name, .. } in dependencies.iter().flatten() {
            if !self
                .subcharts
                .iter()
                .any(|subchart| subchart.manifest.name == *name)
            {
                return Err(format!(
                    "the dependency {name:?} is missing from charts/; run `helm dependency build`"
                ));
            }
        }
        Ok((name, version))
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
                        .map_err(|error| format!("{name} of {}: {error}", self.manifest.name))?,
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
        let name = subchart.manifest.name.as_str();
        let listed = self
            .manifest
            .dependencies
            .iter()
            .flatten()
            .filter(|dependency| dependency.name == name);
        let uses: Vec<_> = listed
            .map(|dependency| {
                (
                    dependency.alias.as_deref().unwrap_or(name),
                    Some(dependency),
                )
            })
            .collect();
        if uses.is_empty() {
            vec![(name, None)]
        } else {
            uses
        }
    }
}

impl Dependency {
    /// The first condition that is a boolean decides; then any tag that is on; the default is on.
    fn is_enabled(&self, values: &Values, tags: Option<&Value>) -> bool {
        let by_condition = self
            .condition
            .iter()
            .flat_map(|paths| paths.trim().split(','))
            .find_map(|path| {
                let mut keys = path.split('.');
                let top = values.get(keys.next()?)?;
                keys.try_fold(top, |value, key| value.get(key))?.as_bool()
            });
        let by_tags = || {
            self.tags
                .iter()
                .flatten()
                .filter_map(|tag| tags?.get(tag)?.as_bool())
                .max()
        };
        by_condition.or_else(by_tags).unwrap_or(true)
    }
}

pub(super) fn default_values(files: &Files) -> Result<Values, String> {
    let mut values = Values::new();
    let text = files.get("values.yaml").unwrap_or_default();
    for document in yaml::documents(text).map_err(|error| format!("values.yaml: {error}"))? {
        merge(
            &mut values,
            document.as_object().ok_or("values.yaml is not a map")?,
        );
    }
    Ok(values)
}
