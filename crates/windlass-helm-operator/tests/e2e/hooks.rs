//! Hooks: in order, once each, and never cut short.

use serde_json::{Value, json};
use windlass_testenv::{JobOutcome, Match, schemaless_crd};

use crate::{objects::*, world::World};

const HOOK: &str = "helm.sh/hook";
const POLICY: &str = "helm.sh/hook-delete-policy";

#[tokio::test]
async fn waiting_for_a_hook_holds_no_worker_and_survives_a_restart() {
    let world = World::new().await;
    let flags = ["--max-concurrent-reconciles=1", "--max-helm-processes=1"];
    let operator = world.start(&flags).await;
    let account = annotated(
        object("v1", "ServiceAccount", "first", json!({})),
        HOOK,
        "pre-install",
    );
    let account = annotated(
        annotated(account, "helm.sh/hook-weight", "-1"),
        POLICY,
        "hook-succeeded",
    );
    let job = annotated(hook("a-job", "pre-install"), POLICY, "hook-succeeded");
    world
        .apply(
            "slow",
            json!({"spec": {"objects": [job, account, hook("last", "post-install")]}}),
        )
        .await;
    let waiting = world.reason("slow", "Ready", "Updating").await;
    assert!(
        message(&waiting, "Ready").starts_with("pre-install hook Job"),
        "{waiting}"
    );
    assert!(world.get("serviceaccounts", "first").await.is_object());
    world.deploy(json!({})).await;
    assert_eq!(world.get("deployments", "slow").await, Value::Null);

    operator.process.kill().unwrap();
    world.finish("a-job", JobOutcome::Complete).await;
    let _operator = world.start(&flags).await;
    world.finish("last", JobOutcome::Complete).await;
    assert_eq!(revision(&world.ready("slow").await), 1);
    assert_eq!(world.get("serviceaccounts", "first").await, Value::Null);
    assert_eq!(world.get("jobs", "a-job").await, Value::Null);
    assert!(world.get("jobs", "last").await.is_object());
    assert_eq!(world.helm_runs().len(), 2);
}

#[tokio::test]
async fn a_job_that_timed_out_is_waited_for_again_and_not_replaced() {
    let world = World::new().await;
    let _operator = world.start(&["--helm-timeout=3s"]).await;
    world.deploy(json!({})).await;
    let job = annotated(
        hook("migrate", "pre-upgrade"),
        POLICY,
        "before-hook-creation,hook-failed",
    );
    world
        .apply("web", json!({"spec": {"objects": [job]}}))
        .await;
    let job = world.exists(&world.path("jobs", "migrate")).await;
    let app = world.reason("web", "ReleaseFailed", "UpgradeError").await;
    let cause = message(&app, "ReleaseFailed");
    assert!(
        cause.contains("timed out") && cause.contains("migrate"),
        "{cause}"
    );
    world.finish("migrate", JobOutcome::Complete).await;
    world.ready("web").await;
    assert_eq!(uid(&world.get("jobs", "migrate").await), uid(&job));
}

#[tokio::test]
async fn a_changed_input_replaces_a_job_only_if_it_never_started_or_has_ended() {
    let world = World::new().await;
    let _operator = world.start(&[]).await;
    let path = world.path("jobs", "migrate");
    let change = async |replicas: i32| {
        let spec = json!({"replicas": replicas, "objects": [hook("migrate", "pre-install")]});
        world.apply("web", json!({"spec": spec})).await;
        world.reason("web", "Ready", "Updating").await;
        world.exists(&path).await
    };
    let (never_started, running) = (change(1).await, change(2).await);
    assert_ne!(uid(&running), uid(&never_started));
    let status = json!({"startTime": "2026-01-01T00:00:00Z", "active": 1, "ready": 1});
    world
        .patch("jobs", "migrate/status", json!({"status": status}))
        .await;
    assert_eq!(uid(&change(3).await), uid(&running));

    world.finish("migrate", JobOutcome::Complete).await;
    world
        .until(&path, |job| job.is_object() && uid(job) != uid(&running))
        .await;
    world.finish("migrate", JobOutcome::Failed).await;
    world.reason("web", "ReleaseFailed", "InstallError").await;
}

