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
    /// Judges as kstatus does: built-in kinds by their own rules, and any other by its conditions
    /// `Stalled`, `Reconciling` and `Ready`, if it has them.
    ///
    /// Unlike there, a Job is ready only once it has completed, a failed Pod has failed, and a Pod
    /// that cannot be scheduled goes on waiting, since a node may yet come.
    pub fn of(object: &Value) -> Self {
        let api_version = object["apiVersion"].as_str().unwrap_or_default();
        let group = api_version.split_once('/').map_or("", |(group, _)| group);
        let kind = object["kind"].as_str().unwrap_or_default();
        let is_workload = group == "apps" && kind != "ControllerRevision";
        let by_kind = || match (group, kind) {
            ("apps", "DaemonSet") => daemon_set(object),
            ("apps", "Deployment") => deployment(object),
            ("apps", "ReplicaSet") => replica_set(object),
            ("apps", "StatefulSet") => stateful_set(object),
            ("batch", "Job") => job(object),
            ("", "PersistentVolumeClaim") => claim(object),
            ("", "Pod") => pod(object),
            ("", "Service") => service(object),
            ("apiextensions.k8s.io", "CustomResourceDefinition") => definition(object),
            _ => condition(object, "Ready").and_then(|_| lack_of(object, "Ready")),
        };
        (any_kind(object, is_workload).or_else(by_kind)).unwrap_or(Ready)
    }
}

/// What keeps an object from being ready, if anything does.
type Lack = Option<Readiness>;

fn any_kind(object: &Value, is_workload: bool) -> Lack {
    let observed = object["status"]["observedGeneration"].as_i64();
    if !object["metadata"]["deletionTimestamp"].is_null() {
        return Some(Waiting("it is being deleted".into()));
    }
    if (is_workload || observed.is_some()) && observed != object["metadata"]["generation"].as_i64()
    {
        return Some(unobserved());
    }
    let reconciling = |it| Waiting(format!("it is reconciling{}", reason_of(it)));
    let stalled = |it| Failed(format!("it is stalled{}", reason_of(it)));
    (holding(object, "Reconciling").map(reconciling))
        .or_else(|| holding(object, "Stalled").map(stalled))
}

fn unobserved() -> Readiness {
    Waiting("its controller has not seen its latest spec".into())
}

fn daemon_set(object: &Value) -> Lack {
    let wanted = count(object, "desiredNumberScheduled");
    let to_update = if rolls(object) { wanted } else { 0 };
    pods(object, "currentNumberScheduled", wanted, "scheduled")
        .or_else(|| pods(object, "updatedNumberScheduled", to_update, "updated"))
        .or_else(|| pods(object, "numberAvailable", wanted, "available"))
        .or_else(|| pods(object, "numberReady", wanted, "ready"))
}

fn deployment(object: &Value) -> Lack {
    let progress = condition(object, "Progressing").map(|it| &it["reason"]);
    if progress.is_some_and(|it| it == "ProgressDeadlineExceeded") {
        return Some(Failed("its rollout passed its deadline".into()));
    }
    // Without a deadline, its controller reports no progress.
    let deadline = object["spec"]["progressDeadlineSeconds"].as_i64();
    let is_rolling = deadline.is_some_and(|it| it != i64::from(i32::MAX))
        && progress.is_none_or(|it| it != "NewReplicaSetAvailable");
    let wanted = replicas(object);
    pods(object, "updatedReplicas", wanted, "updated")
        .or_else(|| old_pods(object))
        .or_else(|| pods(object, "availableReplicas", wanted, "available"))
        .or_else(|| pods(object, "readyReplicas", wanted, "ready"))
        .or_else(|| is_rolling.then(|| Waiting("its rollout has not ended".into())))
        .or_else(|| lack_of(object, "Available"))
}

