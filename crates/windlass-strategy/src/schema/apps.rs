//! The types of `apps/v1`.

use serde_json::Value;

use super::Type::{Bool, Int32, Int64, IntOrText, List, Struct, Text, Time};
use super::claim::CLAIM;
use super::meta::{ANY_OBJECT, CONDITION, LABEL_SELECTOR};
use super::pod::POD_TEMPLATE;
use super::{Shape, always, omit_zero, optional};
use crate::json;

static WORKLOAD_SPEC: Shape = Shape::new(&[
    optional("selector", Struct(&LABEL_SELECTOR)),
    always("template", Struct(&POD_TEMPLATE)),
    omit_zero("minReadySeconds", Int32),
]);

pub(crate) static DAEMON_SET: Shape = Shape::new(&[
    always("spec", Struct(&DAEMON_SET_SPEC)),
    always("status", Struct(&DAEMON_SET_STATUS)),
])
.extending(&ANY_OBJECT);

static DAEMON_SET_SPEC: Shape = Shape::new(&[
    always("updateStrategy", Struct(&DAEMON_SET_UPDATE_STRATEGY)),
    optional("revisionHistoryLimit", Int32).or_int(10),
])
.extending(&WORKLOAD_SPEC);

static DAEMON_SET_UPDATE_STRATEGY: Shape = Shape::new(&[
    omit_zero("type", Text).or_text("RollingUpdate"),
    optional("rollingUpdate", Struct(&ROLLING_UPDATE)),
])
.finished_by(default_daemon_set_strategy);

static ROLLING_UPDATE: Shape = Shape::new(&[
    optional("maxUnavailable", IntOrText),
    optional("maxSurge", IntOrText),
]);

static DAEMON_SET_STATUS: Shape = Shape::new(&[
    always("currentNumberScheduled", Int32),
    always("numberMisscheduled", Int32),
    always("desiredNumberScheduled", Int32),
    always("numberReady", Int32),
    omit_zero("observedGeneration", Int64),
    omit_zero("updatedNumberScheduled", Int32),
    omit_zero("numberAvailable", Int32),
    omit_zero("numberUnavailable", Int32),
    optional("collisionCount", Int32),
    omit_zero("conditions", List(&Struct(&CONDITION))),
]);

static REPLICA_COUNTS: Shape = Shape::new(&[
    omit_zero("observedGeneration", Int64),
    omit_zero("readyReplicas", Int32),
    omit_zero("availableReplicas", Int32),
    optional("terminatingReplicas", Int32),
]);

pub(crate) static DEPLOYMENT: Shape = Shape::new(&[
    always("spec", Struct(&DEPLOYMENT_SPEC)),
    always("status", Struct(&DEPLOYMENT_STATUS)),
])
.extending(&ANY_OBJECT);

static DEPLOYMENT_SPEC: Shape = Shape::new(&[
    optional("replicas", Int32).or_int(1),
    always("strategy", Struct(&DEPLOYMENT_STRATEGY)),
    optional("revisionHistoryLimit", Int32).or_int(10),
    omit_zero("paused", Bool),
    optional("progressDeadlineSeconds", Int32).or_int(600),
])
.extending(&WORKLOAD_SPEC);

static DEPLOYMENT_STRATEGY: Shape = Shape::new(&[
    omit_zero("type", Text).or_text("RollingUpdate"),
    optional("rollingUpdate", Struct(&ROLLING_UPDATE)),
])
.finished_by(default_deployment_strategy);

static DEPLOYMENT_STATUS: Shape = Shape::new(&[
    omit_zero("replicas", Int32),
    omit_zero("updatedReplicas", Int32),
    omit_zero("unavailableReplicas", Int32),
    optional("collisionCount", Int32),
    omit_zero("conditions", List(&Struct(&DEPLOYMENT_CONDITION))),
])
.extending(&REPLICA_COUNTS);

static DEPLOYMENT_CONDITION: Shape =
    Shape::new(&[optional("lastUpdateTime", Time)]).extending(&CONDITION);

pub(crate) static REPLICA_SET: Shape = Shape::new(&[
    always("spec", Struct(&REPLICA_SET_SPEC)),
    always("status", Struct(&REPLICA_SET_STATUS)),
])
.extending(&ANY_OBJECT);

