//! No Pod runs on this control plane, so hooks would never end and protected claims never go.
//! This ends both.

use std::{collections::HashSet, time::Duration};

use anyhow::Result;
use futures::{AsyncBufReadExt, TryStreamExt, stream::select_all};
use serde_json::{Value, json};
use windlass_testenv::{Access, JobOutcome, PodState};

use crate::text;

const WATCHED: [&str; 3] = [
    "/apis/batch/v1/jobs",
    "/api/v1/pods",
    "/api/v1/persistentvolumeclaims",
];

pub(crate) async fn finish_hooks(cluster: Access, mut on_hook: impl FnMut(Value)) {
    let mut seen = HashSet::new();
    let mut on_new_hook = |hook: &Value| {
        if seen.insert(hook["metadata"]["uid"].clone()) {
            on_hook(hook.clone());
        }
    };
    loop {
        // A request can fail, and a hook can vanish. New watches begin with all that is left.
        let _ = watch(&cluster, &mut on_new_hook).await;
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

async fn watch(cluster: &Access, on_hook: &mut impl FnMut(&Value)) -> Result<()> {
    let (client, mut watches) = (cluster.client(), Vec::new());
    for path in WATCHED {
        let request = http::Request::get(format!("{path}?watch=true")).body(Vec::new())?;
        watches.push(Box::pin(client.request_stream(request).await?.lines()));
    }
    let mut lines = select_all(watches);
    while let Some(line) = lines.try_next().await? {
        let event: Value = serde_json::from_str(&line)?;
        let (metadata, status) = (&event["object"]["metadata"], &event["object"]["status"]);
        let [namespace, name] = ["namespace", "name"].map(|field| text(&metadata[field]));
        let is_hook = metadata["annotations"]["helm.sh/hook"].is_string();
        match (text(&event["type"]), text(&event["object"]["kind"])) {
            ("ERROR", _) => break,
            ("DELETED", _) => {}
            (_, "Job") if is_hook && status["completionTime"].is_null() => {
                on_hook(&event["object"]);
                cluster
                    .finish_job(namespace, name, JobOutcome::Complete)
                    .await?;
            }
            (_, "Pod") if is_hook && status["phase"] == "Pending" => {
                on_hook(&event["object"]);
                cluster
                    .set_pod_state(namespace, name, PodState::Succeeded)
                    .await?;
            }
            // Some charts set the finalizer that a cluster removes once no Pod uses the claim.
            _ if metadata["deletionTimestamp"].is_string()
                && metadata["finalizers"] == json!(["kubernetes.io/pvc-protection"]) =>
            {
                let path = format!("/api/v1/namespaces/{namespace}/persistentvolumeclaims/{name}");
                cluster
                    .patch(&path, json!({"metadata": {"finalizers": null}}))
                    .await?;
            }
            _ => {}
        }
    }
    Ok(())
}
