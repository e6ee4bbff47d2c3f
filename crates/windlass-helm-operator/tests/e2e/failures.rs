//! Failed installs and upgrades: bounded, explained, and harmless to what works.

use serde_json::{Value, json};
use windlass_testenv::{Fault, Match};

use crate::{objects::*, world::World};

fn runs_of(world: &World, command: &str) -> usize {
    world
        .helm_runs()
        .iter()
        .filter(|run| *run == command)
        .count()
}

#[tokio::test]
async fn a_refused_upgrade_writes_nothing_and_is_not_retried_at_each_event() {
    let world = World::new().await;
    let _operator = world.start(&["--reconcile-period=100ms"]).await;
    world.deploy(json!({})).await;
    let before = world.get("configmaps", "web").await;
    let bad =
        json!({"replicas": -1, "data": {"greeting": "new"}, "objects": [config_map("added")]});
    world.apply("web", json!({"spec": bad})).await;
    let failed = world.reason("web", "ReleaseFailed", "UpgradeError").await;
    assert!(
        message(&failed, "ReleaseFailed").contains("spec.replicas: Invalid value: -1"),
        "{failed}"
    );
    assert_eq!(condition(&failed, "Ready")["reason"], "UpdateFailed");
    assert_eq!(world.get("configmaps", "web").await, before);
    assert_eq!(world.get("configmaps", "added").await, Value::Null);

    // Repairs go on meanwhile.
    world.delete("configmaps", "web").await;
    world.exists(&world.path("configmaps", "web")).await;
    assert_eq!(world.get("apps", "web").await["status"], failed["status"]);
    assert_eq!(world.history("web").await, ["deployed"]);

    let fixed = world.deploy(json!({"replicas": 2})).await;
    assert_eq!(
        (revision(&fixed), condition(&fixed, "ReleaseFailed")),
        (&json!(2), &Value::Null)
    );
}

#[tokio::test]
async fn an_upgrade_that_fails_late_is_rolled_back_with_its_hooks_and_has_pruned_nothing() {
    let world = World::new().await;
    let _operator = world.start(&[]).await;
    let undone = annotated(config_map("undone"), "helm.sh/hook", "post-rollback");
    let first = json!({"objects": [claim("data"), undone]});
    world.deploy(first.clone()).await;
    let volume = world.get("persistentvolumeclaims", "data").await;
    let objects = [config_map("added"), refused_hook("post-upgrade")];
    world
        .apply(
            "web",
            json!({"spec": {"image": "web:2", "objects": objects}}),
        )
        .await;
    let failed = world.reason("web", "ReleaseFailed", "UpgradeError").await;
    assert!(
        message(&failed, "ReleaseFailed").starts_with("post-upgrade hook Service"),
        "{failed}"
    );
    assert_eq!(
        world.history("web").await,
        ["superseded", "failed", "deployed"]
    );
    assert_eq!(image(&world.get("deployments", "web").await), "web:1");
    world.gone(&world.path("configmaps", "added")).await;
    assert!(world.get("configmaps", "undone").await.is_object());
    assert_eq!(
        uid(&world.get("persistentvolumeclaims", "data").await),
        uid(&volume)
    );
    assert_eq!(revision(&world.deploy(first).await), 3);
}

#[tokio::test]
async fn the_dry_run_passes_what_needs_a_namespace_of_the_same_upgrade() {
    let world = World::new().await;
    let _operator = world.start(&[]).await;
    world.deploy(json!({})).await;
    let name = format!("{}-new", world.namespace);
    let objects = [
        object("v1", "Namespace", &name, json!({})),
        in_namespace(config_map("far"), &name),
    ];
    assert_eq!(
        revision(&world.deploy(json!({"objects": objects})).await),
        2
    );
}

