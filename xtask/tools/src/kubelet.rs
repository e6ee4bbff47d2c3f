//! No Pod runs on this control plane, so hooks would never end and protected claims never go.
//! This ends both.

use std::{collections::HashSet, time::Duration};

use serde_json::{Value, json};
use windlass_testenv::{Access, Error, JobOutcome, PodState};

use crate::{items, text};

pub(crate) async fn finish_hooks(cluster: Access, on_hook: impl Fn(Value)) {
    let mut seen = HashSet::new();
    loop {
        for (kind, path) in [("Job", "/apis/batch/v1/jobs"), ("Pod", "/api/v1/pods")] {
            // A request can fail, and a hook can vanish. Whatever is left, the next pass sees.
            let list = cluster.get(path).await.ok().flatten().unwrap_or_default();
            for hook in items(&list["items"]).filter(|it| is_waiting_hook(kind, it)) {
                let [namespace, name, uid] =
                    ["namespace", "name", "uid"].map(|field| text(&hook["metadata"][field]));
                if seen.insert(uid.to_owned()) {
                    let mut hook = hook.clone();
                    hook["kind"] = kind.into();
                    on_hook(hook);
                }
                let _ = match kind {
                    "Job" => (cluster.finish_job(namespace, name, JobOutcome::Complete)).await,
                    _ => (cluster.set_pod_state(namespace, name, PodState::Succeeded)).await,
                };
            }
        }
        let _ = release_claims(&cluster).await;
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
}

fn is_waiting_hook(kind: &str, object: &Value) -> bool {
    let is_waiting = match kind {
        "Job" => object["status"]["completionTime"].is_null(),
        _ => object["status"]["phase"] == "Pending",
    };
    is_waiting && object["metadata"]["annotations"]["helm.sh/hook"].is_string()
}

/// Some charts set the finalizer that a cluster removes once no Pod uses the claim.
async fn release_claims(cluster: &Access) -> Result<(), Error> {
    let claims = cluster.get("/api/v1/persistentvolumeclaims").await?;
    for claim in items(&claims.unwrap_or_default()["items"]) {
        let metadata = &claim["metadata"];
        if metadata["deletionTimestamp"].is_string()
            && metadata["finalizers"] == json!(["kubernetes.io/pvc-protection"])
        {
            let [namespace, name] = ["namespace", "name"].map(|field| text(&metadata[field]));
            let path = format!("/api/v1/namespaces/{namespace}/persistentvolumeclaims/{name}");
            cluster
                .patch(&path, json!({"metadata": {"finalizers": null}}))
                .await?;
        }
    }
    Ok(())
}
