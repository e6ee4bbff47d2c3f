//! Ephemeral volumes, and the claim that each one makes.

use serde_json::Value;

use crate::field::Field;
use crate::schema::volume::EPHEMERAL;
use crate::{metadata, selector, syntax};

const EXCLUSIVE_MODE: &str = "ReadWriteOncePod";
const ACCESS_MODES: &[&str] = &[
    "ReadOnlyMany",
    "ReadWriteMany",
    "ReadWriteOnce",
    EXCLUSIVE_MODE,
];
const RESERVED_METADATA: &[&str] = &[
    "name",
    "generateName",
    "namespace",
    "selfLink",
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "ownerReferences",
    "finalizers",
    "managedFields",
];

pub(super) fn validate(ephemeral: &Field<'_>) {
    let template = ephemeral.get("volumeClaimTemplate");
    if template.is_set() {
        validate_metadata(&template.get("metadata"));
        validate_spec(&template.get("spec"), &Value::Null);
    } else if !EPHEMERAL.has_newer_choice(ephemeral.value()) {
        template.required("");
    }
}

fn validate_metadata(field: &Field<'_>) {
    metadata::validate_annotations(&field.get("annotations"));
    metadata::validate_labels(&field.get("labels"));
    for &name in RESERVED_METADATA.iter().filter(|name| field.has(name)) {
        let servers_name = if name == "uid" { "uID" } else { name };
        field
            .get(servers_name)
            .forbidden("only labels and annotations can be set");
    }
}

/// Checks the spec of a claim. `old` is the one that it replaces, or null.
pub(crate) fn validate_spec(spec: &Field<'_>, old: &Value) {
    let modes = spec.get("accessModes");
    modes.require();
    modes
        .items()
        .for_each(|mode| mode.at(&modes).one_of(ACCESS_MODES));
    let has = |wanted: &str| modes.items().any(|mode| mode.text() == wanted);
    if has(EXCLUSIVE_MODE) && ACCESS_MODES.iter().filter(|mode| has(mode)).count() > 1 {
        modes.forbidden(format!("{EXCLUSIVE_MODE} excludes the other modes"));
    }
    selector::validate(&spec.get("selector"), None);

    let resources = spec.get("resources");
    let storage = resources
        .get("requests")
        .key("storage")
        .at(&resources.key("storage"));
    if storage.require() && storage.quantity().is_some_and(|size| size.nanos() <= 0) {
        storage.invalid("must be greater than zero");
    }
    for class in spec.find_all(&["storageClassName", "volumeAttributesClassName"]) {
        if !class.text().is_empty() {
            class.matches(syntax::DNS_SUBDOMAIN);
        }
    }
    spec.get("volumeMode").one_of(&["Block", "Filesystem"]);
    validate_data_sources(spec, old);
}

fn validate_data_sources(spec: &Field<'_>, old: &Value) {
    let sources = ["dataSource", "dataSourceRef"];
    // Servers once stored any group, so a claim that has one is not held to the syntax.
    let had_group = sources.iter().any(|name| !old[name]["apiGroup"].is_null());
    for source in spec.find_all(&sources) {
        source.require_fields(&["name", "kind"]);
        let group = source.get("apiGroup");
        if !group.text().is_empty() && !had_group {
            group.matches(syntax::DNS_SUBDOMAIN);
        } else if group.text().is_empty() && source.text_of("kind") != "PersistentVolumeClaim" {
            source.invalid("needs an apiGroup, unless it is a PersistentVolumeClaim");
        }
    }
    let (source, reference) = (spec.get("dataSource"), spec.get("dataSourceRef"));
    let differs = |name: &&str| source.value()[name] != reference.value()[name];
    if !reference.text_of("namespace").is_empty() {
        reference.get("namespace").matches(syntax::DNS_LABEL);
        if source.is_set() {
            spec.invalid("dataSource cannot be set together with dataSourceRef.namespace");
        }
    } else if source.is_set()
        && reference.is_set()
        && ["apiGroup", "kind", "name"].iter().any(differs)
    {
        spec.invalid("dataSource and dataSourceRef must agree");
    }
}
