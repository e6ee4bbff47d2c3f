use serde_json::Value;

/// Whether an object does what it was made for.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Readiness {
    /// It does, or its kind has nothing to wait for.
    Ready,
    /// Not yet, for this reason.
    Waiting(String),
    /// It has given up, for this reason.
    Failed(String),
}

use Readiness::{Failed, Ready, Waiting};

impl Readiness {
    /// Reads a DaemonSet, Deployment, StatefulSet, Job, PersistentVolumeClaim or
    /// CustomResourceDefinition by its own rules, and anything else by its `Ready` condition, if
    /// it has one.
    pub fn of(object: &Value) -> Self {
        let api_version = object["apiVersion"].as_str().unwrap_or_default();
        let group = api_version.split_once('/').map_or("", |(group, _)| group);
        let kind = object["kind"].as_str().unwrap_or_default();
        let observed = object["status"]["observedGeneration"].as_i64();
        let generation = object["metadata"]["generation"].as_i64();
        let is_workload = matches!(
            (group, kind),
            ("apps", "DaemonSet" | "Deployment" | "StatefulSet")
        );
        if (is_workload || observed.is_some()) && observed < generation {
            return unobserved();
        }
        match (group, kind) {
            ("apps", "DaemonSet") => daemon_set(object),
            ("apps", "Deployment") => deployment(object),
            ("apps", "StatefulSet") => stateful_set(object),
            ("batch", "Job") => job(object),
            ("", "PersistentVolumeClaim") => match object["status"]["phase"].as_str() {
                Some("Bound") => Ready,
                Some("Lost") => Failed("its volume is lost".into()),
                _ => Waiting("it is not bound".into()),
            },
            ("", "Pod") if object["status"]["phase"] == "Succeeded" => Ready,
            ("", "Pod") => required_condition(object, "Ready"),
            ("apiextensions.k8s.io", "CustomResourceDefinition") => {
                required_condition(object, "Established")
            }
            _ if condition(object, "Ready").is_some() => required_condition(object, "Ready"),
            _ => Ready,
        }
    }
}

fn unobserved() -> Readiness {
    Waiting("its controller has not seen its latest spec".into())
}

fn daemon_set(object: &Value) -> Readiness {
    let wanted = count(object, "desiredNumberScheduled");
    let to_update = if rolls(object) { wanted } else { 0 };
    pods(object, "updatedNumberScheduled", to_update, "updated")
        .or_else(|| pods(object, "numberAvailable", wanted, "available"))
        .unwrap_or(Ready)
}

fn deployment(object: &Value) -> Readiness {
    if let Some(progress) = condition(object, "Progressing")
        && progress["reason"] == "ProgressDeadlineExceeded"
    {
        return Failed("its rollout passed its deadline".into());
    }
    let wanted = replicas(object);
    let old = count(object, "replicas").saturating_sub(count(object, "updatedReplicas"));
    pods(object, "updatedReplicas", wanted, "updated")
        .or_else(|| (old > 0).then(|| Waiting(format!("{old} old pods remain"))))
        .or_else(|| pods(object, "availableReplicas", wanted, "available"))
        .unwrap_or(Ready)
}

fn stateful_set(object: &Value) -> Readiness {
    let wanted = replicas(object);
    let partition = object["spec"]["updateStrategy"]["rollingUpdate"]["partition"].as_i64();
    let to_update = match rolls(object) {
        true => wanted.saturating_sub(partition.unwrap_or(0)),
        false => 0,
    };
    pods(object, "updatedReplicas", to_update, "updated")
        .or_else(|| pods(object, "readyReplicas", wanted, "ready"))
        .unwrap_or(Ready)
}

fn job(object: &Value) -> Readiness {
    let holds = |kind| condition(object, kind).filter(|found| found["status"] == "True");
    match (holds("Failed"), holds("Complete")) {
        (Some(failure), _) => Failed(format!("it failed{}", reason_of(failure))),
        (None, Some(_)) => Ready,
        (None, None) => Waiting("it has not completed".into()),
    }
}

fn required_condition(object: &Value, kind: &str) -> Readiness {
    let Some(found) = condition(object, kind) else {
        return Waiting(format!("it is not {kind}"));
    };
    let observed = found["observedGeneration"].as_i64();
    if observed.is_some() && observed < object["metadata"]["generation"].as_i64() {
        unobserved()
    } else if found["status"] == "True" {
        Ready
    } else {
        Waiting(format!("it is not {kind}{}", reason_of(found)))
    }
}

/// Never the message, which may quote anything.
fn reason_of(condition: &Value) -> String {
    let reason = condition["reason"].as_str();
    reason.map_or_else(String::new, |reason| format!(" ({reason})"))
}

fn pods(object: &Value, field: &str, wanted: i64, state: &str) -> Option<Readiness> {
    let have = count(object, field);
    (have < wanted).then(|| Waiting(format!("{have} of {wanted} pods are {state}")))
}

