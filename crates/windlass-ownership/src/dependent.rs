use serde_json::{Map, Value};
use windlass_object::{Gvk, Key, ObjectId, Scope};

use crate::{
    Error, KEEP_ANNOTATION,
    error::Problem,
    keep::means_keep,
    manifest::{self, describe},
};

/// The manifest of an object that is to be owned, with the scope of its kind.
#[derive(Clone, PartialEq, Eq)]
pub struct Dependent {
    gvk: Gvk,
    scope: Scope,
    /// An object whose `metadata` passed `check_metadata`, so indexing it to write cannot panic.
    value: Value,
}

impl Dependent {
    /// Checks the manifest's kind and metadata, and clears the namespace of a cluster-scoped one.
    pub fn new(value: Value, scope: Scope) -> Result<Self, Error> {
        let gvk = manifest::gvk(&value)?;
        check_metadata(&value["metadata"]).map_err(|problem| problem.of(describe(&value)))?;
        let mut dependent = Self { gvk, scope, value };
        if scope == Scope::Cluster {
            dependent.remove("namespace");
        }
        Ok(dependent)
    }

    /// The kind, namespace and name. The name is empty if the server is to generate it.
    pub fn id(&self) -> ObjectId {
        let name = self.value["metadata"]["name"].as_str().unwrap_or_default();
        ObjectId::new(self.gvk.clone(), Key::new(self.namespace(), name))
    }

    /// Whether it has the [keep policy](KEEP_ANNOTATION).
    pub fn is_kept(&self) -> bool {
        self.policy().is_some_and(means_keep)
    }

    /// The manifest.
    pub fn value(&self) -> &Value {
        &self.value
    }

    /// The manifest, by value.
    pub fn into_value(self) -> Value {
        self.value
    }

    pub(crate) fn scope(&self) -> Scope {
        self.scope
    }

    pub(crate) fn namespace(&self) -> Option<&str> {
        self.value["metadata"]["namespace"]
            .as_str()
            .filter(|namespace| !namespace.is_empty())
    }

    pub(crate) fn policy(&self) -> Option<&str> {
        self.value["metadata"]["annotations"][KEEP_ANNOTATION].as_str()
    }

    pub(crate) fn references(&self) -> &[Value] {
        self.value["metadata"]["ownerReferences"]
            .as_array()
            .map_or(&[], Vec::as_slice)
    }

    pub(crate) fn set_namespace(&mut self, namespace: &str) {
        self.value["metadata"]["namespace"] = namespace.into();
    }

    pub(crate) fn set_label(&mut self, key: &str, value: &str) {
        self.value["metadata"]["labels"][key] = value.into();
    }

    pub(crate) fn set_annotation(&mut self, key: &str, value: &str) {
        self.value["metadata"]["annotations"][key] = value.into();
    }

    pub(crate) fn set_references(&mut self, references: Vec<Value>) {
        if references.is_empty() {
            self.remove("ownerReferences");
        } else {
            self.value["metadata"]["ownerReferences"] = references.into();
        }
    }

    fn remove(&mut self, field: &str) {
        if let Some(metadata) = self.value["metadata"].as_object_mut() {
            metadata.remove(field);
        }
    }
}

/// Shows no content: the manifest may be a Secret's.
impl std::fmt::Debug for Dependent {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Dependent({})", self.id())
    }
}

/// Null counts as absent everywhere: templates leave `labels:` with nothing under it.
fn check_metadata(metadata: &Value) -> Result<(), Problem> {
    let expect = |field: &str, value: &Value, is_right: fn(&Value) -> bool, what| match value
        .is_null()
        || is_right(value)
    {
        true => Ok(()),
        false => Err(Problem::Type(format!("metadata{field}"), what)),
    };
    expect("", metadata, Value::is_object, "a mapping")?;
    for field in ["name", "generateName", "namespace"] {
        expect(
            &format!(".{field}"),
            &metadata[field],
            Value::is_string,
            "a string",
        )?;
    }
    for field in ["labels", "annotations"] {
        expect(
            &format!(".{field}"),
            &metadata[field],
            Value::is_object,
            "a mapping",
        )?;
        for (key, value) in metadata[field].as_object().into_iter().flat_map(Map::iter) {
            expect(
                &format!(".{field}[{key}]"),
                value,
                Value::is_string,
                "a string",
            )?;
        }
    }
    let is_list_of_mappings = |value: &Value| {
        value
            .as_array()
            .is_some_and(|list| list.iter().all(Value::is_object))
    };
    expect(
        ".ownerReferences",
        &metadata["ownerReferences"],
        is_list_of_mappings,
        "a list of mappings",
    )?;

    let has = |field: &str| {
        metadata[field]
            .as_str()
            .is_some_and(|text| !text.is_empty())
    };
    match has("name") || has("generateName") {
        true => Ok(()),
        false => Err(Problem::Missing("metadata.name")),
    }
}
