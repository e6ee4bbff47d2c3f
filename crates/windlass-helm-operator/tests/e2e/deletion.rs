//! Deleting a custom resource, in all the ways that people do.

use serde_json::{Value, json};
use windlass_testenv::{Fault, JobOutcome, Match, eventually};

use crate::{
    objects::*,
    world::{FINALIZER, World},
};

#[tokio::test]
async fn kept_objects_outlive_their_resource() {
    let world = World::new().await;
    let _operator = world.start(&[]).await;
    // Helm leaves an object with any policy behind, but only `keep` means that.
    let other = annotated(config_map("other"), "helm.sh/resource-policy", "delete");
    let first = [
        kept(config_map("always")),
        config_map("later"),
        kept(config_map("dropped")),
    ];
    world
        .deploy(json!({"objects": [first[0], first[1], first[2], config_map("by-hand")]}))
        .await;
    let rescue = json!({"metadata": {"annotations": {"helm.sh/resource-policy": "keep"}}});
    world.patch("configmaps", "by-hand", rescue).await;
    world
        .deploy(json!({"objects": [first[0], kept(config_map("later")), other]}))
        .await;
    world.remove("web").await;
    world.collect_garbage().await;
    for name in ["always", "later", "dropped", "by-hand"] {
        let metadata = &world.get("configmaps", name).await["metadata"];
        assert_eq!(
            (&metadata["name"], &metadata["ownerReferences"]),
            (&json!(name), &Value::Null)
        );
    }
    assert_eq!(world.get("configmaps", "other").await, Value::Null);
}

#[tokio::test]
async fn a_deletion_in_the_middle_of_the_install_leaks_nothing() {
    let world = World::new().await;
    let hold = world
        .proxy
        .add(Match::writes().resource("deployments"), Fault::hold());
    let operator = world.start(&[]).await;
    world
        .apply(
            "web",
            json!({"spec": {"objects": [cluster_role(&world.namespace)]}}),
        )
        .await;
    hold.wait_for_hits(1).await.unwrap();
    let role = cluster_role_path(&world.namespace);
    world.exists(&role).await;
    operator.process.kill().unwrap();
    world.delete("apps", "web").await;
    hold.remove();

    let _operator = world.start(&[]).await;
    world.gone(&world.path("apps", "web")).await;
    assert_eq!(world.at(&role).await, Value::Null);
    assert_eq!(world.history("web").await, [""; 0]);
}

#[tokio::test]
async fn a_deleted_namespace_takes_the_records_first_and_still_nothing_leaks() {
    let world = World::new().await;
    let operator = world.start(&[]).await;
    world
        .deploy(json!({"objects": [cluster_role(&world.namespace)]}))
        .await;
    operator.stop().await;
    world
        .plane
        .delete(&format!("/api/v1/namespaces/{}", world.namespace))
        .await
        .unwrap();
    world
        .gone(&world.path("secrets", "sh.helm.release.v1.web.v1"))
        .await;

    let _operator = world.start(&[]).await;
    world.gone(&world.path("apps", "web")).await;
    assert_eq!(
        world.at(&cluster_role_path(&world.namespace)).await,
        Value::Null
    );
}

#[tokio::test]
async fn uninstall_runs_its_hook_and_can_wait_for_the_objects() {
    let world = World::new().await;
    let _operator = world.start(&[]).await;
    let role = annotated(
        cluster_role(&world.namespace),
        "helm.sh/hook",
        "pre-install",
    );
    world
        .deploy(json!({"objects": [hook("farewell", "pre-delete"), role]}))
        .await;
    world.exists(&cluster_role_path(&world.namespace)).await;
    world
        .patch(
            "apps",
            "web",
            json!({"metadata": {"finalizers": ["uninstall-helm-release"]}}),
        )
        .await;
    world
        .annotate(
            "web",
            "helm.sdk.operatorframework.io/uninstall-wait",
            "true",
        )
        .await;
    world
        .patch(
            "configmaps",
            "web",
            json!({"metadata": {"finalizers": ["example.com/hold"]}}),
        )
        .await;
    world.delete("apps", "web").await;
    world.exists(&world.path("jobs", "farewell")).await;
    world
        .plane
        .finish_job(&world.namespace, "farewell", JobOutcome::Complete)
        .await
        .unwrap();

    let app = world.reason("web", "Deployed", "UninstallSuccessful").await;
    assert_eq!(condition(&app, "Deployed")["status"], "False");
    assert_eq!(
        message(&app, "Deployed"),
        "Waiting until all resources are deleted."
    );
    assert_eq!(app["metadata"]["finalizers"], json!([FINALIZER]));
    world
        .patch(
            "configmaps",
            "web",
            json!({"metadata": {"finalizers": null}}),
        )
        .await;
    world.gone(&world.path("apps", "web")).await;
    assert_eq!(
        world.at(&cluster_role_path(&world.namespace)).await,
        Value::Null
    );
}

