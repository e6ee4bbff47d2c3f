//! The rules that the kinds of `apps/v1` share.

use super::kind::{self, Write};
use crate::field::{Field, Ratchet};
use crate::pod_template::{self, warnings};
use crate::selector;

/// Checks the spec of a Deployment or a ReplicaSet, as far as both have it.
pub(super) fn validate_replicated(object: &Field<'_>, write: &Write<'_>) {
    let spec = object.get("spec");
    if validate_counts_and_selector(&spec) {
        pod_template::validate_template(&spec.get("template"), write.gates);
        validate_long_running(&spec);
    }
    write.require_unchanged(object, &["selector"]);
}

/// Says whether the selector can be read. If not, the server does not look at the template.
pub(super) fn validate_counts_and_selector(spec: &Field<'_>) -> bool {
    spec.get("replicas").not_negative();
    spec.get("minReadySeconds").not_negative();
    spec.get("selector").require();
    let readable = validate_selector(spec, None);
    if !readable {
        spec.get("selector")
            .invalid("is not a valid label selector");
    }
    readable
}

/// Checks that the selector is not empty and selects the template. Says whether it can be read.
pub(super) fn validate_selector(spec: &Field<'_>, values: Option<Ratchet>) -> bool {
    let field = spec.get("selector");
    if field.is_set() && field.entries().next().is_none() {
        field.invalid("must not be empty");
    }
    validate_selects_template(spec, values)
}

pub(super) fn validate_selects_template(spec: &Field<'_>, values: Option<Ratchet>) -> bool {
    let (field, labels) = (
        spec.get("selector"),
        spec.get("template").get("metadata").get("labels"),
    );
    selector::validate(&field, values);
    let selects = selector::selects(field.value(), labels.value());
    if selects == Some(false) {
        labels.invalid("must match spec.selector");
    }
    selects.is_some()
}

pub(super) fn validate_long_running(spec: &Field<'_>) {
    let pod = spec.get("template").get("spec");
    pod.get("restartPolicy").one_of(&["Always"]);
    if let Some(deadline) = pod.find("activeDeadlineSeconds") {
        deadline.forbidden("Pods that are kept running have no deadline");
    }
}

/// Checks a number or a percentage, and gives the figure that the server reads in it.
pub(super) fn validate_pod_count(count: &Field<'_>, max_percent: i64) -> i64 {
    let Some(text) = count.value().as_str() else {
        count.not_negative();
        return count.int();
    };
    let percent = text
        .strip_suffix('%')
        .filter(|digits| !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit()));
    let Some(digits) = percent else {
        count.invalid("must be a number, or a percentage such as \"10%\"");
        return text.parse().unwrap_or_default();
    };
    let percent = digits.parse().unwrap_or(i64::MAX);
    if percent > max_percent {
        count.invalid(format!("must be at most {max_percent}%"));
    }
    percent
}

/// Every number in the status of these kinds is a count.
pub(super) fn validate_counters(object: &Field<'_>, write: &Write<'_>) {
    let status = object.get("status");
    for (name, _) in status.entries().filter(|(_, counter)| counter.int() < 0) {
        if write.kind.shape.knows("status", name) {
            status.get(name.to_owned()).not_negative();
        }
    }
    let collisions = status.get("collisionCount");
    if collisions.value().as_i64() < write.stored()["status"]["collisionCount"].as_i64() {
        collisions.invalid("cannot be decremented");
    }
}

/// Checks the status of a kind with replicas, of which `subsets` count some.
pub(super) fn validate_replica_counts(
    object: &Field<'_>,
    write: &Write<'_>,
    subsets: &[&'static str],
) {
    validate_counters(object, write);
    let status = object.get("status");
    for name in subsets
        .iter()
        .chain(&["readyReplicas", "availableReplicas"])
    {
        status.get(*name).not_above(&status.get("replicas"));
    }
    status
        .get("availableReplicas")
        .not_above(&status.get("readyReplicas"));
}

pub(super) fn warn(object: &Field<'_>, write: &Write<'_>) {
    kind::warn_of_name(object, write);
    if write.starts_generation(object) {
        warnings::warn(&object.get("spec").get("template"));
    }
}
