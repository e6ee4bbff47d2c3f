//! The rules of a Job.

mod indexes;
mod policies;
pub(super) mod spec;
mod status;

use serde_json::Value;

use super::kind::{self, Kind, Status, Write};
use super::workload;
use crate::field::{Field, Ratchet};
use crate::{GarbageCollection, json, metadata, schema, selector, syntax};

const UID_LABEL: &str = "batch.kubernetes.io/controller-uid";
const NAME_LABEL: &str = "batch.kubernetes.io/job-name";
/// The labels that the server gives the template, and the field of the metadata that each holds.
const GENERATED_LABELS: [(&str, &str); 4] = [
    ("controller-uid", "uid"),
    ("job-name", "name"),
    (UID_LABEL, "uid"),
    (NAME_LABEL, "name"),
];
/// What may change in the template of a suspended Job that has never run.
const SCHEDULING_FIELDS: &[&str] = &[
    "metadata.annotations",
    "metadata.labels",
    "spec.affinity.nodeAffinity",
    "spec.nodeSelector",
    "spec.schedulingGates",
    "spec.tolerations",
];

pub(super) static JOB: Kind = Kind {
    garbage_collection: GarbageCollection::OrphanDependents,
    prepare,
    validate,
    warn,
    canonicalize: inherit_labels,
    status: Some(Status {
        prepare: |object, _| inherit_labels(object),
        ..Status::checked_by(status::validate)
    }),
    ..Kind::workload("batch", "Job", &schema::batch::JOB)
};

fn prepare(object: &mut Value, write: &Write<'_>) {
    let has_template_labels = !template_labels(object).is_null();
    if write.is_create() && object["spec"]["manualSelector"] != true {
        for (label, field) in GENERATED_LABELS {
            let value = json::text(&object["metadata"][field]).to_owned();
            json::fill(
                object,
                &["spec", "template", "metadata", "labels", label],
                value,
            );
        }
        let uid = json::text(&object["metadata"]["uid"]).to_owned();
        json::fill(object, &["spec", "selector", "matchLabels", UID_LABEL], uid);
    }
    if has_template_labels {
        inherit_labels(object);
    }
}

/// A Job without labels has its template's, the generated ones included.
fn inherit_labels(object: &mut Value) {
    let labels = template_labels(object).clone();
    if !labels.is_null() {
        json::fill(object, &["metadata", "labels"], labels);
    }
}

fn template_labels(object: &Value) -> &Value {
    &object["spec"]["template"]["metadata"]["labels"]
}

fn validate(object: &Field<'_>, write: &Write<'_>) {
    kind::validate_name(object, metadata::DNS_NAME);
    let (spec, name) = (object.get("spec"), object.get("metadata").get("name"));
    spec::validate(&spec, write.gates);
    if spec.get("selector").require() && !spec.get("manualSelector").is_true() {
        validate_generated_selector(object, write);
    }
    workload::validate_selects_template(&spec, Some(Ratchet::SelectorValues));
    let completions = spec.get("completions").int();
    if spec::is_indexed(&spec) && completions > 0 {
        let last = format!("{}-{}", name.text(), completions - 1);
        if !syntax::DNS_LABEL.allows(&last) {
            name.invalid(format!(
                "gives a Pod the host name {last}, which is no DNS label"
            ));
        }
    }
    if !write.is_create() {
        validate_change(object, write);
    }
}

fn validate_generated_selector(object: &Field<'_>, write: &Write<'_>) {
    let spec = object.get("spec");
    let labels = spec.get("template").get("metadata").get("labels");
    // Jobs from before the labels had a prefix go without those two.
    let has_prefixed = |old| {
        [UID_LABEL, NAME_LABEL]
            .iter()
            .all(|label| !template_labels(old)[label].is_null())
    };
    let count = if write.old.is_none_or(has_prefixed) {
        4
    } else {
        2
    };
    let mut expected = Value::Null;
    for (key, field) in GENERATED_LABELS.into_iter().take(count) {
        let (label, value) = (
            labels.key(key),
            json::text(&object.value()["metadata"][field]),
        );
        if !label.is_set() {
            label.required(format!("must be {value:?}"));
        } else if label.text() != value {
            label.invalid(format!("must be {value:?}"));
        }
        json::set(&mut expected, &[key], value);
    }
    if selector::selects(&spec.value()["selector"], &expected) == Some(false) {
        spec.get("selector")
            .invalid("needs manualSelector, or else the server makes it");
    }
}

fn validate_change(object: &Field<'_>, write: &Write<'_>) {
    let (spec, old) = (object.get("spec"), write.stored());
    write.require_unchanged(
        object,
        &[
            "selector",
            "completionMode",
            "podFailurePolicy",
            "backoffLimitPerIndex",
            "managedBy",
            "successPolicy",
        ],
    );
    let completions = spec.get("completions");
    if !spec::is_indexed(&spec) {
        write.require_unchanged(object, &["completions"]);
    } else if completions.is_set()
        && *completions.value() != old["spec"]["completions"]
        && completions.int() != spec.get("parallelism").int()
    {
        completions.invalid("can only change to equal spec.parallelism");
    }
    let has_never_run = old["spec"]["suspend"] == true && old["status"]["startTime"].is_null();
    let mutable = if has_never_run {
        SCHEDULING_FIELDS
    } else {
        &[]
    };
    if write.changes_more_than(object.value(), "spec.template", mutable) {
        spec.get("template").immutable();
    }
}

fn warn(object: &Field<'_>, write: &Write<'_>) {
    kind::warn_of_name(object, write);
    if write.starts_generation(object) {
        spec::warn(&object.get("spec"));
    }
}
