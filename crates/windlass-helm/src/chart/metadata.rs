//! `Chart.yaml`, read as leniently as Helm reads it: only the first document counts, keys match in
//! any case, and a number or boolean does for a string.

use serde_json::Value;
use windlass_manifest::yaml;

use super::Files;
use crate::Values;

pub(super) struct Metadata {
    pub(super) name: String,
    pub(super) version: String,
    pub(super) app_version: String,
    pub(super) is_library: bool,
    pub(super) dependencies: Vec<Dependency>,
}

pub(super) struct Dependency {
    pub(super) name: String,
    alias: String,
    condition: String,
    tags: Vec<String>,
}

impl Metadata {
    pub(super) fn read(files: &Files) -> Result<Self, String> {
        let chart = first_document(files, "Chart.yaml")?.ok_or("it has no Chart.yaml")?;
        // Charts of `apiVersion: v1` list their dependencies apart.
        let requirements = first_document(files, "requirements.yaml")?.unwrap_or_default();
        let listed = [&requirements, &chart]
            .into_iter()
            .find_map(|it| field(it, "dependencies").as_array());
        let required = |key| match text(field(&chart, key)) {
            found if found.is_empty() => Err(format!("Chart.yaml: {key}: a value is required")),
            found => Ok(found),
        };
        Ok(Self {
            name: required("name")?,
            version: required("version")?,
            app_version: text(field(&chart, "appVersion")),
            is_library: field(&chart, "type") == "library",
            dependencies: listed.into_iter().flatten().map(Dependency::read).collect(),
        })
    }
}

impl Dependency {
    fn read(entry: &Value) -> Self {
        Self {
            name: text(field(entry, "name")),
            alias: text(field(entry, "alias")),
            condition: text(field(entry, "condition")),
            tags: field(entry, "tags")
                .as_array()
                .into_iter()
                .flatten()
                .map(text)
                .collect(),
        }
    }

    /// Its key in the values.
    pub(super) fn key(&self) -> &str {
        if self.alias.is_empty() {
            &self.name
        } else {
            &self.alias
        }
    }

    pub(super) fn is_optional(&self) -> bool {
        !self.condition.is_empty() || !self.tags.is_empty()
    }

    /// The first condition that is a boolean decides; then any tag that is on; the default is on.
    pub(super) fn is_enabled(&self, values: &Values, tags: Option<&Value>) -> bool {
        let by_condition = self.condition.trim().split(',').find_map(|path| {
            let mut keys = path.split('.');
            let top = values.get(keys.next()?)?;
            keys.try_fold(top, |value, key| value.get(key))?.as_bool()
        });
        let by_tags = || {
            self.tags
                .iter()
                .filter_map(|tag| tags?.get(tag)?.as_bool())
                .max()
        };
        by_condition.or_else(by_tags).unwrap_or(true)
    }
}

fn first_document(files: &Files, name: &str) -> Result<Option<Value>, String> {
    let documents = files.get(name).map(yaml::documents).transpose();
    let documents = documents.map_err(|error| format!("{name}: {error}"))?;
    Ok(documents.map(|all| all.into_iter().next().unwrap_or_default()))
}

fn field<'a>(map: &'a Value, key: &str) -> &'a Value {
    let mut fields = map.as_object().into_iter().flatten();
    let in_any_case = || {
        fields
            .find(|(name, _)| name.eq_ignore_ascii_case(key))
            .map(|(_, value)| value)
    };
    map.get(key).or_else(in_any_case).unwrap_or(&Value::Null)
}

fn text(scalar: &Value) -> String {
    match scalar {
        Value::String(text) => text.clone(),
        Value::Bool(_) | Value::Number(_) => scalar.to_string(),
        _ => String::new(),
    }
}
