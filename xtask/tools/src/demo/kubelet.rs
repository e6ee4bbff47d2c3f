//! No Pod runs on this control plane, so a chart's hooks would never end. This ends them.

use std::time::Duration;

use serde_json::Value;
use windlass_testenv::{Access, Error, JobOutcome, PodState};

pub(crate) async fn finish_hooks(cluster: Access) {
    loop {
        // A hook can vanish between the list and the write. Whatever is left, the next pass sees.
        let _ = pass(&cluster).await;
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
}

async fn pass(cluster: &Access) -> Result<(), Error> {
    let jobs = cluster.get("/apis/batch/v1/jobs").await?;
    for (namespace, name) in hooks(&jobs, |status| status["completionTime"].is_null()) {
        cluster
            .finish_job(namespace, name, JobOutcome::Complete)
            .await?;
        println!("   (marked the hook Job {name} complete, since nothing runs Pods here)");
    }
    let pods = cluster.get("/api/v1/pods").await?;
    for (namespace, name) in hooks(&pods, |status| status["phase"] == "Pending") {
        cluster
            .set_pod_state(namespace, name, PodState::Succeeded)
            .await?;
        println!("   (marked the hook Pod {name} succeeded, since nothing runs Pods here)");
    }
    Ok(())
}

fn hooks(list: &Option<Value>, is_waiting: fn(&Value) -> bool) -> Vec<(&str, &str)> {
    let items = list
        .iter()
        .filter_map(|list| list["items"].as_array())
        .flatten();
    items
        .filter(|item| is_waiting(&item["status"]))
        .map(|item| &item["metadata"])
        .filter(|metadata| metadata["annotations"]["helm.sh/hook"].is_string())
        .filter_map(|metadata| {
            metadata["namespace"]
                .as_str()
                .zip(metadata["name"].as_str())
        })
        .collect()
}
