use std::fmt;
use std::sync::Arc;

use serde_json::Value;

use crate::{ApiVersionError, Gvk};

/// Sorts before every character of a name, so keys order by namespace first.
const SEPARATOR: char = '\0';

/// An object's namespace and name. Keys order by namespace, then name.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key(Arc<str>);

impl Key {
    /// A key in `namespace`. An empty namespace is none.
    pub fn new(namespace: Option<&str>, name: &str) -> Self {
        let namespace = namespace.unwrap_or_default();
        let mut text = String::with_capacity(namespace.len() + 1 + name.len());
        text.push_str(namespace);
        text.push(SEPARATOR);
        text.push_str(name);
        Self(text.into())
    }

    /// The key of a namespaced object.
    pub fn namespaced(namespace: &str, name: &str) -> Self {
        Self::new(Some(namespace), name)
    }

    /// The key of a cluster-scoped object.
    pub fn cluster(name: &str) -> Self {
        Self::new(None, name)
    }

    /// The namespace, unless the object is cluster-scoped.
    pub fn namespace(&self) -> Option<&str> {
        Some(self.parts().0).filter(|namespace| !namespace.is_empty())
    }

    /// The name.
    pub fn name(&self) -> &str {
        self.parts().1
    }

    fn parts(&self) -> (&str, &str) {
        self.0.split_once(SEPARATOR).unwrap_or_default()
    }
}

/// `namespace/name`, or `name` alone.
impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(namespace) = self.namespace() {
            write!(f, "{namespace}/")?;
        }
        f.write_str(self.name())
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Key({self})")
    }
}

/// Names one object in a cluster: its kind and its key.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectId {
    gvk: Gvk,
    key: Key,
}

impl ObjectId {
    /// The object of kind `gvk` at `key`.
    pub fn new(gvk: Gvk, key: Key) -> Self {
        Self { gvk, key }
    }

    /// The object that a manifest describes. The name is empty if the manifest has none, as with
    /// `generateName`, and the namespace is taken as written, whatever the kind's scope.
    pub fn of_manifest(manifest: &Value) -> Result<Self, IdentifyError> {
        let text = |field: &'static str, value| match value {
            &Value::Null => Ok(""),
            value => Value::as_str(value).ok_or(IdentifyError::NotText(field)),
        };
        let required = |field| match text(field, &manifest[field])? {
            "" => Err(IdentifyError::Missing(field)),
            found => Ok(found),
        };
        let gvk = Gvk::from_api_version(required("apiVersion")?, required("kind")?)?;
        let namespace = text("metadata.namespace", &manifest["metadata"]["namespace"])?;
        let name = text("metadata.name", &manifest["metadata"]["name"])?;
        Ok(Self::new(gvk, Key::namespaced(namespace, name)))
    }

    /// The object's kind.
    pub fn gvk(&self) -> &Gvk {
        &self.gvk
    }

    /// The object's key.
    pub fn key(&self) -> &Key {
        &self.key
    }
}

/// `Deployment.apps shop/web`.
impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.gvk.group_kind(), self.key)
    }
}

/// Why a manifest does not say which object it is.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum IdentifyError {
    /// This field is absent or empty.
    #[error("{0}: a value is required")]
    Missing(&'static str),
    /// This field is not a string.
    #[error("{0}: a string is required")]
    NotText(&'static str),
    /// The `apiVersion` is malformed.
    #[error(transparent)]
    ApiVersion(#[from] ApiVersionError),
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn an_empty_namespace_is_none() {
        assert_eq!(Key::namespaced("", "a"), Key::cluster("a"));
        assert_eq!(Key::cluster("a").to_string(), "a");
        assert_eq!(Key::namespaced("n", "a").to_string(), "n/a");
    }

    #[test]
    fn a_manifest_names_its_object_or_the_field_at_fault() {
        let read = |json: &str| match ObjectId::of_manifest(&json.parse().unwrap()) {
            Ok(id) => id.to_string(),
            Err(error) => error.to_string(),
        };
        let job = |metadata| {
            read(&format!(
                r#"{{"apiVersion": "batch/v1", "kind": "Job", "metadata": {metadata}}}"#
            ))
        };
        assert_eq!(job(r#"{"namespace": "n", "name": "a"}"#), "Job.batch n/a");
        assert_eq!(job(r#"{"namespace": null, "name": "a"}"#), "Job.batch a");
        assert_eq!(job(r#"{"name": 1}"#), "metadata.name: a string is required");
        assert_eq!(read(r#"{"apiVersion": "v1"}"#), "kind: a value is required");
        assert_eq!(read("[]"), "apiVersion: a value is required");
    }

    proptest! {
        #[test]
        fn keys_order_by_namespace_then_name(
            a in ("[ab-]{0,3}", "[ab/:-]{0,3}"),
            b in ("[ab-]{0,3}", "[ab/:-]{0,3}"),
        ) {
            let (left, right) = (Key::namespaced(&a.0, &a.1), Key::namespaced(&b.0, &b.1));
            prop_assert_eq!(left.cmp(&right), a.cmp(&b));
            prop_assert_eq!((left.namespace().unwrap_or(""), left.name()), (&*a.0, &*a.1));
        }
    }
}