#[tokio::test]
async fn a_hook_outlives_upgrades_and_its_namespace_the_release() {
    let world = World::new().await;
    let _operator = world.start(&[]).await;
    let name = format!("{}-data", world.namespace);
    let namespace = annotated(
        object("v1", "Namespace", &name, json!({})),
        HOOK,
        "pre-install,pre-upgrade",
    );
    let mut unnamed = annotated(config_map(""), HOOK, "post-install");
    unnamed["metadata"]["generateName"] = "step-".into();
    let objects = json!([
        namespace,
        annotated(claim("data"), HOOK, "pre-install"),
        unnamed
    ]);
    world.deploy(json!({"objects": objects})).await;
    assert!(
        world
            .get("configmaps", "")
            .await
            .to_string()
            .contains(r#""name":"step-"#)
    );
    world.deploy(json!({"objects": [namespace]})).await;
    assert!(world.proxy.requests(Match::any().verb("delete")).is_empty());

    world.remove("web").await;
    world
        .gone(&world.path("persistentvolumeclaims", "data"))
        .await;
    let stays = world.at(&format!("/api/v1/namespaces/{name}")).await;
    assert_eq!(stays["status"]["phase"], "Active");
    world.deploy(json!({"objects": [namespace]})).await;
}

#[tokio::test]
async fn a_hook_of_a_kind_that_the_chart_defines_runs_at_the_first_try() {
    let world = World::new().await;
    let _operator = world.start(&[]).await;
    let group = format!("{}.example.com", world.namespace);
    let used = |kind, event| {
        annotated(
            object(&format!("{group}/v1"), kind, "one", json!({})),
            HOOK,
            event,
        )
    };
    let as_hook = annotated(schemaless_crd(&group, "Gadget"), HOOK, "pre-install");
    let objects = [
        annotated(as_hook, "helm.sh/hook-weight", "-1"),
        used("Gadget", "pre-install"),
        schemaless_crd(&group, "Widget"),
        used("Widget", "pre-install"),
        schemaless_crd(&group, "Gizmo"),
        used("Gizmo", "post-install"),
    ];
    assert_eq!(
        revision(&world.deploy(json!({"objects": objects})).await),
        1
    );
    for plural in ["gadgets", "widgets", "gizmos"] {
        let path = format!(
            "/apis/{group}/v1/namespaces/{}/{plural}/one",
            world.namespace
        );
        assert!(world.at(&path).await.is_object(), "{plural}");
    }
}

#[tokio::test]
async fn a_hook_that_plain_helm_made_is_ours_and_a_persons_object_is_not() {
    let world = World::new().await;
    let earlier = annotated(config_map("earlier"), HOOK, "pre-install,pre-upgrade");
    world.write("values.json", json!({"objects": [earlier]}).to_string());
    world
        .helm(&["install", "web", "chart", "--values=values.json"])
        .await;
    let before = world.get("configmaps", "earlier").await;
    let persons = world
        .plane
        .apply(&in_namespace(config_map("mine"), &world.namespace))
        .await
        .unwrap();

    let _operator = world.start(&[]).await;
    let objects = [earlier, annotated(config_map("mine"), HOOK, "pre-upgrade")];
    let metadata = json!({"annotations": {"windlass.dev/adopt-release": "true"}});
    world
        .apply(
            "web",
            json!({"metadata": metadata, "spec": {"objects": objects}}),
        )
        .await;
    let app = world.reason("web", "ReleaseFailed", "UpgradeError").await;
    assert!(message(&app, "ReleaseFailed").contains("/mine"), "{app}");
    assert_ne!(uid(&world.get("configmaps", "earlier").await), uid(&before));
    world.remove("web").await;
    assert_eq!(world.get("configmaps", "mine").await, persons);
}

#[tokio::test]
async fn a_resource_sets_its_own_timeout() {
    let world = World::new().await;
    let _operator = world.start(&["--helm-timeout=1h"]).await;
    let metadata = json!({"annotations": {"windlass.dev/timeout": "1s"}});
    world
        .apply(
            "web",
            json!({"metadata": metadata, "spec": {"objects": [hook("slow", "pre-install")]}}),
        )
        .await;
    let app = world.reason("web", "ReleaseFailed", "InstallError").await;
    assert!(message(&app, "ReleaseFailed").starts_with("timed out after 1s"));
    world.annotate("web", "windlass.dev/timeout", "soon").await;
    let app = world.reason("web", "Ready", "InvalidInput").await;
    assert!(message(&app, "Ready").contains("windlass.dev/timeout"));
}
