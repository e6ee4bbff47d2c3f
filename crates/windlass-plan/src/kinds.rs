//! What the plan knows of particular kinds.

use serde_json::Value;
use windlass_object::{GroupKind, Gvk, Key, ObjectId, Scope};
use windlass_strategy::Strategy;

/// An object, whatever its version: every version of a kind shows the same objects.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Identity(pub(crate) GroupKind, pub(crate) Key);

impl From<&ObjectId> for Identity {
    fn from(id: &ObjectId) -> Self {
        Self(id.gvk().group_kind().clone(), id.key().clone())
    }
}

/// What must be known of a kind to prepare a child.
#[derive(Clone, Copy)]
pub struct Kind<'a> {
    /// Whether its objects are in namespaces.
    pub scope: Scope,
    /// Whether a write to the object leaves its status alone.
    pub has_status_subresource: bool,
    /// Its rules, if they are known.
    pub strategy: Option<&'a dyn Strategy>,
}

impl std::fmt::Debug for Kind<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Kind({:?})", self.scope)
    }
}

pub(crate) fn is_kind(kind: &Gvk, group: &str, name: &str) -> bool {
    (kind.group(), kind.kind()) == (group, name)
}

/// Whether it is CustomResourceDefinition.
pub fn is_definition(kind: &Gvk) -> bool {
    is_kind(kind, "apiextensions.k8s.io", "CustomResourceDefinition")
}

/// Whether it is Namespace.
pub fn is_namespace(kind: &Gvk) -> bool {
    is_kind(kind, "", "Namespace")
}

/// Whether it is Job.
pub fn is_job(kind: &Gvk) -> bool {
    is_kind(kind, "batch", "Job")
}

/// Whether other objects need one of this kind to exist first, and go when it goes.
pub(crate) fn is_foundation(kind: &Gvk) -> bool {
    is_definition(kind) || is_namespace(kind)
}

/// Whether one that is made again would be empty.
pub(crate) fn holds_data(kind: &Gvk) -> bool {
    is_foundation(kind)
        || is_kind(kind, "", "PersistentVolumeClaim")
        || is_kind(kind, "", "PersistentVolume")
}

pub(crate) fn is_stateful_set(kind: &Gvk) -> bool {
    is_kind(kind, "apps", "StatefulSet")
}

/// Whether its controller may have given it claims. Any custom kind's may.
pub(crate) fn may_own_claims(kind: &Gvk) -> bool {
    is_stateful_set(kind) || (kind.group().contains('.') && !kind.group().ends_with(".k8s.io"))
}

/// The kind that a CustomResourceDefinition makes.
pub fn defined_kind(definition: &Value) -> Option<GroupKind> {
    let spec = &definition["spec"];
    let (group, kind) = (spec["group"].as_str()?, spec["names"]["kind"].as_str()?);
    Some(GroupKind::new(group, kind))
}

/// The kinds that `object` makes, if it is a definition. The server may not know them yet.
pub fn served_kinds(object: &Value) -> Vec<(Gvk, Kind<'static>)> {
    let spec = &object["spec"];
    let served = |version: &Value| {
        let name = version["name"]
            .as_str()
            .filter(|_| version["served"] == true)?;
        let kind = Kind {
            scope: if spec["scope"] == "Cluster" {
                Scope::Cluster
            } else {
                Scope::Namespaced
            },
            has_status_subresource: version["subresources"]["status"].is_object(),
            strategy: None,
        };
        Some((defined_kind(object)?.with_version(name), kind))
    };
    let defines = |_: &_| ObjectId::of_manifest(object).is_ok_and(|id| is_definition(id.gvk()));
    let versions = spec["versions"].as_array().filter(defines);
    versions.into_iter().flatten().filter_map(served).collect()
}
