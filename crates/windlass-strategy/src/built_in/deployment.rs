//! The rules of a Deployment.

use super::kind::{self, Kind, Status, Write};
use super::workload;
use crate::field::Field;
use crate::{metadata, schema};

pub(super) static DEPLOYMENT: Kind = Kind {
    alpha_fields: &["status.terminatingReplicas"],
    // Its controller copies the annotations to its ReplicaSets.
    generation_fields: &["spec", "metadata.annotations"],
    rolls_out: true,
    validate,
    warn: workload::warn,
    status: Some(Status {
        kept_metadata: &["labels"],
        ..Status::checked_by(|object, write| {
            workload::validate_replica_counts(object, write, &["updatedReplicas"])
        })
    }),
    ..Kind::workload("apps", "Deployment", &schema::apps::DEPLOYMENT)
};

fn validate(object: &Field<'_>, write: &Write<'_>) {
    if write.is_create() {
        kind::validate_name(object, metadata::DNS_NAME);
    }
    workload::validate_replicated(object, write);
    let spec = object.get("spec");
    validate_strategy(&spec.get("strategy"));
    spec.get("revisionHistoryLimit").not_negative();
    let deadline = spec.get("progressDeadlineSeconds");
    deadline.not_negative();
    if deadline.int() <= spec.get("minReadySeconds").int() {
        deadline.invalid("must be greater than minReadySeconds");
    }
}

fn validate_strategy(strategy: &Field<'_>) {
    let rolling = strategy.get("rollingUpdate");
    match strategy.text_of("type") {
        "Recreate" if rolling.is_set() => rolling.forbidden("needs the type RollingUpdate"),
        "Recreate" => {}
        "RollingUpdate" => {
            let unavailable = rolling.get("maxUnavailable");
            let counts = [
                workload::validate_pod_count(&unavailable, 100),
                workload::validate_pod_count(&rolling.get("maxSurge"), i64::MAX),
            ];
            if counts == [0, 0] {
                unavailable.invalid("must not be 0 when maxSurge is 0");
            }
        }
        _ => strategy
            .get("type")
            .at(strategy)
            .not_supported(&["Recreate", "RollingUpdate"]),
    }
}