fn replica_set(object: &Value) -> Lack {
    let wanted = replicas(object);
    holding(object, "ReplicaFailure")
        .map(|it| Waiting(format!("it cannot make its pods{}", reason_of(it))))
        .or_else(|| pods(object, "fullyLabeledReplicas", wanted, "labelled"))
        .or_else(|| pods(object, "availableReplicas", wanted, "available"))
        .or_else(|| pods(object, "readyReplicas", wanted, "ready"))
        .or_else(|| old_pods(object))
}

fn stateful_set(object: &Value) -> Lack {
    if !rolls(object) {
        return None;
    }
    let (wanted, status) = (replicas(object), &object["status"]);
    let rollout = || match object["spec"]["updateStrategy"]["rollingUpdate"]["partition"].as_i64() {
        Some(partition) => pods(
            object,
            "updatedReplicas",
            wanted.saturating_sub(partition),
            "updated",
        ),
        None if status["currentRevision"] != status["updateRevision"] => {
            Some(Waiting("its rollout has not ended".into()))
        }
        None => pods(object, "currentReplicas", wanted, "updated"),
    };
    pods(object, "readyReplicas", wanted, "ready")
        .or_else(|| old_pods(object))
        .or_else(rollout)
}

fn job(object: &Value) -> Lack {
    match (holding(object, "Failed"), holding(object, "Complete")) {
        (Some(failure), _) => Some(Failed(format!("it failed{}", reason_of(failure)))),
        (None, Some(_)) => None,
        (None, None) => Some(Waiting("it has not completed".into())),
    }
}

fn claim(object: &Value) -> Lack {
    match object["status"]["phase"].as_str() {
        Some("Bound") => None,
        Some("Lost") => Some(Failed("its volume is lost".into())),
        _ => Some(Waiting("it is not bound".into())),
    }
}

fn pod(object: &Value) -> Lack {
    let status = &object["status"];
    let mut containers = status["containerStatuses"].as_array().into_iter().flatten();
    match status["phase"].as_str() {
        Some("Succeeded") => None,
        Some("Failed") => Some(Failed(format!("it failed{}", reason_of(status)))),
        _ if containers.any(|it| it["state"]["waiting"]["reason"] == "CrashLoopBackOff") => {
            Some(Failed("a container keeps crashing".into()))
        }
        _ => lack_of(object, "Ready"),
    }
}

fn service(object: &Value) -> Lack {
    let spec = &object["spec"];
    let has_address = spec["clusterIP"].as_str().is_some_and(|it| !it.is_empty());
    (spec["type"] == "LoadBalancer" && !has_address).then(|| Waiting("it has no address".into()))
}

fn definition(object: &Value) -> Lack {
    let denied = |kind| condition(object, kind).filter(|it| it["status"] == "False");
    let refusal = denied("NamesAccepted")
        .or_else(|| denied("Established").filter(|it| it["reason"] != "Installing"));
    (refusal.map(|it| Failed(format!("it is not accepted{}", reason_of(it)))))
        .or_else(|| lack_of(object, "Established"))
}

fn lack_of(object: &Value, kind: &str) -> Lack {
    let Some(found) = condition(object, kind) else {
        return Some(Waiting(format!("it is not {kind}")));
    };
    let observed = found["observedGeneration"].as_i64();
    if observed.is_some() && observed < object["metadata"]["generation"].as_i64() {
        return Some(unobserved());
    }
    (found["status"] != "True").then(|| Waiting(format!("it is not {kind}{}", reason_of(found))))
}

fn old_pods(object: &Value) -> Lack {
    let old = count(object, "replicas").saturating_sub(replicas(object));
    (old > 0).then(|| Waiting(format!("{old} old pods remain")))
}

fn holding<'a>(object: &'a Value, kind: &str) -> Option<&'a Value> {
    condition(object, kind).filter(|found| found["status"] == "True")
}

/// Never the message, which may quote anything.
fn reason_of(condition: &Value) -> String {
    let reason = condition["reason"].as_str();
    reason.map_or_else(String::new, |reason| format!(" ({reason})"))
}

fn pods(object: &Value, field: &str, wanted: i64, state: &str) -> Lack {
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
mod tests;
