//! Affinity to nodes and to other Pods.

use std::collections::{HashMap, HashSet};
use std::ops::RangeInclusive;

use crate::field::{Field, Ratchet};
use crate::{selector, syntax};

pub(crate) const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
pub(crate) const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";
pub(crate) const POD_AFFINITIES: &[&str] = &["podAffinity", "podAntiAffinity"];
const WEIGHTS: RangeInclusive<i64> = 1..=100;

pub(super) fn validate(affinity: &Field<'_>) {
    let nodes = affinity.get("nodeAffinity");
    if let Some(terms) = nodes
        .find(REQUIRED)
        .map(|required| required.get("nodeSelectorTerms"))
    {
        terms.require();
        for term in terms.items() {
            validate_node_term(&term);
            for expression in term.each("matchExpressions") {
                selector::validate_values(
                    &expression
                        .get("values")
                        .ratcheted(Ratchet::NodeAffinityValues),
                );
            }
        }
    }
    for preferred in nodes.each(PREFERRED) {
        preferred.get("weight").within(WEIGHTS);
        validate_node_term(&preferred.get("preference"));
    }
    for preferred in affinity
        .find_all(POD_AFFINITIES)
        .flat_map(|pods| pods.each(PREFERRED))
    {
        preferred.get("weight").within(WEIGHTS);
    }
    pod_terms(affinity).for_each(|term| validate_pod_term(&term));
}

/// Every term about other Pods: for and against, required and preferred.
pub(super) fn pod_terms<'a>(affinity: &Field<'a>) -> impl Iterator<Item = Field<'a>> {
    affinity.find_all(POD_AFFINITIES).flat_map(|pods| {
        pods.each(REQUIRED).chain(
            pods.each(PREFERRED)
                .map(|weighted| weighted.get("podAffinityTerm")),
        )
    })
}

fn validate_node_term(term: &Field<'_>) {
    for expression in term.each("matchExpressions") {
        if matches!(expression.text_of("operator"), "Gt" | "Lt") {
            require_single_value(&expression);
            expression.get("key").matches(syntax::QUALIFIED_NAME);
        } else {
            selector::validate_expression(&expression);
        }
    }
    for expression in term.each("matchFields") {
        match expression.text_of("operator") {
            "In" | "NotIn" => require_single_value(&expression),
            _ => expression.get("operator").invalid("must be In or NotIn"),
        }
        match expression.text_of("key") {
            "metadata.name" => expression
                .each("values")
                .for_each(|name| name.matches(syntax::DNS_SUBDOMAIN)),
            _ => expression.get("key").invalid("must be metadata.name"),
        }
    }
}

fn require_single_value(expression: &Field<'_>) {
    let values = expression.get("values");
    if values.len() != 1 {
        values.required("this operator needs exactly one value");
    }
}

fn validate_pod_term(term: &Field<'_>) {
    for field in term.find_all(&["labelSelector", "namespaceSelector"]) {
        selector::validate(&field, Some(Ratchet::SelectorValues));
    }
    term.each("namespaces")
        .for_each(|name| name.at(&term.get("namespace")).matches(syntax::DNS_LABEL));
    validate_label_keys(term, "matchLabelKeys");
    validate_label_keys(term, "mismatchLabelKeys");
    validate_keys_not_selected(term);
    let mismatched: HashSet<_> = term
        .each("mismatchLabelKeys")
        .map(|key| key.text())
        .collect();
    for key in term
        .each("matchLabelKeys")
        .filter(|key| mismatched.contains(key.text()))
    {
        key.invalid("is also in mismatchLabelKeys");
    }
    let topology = term.get("topologyKey");
    topology.require();
    topology.matches(syntax::QUALIFIED_NAME);
}

/// Checks a list of keys that the server will merge into the `labelSelector` beside it.
pub(super) fn validate_label_keys(term: &Field<'_>, list: &'static str) {
    match term.find(list) {
        Some(keys) if !term.has("labelSelector") => keys.forbidden("needs a labelSelector"),
        _ => term
            .each(list)
            .for_each(|key| key.matches(syntax::QUALIFIED_NAME)),
    }
}

/// The rule is written for Pods, whose selectors have had `matchLabelKeys` merged into them. So it
/// objects to a key only where the selector has it twice.
pub(super) fn validate_keys_not_selected(term: &Field<'_>) {
    let places: HashMap<_, _> = term
        .each("matchLabelKeys")
        .map(|key| key.text())
        .zip(0..)
        .collect();
    let selector = term.get("labelSelector");
    let mut selected: HashSet<_> = selector
        .get("matchLabels")
        .entries()
        .map(|(key, _)| key)
        .collect();
    for key in selector
        .each("matchExpressions")
        .map(|expression| expression.get("key"))
    {
        if !selected.insert(key.text())
            && let Some(place) = places.get(key.text())
        {
            key.at(&term.index(*place))
                .invalid("is both in matchLabelKeys and in labelSelector");
        }
    }
}
