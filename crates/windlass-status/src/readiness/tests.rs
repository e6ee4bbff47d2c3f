use serde_json::{Value, json};

use super::Readiness;

#[track_caller]
fn check(kind: &str, spec: &Value, status: &Value, expected: &str) {
    let (api_version, kind) = kind.split_once(' ').unwrap();
    let object = json!({
        "apiVersion": api_version, "kind": kind, "metadata": {"generation": 2},
        "spec": spec, "status": status,
    });
    let found = format!("{:?}", Readiness::of(&object)).replace("(\"", " ");
    assert!(found.starts_with(expected), "{found} for {status}");
}

/// `status` is ready, and each change of one field gives what is expected.
#[track_caller]
fn check_each(kind: &str, spec: Value, mut status: Value, changes: &[(&str, Value, &str)]) {
    status["observedGeneration"] = json!(2);
    check(kind, &spec, &status, "Ready");
    let unobserved =
        [Value::Null, json!(1)].map(|it| ("observedGeneration", it, "Waiting its cont"));
    for (field, value, expected) in changes.iter().chain(&unobserved) {
        let mut status = status.clone();
        status[field] = value.clone();
        check(kind, &spec, &status, expected);
    }
}

fn with_condition(kind: &str, status: &str, reason: &str) -> Value {
    json!({"conditions": [{"type": kind, "status": status, "reason": reason}]})
}

#[test]
fn a_daemon_set_needs_every_pod_updated_and_available() {
    let status = |updated| {
        json!({
            "desiredNumberScheduled": 3, "currentNumberScheduled": 3, "numberReady": 3,
            "numberAvailable": 3, "updatedNumberScheduled": updated,
        })
    };
    let changes = [
        (
            "currentNumberScheduled",
            json!(2),
            "Waiting 2 of 3 pods are sch",
        ),
        (
            "updatedNumberScheduled",
            json!(2),
            "Waiting 2 of 3 pods are up",
        ),
        ("numberAvailable", json!(1), "Waiting 1 of 3 pods are av"),
        ("numberReady", json!(1), "Waiting 1 of 3 pods are ready"),
    ];
    check_each("apps/v1 DaemonSet", json!({}), status(3), &changes);
    let on_delete = json!({"updateStrategy": {"type": "OnDelete"}});
    check_each("apps/v1 DaemonSet", on_delete, status(0), &[]);
}

#[test]
fn a_deployment_needs_its_rollout_to_end() {
    let conditions = |progress, available| {
        json!([
            {"type": "Progressing", "status": "True", "reason": progress},
            {"type": "Available", "status": available},
        ])
    };
    let status = json!({
        "replicas": 2, "updatedReplicas": 2, "availableReplicas": 2, "readyReplicas": 2,
        "conditions": conditions("NewReplicaSetAvailable", "True"),
    });
    let changes = [
        ("updatedReplicas", json!(1), "Waiting 1 of 2 pods are up"),
        ("replicas", json!(3), "Waiting 1 old"),
        ("availableReplicas", json!(0), "Waiting 0 of 2 pods are av"),
        (
            "conditions",
            conditions("ReplicaSetUpdated", "True"),
            "Waiting its rollout",
        ),
        (
            "conditions",
            conditions("NewReplicaSetAvailable", "False"),
            "Waiting it is not Av",
        ),
        (
            "conditions",
            conditions("ProgressDeadlineExceeded", "True"),
            "Failed",
        ),
    ];
    let spec = json!({"replicas": 2, "progressDeadlineSeconds": 600});
    check_each("apps/v1 Deployment", spec, status, &changes);
}

