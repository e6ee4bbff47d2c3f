mod wire;

use std::fmt;

use crate::Key;
use crate::packed::{Packed, Strings};

/// The part of an object's `metadata` that handlers, predicates and indexes read.
///
/// It deserializes from the `metadata` field. Absent text reads as empty.
#[derive(Clone, PartialEq, Eq)]
pub struct Meta {
    key: Key,
    /// UID, resource version and creation time.
    identity: Packed,
    labels: Packed,
    annotations: Packed,
    owners: Packed,
    finalizers: Packed,
    generation: Option<i64>,
    content_digest: Option<u64>,
    deleting: bool,
}

impl Meta {
    /// The namespace and name.
    pub fn key(&self) -> &Key {
        &self.key
    }

    /// The UID, which tells apart objects that had the same name.
    pub fn uid(&self) -> &str {
        self.identity.get(0)
    }

    /// The resource version.
    pub fn resource_version(&self) -> &str {
        self.identity.get(1)
    }

    /// The creation time, in RFC 3339.
    pub fn creation_timestamp(&self) -> &str {
        self.identity.get(2)
    }

    /// The generation, for kinds that have one.
    pub fn generation(&self) -> Option<i64> {
        self.generation
    }

    /// Whether the object has a `deletionTimestamp`.
    pub fn is_deleting(&self) -> bool {
        self.deleting
    }

    /// The labels.
    pub fn labels(&self) -> Pairs<'_> {
        Pairs(self.labels.iter())
    }

    /// The annotations.
    pub fn annotations(&self) -> Pairs<'_> {
        Pairs(self.annotations.iter())
    }

    /// The owner references, in the object's order.
    pub fn owners(&self) -> impl Iterator<Item = OwnerRef<'_>> + Clone {
        let mut fields = self.owners.iter();
        std::iter::from_fn(move || {
            Some(OwnerRef {
                api_version: fields.next()?,
                kind: fields.next()?,
                name: fields.next()?,
                uid: fields.next()?,
                controller: !fields.next()?.is_empty(),
            })
        })
    }

    /// The finalizers, in the object's order.
    pub fn finalizers(&self) -> impl Iterator<Item = &str> + Clone {
        self.finalizers.iter()
    }

    /// A digest of everything outside `metadata` and `status`, if the source saw the body.
    /// It is comparable only with digests from the same source.
    pub fn content_digest(&self) -> Option<u64> {
        self.content_digest
    }

    /// Sets what [`content_digest`](Self::content_digest) returns.
    #[must_use]
    pub fn with_content_digest(mut self, digest: u64) -> Self {
        self.content_digest = Some(digest);
        self
    }

    /// Reuses `other`'s memory for the parts that are equal. Siblings, and versions of one
    /// object, mostly have the same labels, annotations and owners.
    pub fn share_memory_with(&mut self, other: &Self) {
        if self.key == other.key {
            self.key = other.key.clone();
        }
        self.labels.share_if_equal(&other.labels);
        self.annotations.share_if_equal(&other.annotations);
        self.owners.share_if_equal(&other.owners);
        self.finalizers.share_if_equal(&other.finalizers);
    }
}

impl AsRef<Meta> for Meta {
    fn as_ref(&self) -> &Meta {
        self
    }
}

impl fmt::Debug for Meta {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Meta")
            .field("key", &self.key)
            .field("uid", &self.uid())
            .field("resource_version", &self.resource_version())
            .field("generation", &self.generation)
            .field("deleting", &self.deleting)
            .field("labels", &self.labels())
            .field("annotations", &self.annotations())
            .finish_non_exhaustive()
    }
}

/// One entry of `metadata.ownerReferences`, unchecked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct OwnerRef<'a> {
    /// The owner's `apiVersion`.
    pub api_version: &'a str,
    /// The owner's kind.
    pub kind: &'a str,
    /// The owner's name.
    pub name: &'a str,
    /// The owner's UID.
    pub uid: &'a str,
    /// Whether the owner is the object's controller.
    pub controller: bool,
}

/// Labels or annotations, ordered by key.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Pairs<'a>(Strings<'a>);

impl<'a> Pairs<'a> {
    /// The value of `key`.
    pub fn get(self, key: &str) -> Option<&'a str> {
        self.iter()
            .find_map(|(name, value)| (name == key).then_some(value))
    }

    /// Each key with its value.
    pub fn iter(self) -> impl Iterator<Item = (&'a str, &'a str)> + Clone {
        let mut strings = self.0;
        std::iter::from_fn(move || strings.next().zip(strings.next()))
    }
}

/// Keys only: kubectl keeps a Secret's values in an annotation.
impl fmt::Debug for Pairs<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set()
            .entries(self.iter().map(|(key, _)| key))
            .finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{from_str, from_value, json};

    #[test]
    fn reads_what_handlers_need() {
        let meta: Meta = from_value(json!({
            "namespace": "n", "name": "a", "uid": "u", "resourceVersion": "7", "generation": 2,
            "creationTimestamp": "2026-01-01T00:00:00Z", "deletionTimestamp": "2026-01-02T00:00:00Z",
            "labels": {"app": "web"}, "annotations": {"note": "say \"hi\"\n"}, "finalizers": ["x/y"],
            "ownerReferences": [
                {"apiVersion": "v1", "kind": "Pod", "name": "p", "uid": "1"},
                {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "r", "uid": "2", "controller": true},
            ],
            "managedFields": [{"manager": "m"}],
        }))
        .unwrap();
        assert_eq!(meta.key(), &Key::namespaced("n", "a"));
        assert_eq!(
            (meta.uid(), meta.resource_version(), meta.generation()),
            ("u", "7", Some(2))
        );
        assert_eq!(meta.creation_timestamp(), "2026-01-01T00:00:00Z");
        assert!(meta.is_deleting());
        assert_eq!(meta.labels().get("app"), Some("web"));
        assert_eq!(meta.annotations().get("note"), Some("say \"hi\"\n"));
        assert_eq!(meta.finalizers().collect::<Vec<_>>(), ["x/y"]);
        let owners: Vec<_> = meta
            .owners()
            .map(|owner| (owner.name, owner.controller))
            .collect();
        assert_eq!(owners, [("p", false), ("r", true)]);
    }

    #[test]
    fn null_reads_as_absent() {
        let nulls =
            r#"{"name":null,"labels":null,"ownerReferences":null,"deletionTimestamp":null}"#;
        assert_eq!(
            from_str::<Meta>(nulls).unwrap(),
            from_str::<Meta>("{}").unwrap()
        );
    }

    #[test]
    fn the_order_of_labels_does_not_matter() {
        let one: Meta = from_str(r#"{"labels":{"a":"1","b":"2"}}"#).unwrap();
        let other: Meta = from_str(r#"{"labels":{"b":"2","a":"1"}}"#).unwrap();
        assert_eq!(one.labels(), other.labels());
    }

    #[test]
    fn annotation_values_are_never_printed() {
        let meta: Meta = from_str(r#"{"annotations":{"last-applied":"hunter2"}}"#).unwrap();
        let printed = format!("{meta:?}");
        assert!(printed.contains("last-applied") && !printed.contains("hunter2"));
    }
}
