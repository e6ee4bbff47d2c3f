//! Where and when a Pod may run, affinity aside.

use std::collections::{HashMap, HashSet};

use super::affinity::validate_keys_not_selected;
use super::gates::{FeatureGate, Gates};
use crate::field::{Field, Ratchet};
use crate::{metadata, selector, syntax};

pub(super) fn validate(spec: &Field<'_>, gates: Gates) {
    metadata::validate_labels(&spec.get("nodeSelector"));
    validate_tolerations(&spec.get("tolerations"));
    validate_spread(&spec.get("topologySpreadConstraints"), gates);
    if let Some(policy) = spec.find("preemptionPolicy") {
        policy.require_one_of(&["PreemptLowerPriority", "Never"]);
    }
    let mut seen = HashSet::new();
    for name in spec
        .each("schedulingGates")
        .map(|gate| gate.get("name").at(&gate))
    {
        name.matches(syntax::QUALIFIED_NAME);
        if !seen.insert(name.text()) {
            name.duplicate();
        }
    }
}

pub(crate) fn validate_tolerations(tolerations: &Field<'_>) {
    for toleration in tolerations.items() {
        let (operator, effect) = (toleration.get("operator"), toleration.get("effect"));
        toleration.get("key").matches(syntax::QUALIFIED_NAME);
        if !toleration.has("key") && operator.text() != "Exists" {
            operator.invalid("must be Exists when there is no key");
        }
        match operator.text() {
            "" | "Equal" => toleration
                .get("value")
                .at(&operator)
                .matches(syntax::LABEL_VALUE),
            "Exists" if toleration.has("value") => operator.invalid("takes no value"),
            _ => operator.one_of(&["Equal", "Exists"]),
        }
        if toleration.has("tolerationSeconds") && effect.text() != "NoExecute" {
            effect.invalid("must be NoExecute when tolerationSeconds is set");
        }
        effect.one_of(&["NoSchedule", "PreferNoSchedule", "NoExecute"]);
    }
}

fn validate_spread(constraints: &Field<'_>, gates: Gates) {
    let mut earlier = HashMap::new();
    for constraint in constraints.items() {
        let (key, action) = (
            constraint.get("topologyKey"),
            constraint.get("whenUnsatisfiable"),
        );
        constraint.get("maxSkew").positive();
        key.require();
        action.one_of(&["DoNotSchedule", "ScheduleAnyway"]);
        // Of two alike, the server blames the first.
        if let Some(first) = earlier.insert((key.text(), action.text()), constraint.clone()) {
            first.get("{topologyKey, whenUnsatisfiable}").duplicate();
        }
        let domains = constraint.get("minDomains");
        domains.positive();
        if domains.is_set() && action.text() != "DoNotSchedule" {
            domains.invalid("needs whenUnsatisfiable to be DoNotSchedule");
        }
        for policy in constraint.find_all(&["nodeAffinityPolicy", "nodeTaintsPolicy"]) {
            policy.one_of(&["Honor", "Ignore"]);
        }
        if gates.is_on(FeatureGate::MatchLabelKeysInPodTopologySpread) {
            validate_spread_keys(&constraint.ratcheted(Ratchet::SpreadKeys));
        }
        selector::validate(
            &constraint
                .get("labelSelector")
                .ratcheted(Ratchet::SpreadSelector),
            None,
        );
    }
}

fn validate_spread_keys(constraint: &Field<'_>) {
    super::affinity::validate_label_keys(constraint, "matchLabelKeys");
    validate_keys_not_selected(constraint);
}