#[tokio::test]
async fn a_failed_uninstall_shows_and_is_tried_again() {
    let world = World::new().await;
    let _operator = world.start(&[]).await;
    world.deploy(json!({})).await;
    let denial = world.proxy.add(
        Match::any().verb("delete").resource("deployments"),
        Fault::fail(403),
    );
    world.delete("apps", "web").await;
    let app = world.reason("web", "ReleaseFailed", "UninstallError").await;
    assert_eq!(condition(&app, "Ready")["reason"], "DeleteFailed");
    assert!(
        message(&app, "ReleaseFailed").contains("Deployment"),
        "{app}"
    );
    denial.remove();
    world.gone(&world.path("apps", "web")).await;
}

#[tokio::test]
async fn an_abandoned_release_stays_and_is_adopted_only_on_request() {
    let world = World::new().await;
    let _operator = world.start(&[]).await;
    world
        .deploy(json!({"objects": [hook("check", "test")]}))
        .await;
    let deployment = world.get("deployments", "web").await;
    world
        .annotate("web", "cnrm.cloud.google.com/deletion-policy", "abandon")
        .await;
    world.remove("web").await;
    world.collect_garbage().await;
    assert_eq!(world.history("web").await, ["deployed"]);
    let manifest = world.helm(&["get", "all", "web"]).await;
    assert!(
        manifest.contains("kind: Deployment")
            && manifest.contains("kind: Job")
            && !manifest.contains("controller: true"),
        "{manifest}"
    );

    // A resource that is refused the release does not take it along, either.
    world.apply("web", json!({})).await;
    let app = world.reason("web", "Ready", "ManagementConflict").await;
    assert!(message(&app, "Irreconcilable").contains("windlass.dev/adopt-release"));
    world.remove("web").await;

    let request = json!({"annotations": {"windlass.dev/adopt-release": "true"}});
    let app = world.apply("web", json!({"metadata": request})).await;
    world.ready("web").await;
    let adopted = world.get("deployments", "web").await;
    assert_eq!(uid(&adopted), uid(&deployment));
    assert_eq!(&adopted["metadata"]["ownerReferences"][0]["uid"], uid(&app));
}

#[tokio::test]
async fn an_abandoned_release_survives_a_foreground_deletion() {
    let world = World::new().await;
    let _operator = world.start(&[]).await;
    world.deploy(json!({})).await;
    // With this interval there is no repair to do it.
    world
        .annotate(
            "web",
            "cnrm.cloud.google.com/reconcile-interval-in-seconds",
            "0",
        )
        .await;
    world
        .annotate("web", "cnrm.cloud.google.com/deletion-policy", "abandon")
        .await;
    let path = world.path("deployments", "web");
    let deployment = world
        .until(&path, |live| {
            items(&live["metadata"]["ownerReferences"]).is_empty()
        })
        .await;
    world.delete_with("web", "Foreground").await;
    world.gone(&world.path("apps", "web")).await;
    assert_eq!(uid(&world.at(&path).await), uid(&deployment));
    assert_eq!(world.history("web").await, ["deployed"]);
}

#[tokio::test]
async fn an_orphan_deletion_leaves_the_release_even_while_the_operator_is_down() {
    let world = World::new().await;
    let operator = world.start(&[]).await;
    let objects = [
        cluster_role(&world.namespace),
        hook("farewell", "pre-delete"),
    ];
    world.deploy(json!({"objects": objects})).await;
    operator.stop().await;
    world.delete_with("web", "Orphan").await;
    let path = world.path("apps", "web");
    world
        .until(&path, |app| {
            items(&app["metadata"]["finalizers"]).len() == 1
        })
        .await;
    let _operator = world.start(&[]).await;
    world.gone(&path).await;
    assert!(world.get("deployments", "web").await.is_object());
    assert!(
        world
            .at(&cluster_role_path(&world.namespace))
            .await
            .is_object()
    );
    assert_eq!(world.history("web").await, ["deployed"]);
}

