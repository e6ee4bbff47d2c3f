//! The rules of `metadata`, which every kind shares.

use std::collections::HashSet;

use serde_json::Value;
use windlass_object::{Scope, split_api_version};

use crate::field::Field;
use crate::syntax::{self, Syntax};
use crate::{Reason, json};

pub(crate) const ORPHAN: &str = "orphan";
pub(crate) const FOREGROUND: &str = "foregroundDeletion";
const MAX_ANNOTATION_BYTES: usize = 256 * 1024;

/// The syntax of `name` and of `generateName`.
#[derive(Clone, Copy)]
pub(crate) struct Naming(Syntax, Syntax);

/// What any kind needs, to have a URL.
pub(crate) const ANY_NAME: Naming = Naming(syntax::PATH_SEGMENT, syntax::PATH_SEGMENT_PREFIX);
pub(crate) const DNS_NAME: Naming = Naming(syntax::DNS_SUBDOMAIN, syntax::DNS_SUBDOMAIN_PREFIX);
pub(crate) const LABEL_NAME: Naming = Naming(syntax::DNS_LABEL, syntax::DNS_LABEL_PREFIX);
pub(crate) const SERVICE_NAME: Naming = Naming(syntax::SERVICE_NAME, syntax::SERVICE_NAME_PREFIX);

pub(crate) fn validate(metadata: &Field<'_>, scope: Scope, Naming(name, prefix): Naming) {
    if let Some(generate_name) = metadata.find("generateName") {
        generate_name.matches(prefix);
    }
    match metadata.find("name") {
        Some(field) => field.matches(name),
        None => metadata.get("name").required("set name or generateName"),
    }
    let namespace = metadata.get("namespace");
    if scope == Scope::Namespaced {
        namespace.require_matching(syntax::DNS_LABEL);
    } else if namespace.is_set() {
        namespace.forbidden("the kind is cluster-scoped");
    }
    metadata.get("generation").not_negative();
    validate_labels(&metadata.get("labels"));
    validate_annotations(&metadata.get("annotations"));
    validate_owners(&metadata.get("ownerReferences"));

    let list = metadata.get("finalizers");
    list.items()
        .for_each(|finalizer| finalizer.at(&list).matches(syntax::QUALIFIED_NAME));
    if [ORPHAN, FOREGROUND]
        .iter()
        .all(|name| list.items().any(|item| item.text() == *name))
    {
        list.invalid(format!("{ORPHAN} and {FOREGROUND} exclude each other"));
    }
}

pub(crate) fn validate_change(metadata: &Field<'_>, old: &Value) {
    let fixed = [
        "name",
        "namespace",
        "uid",
        "creationTimestamp",
        "deletionTimestamp",
        "deletionGracePeriodSeconds",
    ];
    for name in fixed
        .into_iter()
        .filter(|name| metadata.value()[name] != old[name])
    {
        metadata.get(name).immutable();
    }
    if metadata.get("generation").int() < old["generation"].as_i64().unwrap_or_default() {
        metadata.get("generation").invalid("must not go down");
    }
    let added = added_finalizers(metadata.value(), old);
    if !old["deletionTimestamp"].is_null() && !added.is_empty() {
        metadata.get("finalizers").forbidden(format!(
            "the object is being deleted, so {added:?} cannot be added"
        ));
    }
}

/// Built-in kinds refuse the finalizer names that custom resources only warn about.
pub(crate) fn validate_finalizer_names(metadata: &Field<'_>) {
    for finalizer in metadata.each("finalizers") {
        if !is_qualified_finalizer(finalizer.text()) {
            finalizer.invalid("must have a domain, as in example.com/name");
        }
    }
}

pub(crate) fn validate_labels(labels: &Field<'_>) {
    for (key, value) in labels.entries() {
        labels.text_matches(key, syntax::QUALIFIED_NAME);
        value.at(labels).matches(syntax::LABEL_VALUE);
    }
}

pub(crate) fn validate_annotations(annotations: &Field<'_>) {
    let mut bytes = 0;
    for (key, value) in annotations.entries() {
        annotations.text_matches(key, syntax::ANNOTATION_KEY);
        bytes += key.len() + value.text().len();
    }
    if bytes > MAX_ANNOTATION_BYTES {
        annotations.report(
            Reason::TooLong,
            format!("{bytes} bytes in all, of at most {MAX_ANNOTATION_BYTES}"),
        );
    }
}

fn validate_owners(owners: &Field<'_>) {
    for owner in owners.items().map(|owner| owner.at(owners)) {
        let api_version = owner.get("apiVersion");
        if !split_api_version(api_version.text()).is_ok_and(|(_, version)| !version.is_empty()) {
            api_version.invalid("must name a version");
        }
        for field in ["kind", "name", "uid"].map(|name| owner.get(name)) {
            if field.text().is_empty() {
                field.invalid("must not be empty");
            }
        }
        if matches!(api_version.text(), "v1" | "/v1") && owner.get("kind").text() == "Event" {
            owner.invalid("an Event cannot be an owner");
        }
    }
    if owners
        .items()
        .filter(|owner| owner.get("controller").is_true())
        .count()
        > 1
    {
        owners.invalid("only one owner can be the controller");
    }
}

/// Whether a finalizer has a domain, or is one of Kubernetes' own.
pub(crate) fn is_qualified_finalizer(name: &str) -> bool {
    name.contains('/') || [ORPHAN, FOREGROUND, "kubernetes"].contains(&name)
}

pub(crate) fn added_finalizers<'a>(metadata: &'a Value, old: &'a Value) -> Vec<&'a str> {
    let mut seen: HashSet<_> = finalizers(old).collect();
    finalizers(metadata)
        .filter(|name| seen.insert(name))
        .collect()
}

pub(crate) fn finalizers(metadata: &Value) -> impl Iterator<Item = &str> {
    json::items(&metadata["finalizers"]).iter().map(json::text)
}

pub(crate) fn advance_generation(object: &mut Value, old: &Value) {
    let generation = old["metadata"]["generation"].as_i64().unwrap_or_default();
    json::set(
        object,
        &["metadata", "generation"],
        generation.saturating_add(1),
    );
}

/// Drops owner references that repeat an earlier one exactly, and gives the server's warning.
pub(crate) fn deduplicate_owners(object: &mut Value) -> Option<String> {
    let owners = object
        .pointer_mut("/metadata/ownerReferences")?
        .as_array_mut()?;
    let mut seen = HashSet::new();
    let repeated: Vec<_> = owners
        .extract_if(.., |owner| !seen.insert(owner.clone()))
        .collect();
    let uids: Vec<_> = repeated
        .iter()
        .map(|owner| json::text(&owner["uid"]))
        .collect();
    (!uids.is_empty()).then(|| {
        format!(
            ".metadata.ownerReferences contains duplicate entries; API server dedups owner references in \
             1.20+, and may reject such requests as early as 1.24; please fix your requests; duplicate \
             UID(s) observed: {}",
            uids.join(", ")
        )
    })
}