static REPLICA_SET_SPEC: Shape =
    Shape::new(&[optional("replicas", Int32).or_int(1)]).extending(&WORKLOAD_SPEC);

static REPLICA_SET_STATUS: Shape = Shape::new(&[
    always("replicas", Int32),
    omit_zero("fullyLabeledReplicas", Int32),
    omit_zero("conditions", List(&Struct(&CONDITION))),
])
.extending(&REPLICA_COUNTS);

pub(crate) static STATEFUL_SET: Shape = Shape::new(&[
    always("spec", Struct(&STATEFUL_SET_SPEC)),
    always("status", Struct(&STATEFUL_SET_STATUS)),
])
.extending(&ANY_OBJECT);

static STATEFUL_SET_SPEC: Shape = Shape::new(&[
    optional("replicas", Int32).or_int(1),
    omit_zero("volumeClaimTemplates", List(&Struct(&CLAIM))),
    always("serviceName", Text),
    omit_zero("podManagementPolicy", Text).or_text("OrderedReady"),
    always("updateStrategy", Struct(&STATEFUL_SET_STRATEGY)),
    optional("revisionHistoryLimit", Int32).or_int(10),
    always("persistentVolumeClaimRetentionPolicy", Struct(&RETENTION)),
    optional("ordinals", Struct(&ORDINALS)),
])
.extending(&WORKLOAD_SPEC)
.finished_by(name_kind_of_claims);

static STATEFUL_SET_STRATEGY: Shape = Shape::new(&[
    omit_zero("type", Text),
    optional("rollingUpdate", Struct(&PARTITIONED_UPDATE)),
])
.finished_by(default_stateful_set_strategy);

static PARTITIONED_UPDATE: Shape = Shape::new(&[
    optional("partition", Int32).or_int(0),
    optional("maxUnavailable", IntOrText),
]);

static RETENTION: Shape = Shape::new(&[
    omit_zero("whenDeleted", Text).or_text("Retain"),
    omit_zero("whenScaled", Text).or_text("Retain"),
]);

static ORDINALS: Shape = Shape::new(&[always("start", Int32)]);

static STATEFUL_SET_STATUS: Shape = Shape::new(&[
    omit_zero("observedGeneration", Int64),
    always("replicas", Int32),
    omit_zero("readyReplicas", Int32),
    omit_zero("currentReplicas", Int32),
    omit_zero("updatedReplicas", Int32),
    always("availableReplicas", Int32),
    omit_zero("currentRevision", Text),
    omit_zero("updateRevision", Text),
    optional("collisionCount", Int32),
    omit_zero("conditions", List(&Struct(&CONDITION))),
]);

/// Settings that the type makes no use of are stored too, with zeros for what they leave out.
fn default_daemon_set_strategy(strategy: &mut Value) {
    let rolling = strategy["type"] == "RollingUpdate";
    if rolling || strategy["rollingUpdate"].is_object() {
        json::fill(
            strategy,
            &["rollingUpdate", "maxUnavailable"],
            i32::from(rolling),
        );
        json::fill(strategy, &["rollingUpdate", "maxSurge"], 0);
    }
}

fn default_deployment_strategy(strategy: &mut Value) {
    if strategy["type"] == "RollingUpdate" {
        json::fill(strategy, &["rollingUpdate", "maxUnavailable"], "25%");
        json::fill(strategy, &["rollingUpdate", "maxSurge"], "25%");
    }
}

/// A strategy that names its type gets no `rollingUpdate` of its own accord.
fn default_stateful_set_strategy(strategy: &mut Value) {
    if strategy["type"].is_null() {
        json::set(strategy, &["type"], "RollingUpdate");
        json::fill(strategy, &["rollingUpdate", "partition"], 0);
    }
}

fn name_kind_of_claims(spec: &mut Value) {
    json::for_each_mut(spec, &["volumeClaimTemplates"], &mut |claim| {
        json::set(claim, &["apiVersion"], "v1");
        json::set(claim, &["kind"], "PersistentVolumeClaim");
    });
}
