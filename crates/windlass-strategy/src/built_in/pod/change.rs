//! The little that an update may change in a Pod.

use std::collections::HashSet;

use serde_json::Value;

use super::OWN_CONTAINERS;
use crate::built_in::kind::Write;
use crate::field::Field;
use crate::json;
use crate::pod_template::affinity::REQUIRED;
use crate::pod_template::annotations::{CONTAINER_APP_ARMOR, MIRROR};

const MUTABLE_FIELDS: &[&str] = &[
    "containers.image",
    "initContainers.image",
    "activeDeadlineSeconds",
    "tolerations",
    "schedulingGates",
];
/// These may be narrowed while the Pod has a scheduling gate.
const PLACEMENT_FIELDS: &[&str] = &["nodeSelector", "affinity.nodeAffinity"];

pub(super) fn validate(object: &Field<'_>, write: &Write<'_>) {
    validate_annotations(object, write.stored());
    let (spec, old) = (object.get("spec"), &write.stored()["spec"]);
    // The server looks no further after each of these two errors.
    if let Some(list) = OWN_CONTAINERS
        .into_iter()
        .find(|list| spec.get(*list).len() != json::items(&old[list]).len())
    {
        return spec.get(list).frozen("in length");
    }
    let (deadline, old_deadline) = (
        spec.get("activeDeadlineSeconds"),
        old["activeDeadlineSeconds"].as_i64(),
    );
    let latest = old_deadline.unwrap_or(i32::MAX.into());
    if !(0..=latest).contains(&deadline.int()) {
        return deadline.invalid(format!(
            "must be from 1 to {latest}, since it can only be brought forward"
        ));
    }
    if old_deadline.is_some() && !deadline.is_set() {
        deadline.invalid("cannot be removed");
    }

    let tolerations: HashSet<_> = spec
        .each("tolerations")
        .map(|it| without_duration(it.value()))
        .collect();
    if !json::items(&old["tolerations"])
        .iter()
        .all(|it| tolerations.contains(&without_duration(it)))
    {
        spec.get("tolerations")
            .forbidden("can only be added to, or have their tolerationSeconds changed");
    }
    let mut gates: HashSet<_> = json::items(&old["schedulingGates"]).iter().collect();
    let mut mutable = MUTABLE_FIELDS.to_vec();
    if !gates.is_empty() {
        mutable.extend(PLACEMENT_FIELDS);
        validate_narrowed(&spec, old);
    }
    // Of a gate that is listed twice, the server blames the last.
    for gate in Vec::from_iter(spec.each("schedulingGates"))
        .into_iter()
        .rev()
    {
        if gates.insert(gate.value()) {
            gate.get("name").forbidden("gates can only be removed");
        }
    }
    if write.changes_more_than(object.value(), "spec", &mutable) {
        spec.frozen(&format!("apart from {}", mutable.join(", ")));
    }
}

pub(super) fn validate_annotations(object: &Field<'_>, old: &Value) {
    let (annotations, old) = (
        object.get("metadata").get("annotations"),
        &old["metadata"]["annotations"],
    );
    for (key, _) in json::entries(annotations.value()).chain(json::entries(old)) {
        if (key == MIRROR || key.starts_with(CONTAINER_APP_ARMOR))
            && annotations.value()[key] != old[key]
        {
            annotations
                .key(key)
                .forbidden("cannot be added, changed or removed");
        }
    }
}

fn without_duration(toleration: &Value) -> [&str; 4] {
    ["key", "operator", "value", "effect"].map(|name| json::text(&toleration[name]))
}

fn validate_narrowed(spec: &Field<'_>, old: &Value) {
    let selector = spec.get("nodeSelector");
    if json::entries(&old["nodeSelector"]).any(|(key, value)| selector.value()[key] != *value) {
        selector.invalid("can only be added to");
    }
    let terms = spec
        .get("affinity")
        .get("nodeAffinity")
        .get(REQUIRED)
        .get("nodeSelectorTerms");
    let old_terms = json::items(&old["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"]);
    if !old_terms.is_empty() && terms.len() != old_terms.len() {
        return terms.invalid("must keep its length");
    }
    for (term, before) in terms.items().zip(old_terms) {
        let lists = ["matchExpressions", "matchFields"];
        let extends =
            |list| json::items(&term.value()[list]).starts_with(json::items(&before[list]));
        // An empty term selects no node, so adding to it would widen it.
        let was_empty = lists.iter().all(|list| before[list].is_null());
        if !lists.into_iter().all(extends) || was_empty && term.value() != before {
            term.invalid("can only be added to");
        }
    }
}
