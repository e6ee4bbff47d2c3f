//! What a DaemonSet's spec and status may hold.

use serde_json::Value;
use windlass_object::Scope;

use super::DaemonSet;
use crate::field::{Field, Ratchet};
use crate::{PodTemplate, metadata, selector};

const COUNTERS: [&str; 9] = [
    "currentNumberScheduled",
    "numberMisscheduled",
    "desiredNumberScheduled",
    "numberReady",
    "observedGeneration",
    "updatedNumberScheduled",
    "numberAvailable",
    "numberUnavailable",
    "collisionCount",
];

pub(super) fn validate(object: &Field<'_>, template_rules: &PodTemplate) {
    metadata::validate(
        &object.get("metadata"),
        Scope::Namespaced,
        metadata::DNS_NAME,
    );
    metadata::validate_finalizer_names(&object.get("metadata"));

    let spec = object.get("spec");
    let template = spec.get("template");
    validate_selector(
        &spec.get("selector"),
        &template.get("metadata").get("labels"),
    );
    template_rules.check(&template);
    let pod = template.get("spec");
    pod.get("restartPolicy").one_of(&["Always"]);
    if let Some(deadline) = pod.find("activeDeadlineSeconds") {
        deadline.forbidden("a DaemonSet's Pods have no deadline");
    }
    spec.get("minReadySeconds").not_negative();
    let template_generation = DaemonSet::template_generation(object.value()).into();
    spec.get("templateGeneration")
        .holding(&template_generation)
        .not_negative();
    validate_update_strategy(&spec.get("updateStrategy"));
    spec.get("revisionHistoryLimit").not_negative();
}

pub(super) fn validate_status(object: &Field<'_>, old_status: &Value) {
    metadata::validate_finalizer_names(&object.get("metadata"));
    let status = object.get("status");
    status
        .find_all(&COUNTERS)
        .for_each(|counter| counter.not_negative());
    let collisions = status.get("collisionCount");
    if collisions.value().as_i64() < old_status["collisionCount"].as_i64() {
        collisions.invalid("cannot be decremented");
    }
}

fn validate_selector(field: &Field<'_>, labels: &Field<'_>) {
    selector::validate(field, Some(Ratchet::SelectorValues));
    if selector::selects(field.value(), labels.value()) == Some(false) {
        labels.invalid("must match spec.selector");
    }
    if field.is_set() && field.entries().next().is_none() {
        field.invalid("must not be empty");
    }
}

fn validate_update_strategy(strategy: &Field<'_>) {
    match strategy.text_of("type") {
        "OnDelete" => {}
        "RollingUpdate" => validate_rolling_update(&strategy.get("rollingUpdate")),
        _ => strategy
            .get("type")
            .at(strategy)
            .not_supported(&["RollingUpdate", "OnDelete"]),
    }
}

fn validate_rolling_update(rolling: &Field<'_>) {
    let (unavailable, surge) = (rolling.get("maxUnavailable"), rolling.get("maxSurge"));
    match (validate_pod_count(&unavailable), validate_pod_count(&surge)) {
        (0, 0) => unavailable.required("must not be 0 when maxSurge is 0"),
        (0, _) | (_, 0) => {}
        _ => surge.invalid("must be 0 unless maxUnavailable is 0"),
    }
}

/// Checks a number or a percentage, and gives the figure that the server reads in it.
fn validate_pod_count(count: &Field<'_>) -> i64 {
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
    if percent > 100 {
        count.invalid("must be at most 100%");
    }
    percent
}
