//! What is repaired, what is left alone, and by whom.

use serde_json::{Value, json};
use windlass_testenv::{JobOutcome, Match};

use crate::{
    objects::*,
    world::{Operator, World},
};

const INTERVAL: &str = "cnrm.cloud.google.com/reconcile-interval-in-seconds";

async fn edit_greeting(world: &World) {
    world
        .patch("configmaps", "web", json!({"data": {"greeting": "edited"}}))
        .await;
}

async fn greeting(world: &World) -> Value {
    world.get("configmaps", "web").await["data"]["greeting"].take()
}

async fn greeting_returns(world: &World) {
    world
        .until(&world.path("configmaps", "web"), |map| {
            map["data"]["greeting"] == "hello"
        })
        .await;
}

#[tokio::test]
async fn an_edit_is_undone_without_helm_and_other_fields_stay() {
    let world = World::new().await;
    let _operator = world.start(&[]).await;
    world.deploy(json!({})).await;
    // Without its label, an object drops out of the watch.
    let edit =
        json!({"metadata": {"labels": null}, "data": {"greeting": "edited", "extra": "stays"}});
    world.patch("configmaps", "web", edit).await;
    greeting_returns(&world).await;
    let map = world.get("configmaps", "web").await;
    assert_eq!(map["data"]["extra"], "stays");
    assert_eq!(
        map["metadata"]["labels"]["helm.sdk.operatorframework.io/chart"],
        "web"
    );
    assert_eq!(world.helm_runs().len(), 1);
    let repair = world
        .proxy
        .requests(Match::writes().resource("configmaps"))
        .pop()
        .unwrap();
    assert_eq!(repair.parameter("fieldManager").unwrap(), "helm");
    assert!(repair.json()["metadata"]["resourceVersion"].is_string());
}

#[tokio::test]
async fn at_interval_zero_drift_stays_until_the_interval_is_raised() {
    let world = World::new().await;
    let operator = world.start(&[]).await;
    world
        .apply("web", json!({"metadata": {"annotations": {INTERVAL: "0"}}}))
        .await;
    world.ready("web").await;
    edit_greeting(&world).await;
    world.poke(&operator, "web").await;
    assert_eq!(greeting(&world).await, "edited");
    world.annotate("web", INTERVAL, "600").await;
    greeting_returns(&world).await;
}

#[tokio::test]
async fn a_pause_holds_repairs_and_upgrades() {
    let world = World::new().await;
    let operator = world.start(&[]).await;
    world.deploy(json!({})).await;
    world.annotate("web", "windlass.dev/paused", "true").await;
    world.reason("web", "Paused", "ObjectPaused").await;
    edit_greeting(&world).await;
    world
        .apply("web", json!({"spec": {"image": "web:2"}}))
        .await;
    world.poke(&operator, "web").await;
    assert_eq!(greeting(&world).await, "edited");
    assert_eq!(world.history("web").await, ["deployed"]);

    world
        .annotate("web", "windlass.dev/paused", Value::Null)
        .await;
    let app = world.ready("web").await;
    assert_eq!(
        (revision(&app), condition(&app, "Paused")),
        (&json!(2), &Value::Null)
    );
    assert_eq!(greeting(&world).await, "hello");
}

#[tokio::test]
async fn drift_can_be_reported_and_left() {
    let world = World::new().await;
    let _operator = world.start(&[]).await;
    world
        .apply(
            "web",
            json!({"metadata": {"annotations": {"windlass.dev/drift-policy": "report"}}}),
        )
        .await;
    world.ready("web").await;
    edit_greeting(&world).await;
    let app = world.reason("web", "Drifted", "DriftDetected").await;
    assert!(message(&app, "Drifted").contains("greeting"));
    assert_eq!(greeting(&world).await, "edited");
    world
        .annotate("web", "windlass.dev/drift-policy", "repair")
        .await;
    greeting_returns(&world).await;
}

async fn check_that_replicas_stay(world: &World) {
    let path = world.path("deployments", "web");
    world
        .plane
        .patch(&format!("{path}/scale"), json!({"spec": {"replicas": 5}}))
        .await
        .unwrap();
    world.patch("deployments", "web", set_image("edited")).await;
    let repaired = world.until(&path, |live| image(live) == "web:1").await;
    assert_eq!(repaired["spec"]["replicas"], 5);

    world
        .apply("web", json!({"spec": {"minReadySeconds": -1}}))
        .await;
    world.reason("web", "ReleaseFailed", "UpgradeError").await;
    assert_eq!(world.at(&path).await["spec"]["replicas"], 5);

    world.deploy(json!({"image": "web:2"})).await;
    let upgraded = world.at(&path).await;
    assert_eq!(
        (image(&upgraded), &upgraded["spec"]["replicas"]),
        (&json!("web:2"), &json!(5))
    );
}

