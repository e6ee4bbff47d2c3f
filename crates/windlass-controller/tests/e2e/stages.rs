use serde_json::{Value, json};

use super::{manifests::*, world::SimulatedWorld};

fn job(image: &str) -> Value {
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "main", "image": image}]});
    let spec = json!({"ttlSecondsAfterFinished": 0, "template": {"spec": pod}});
    json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "migrate"}, "spec": spec})
}

#[tokio::test(start_paused = true)]
async fn a_job_holds_back_later_stages_and_runs_once_though_it_expires_unseen() {
    let mut world = SimulatedWorld::with([plain("old")]).await;
    let stages = |image| json!({"stages": [[job(image)], [plain("service")]]});
    world.declare(stages("migrate:1")).await;
    assert!(
        world
            .condition("Ready", "Updating")
            .await
            .contains("has not completed")
    );
    assert_eq!(world.find("configmaps/service").await, None);
    world.get("configmaps/old").await;

    world.declare(stages("migrate:2")).await;
    world
        .until(
            "jobs/migrate",
            "/spec/template/spec/containers/0/image",
            "migrate:2",
        )
        .await;
    world.stop().await;
    world.cluster.make_ready("Job", "migrate").unwrap();
    world.delete("jobs/migrate").await;
    world.start();
    world.condition("Ready", "UpToDate").await;
    world.get("configmaps/service").await;
    assert_eq!(world.find("configmaps/old").await, None);
    world.until_gone("jobs/migrate").await;
    world.assert_quiet().await;
}
