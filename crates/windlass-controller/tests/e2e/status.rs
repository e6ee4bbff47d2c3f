use serde_json::{Value, json};
use windlass_actuation::{Condition, Severity};
use windlass_testenv::Match;

use super::{
    manifests::*,
    world::{World, condition},
};

#[tokio::test]
async fn readiness_of_children_rolls_up() {
    let mut world = World::new().await;
    let children = [
        deployment("web"),
        workload("DaemonSet", "agent", json!({})),
        plain("settings"),
    ];
    world
        .declare(json!({"children": children, "readiness": true}))
        .await;
    let message = world.condition("Ready", "Updating").await;
    assert!(
        message.contains("/web: ") && message.contains("/agent: "),
        "{message}"
    );
    for workload in ["deployments/web", "daemonsets/agent"] {
        world
            .plane
            .finish_rollout(&world.path(workload))
            .await
            .unwrap();
    }
    assert_eq!(
        world.condition("Ready", "UpToDate").await,
        "The resource is up to date"
    );
    assert_eq!(world.owner().await["status"]["observedGeneration"], 1);
    world.assert_quiet().await;
}

#[tokio::test]
async fn a_schema_that_prunes_the_status_causes_no_write_loop() {
    let mut world = World::idle().await;
    world.kind = "Strict";
    world.start();
    world
        .declare(json!({"children": [plain("settings")]}))
        .await;
    let kept = json!({"conditions": [{"type": "Ready", "status": "True"}]});
    world.until(&world.owner_path(), "/status", kept).await;
    world.assert_quiet().await;
}

#[tokio::test]
async fn an_owner_with_no_status_subresource_gets_children_and_no_status() {
    let mut world = World::idle().await;
    world.kind = "Flat";
    world.start();
    world
        .declare(json!({"children": [plain("settings")]}))
        .await;
    world
        .until("configmaps/settings", "/data/key", "desired")
        .await;
    world.assert_quiet().await;
    assert_eq!(world.owner().await["status"], Value::Null);
}

#[tokio::test]
async fn a_status_write_that_meets_a_conflict_keeps_what_the_other_wrote() {
    let world = World::idle().await;
    world.declare(json!({})).await;
    let subject = world.subject().await;
    let theirs = json!({"status": {"conditions": [{"type": "Theirs", "status": "True"}]}});
    world
        .patch(&format!("{}/status", world.owner_path()), theirs)
        .await;
    world.declare(json!({"changed": true})).await;
    subject.status().set_condition(Condition::up_to_date());
    assert!(subject.write_status().await.unwrap());
    assert!(!subject.write_status().await.unwrap());
    let owner = world.owner().await;
    assert!(condition(&owner, "Theirs").is_some() && condition(&owner, "Ready").is_some());
    assert_eq!(
        owner["status"]["observedGeneration"], 1,
        "the new spec has not been acted on"
    );
}

#[tokio::test]
async fn a_status_field_that_cannot_be_serialized_is_named() {
    let world = World::idle().await;
    world.declare(json!({})).await;
    let subject = world.subject().await;
    let keyed_by_pairs = std::collections::BTreeMap::from([((1, 2), 3)]);
    subject.status().set_field("grid", keyed_by_pairs);
    let error = subject.write_status().await.unwrap_err();
    assert_eq!(error.to_string(), "status.grid: key must be a string");
}

#[tokio::test]
async fn a_lasting_failure_is_written_once() {
    let world = World::new().await;
    world
        .declare(json!({"children": [plain("twin"), plain("twin")]}))
        .await;
    world.condition("Ready", "UpdateFailed").await;
    for _ in 0..3 {
        world.reconcile().await;
    }
    let writes: Vec<_> = world
        .proxy
        .writes()
        .into_iter()
        .map(|it| it.resource)
        .collect();
    assert_eq!(writes, ["bundles", "events"]);
}

#[tokio::test]
async fn events_are_counted_cut_and_limited() {
    let world = World::idle().await;
    world.declare(json!({})).await;
    let subject = world.subject().await;
    for _ in 0..3 {
        subject
            .event(Severity::Warning, "Repeated", "é".repeat(5000))
            .await;
    }
    let [repeated] = &world.events("Repeated").await[..] else {
        unreachable!()
    };
    assert_eq!(repeated["count"], 3);
    assert!(repeated["message"].as_str().unwrap().len() <= 1024);
    assert_eq!(
        repeated["involvedObject"]["uid"],
        world.owner().await["metadata"]["uid"]
    );

    world
        .delete(&format!(
            "events/{}",
            repeated["metadata"]["name"].as_str().unwrap()
        ))
        .await;
    world.proxy.clear_log();
    for number in 0..40 {
        subject
            .event(Severity::Normal, "Flood", number.to_string())
            .await;
    }
    assert_eq!(world.proxy.requests(Match::writes()).len(), 25);
    subject
        .event(Severity::Warning, "Late", "still heard")
        .await;
    assert_eq!(world.events("Late").await.len(), 1);
}

#[tokio::test]
async fn an_object_with_the_longest_name_gets_events() {
    let world = World::idle().await;
    let cache = windlass_cache::Cache::new(world.proxy.client());
    let writer = cache.writer("test");
    let role = cluster_role(&format!("{}:{}", world.namespace, "X".repeat(230)));
    let role = writer
        .write(windlass_cache::Write::create(role))
        .await
        .unwrap();
    let actuator = windlass_actuation::Actuator::new(
        &cache,
        "test",
        role.gvk().clone(),
        Default::default(),
        |_| {},
    );
    actuator
        .subject(writer, role)
        .event(Severity::Normal, "Seen", "note")
        .await;
    let [event] = &world.proxy.requests(Match::writes().resource("events"))[..] else {
        unreachable!()
    };
    assert_eq!(
        (event.code(), event.namespace.as_str()),
        (Some(201), "default")
    );
    assert!(event.json()["metadata"]["name"].as_str().unwrap().len() <= 253);
}

#[tokio::test]
async fn a_status_that_the_schema_refuses_leaves_ready_false() {
    let mut world = World::idle().await;
    world.kind = "Strict";
    world.start();
    world
        .declare(json!({"children": [], "count": "many"}))
        .await;
    world
        .until(&world.owner_path(), "/status/conditions/0/status", "False")
        .await;
    world.declare(json!({"children": [], "count": 3})).await;
    let owner = world.until(&world.owner_path(), "/status/count", 3).await;
    assert_eq!(owner["status"]["conditions"][0]["status"], "True");
}

#[tokio::test]
async fn the_servers_warning_about_a_child_becomes_one_event_of_its_owner() {
    let labels = json!({"app": "web"});
    let pod = json!({"nodeSelector": {"beta.kubernetes.io/os": "linux"}, "containers": [{"name": "web", "image": "web:1"}]});
    let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
    let child = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": spec});
    let mut world = World::with([child]).await;
    world.assert_no_write_across_restart().await;
    let [event] = &world.events("ServerWarning").await[..] else {
        panic!("not exactly one Event")
    };
    let message = event["message"].as_str().unwrap();
    assert!(
        message.starts_with("Deployment.apps") && message.contains("beta.kubernetes.io/os"),
        "{message}"
    );
    assert_eq!(event["involvedObject"]["name"], "owner");
    assert_eq!(event["count"], 1);
}
