//! Entries of `metadata.ownerReferences`.

use serde_json::Value;
use windlass_object::{GroupKind, Key, Meta, OwnerRef, Scope, split_api_version};

use crate::{Error, Owner, error::Problem};

/// The keys of the owners of this kind, whose scope is `scope`, that an object refers to.
///
/// Versions and UIDs are not compared. A malformed reference gives an error in its place, and
/// hides no other.
pub fn referenced_owners(
    object: &Meta,
    kind: &GroupKind,
    scope: Scope,
) -> impl Iterator<Item = Result<Key, Error>> {
    let entries = object.owners().enumerate();
    entries.filter_map(move |entry| key_of(object, entry, kind, scope).transpose())
}

/// The key of an object's controller, which is its first reference with `controller: true`, if
/// that is of this kind.
pub fn referenced_controller(
    object: &Meta,
    kind: &GroupKind,
    scope: Scope,
) -> Result<Option<Key>, Error> {
    let controller = object
        .owners()
        .enumerate()
        .find(|(_, entry)| entry.controller);
    controller.map_or(Ok(None), |entry| key_of(object, entry, kind, scope))
}

fn key_of(
    object: &Meta,
    (index, entry): (usize, OwnerRef<'_>),
    kind: &GroupKind,
    scope: Scope,
) -> Result<Option<Key>, Error> {
    let malformed = |problem| Problem::Reference(index, Box::new(problem)).of(object.key());
    if entry.kind != kind.kind() {
        return Ok(None);
    }
    let (group, _) =
        split_api_version(entry.api_version).map_err(|error| malformed(error.into()))?;
    if group != kind.group() {
        return Ok(None);
    }
    match (scope, object.key().namespace()) {
        _ if entry.name.is_empty() => Err(malformed(Problem::Missing("name"))),
        (Scope::Cluster, _) => Ok(Some(Key::cluster(entry.name))),
        (Scope::Namespaced, Some(namespace)) => Ok(Some(Key::namespaced(namespace, entry.name))),
        (Scope::Namespaced, None) => Err(malformed(Problem::OutOfScope)),
    }
}

/// `entries` with the owner as controller, in the place of any earlier reference to it.
pub(crate) fn with_controller(entries: &[Value], owner: &Owner) -> Result<Vec<Value>, Problem> {
    let place = entries.iter().position(|entry| names(entry, owner));
    let mut others: Vec<_> = entries
        .iter()
        .filter(|entry| !names(entry, owner))
        .cloned()
        .collect();
    if let Some(other) = others.iter().find(|entry| entry["controller"] == true) {
        return Err(Problem::Controlled(describe(
            text(other, "kind"),
            text(other, "name"),
            text(other, "uid"),
        )));
    }
    others.insert(place.unwrap_or(others.len()), owner.reference());
    Ok(others)
}

/// Whether an entry names the owner, or an earlier object of its name.
fn names(entry: &Value, owner: &Owner) -> bool {
    let group = split_api_version(text(entry, "apiVersion")).map(|(group, _)| group);
    entry["uid"] == owner.uid()
        || (group == Ok(owner.gvk().group())
            && entry["kind"] == owner.gvk().kind()
            && entry["name"] == owner.key().name())
}

fn text<'a>(entry: &'a Value, field: &str) -> &'a str {
    entry[field].as_str().unwrap_or_default()
}

pub(crate) fn describe(kind: &str, name: &str, uid: &str) -> String {
    format!("{kind} {name} (UID {uid})")
}
