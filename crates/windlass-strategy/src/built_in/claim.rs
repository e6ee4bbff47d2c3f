//! The rules of a PersistentVolumeClaim.

use serde_json::Value;

use super::kind::{self, Kind, Status, Write};
use crate::field::Field;
use crate::pod_template::{claim_template, resources, warnings};
use crate::{Quantity, json, metadata, schema, syntax};

/// What named the class before `spec.storageClassName` did.
const CLASS_ANNOTATION: &str = "volume.beta.kubernetes.io/storage-class";
const ATTRIBUTES_CLASS: &str = "volumeAttributesClassName";
const RESIZE_STATES: &[&str] = &[
    "ControllerResizeInProgress",
    "ControllerResizeInfeasible",
    "NodeResizePending",
    "NodeResizeInProgress",
    "NodeResizeInfeasible",
];

pub(super) static CLAIM: Kind = Kind {
    prepare,
    validate,
    warn,
    status: Some(Status::checked_by(validate_status)),
    ..Kind::new("", "PersistentVolumeClaim", &schema::claim::CLAIM)
};

/// Drops the data sources that the server does not support, and copies the one left to its twin.
fn prepare(object: &mut Value, write: &Write<'_>) {
    let (Some(spec), old) = (object.get_mut("spec"), &write.stored()["spec"]) else {
        return;
    };
    let is_foreign = |spec: &Value| !json::text(&spec["dataSourceRef"]["namespace"]).is_empty();
    if is_foreign(spec) && old["dataSourceRef"].is_null() {
        json::remove(spec, &["dataSourceRef"]);
    }
    let source = &spec["dataSource"];
    let is_supported = matches!(
        (json::text(&source["apiGroup"]), json::text(&source["kind"])),
        ("", "PersistentVolumeClaim") | ("snapshot.storage.k8s.io", "VolumeSnapshot")
    );
    let others = [
        &spec["dataSourceRef"],
        &old["dataSource"],
        &old["dataSourceRef"],
    ];
    if !is_supported && others.iter().all(|other| other.is_null()) {
        json::remove(spec, &["dataSource"]);
    }
    if let Some(source) = spec.get("dataSource").cloned() {
        json::fill(spec, &["dataSourceRef"], source);
    } else if !is_foreign(spec)
        && let Some(mut source) = spec.get("dataSourceRef").cloned()
    {
        json::remove(&mut source, &["namespace"]);
        json::set(spec, &["dataSource"], source);
    }
}

fn validate(object: &Field<'_>, write: &Write<'_>) {
    kind::validate_name(object, metadata::DNS_NAME);
    claim_template::validate_spec(&object.get("spec"), &write.stored()["spec"]);
    if let Some(old) = write.old {
        validate_change(object, old, write);
    }
}

fn validate_change(object: &Field<'_>, old: &Value, write: &Write<'_>) {
    let spec = object.get("spec");
    let mut mutable = Vec::new();
    if old["spec"]["volumeName"].is_null() {
        mutable.push("volumeName");
    }
    if validate_class_change(object, old) {
        mutable.push("storageClassName");
    }
    if old["status"]["phase"] == "Bound" {
        mutable.push(ATTRIBUTES_CLASS);
        if spec.get("resources").has("requests") {
            mutable.push("resources.requests.storage");
        }
    }
    if write.changes_more_than(object.value(), "spec", &mutable) {
        spec.frozen("apart from the size and the attributes class of a bound claim");
    }
    if write.changes(object.value(), "spec.volumeMode") {
        object.get("volumeMode").immutable();
    }

    let bytes =
        |amounts: &Value| Quantity::from_json(&amounts["storage"]).map_or(0, |size| size.nanos());
    let requests = spec.get("resources").get("requests");
    let size = bytes(requests.value());
    if size < bytes(&old["spec"]["resources"]["requests"])
        && size <= bytes(&old["status"]["capacity"])
    {
        requests
            .get("storage")
            .forbidden("can only shrink to above status.capacity");
    }
    if spec.text_of(ATTRIBUTES_CLASS).is_empty()
        && spec.value()[ATTRIBUTES_CLASS] != old["spec"][ATTRIBUTES_CLASS]
        && !old["status"]["currentVolumeAttributesClassName"].is_null()
    {
        spec.get(ATTRIBUTES_CLASS)
            .forbidden("cannot be cleared once a class is in effect");
    }
}

/// Says whether the claim may take the class that it now names: it had none, or only the annotation.
fn validate_class_change(object: &Field<'_>, old: &Value) -> bool {
    let class = &object.value()["spec"]["storageClassName"];
    let annotation = object
        .get("metadata")
        .get("annotations")
        .get(CLASS_ANNOTATION);
    let old_annotation = &old["metadata"]["annotations"][CLASS_ANNOTATION];
    let gains_class = old["spec"]["storageClassName"].is_null() && !class.is_null();
    let replaces_annotation = gains_class && class == old_annotation && !annotation.is_set();
    if annotation.text() != json::text(old_annotation) && !replaces_annotation {
        annotation.immutable();
    }
    gains_class && (old_annotation.is_null() || class == old_annotation)
}

fn validate_status(object: &Field<'_>, _write: &Write<'_>) {
    let status = object.get("status");
    let validate_amount = |amount: &Field<'_>| {
        if amount.quantity().is_some_and(|amount| amount.nanos() < 0) {
            amount.invalid("must not be negative");
        }
    };
    status
        .get("capacity")
        .entries()
        .for_each(|(_, amount)| validate_amount(&amount));
    let allocated = status.get("allocatedResources");
    for (name, amount) in allocated.entries() {
        if validate_resource_name(&allocated, name) {
            validate_amount(&amount);
        }
    }
    let states = status.get("allocatedResourceStatuses");
    for (name, state) in states.entries() {
        validate_resource_name(&states, name);
        state.at(&states).one_of(RESIZE_STATES);
    }
}

fn validate_resource_name(map: &Field<'_>, name: &str) -> bool {
    map.passes(|| {
        if !syntax::QUALIFIED_NAME.allows(name) {
            map.text_matches(name, syntax::QUALIFIED_NAME);
        } else if resources::is_native(name) {
            map.holding(&name.into()).one_of(&["storage"]);
        }
    })
}

fn warn(object: &Field<'_>, _write: &Write<'_>) {
    let annotation = object
        .get("metadata")
        .get("annotations")
        .key(CLASS_ANNOTATION);
    if annotation.is_set() {
        annotation.warn("is deprecated; set the field storageClassName");
    }
    warnings::warn_of_claim(&object.get("spec"));
}
