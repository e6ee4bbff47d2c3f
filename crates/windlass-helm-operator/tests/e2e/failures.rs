//! Failed installs and upgrades: bounded, explained, and harmless to what works.

use std::time::Duration;

use serde_json::{Value, json};
use windlass_testenv::{Fault, JobOutcome, Match, eventually};

use crate::{objects::*, world::World};

fn runs_of(world: &World, command: &str) -> usize {
    world
        .helm_runs()
        .iter()
        .filter(|(run, _)| run == command)
        .count()
}

#[tokio::test]
async fn a_refused_upgrade_is_rolled_back_once_and_retried_with_backoff() {
    let world = World::new().await;
    let _operator = world.start(&["--reconcile-period=100ms"]).await;
    world.deploy(json!({})).await;
    let bad =
        json!({"replicas": -1, "data": {"greeting": "new"}, "objects": [config_map("added")]});
    world.apply("web", json!({"spec": bad})).await;
    let failed = world.reason("web", "ReleaseFailed", "UpgradeError").await;
    assert!(
        message(&failed, "ReleaseFailed").contains("spec.replicas: Invalid value: -1"),
        "{failed}"
    );
    assert_eq!(condition(&failed, "Ready")["reason"], "UpdateFailed");
    assert_eq!(
        world.get("configmaps", "web").await["data"]["greeting"],
        "hello"
    );
    assert_eq!(world.get("configmaps", "added").await, Value::Null);

    // Repairs go on meanwhile, and neither they nor the period end the wait.
    world.delete("configmaps", "web").await;
    world.exists(&world.path("configmaps", "web")).await;
    let events = || world.proxy.requests(Match::writes().resource("events"));
    let rehearsals = || {
        world.proxy.requests(
            Match::any()
                .resource("deployments")
                .when(|it| it.is_dry_run() && it.json()["spec"]["replicas"] == -1),
        )
    };
    eventually("two retries", || async { rehearsals().len() >= 2 }).await;
    let tries = [events()[1].at, rehearsals()[0].at, rehearsals()[1].at];
    assert!(
        tries[1] - tries[0] >= Duration::from_secs(5)
            && tries[2] - tries[1] >= Duration::from_secs(10)
    );
    assert_eq!(world.get("apps", "web").await["status"], failed["status"]);
    assert_eq!(
        world.history("web").await,
        ["superseded", "failed", "deployed"]
    );
    assert_eq!(runs_of(&world, "rollback"), 1);

    let fixed = world.deploy(json!({"replicas": 2})).await;
    assert_eq!(
        (revision(&fixed), condition(&fixed, "ReleaseFailed")),
        (&json!(4), &Value::Null)
    );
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
        (-1, Value::Null, json!("by hand")),
        (-2, json!("true"), Value::Null),
    ] {
        let metadata =
            json!({"annotations": {"helm.sdk.operatorframework.io/rollback-force": force}});
        world
            .patch(
                "apps",
                "web",
                json!({"metadata": metadata, "spec": {"replicas": replicas}}),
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
    let spec =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    world.deploy(json!({"objects": [object("v1", "PersistentVolumeClaim", "data", json!({"spec": spec}))]})).await;
    let volume = world.get("persistentvolumeclaims", "data").await;
    operator.stop().await;
    world
        .patch(
            "secrets",
            "sh.helm.release.v1.web.v1",
            json!({"metadata": {"labels": {"status": "pending-install"}}}),
        )
        .await;

    world.proxy.add(
        Match::writes().resource("deployments").nth(1),
        Fault::fail(403),
    );
    let _operator = world.start(&[]).await;
    let app = world.reason("web", "ReleaseFailed", "InstallError").await;
    assert_eq!(condition(&app, "Deployed"), &Value::Null);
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

#[tokio::test]
async fn a_hook_that_never_ends_times_out_and_later_recovers() {
    let world = World::new().await;
    let _operator = world.start(&["--helm-timeout=3s", "--max-history=3"]).await;
    world.deploy(json!({})).await;
    world
        .apply(
            "web",
            json!({"spec": {"objects": [hook("migrate", "pre-upgrade")]}}),
        )
        .await;
    let app = world.reason("web", "ReleaseFailed", "UpgradeError").await;
    let cause = message(&app, "ReleaseFailed");
    assert!(
        cause.contains("timed out") && cause.contains("migrate"),
        "{cause}"
    );

    // Each try makes the Job anew.
    eventually("the upgrade", || async {
        let _ = world
            .plane
            .finish_job(&world.namespace, "migrate", JobOutcome::Complete)
            .await;
        condition(&world.get("apps", "web").await, "Ready")["status"] == "True"
    })
    .await;
    assert_eq!(world.history("web").await.len(), 3);
    assert_eq!(items(&world.get("jobs", "").await["items"]).len(), 1);
}

#[tokio::test]
async fn a_slow_release_takes_a_helm_process_but_holds_up_no_repair() {
    let world = World::new().await;
    let operator = world
        .start(&["--max-concurrent-reconciles=1", "--max-helm-processes=1"])
        .await;
    world.deploy(json!({})).await;
    world
        .apply(
            "slow",
            json!({"spec": {"objects": [hook("slow", "pre-install")]}}),
        )
        .await;
    world.exists(&world.path("jobs", "slow")).await;
    world.apply("queued", json!({})).await;
    world
        .until(&world.path("apps", "queued"), |app| {
            app["metadata"]["finalizers"].is_array()
        })
        .await;

    world.delete("deployments", "web").await;
    world.exists(&world.path("deployments", "web")).await;
    world.poke(&operator, "web").await;
    assert_eq!(world.helm_runs().len(), 2);

    world
        .plane
        .finish_job(&world.namespace, "slow", JobOutcome::Complete)
        .await
        .unwrap();
    world.ready("slow").await;
    world.ready("queued").await;
}