#[tokio::test]
async fn a_policy_that_came_after_an_unchanged_object_fails_nothing() {
    let world = World::new().await;
    let operator = world.start(&[]).await;
    // The server respells this size, so only a dry run could show that it has not drifted.
    let mut volume = claim("data");
    volume["spec"]["resources"]["requests"]["storage"] = "1024Mi".into();
    world.deploy(json!({"objects": [volume]})).await;
    operator.stop().await;
    world.proxy.add(
        Match::any()
            .verb("patch")
            .resource("persistentvolumeclaims"),
        Fault::fail(403),
    );
    let _operator = world.start(&[]).await;
    let upgraded = world
        .deploy(json!({"data": {"greeting": "new"}, "objects": [volume, cluster_role(&world.namespace)]}))
        .await;
    assert_eq!(revision(&upgraded), 2);
}

#[tokio::test]
async fn a_rollback_replaces_objects_only_on_request() {
    let world = World::new().await;
    let _operator = world.start(&[]).await;
    world.deploy(json!({})).await;
    world
        .patch("configmaps", "web", json!({"data": {"extra": "by hand"}}))
        .await;
    for (replicas, force, extra) in [
        (2, Value::Null, json!("by hand")),
        (3, json!("true"), Value::Null),
    ] {
        let metadata =
            json!({"annotations": {"helm.sdk.operatorframework.io/rollback-force": force}});
        world
            .patch(
                "apps",
                "web",
                json!({"metadata": metadata, "spec": {"replicas": replicas, "objects": [refused_hook("post-upgrade")]}}),
            )
            .await;
        world.reason("web", "ReleaseFailed", "UpgradeError").await;
        assert_eq!(world.get("configmaps", "web").await["data"]["extra"], extra);
    }
}

#[tokio::test]
async fn a_failed_install_is_installed_again_and_what_it_no_longer_needs_goes() {
    let world = World::new().await;
    let _operator = world.start(&["--max-history=2"]).await;
    let role = cluster_role_path(&world.namespace);
    for replicas in [-1, -2, -3] {
        let spec = json!({"replicas": replicas, "objects": [cluster_role(&world.namespace)]});
        world.apply("web", json!({"spec": spec})).await;
        world.reason("web", "ReleaseFailed", "InstallError").await;
    }
    assert_eq!(world.history("web").await, ["failed", "failed"]);
    world.exists(&role).await;

    let app = world.deploy(json!({})).await;
    assert_eq!(condition(&app, "Deployed")["reason"], "InstallSuccessful");
    assert_eq!(world.at(&role).await, Value::Null);
    assert_eq!(runs_of(&world, "upgrade") + runs_of(&world, "uninstall"), 0);
}

#[tokio::test]
async fn a_live_release_with_no_deployed_record_keeps_its_volume() {
    let world = World::new().await;
    let operator = world.start(&[]).await;
    world.deploy(json!({"objects": [claim("data")]})).await;
    let volume = world.get("persistentvolumeclaims", "data").await;
    operator.stop().await;
    world
        .patch(
            "secrets",
            "sh.helm.release.v1.web.v1",
            json!({"metadata": {"labels": {"status": "pending-install"}}}),
        )
        .await;

    world
        .apply(
            "web",
            json!({"spec": {"replicas": -1, "objects": [claim("data")]}}),
        )
        .await;
    let _operator = world.start(&[]).await;
    let app = world.reason("web", "ReleaseFailed", "InstallError").await;
    assert_eq!(condition(&app, "Deployed"), &Value::Null);
    world
        .apply("web", json!({"spec": {"objects": [claim("data")]}}))
        .await;
    world.ready("web").await;
    assert_eq!(
        uid(&world.get("persistentvolumeclaims", "data").await),
        uid(&volume)
    );
}

#[tokio::test]
async fn a_release_that_cannot_be_read_is_not_taken_for_absent() {
    let world = World::new().await;
    let operator = world.start(&[]).await;
    world.deploy(json!({})).await;
    operator.stop().await;
    let outage = world
        .proxy
        .add(Match::any().resource("secrets"), Fault::fail(500));
    let _operator = world.start(&[]).await;
    let app = world
        .reason("web", "Irreconcilable", "ReconcileError")
        .await;
    assert!(message(&app, "Irreconcilable").contains("history"));
    outage.remove();
    assert_eq!(
        condition(&world.ready("web").await, "Irreconcilable"),
        &Value::Null
    );
    assert_eq!(world.helm_runs().len(), 1);
}
