//! The annotations of a Pod that mean something to Kubernetes.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::gates::{FeatureGate, Gates};
use super::{all_containers, is_windows, scheduling};
use crate::field::{Field, Ratchet};
use crate::schema::pod::TOLERATIONS;
use crate::{FieldPath, syntax};

pub(super) const POD_SECCOMP: &str = "seccomp.security.alpha.kubernetes.io/pod";
pub(super) const CONTAINER_SECCOMP: &str = "container.seccomp.security.alpha.kubernetes.io/";
pub(crate) const CONTAINER_APP_ARMOR: &str = "container.apparmor.security.beta.kubernetes.io/";
pub(crate) const MIRROR: &str = "kubernetes.io/config.mirror";
const TOLERATIONS_KEY: &str = "scheduler.alpha.kubernetes.io/tolerations";
const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";

pub(crate) const LOCALHOST: &str = "localhost/";
const SECCOMP_DEFAULTS: &[&str] = &["runtime/default", "docker/default"];
const APP_ARMOR_DEFAULTS: &[&str] = &["runtime/default"];

pub(crate) fn validate(annotations: &Field<'_>, spec: &Field<'_>, gates: Gates) {
    let containers: HashSet<_> = all_containers(spec)
        .map(|container| container.text_of("name"))
        .collect();
    for (key, value) in annotations.entries() {
        // The server writes some of these keys as if they were fields.
        let as_field = || annotations.get(key.to_owned());
        match key {
            MIRROR if !spec.has("nodeName") => value.invalid("a mirror Pod needs spec.nodeName"),
            TOLERATIONS_KEY if !value.text().is_empty() => {
                validate_tolerations(annotations, &as_field())
            }
            DELETION_COST if gates.is_on(FeatureGate::PodDeletionCost) => {
                validate_deletion_cost(&value)
            }
            _ if key == POD_SECCOMP || key.starts_with(CONTAINER_SECCOMP) => {
                validate_seccomp(&as_field())
            }
            _ => {}
        }
        if let Some(container) = key.strip_prefix(CONTAINER_APP_ARMOR) {
            if !containers.contains(container) {
                value.invalid(format!("there is no container {container:?}"));
            }
            if !["", "runtime/default", "unconfined"].contains(&value.text())
                && !value.text().starts_with(LOCALHOST)
            {
                value.invalid("must be runtime/default, unconfined or localhost/NAME");
            }
        }
    }
}

fn validate_tolerations(annotations: &Field<'_>, annotation: &Field<'_>) {
    let decoded = serde_json::from_str::<Value>(annotation.text())
        .ok()
        .and_then(|list| {
            let mut spec = json!({"tolerations": list});
            TOLERATIONS
                .decode(&mut spec, &FieldPath::root())
                .ok()
                .map(|()| spec)
        });
    match decoded {
        Some(spec) => scheduling::validate_tolerations(&annotation.holding(&spec["tolerations"])),
        None => annotations.invalid(format!(
            "{TOLERATIONS_KEY} must be a JSON list of tolerations"
        )),
    }
}

fn validate_deletion_cost(cost: &Field<'_>) {
    let text = cost.text();
    let padded = text.starts_with(['+', '0']) && text != "0";
    if padded || text.parse::<i32>().is_err() {
        cost.ratcheted(Ratchet::DeletionCost)
            .invalid("must be a 32-bit integer, with no '+' or leading zero");
    }
}

fn validate_seccomp(profile: &Field<'_>) {
    match profile.text().strip_prefix(LOCALHOST) {
        Some(path) => profile.text_matches(path, syntax::DESCENDING_PATH),
        None if profile.text() == "unconfined" || SECCOMP_DEFAULTS.contains(&profile.text()) => {}
        None => {
            profile.invalid("must be runtime/default, docker/default, unconfined or localhost/PATH")
        }
    }
}

pub(crate) fn validate_agreement_with_fields(annotations: &Value, spec: &Field<'_>) {
    let pod = spec.get("securityContext");
    validate_agreement(
        &annotations[POD_SECCOMP],
        &pod.get("seccompProfile"),
        SECCOMP_DEFAULTS,
    );
    for container in all_containers(spec) {
        let annotation = |prefix| &annotations[format!("{prefix}{}", container.text_of("name"))];
        let context = container.get("securityContext");
        validate_agreement(
            annotation(CONTAINER_SECCOMP),
            &context.get("seccompProfile"),
            SECCOMP_DEFAULTS,
        );
        if !is_windows(spec) {
            let own = context.get("appArmorProfile");
            let effective = if own.is_set() {
                own
            } else {
                pod.get("appArmorProfile").at(&own)
            };
            validate_agreement(
                annotation(CONTAINER_APP_ARMOR),
                &effective,
                APP_ARMOR_DEFAULTS,
            );
        }
    }
}

fn validate_agreement(annotation: &Value, profile: &Field<'_>, defaults: &[&str]) {
    let Some(annotation) = annotation.as_str() else {
        return;
    };
    let differing = match (profile.text_of("type"), annotation.strip_prefix(LOCALHOST)) {
        ("Unconfined", _) if annotation != "unconfined" => "type",
        ("RuntimeDefault", _) if !defaults.contains(&annotation) => "type",
        ("Localhost", None) => "type",
        ("Localhost", Some(name)) if profile.value()["localhostProfile"] != name => {
            "localhostProfile"
        }
        _ => return,
    };
    profile.get(differing).forbidden(format!(
        "must agree with the annotation, which says {annotation:?}"
    ));
}
