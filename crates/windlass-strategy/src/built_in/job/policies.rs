//! When a Job has failed or succeeded, and when it replaces a Pod.

use std::collections::HashSet;

use super::indexes::Indexes;
use super::spec::is_indexed;
use crate::field::Field;
use crate::schema::batch::FAILURE_RULE;
use crate::syntax;

const MAX_RULES: usize = 20;

pub(super) fn validate(spec: &Field<'_>) {
    let (failure, success) = (spec.get("podFailurePolicy"), spec.get("successPolicy"));
    let pod = spec.get("template").get("spec");
    let containers = pod.each("containers").chain(pod.each("initContainers"));
    let containers = containers
        .map(|container| container.text_of("name"))
        .collect();
    failure.get("rules").no_more_items_than(MAX_RULES);
    for rule in failure.each("rules") {
        validate_failure_rule(&rule, spec, &containers);
    }

    if success.is_set() && is_indexed(spec) {
        let rules = success.get("rules");
        rules.require();
        rules.no_more_items_than(MAX_RULES);
        rules
            .items()
            .for_each(|rule| validate_success_rule(&rule, &spec.get("completions")));
    } else if success.is_set() {
        success.invalid("needs the completionMode Indexed");
    }

    let policies: &[_] = if failure.is_set() {
        &["Failed"]
    } else {
        &["Failed", "TerminatingOrFailed"]
    };
    spec.get("podReplacementPolicy").one_of(policies);
}

fn validate_failure_rule(rule: &Field<'_>, spec: &Field<'_>, containers: &HashSet<&str>) {
    let action = rule.get("action");
    action.require_one_of(&["Count", "FailIndex", "FailJob", "Ignore"]);
    if action.text() == "FailIndex" && !spec.has("backoffLimitPerIndex") {
        action.invalid("needs backoffLimitPerIndex");
    }
    let (codes, patterns) = (rule.get("onExitCodes"), rule.get("onPodConditions"));
    if codes.is_set() == patterns.is_set() && !FAILURE_RULE.has_newer_choice(rule.value()) {
        rule.invalid("needs exactly one of onExitCodes and onPodConditions");
    }
    if codes.is_set() {
        validate_exit_codes(&codes, containers);
    }
    patterns.no_more_items_than(MAX_RULES);
    for pattern in patterns.items() {
        pattern.get("type").matches(syntax::QUALIFIED_NAME);
        pattern.get("status").one_of(&["False", "True", "Unknown"]);
    }
}

fn validate_exit_codes(codes: &Field<'_>, containers: &HashSet<&str>) {
    codes.get("operator").require_one_of(&["In", "NotIn"]);
    if let Some(name) = codes
        .find("containerName")
        .filter(|name| !containers.contains(name.text()))
    {
        name.invalid("must name a container of the template");
    }
    let values = codes.get("values");
    if !values.is_set() || !values.items().is_sorted_by_key(|value| value.int()) {
        values.invalid("must be one or more codes, in order");
    }
    values.no_more_items_than(255);
    let mut seen = HashSet::new();
    for value in values.items() {
        if value.int() == 0 && codes.text_of("operator") == "In" {
            value.invalid("is no failure");
        }
        if !seen.insert(value.int()) {
            value.duplicate();
        }
    }
}

fn validate_success_rule(rule: &Field<'_>, completions: &Field<'_>) {
    let (indexes, count) = (rule.get("succeededIndexes"), rule.get("succeededCount"));
    if rule.entries().next().is_none() {
        rule.required("needs succeededIndexes or succeededCount");
    }
    indexes.no_longer_than(64 * 1024);
    let listed = Indexes::validate(&indexes, completions.int()).count();
    if count.is_set() {
        count.not_negative();
        count.not_above(completions);
        if indexes.is_set() && count.int() > listed {
            count.invalid(format!("must not exceed the {listed} succeededIndexes"));
        }
    }
}