#[tokio::test]
async fn ignored_replicas_stay_through_a_repair_a_rollback_and_an_upgrade() {
    let world = World::new().await;
    world.watch(json!({"ignoreFields": ["Deployment:/spec/replicas"]}));
    let _operator = world.start(&[]).await;
    world.deploy(json!({})).await;
    check_that_replicas_stay(&world).await;
}

#[tokio::test]
async fn replicas_that_an_autoscaler_aims_at_stay() {
    let world = World::new().await;
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    let spec = json!({"spec": {"maxReplicas": 9, "scaleTargetRef": target}});
    let autoscaler = object("autoscaling/v2", "HorizontalPodAutoscaler", "web", spec);
    world
        .plane
        .apply(&in_namespace(autoscaler, &world.namespace))
        .await
        .unwrap();
    let _operator = world.start(&[]).await;
    world.deploy(json!({})).await;
    check_that_replicas_stay(&world).await;
}

#[tokio::test]
async fn operators_with_disjoint_selectors_leave_each_others_resources_alone() {
    let world = World::new().await;
    let select = |value| world.watch(json!({"selector": {"matchLabels": {"release": value}}}));
    select("a");
    let first = world.start(&[]).await;
    select("b");
    let _second = Operator::start(&mut world.command(world.plane)).await;
    let labelled = |value| json!({"metadata": {"labels": {"release": value}}});
    // The first operator watches the same kinds for this one.
    world.apply("other", labelled("a")).await;
    world.apply("web", labelled("a")).await;
    world.ready("other").await;
    world.ready("web").await;
    world.apply("web", labelled("b")).await;
    world.poke(&first, "other").await;
    world
        .apply(
            "web",
            json!({"metadata": labelled("b")["metadata"], "spec": {"replicas": 2}}),
        )
        .await;
    world.ready("web").await;

    world.proxy.clear_log();
    edit_greeting(&world).await;
    greeting_returns(&world).await;
    // Once it has repaired its own, it has seen the earlier event of the same watch.
    world.delete("configmaps", "other").await;
    world.exists(&world.path("configmaps", "other")).await;
    let writes = world
        .proxy
        .requests(Match::writes().when(|request| request.name.contains("web")));
    assert!(writes.is_empty(), "{writes:#?}");
}

#[tokio::test]
async fn without_dependent_watches_the_period_repairs() {
    let world = World::new().await;
    world.watch(json!({"watchDependentResources": false, "reconcilePeriod": "200ms"}));
    let _operator = world.start(&[]).await;
    world.deploy(json!({})).await;
    edit_greeting(&world).await;
    greeting_returns(&world).await;
    assert!(
        world
            .proxy
            .requests(Match::watches().resource("configmaps"))
            .is_empty()
    );
}

#[tokio::test]
async fn ready_can_follow_the_workloads() {
    let world = World::new().await;
    world.watch(json!({"trackReadiness": true}));
    let _operator = world.start(&[]).await;
    world.apply("web", json!({})).await;
    let app = world.reason("web", "Ready", "DependencyNotReady").await;
    assert!(message(&app, "Ready").contains("Deployment"));
    assert_eq!(condition(&app, "Deployed")["status"], "True");
    world
        .plane
        .finish_rollout(&world.path("deployments", "web"))
        .await
        .unwrap();
    world.ready("web").await;
}

#[tokio::test]
async fn an_expired_job_is_not_made_again_nor_is_a_missing_object_that_is_only_reported() {
    let world = World::new().await;
    let operator = world.start(&[]).await;
    let mut job = hook("once", "");
    job["metadata"]["annotations"].take();
    job["spec"]["ttlSecondsAfterFinished"] = 0.into();
    world.deploy(json!({"objects": [job]})).await;
    world.finish("once", JobOutcome::Complete).await;
    world.delete("jobs", "once").await;
    world.gone(&world.path("jobs", "once")).await;
    world.poke(&operator, "web").await;

    world
        .annotate("web", "windlass.dev/drift-policy", "report")
        .await;
    world.poke(&operator, "web").await;
    world.delete("deployments", "web").await;
    let is_reported = |app: &Value| message(app, "Drifted").contains("Deployment");
    world.until(&world.path("apps", "web"), is_reported).await;
    assert_eq!(world.get("deployments", "web").await, Value::Null);
    assert_eq!(world.get("jobs", "once").await, Value::Null);
}
