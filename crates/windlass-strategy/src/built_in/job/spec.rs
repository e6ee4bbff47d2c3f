//! What the spec of a Job, or of a CronJob's template, may hold.

use super::policies;
use crate::field::Field;
use crate::pod_template::{self, Gates, warnings};
use crate::syntax::{self, Syntax};

/// These bound the lists of indexes in the status.
const MANY_INDEXES: i64 = 100_000;
const FEW_INDEXES: i64 = 10_000;

const CONTROLLER_NAME: Syntax = Syntax::new(
    |text| {
        let in_path = |c: char| c.is_ascii_alphanumeric() || "/-._~%!$&'()*+,;=:".contains(c);
        text.split_once('/').is_some_and(|(domain, path)| {
            syntax::DNS_SUBDOMAIN.allows(domain) && !path.is_empty() && path.chars().all(in_path)
        })
    },
    "must be a domain and a path, as in example.com/controller",
);

pub(in crate::built_in) fn validate(spec: &Field<'_>, gates: Gates) {
    let counts = [
        "parallelism",
        "completions",
        "activeDeadlineSeconds",
        "backoffLimit",
        "ttlSecondsAfterFinished",
        "backoffLimitPerIndex",
        "maxFailedIndexes",
    ];
    spec.find_all(&counts)
        .for_each(|count| count.not_negative());
    if spec.has("maxFailedIndexes") && !spec.has("backoffLimitPerIndex") {
        spec.get("backoffLimitPerIndex")
            .required("maxFailedIndexes needs it");
    }
    if let Some(controller) = spec.find("managedBy") {
        controller.require_matching(CONTROLLER_NAME);
        controller.no_longer_than(63);
    }
    match spec.get("completionMode").value().as_str() {
        Some("Indexed") => validate_indexed(spec),
        Some("NonIndexed") | None => {
            for field in spec.find_all(&["backoffLimitPerIndex", "maxFailedIndexes"]) {
                field.invalid("needs the completionMode Indexed");
            }
        }
        Some(_) => spec
            .get("completionMode")
            .not_supported(&["NonIndexed", "Indexed"]),
    }
    policies::validate(spec);

    let template = spec.get("template");
    pod_template::validate_template(&template, gates);
    let restart = template.get("spec").get("restartPolicy");
    match restart.text() {
        "Always" => restart.required("must be OnFailure or Never"),
        "OnFailure" if spec.has("podFailurePolicy") => {
            restart.invalid("must be Never, for podFailurePolicy")
        }
        _ => restart.one_of(&["OnFailure", "Never"]),
    }
}

fn validate_indexed(spec: &Field<'_>) {
    let (completions, failures) = (spec.get("completions"), spec.get("maxFailedIndexes"));
    if completions.require() && failures.is_set() {
        failures.not_above(&completions);
    }
    let is_large = completions.int() > MANY_INDEXES && spec.has("backoffLimitPerIndex");
    if is_large && !failures.is_set() {
        failures.required(format!("more than {MANY_INDEXES} completions need it"));
    }
    let limit = if is_large { FEW_INDEXES } else { MANY_INDEXES };
    for count in [spec.get("parallelism"), failures] {
        if count.int() > limit {
            count.invalid(format!("must be at most {limit}"));
        }
    }
}

pub(super) fn is_indexed(spec: &Field<'_>) -> bool {
    spec.text_of("completionMode") == "Indexed"
}

pub(in crate::built_in) fn warn(spec: &Field<'_>) {
    if is_indexed(spec)
        && spec.get("completions").int() > MANY_INDEXES
        && spec.get("parallelism").int() > FEW_INDEXES
    {
        spec.warn(
            "with so many completions at once, status.completedIndexes may outgrow the object",
        );
    }
    warnings::warn(&spec.get("template"));
}
