//! The rules of a ReplicaSet.

use super::kind::{self, Kind, Status};
use super::workload;
use crate::{metadata, schema};

pub(super) static REPLICA_SET: Kind = Kind {
    alpha_fields: &["status.terminatingReplicas"],
    validate: |object, write| {
        kind::validate_name(object, metadata::DNS_NAME);
        workload::validate_replicated(object, write);
    },
    warn: workload::warn,
    status: Some(Status::checked_by(|object, write| {
        workload::validate_replica_counts(object, write, &["fullyLabeledReplicas"]);
    })),
    ..Kind::workload("apps", "ReplicaSet", &schema::apps::REPLICA_SET)
};
