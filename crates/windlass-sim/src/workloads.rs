//! The status that the workload controllers and the kubelet would write.

use std::time::SystemTime;

use http::Method;
use serde_json::{Value, json};

use crate::error::{Error, Result};
use crate::json::{self, items, text};
use crate::server::{MERGE, Origin, Server};
use crate::store::Author;

const KINDS: [&str; 7] = [
    "DaemonSet.apps",
    "Deployment.apps",
    "Job.batch",
    "PersistentVolumeClaim",
    "Pod",
    "ReplicaSet.apps",
    "StatefulSet.apps",
];

/// A merge patch of the status.
pub(crate) fn ready(object: &Value, now: SystemTime) -> Result<Value> {
    let (spec, generation) = (&object["spec"], &object["metadata"]["generation"]);
    let (kind, now) = (text(&object["kind"]), json::timestamp(now));
    let holding = |all: &[(&str, &str)]| -> Value {
        (all.iter()
            .map(|(kind, reason)| condition(kind, true, reason, &now)))
        .collect()
    };
    let mut status = match kind {
        "Deployment" => json!({"conditions": holding(&[
            ("Available", "MinimumReplicasAvailable"),
            ("Progressing", "NewReplicaSetAvailable"),
        ])}),
        "StatefulSet" => {
            let revision = format!("{}-{generation}", json::name(object));
            json!({"currentRevision": revision, "updateRevision": revision})
        }
        "ReplicaSet" | "DaemonSet" => json!({}),
        "Pod" => {
            let stages = ["PodScheduled", "Initialized", "ContainersReady", "Ready"];
            return Ok(
                json!({"phase": "Running", "conditions": holding(&stages.map(|it| (it, "")))}),
            );
        }
        "Job" => {
            let ends = ["SuccessCriteriaMet", "Complete"].map(|it| (it, "CompletionsReached"));
            return Ok(json!({
                "startTime": started(object, &now), "completionTime": now, "active": 0,
                "succeeded": spec["completions"].as_u64().unwrap_or(1), "conditions": holding(&ends),
            }));
        }
        "PersistentVolumeClaim" => {
            let (modes, capacity) = (&spec["accessModes"], &spec["resources"]["requests"]);
            return Ok(json!({"phase": "Bound", "accessModes": modes, "capacity": capacity}));
        }
        _ => return Err(Error::not_modelled(format!("the readiness of a {kind}"))),
    };
    let counts = match kind {
        "DaemonSet" => {
            "currentNumberScheduled desiredNumberScheduled updatedNumberScheduled \
             numberAvailable numberReady"
        }
        "Deployment" => "replicas readyReplicas availableReplicas updatedReplicas",
        "ReplicaSet" => "replicas readyReplicas availableReplicas fullyLabeledReplicas",
        _ => "replicas readyReplicas availableReplicas updatedReplicas currentReplicas",
    };
    // A DaemonSet is taken to run on one node.
    let replicas = spec["replicas"].as_u64().unwrap_or(1);
    (counts.split(' ')).for_each(|count| status[count] = replicas.into());
    status["observedGeneration"] = generation.clone();
    Ok(status)
}

/// A merge patch of the status.
pub(crate) fn failed(object: &Value, now: SystemTime) -> Result<Value> {
    let now = json::timestamp(now);
    Ok(match text(&object["kind"]) {
        "Deployment" => json!({
            "observedGeneration": object["metadata"]["generation"],
            "conditions": [condition("Progressing", false, "ProgressDeadlineExceeded", &now)],
        }),
        "Pod" => {
            json!({"phase": "Failed", "conditions": [condition("Ready", false, "PodFailed", &now)]})
        }
        "Job" => {
            let end = |kind| condition(kind, true, "BackoffLimitExceeded", &now);
            json!({
                "startTime": started(object, &now), "active": 0, "failed": 1,
                "conditions": [end("FailureTarget"), end("Failed")],
            })
        }
        kind => return Err(Error::not_modelled(format!("the failure of a {kind}"))),
    })
}

pub(crate) fn make_all_ready(server: &mut Server, now: SystemTime) {
    for kind in KINDS {
        let Ok(resource) = server.resource(kind) else {
            continue;
        };
        let stored = server.store.list(&resource.collection);
        let waiting: Vec<_> = stored.filter(|it| is_waiting(it)).cloned().collect();
        for object in waiting {
            let path = resource.path(json::namespace(&object), json::name(&object)) + "/status";
            let patch = json!({"status": ready(&object, now).unwrap_or_default()});
            let origin = Origin::of(Author::ControlPlane, now);
            // A workload whose status cannot be written just stays as it is.
            let _ = server.send(origin, Method::PATCH, &path, MERGE, &patch);
        }
    }
}

fn is_waiting(object: &Value) -> bool {
    let status = &object["status"];
    !json::is_terminating(object)
        && match text(&object["kind"]) {
            "Job" => items(&status["conditions"]).is_empty() && object["spec"]["suspend"] != true,
            "Pod" | "PersistentVolumeClaim" => status["phase"] == "Pending",
            _ => status["observedGeneration"] != object["metadata"]["generation"],
        }
}

fn started<'a>(job: &'a Value, now: &'a str) -> &'a str {
    job["status"]["startTime"].as_str().unwrap_or(now)
}

fn condition(kind: &str, holds: bool, reason: &str, now: &str) -> Value {
    let status = if holds { "True" } else { "False" };
    json!({"type": kind, "status": status, "reason": reason, "lastTransitionTime": now})
}
