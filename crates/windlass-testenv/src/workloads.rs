//! The status that a kubelet and the workload controllers would write.

use serde_json::{Value, json};

use crate::access::Access;
use crate::error::{Error, Result};
use crate::rest::{segment, text};

/// What a Pod is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PodState {
    /// Running, and passing its probes.
    Ready,
    /// Running, but failing its readiness probe.
    NotReady,
    /// Ended well.
    Succeeded,
    /// Ended badly.
    Failed,
}

/// How a Job ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum JobOutcome {
    /// All its completions succeeded.
    Complete,
    /// It ran out of retries.
    Failed,
}

impl Access {
    /// Writes a Pod's phase and conditions.
    pub async fn set_pod_state(&self, namespace: &str, name: &str, state: PodState) -> Result<()> {
        let phase = match state {
            PodState::Ready | PodState::NotReady => "Running",
            PodState::Succeeded => "Succeeded",
            PodState::Failed => "Failed",
        };
        let ready = state == PodState::Ready;
        let conditions = [
            condition("PodScheduled", true, ""),
            condition("Initialized", true, ""),
            condition("ContainersReady", ready, ""),
            condition("Ready", ready, ""),
        ];
        let path = format!(
            "/api/v1/namespaces/{}/pods/{}",
            segment(namespace),
            segment(name)
        );
        self.write_status(&path, |_| {
            Ok(json!({"phase": phase, "conditions": conditions}))
        })
        .await
    }

    /// Ends a Job, with the pair of conditions and the times that the server insists on.
    pub async fn finish_job(&self, namespace: &str, name: &str, outcome: JobOutcome) -> Result<()> {
        let path = format!(
            "/apis/batch/v1/namespaces/{}/jobs/{}",
            segment(namespace),
            segment(name)
        );
        self.write_status(&path, |job| {
            let started = job["status"]["startTime"]
                .as_str()
                .map_or_else(now, str::to_owned);
            let both = |kinds: [&str; 2], reason| kinds.map(|kind| condition(kind, true, reason));
            let mut status = match outcome {
                JobOutcome::Complete => json!({
                    "succeeded": job["spec"]["completions"].as_u64().unwrap_or(1),
                    "completionTime": now(),
                    "conditions": both(["SuccessCriteriaMet", "Complete"], "CompletionsReached"),
                }),
                JobOutcome::Failed => json!({
                    "failed": 1,
                    "conditions": both(["FailureTarget", "Failed"], "BackoffLimitExceeded"),
                }),
            };
            status["startTime"] = started.into();
            status["active"] = 0.into();
            status["ready"] = 0.into();
            Ok(status)
        })
        .await
    }

    /// Marks the Deployment, StatefulSet or DaemonSet at `path` as fully rolled out.
    ///
    /// A DaemonSet is taken to run on one node.
    pub async fn finish_rollout(&self, path: &str) -> Result<()> {
        self.write_status(path, |workload| {
            let generation = &workload["metadata"]["generation"];
            let replicas = &workload["spec"]["replicas"];
            let mut status = json!({"observedGeneration": generation});
            let mut set = |fields: &[&str], value: &Value| {
                fields
                    .iter()
                    .for_each(|field| status[field] = value.clone());
            };
            const COUNTS: &[&str] = &[
                "replicas",
                "updatedReplicas",
                "readyReplicas",
                "availableReplicas",
            ];
            match text(&workload["kind"]) {
                "Deployment" => {
                    set(COUNTS, replicas);
                    let available = condition("Available", true, "MinimumReplicasAvailable");
                    let progressing = condition("Progressing", true, "NewReplicaSetAvailable");
                    set(&["conditions"], &json!([available, progressing]));
                }
                "StatefulSet" => {
                    set(COUNTS, replicas);
                    set(&["currentReplicas"], replicas);
                    set(
                        &["currentRevision", "updateRevision"],
                        &json!(format!("r{generation}")),
                    );
                }
                "DaemonSet" => {
                    set(
                        &["desiredNumberScheduled", "currentNumberScheduled"],
                        &json!(1),
                    );
                    set(
                        &["updatedNumberScheduled", "numberReady", "numberAvailable"],
                        &json!(1),
                    );
                }
                kind => {
                    return Err(Error::new(format!(
                        "{path} is a {kind}, which has no rollout"
                    )));
                }
            }
            Ok(status)
        })
        .await
    }

    async fn write_status(
        &self,
        path: &str,
        status: impl FnOnce(&Value) -> Result<Value>,
    ) -> Result<()> {
        let rest = self.rest()?;
        let status = status(&rest.get(path).await?)?;
        rest.merge(&format!("{path}/status"), &json!({"status": status}))
            .await
            .map(drop)
    }
}

fn condition(kind: &str, holds: bool, reason: &str) -> Value {
    let status = if holds { "True" } else { "False" };
    json!({"type": kind, "status": status, "reason": reason, "lastTransitionTime": now()})
}

fn now() -> String {
    format!("{:.0}", jiff::Timestamp::now())
}
