//! The rules of a StatefulSet.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::kind::{self, Kind, Status, Write};
use super::workload;
use crate::field::{self, Field};
use crate::pod_template::{self, claim_template, warnings};
use crate::{FieldPath, json, metadata, schema, syntax};

const MUTABLE_FIELDS: &[&str] = &[
    "replicas",
    "ordinals",
    "template",
    "updateStrategy",
    "revisionHistoryLimit",
    "persistentVolumeClaimRetentionPolicy",
    "minReadySeconds",
];

pub(super) static STATEFUL_SET: Kind = Kind {
    alpha_fields: &["spec.updateStrategy.rollingUpdate.maxUnavailable"],
    rolls_out: true,
    validate,
    warn,
    status: Some(Status::checked_by(|object, write| {
        workload::validate_replica_counts(object, write, &["currentReplicas", "updatedReplicas"]);
    })),
    ..Kind::workload("apps", "StatefulSet", &schema::apps::STATEFUL_SET)
};

fn validate(object: &Field<'_>, write: &Write<'_>) {
    let spec = object.get("spec");
    if write.is_create() {
        kind::validate_name(object, metadata::LABEL_NAME);
        if !spec.text_of("serviceName").is_empty() {
            spec.get("serviceName").matches(syntax::DNS_LABEL);
        }
        for claim in spec.each("volumeClaimTemplates") {
            claim_template::validate_spec(&claim.get("spec"), &Value::Null);
        }
    }
    if !matches!(
        spec.text_of("podManagementPolicy"),
        "OrderedReady" | "Parallel"
    ) {
        spec.get("podManagementPolicy")
            .invalid("must be OrderedReady or Parallel");
    }
    validate_strategy(&spec.get("updateStrategy"));
    for policy in spec
        .get("persistentVolumeClaimRetentionPolicy")
        .find_all(&["whenDeleted", "whenScaled"])
    {
        policy.one_of(&["Retain", "Delete"]);
    }
    spec.get("ordinals").get("start").not_negative();
    if workload::validate_counts_and_selector(&spec) {
        validate_template(&spec, write);
    }
    workload::validate_long_running(&spec);
    if write.changes_more_than(object.value(), "spec", MUTABLE_FIELDS) {
        spec.frozen(&format!("apart from {}", MUTABLE_FIELDS.join(", ")));
    }
}

fn validate_strategy(strategy: &Field<'_>) {
    let rolling = strategy.get("rollingUpdate");
    match strategy.text_of("type") {
        "OnDelete" if rolling.is_set() => rolling.invalid("needs the type RollingUpdate"),
        "OnDelete" => {}
        "RollingUpdate" => {
            rolling.get("partition").not_negative();
            if let Some(unavailable) = rolling.find("maxUnavailable")
                && workload::validate_pod_count(&unavailable, 100) == 0
            {
                unavailable.invalid("must not be 0");
            }
        }
        _ => strategy.invalid("its type must be RollingUpdate or OnDelete"),
    }
}

/// Servers once stored any Pod spec here, so one that is stored invalid may stay so.
fn validate_template(spec: &Field<'_>, write: &Write<'_>) {
    let template = as_the_controller_makes_it(spec.value());
    let template = spec.get("template").holding(&template);
    let is_invalid = |old: &Value| {
        let old = as_the_controller_makes_it(&old["spec"]);
        !field::validate_against(&old, Some(&old), &FieldPath::root(), |old| {
            pod_template::validate_template(old, write.gates);
        })
        .is_empty()
    };
    if write.old.is_some_and(is_invalid) {
        pod_template::validate_metadata(&template, write.gates);
    } else {
        pod_template::validate_template(&template, write.gates);
    }
}

/// The controller sets the host name of each Pod, and gives it a volume for each claim.
fn as_the_controller_makes_it(spec: &Value) -> Value {
    let mut template = spec["template"].clone();
    json::remove(&mut template, &["spec", "hostname"]);
    json::remove(&mut template, &["spec", "subdomain"]);
    let mut claimed = HashSet::new();
    let mut volumes: Vec<_> = (json::items(&spec["volumeClaimTemplates"]).iter())
        .map(|claim| json::text(&claim["metadata"]["name"]))
        .filter(|name| claimed.insert(*name))
        .map(|name| json!({"name": name, "persistentVolumeClaim": {"claimName": name}}))
        .collect();
    let own = json::items(&template["spec"]["volumes"]).iter();
    volumes.extend(
        own.filter(|volume| !claimed.contains(json::text(&volume["name"])))
            .cloned(),
    );
    json::set(&mut template, &["spec", "volumes"], volumes);
    template
}

fn warn(object: &Field<'_>, write: &Write<'_>) {
    workload::warn(object, write);
    let spec = object.get("spec");
    for claim in spec.each("volumeClaimTemplates") {
        let servers_place = if write.is_create() {
            claim.clone()
        } else {
            claim.get("Spec")
        };
        warnings::warn_of_claim(&claim.get("spec").at(&servers_place));
    }
    let history = spec.get("revisionHistoryLimit");
    if history.int() < 0 {
        history.warn("is negative, so every revision is kept");
    }
}