fn rolls(object: &Value) -> bool {
    object["spec"]["updateStrategy"]["type"] != "OnDelete"
}

fn replicas(object: &Value) -> i64 {
    object["spec"]["replicas"].as_i64().unwrap_or(1)
}

fn count(object: &Value, field: &str) -> i64 {
    object["status"][field].as_i64().unwrap_or(0)
}

fn condition<'a>(object: &'a Value, kind: &str) -> Option<&'a Value> {
    let conditions = object["status"]["conditions"].as_array()?;
    conditions.iter().find(|found| found["type"] == kind)
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[track_caller]
    fn check(kind: &str, spec: Value, status: Value, expected: &str) {
        let (api_version, kind) = kind.split_once(' ').unwrap();
        let object = json!({
            "apiVersion": api_version, "kind": kind, "metadata": {"generation": 2},
            "spec": spec, "status": status,
        });
        let found = format!("{:?}", Readiness::of(&object));
        assert!(found.starts_with(expected), "{found}");
    }

    fn observed(mut status: Value) -> Value {
        status["observedGeneration"] = json!(2);
        status
    }

    #[test]
    fn a_workload_waits_for_its_controller() {
        for kind in ["DaemonSet", "Deployment", "StatefulSet"] {
            for status in [json!({}), json!({"observedGeneration": 1})] {
                let kind = format!("apps/v1 {kind}");
                check(&kind, json!({"replicas": 0}), status, "Waiting(\"its cont");
            }
        }
    }

    #[test]
    fn a_daemon_set_needs_every_pod_updated_and_available() {
        let kind = "apps/v1 DaemonSet";
        let status = |updated, available| {
            observed(json!({
                "desiredNumberScheduled": 3,
                "updatedNumberScheduled": updated,
                "numberAvailable": available,
            }))
        };
        check(
            kind,
            json!({}),
            status(2, 3),
            "Waiting(\"2 of 3 pods are up",
        );
        check(
            kind,
            json!({}),
            status(3, 1),
            "Waiting(\"1 of 3 pods are av",
        );
        check(kind, json!({}), status(3, 3), "Ready");
        let on_delete = json!({"updateStrategy": {"type": "OnDelete"}});
        check(kind, on_delete, status(0, 3), "Ready");
    }

    #[test]
    fn a_deployment_needs_its_rollout_to_end() {
        let (kind, spec) = ("apps/v1 Deployment", || json!({"replicas": 2}));
        let status = |all, updated, available| {
            observed(json!({
                "replicas": all, "updatedReplicas": updated, "availableReplicas": available,
            }))
        };
        check(
            kind,
            spec(),
            status(2, 1, 2),
            "Waiting(\"1 of 2 pods are up",
        );
        check(kind, spec(), status(3, 2, 2), "Waiting(\"1 old");
        check(
            kind,
            spec(),
            status(2, 2, 0),
            "Waiting(\"0 of 2 pods are av",
        );
        check(kind, spec(), status(2, 2, 2), "Ready");
        let late = json!([{"type": "Progressing", "reason": "ProgressDeadlineExceeded"}]);
        check(
            kind,
            spec(),
            observed(json!({"conditions": late})),
            "Failed",
        );
    }

    #[test]
    fn a_stateful_set_updates_only_above_its_partition() {
        let kind = "apps/v1 StatefulSet";
        let status = || observed(json!({"updatedReplicas": 1, "readyReplicas": 3}));
        let spec = |partition| json!({"replicas": 3, "updateStrategy": {"rollingUpdate": {"partition": partition}}});
        check(kind, spec(2), status(), "Ready");
        check(kind, spec(0), status(), "Waiting(\"1 of 3");
    }

    #[test]
    fn jobs_and_claims_follow_their_own_signs() {
        let job = |kind| json!({"conditions": [{"type": kind, "status": "True"}]});
        check("batch/v1 Job", json!({}), json!({}), "Waiting");
        check("batch/v1 Job", json!({}), job("Complete"), "Ready");
        check("batch/v1 Job", json!({}), job("Failed"), "Failed");
        for (phase, expected) in [("Pending", "Wait"), ("Bound", "Ready"), ("Lost", "Fail")] {
            let status = json!({"phase": phase});
            check("v1 PersistentVolumeClaim", json!({}), status, expected);
        }
    }

    #[test]
    fn other_kinds_follow_a_current_ready_condition() {
        let kind = "example.com/v1 Deployment";
        let ready = |status, generation| json!({"conditions": [{"type": "Ready", "status": status, "observedGeneration": generation}]});
        check(kind, json!({}), json!(null), "Ready");
        check(kind, json!({}), ready("True", 2), "Ready");
        check(kind, json!({}), ready("True", 1), "Waiting");
        check(kind, json!({}), ready("Unknown", 2), "Waiting");
    }
}