#[tokio::test]
async fn a_foreground_deletion_skips_the_hook_whose_objects_are_gone_and_runs_the_last() {
    let world = World::new().await;
    let _operator = world.start(&[]).await;
    world
        .deploy(json!({"objects": [hook("before", "pre-delete"), hook("after", "post-delete")]}))
        .await;
    world.delete_with("web", "Foreground").await;
    world.finish("after", JobOutcome::Complete).await;
    world.gone(&world.path("apps", "web")).await;
    assert_eq!(world.get("jobs", "").await["items"], json!([]));
}

#[tokio::test]
async fn a_resource_that_was_never_installed_runs_no_delete_hook_and_takes_nothing_of_others() {
    let world = World::new().await;
    let _operator = world.start(&[]).await;
    let objects = [
        claim("data"),
        refused_hook("pre-install"),
        hook("farewell", "pre-delete"),
    ];
    world
        .apply("web", json!({"spec": {"objects": objects}}))
        .await;
    world.reason("web", "ReleaseFailed", "InstallError").await;
    let persons = world
        .plane
        .apply(&in_namespace(claim("data"), &world.namespace))
        .await
        .unwrap();
    world.remove("web").await;
    assert_eq!(world.get("persistentvolumeclaims", "data").await, persons);
    assert_eq!(world.history("web").await, [""; 0]);
}

#[tokio::test]
async fn a_resource_can_be_deleted_if_it_is_nested_too_deep_or_has_left_the_selector() {
    let world = World::new().await;
    world.watch(json!({"selector": {"matchLabels": {"ours": "yes"}}}));
    let _operator = world.start(&[]).await;
    for name in ["deep", "left"] {
        world
            .apply(name, json!({"metadata": {"labels": {"ours": "yes"}}}))
            .await;
        world.ready(name).await;
    }
    world
        .patch(
            "apps",
            "left",
            json!({"metadata": {"labels": {"ours": null}}}),
        )
        .await;
    world.remove("left").await;

    // This test's own JSON reader could not take the replies.
    let (client, path) = (world.plane.client(), world.path("apps", "deep"));
    let deep = format!(r#"{}1{}"#, r#"{"spec":"#.repeat(200), "}".repeat(200));
    let patch = http::Request::patch(&path).header("content-type", "application/merge-patch+json");
    client
        .request_text(patch.body(deep.into_bytes()).unwrap())
        .await
        .unwrap();
    let read = || client.request_text(http::Request::get(&path).body(Vec::new()).unwrap());
    eventually("the condition", || async {
        read().await.unwrap().contains("spec cannot be read")
    })
    .await;
    world.delete_with("deep", "Background").await;
    eventually("its end", || async { read().await.is_err() }).await;
    for name in ["deep", "left"] {
        assert_eq!(world.history(name).await, [""; 0]);
    }
}

#[tokio::test]
async fn after_a_chart_is_renamed_a_resource_can_be_deleted_or_moved_on() {
    let world = World::new().await;
    let operator = world.start(&[]).await;
    world.apply("other", json!({})).await;
    world.deploy(json!({})).await;
    world.ready("other").await;
    operator.stop().await;
    world.write(
        "chart/Chart.yaml",
        "apiVersion: v2\nname: site\nversion: 1.0.0\n",
    );
    let _operator = world.start(&[]).await;
    let app = world.reason("web", "Ready", "ManagementConflict").await;
    assert!(
        message(&app, "Ready").contains("windlass.dev/adopt-release"),
        "{app}"
    );
    world
        .annotate("web", "windlass.dev/adopt-release", "true")
        .await;
    assert_eq!(
        world.ready("web").await["status"]["deployedRelease"]["chart"],
        "site"
    );
    world.remove("other").await;
    assert_eq!(world.get("deployments", "other").await, Value::Null);
}

#[tokio::test]
async fn a_failed_pre_delete_hook_runs_again_and_a_failed_post_delete_hook_holds_nothing() {
    let world = World::new().await;
    let _operator = world.start(&[]).await;
    world
        .deploy(json!({"objects": [hook("before", "pre-delete"), refused_hook("post-delete")]}))
        .await;
    world.delete("apps", "web").await;
    let path = world.path("jobs", "before");
    let failed = world.exists(&path).await;
    world.finish("before", JobOutcome::Failed).await;
    world.reason("web", "ReleaseFailed", "UninstallError").await;
    assert!(world.get("deployments", "web").await.is_object());
    world
        .until(&path, |job| job.is_object() && uid(job) != uid(&failed))
        .await;
    world.finish("before", JobOutcome::Complete).await;
    world.gone(&world.path("apps", "web")).await;
    assert!(
        world
            .events("UninstallError")
            .await
            .concat()
            .contains("post-delete hook")
    );
}