#[test]
fn a_replica_set_needs_exactly_its_pods() {
    let status = json!({"replicas": 1, "fullyLabeledReplicas": 1, "availableReplicas": 1, "readyReplicas": 1});
    let failure = with_condition("ReplicaFailure", "True", "FailedCreate")["conditions"].take();
    let changes = [
        ("readyReplicas", json!(0), "Waiting 0 of 1"),
        ("replicas", json!(2), "Waiting 1 old"),
        ("conditions", failure, "Waiting it cannot make"),
    ];
    check_each("apps/v1 ReplicaSet", json!({}), status, &changes);
}

#[test]
fn a_stateful_set_updates_only_above_its_partition() {
    let kind = "apps/v1 StatefulSet";
    let status =
        json!({"replicas": 3, "updatedReplicas": 1, "currentReplicas": 3, "readyReplicas": 3});
    let spec = json!({"replicas": 3, "updateStrategy": {"rollingUpdate": {"partition": 2}}});
    let changes = [
        ("updatedReplicas", json!(0), "Waiting 0 of 1"),
        ("replicas", json!(4), "Waiting 1 old"),
    ];
    check_each(kind, spec, status.clone(), &changes);
    let changes = [("updateRevision", json!("next"), "Waiting its rollout")];
    check_each(kind, json!({"replicas": 3}), status, &changes);
}

#[test]
fn other_built_in_kinds_follow_their_own_signs() {
    let definition = "apiextensions.k8s.io/v1 CustomResourceDefinition";
    let crashing =
        json!({"containerStatuses": [{"state": {"waiting": {"reason": "CrashLoopBackOff"}}}]});
    for (kind, status, expected) in [
        (
            "batch/v1 Job",
            json!({"active": 1, "startTime": "now"}),
            "Waiting",
        ),
        (
            "batch/v1 Job",
            with_condition("Complete", "True", ""),
            "Ready",
        ),
        (
            "batch/v1 Job",
            with_condition("Failed", "True", ""),
            "Failed",
        ),
        (
            "v1 PersistentVolumeClaim",
            json!({"phase": "Pending"}),
            "Waiting",
        ),
        (
            "v1 PersistentVolumeClaim",
            json!({"phase": "Bound"}),
            "Ready",
        ),
        (
            "v1 PersistentVolumeClaim",
            json!({"phase": "Lost"}),
            "Failed",
        ),
        ("v1 Pod", json!({"phase": "Running"}), "Waiting"),
        ("v1 Pod", with_condition("Ready", "True", ""), "Ready"),
        ("v1 Pod", json!({"phase": "Succeeded"}), "Ready"),
        ("v1 Pod", json!({"phase": "Failed"}), "Failed"),
        ("v1 Pod", crashing, "Failed"),
        (
            definition,
            with_condition("Established", "False", "Installing"),
            "Waiting",
        ),
        (
            definition,
            with_condition("Established", "True", ""),
            "Ready",
        ),
        (
            definition,
            with_condition("NamesAccepted", "False", "KindConflict"),
            "Failed",
        ),
    ] {
        check(kind, &json!({}), &status, expected);
    }
    check(
        "v1 Service",
        &json!({"type": "LoadBalancer"}),
        &json!({}),
        "Waiting",
    );
}

#[test]
fn any_other_kind_follows_the_standard_conditions() {
    let ready_at = |generation| json!({"conditions": [{"type": "Ready", "status": "True", "observedGeneration": generation}]});
    for (status, expected) in [
        (Value::Null, "Ready"),
        (ready_at(2), "Ready"),
        (ready_at(1), "Waiting"),
        (json!({"observedGeneration": 1}), "Waiting"),
        (with_condition("Ready", "Unknown", ""), "Waiting"),
        (with_condition("Reconciling", "True", ""), "Waiting"),
        (
            with_condition("Stalled", "True", "BadSpec"),
            "Failed it is stalled (BadSpec)",
        ),
    ] {
        check("example.com/v1 Deployment", &json!({}), &status, expected);
    }
    let deleting = json!({"metadata": {"deletionTimestamp": "now"}});
    assert_ne!(Readiness::of(&deleting), Readiness::Ready);
}
