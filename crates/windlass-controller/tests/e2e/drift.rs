use serde_json::{Value, json};
use windlass_testenv::{Fault, Match};

use super::{manifests::*, world::World};

const POD: &str = "/spec/template/spec";
const DRIFT_POLICY: &str = "windlass.dev/drift-policy";

/// Edits the Pod template of the Deployment `web`, as `kubectl edit` would.
async fn edit_pod(world: &World, edit: impl FnOnce(&mut Value)) {
    let mut pod = world
        .get("deployments/web")
        .await
        .pointer(POD)
        .unwrap()
        .clone();
    edit(&mut pod);
    world
        .patch("deployments/web", with(json!({}), POD, pod))
        .await;
}

#[tokio::test]
async fn true_values_return_and_no_secret_is_shown() {
    let mut world = World::with([
        plain("settings"),
        secret("login", json!({"key": "hunter2"})),
    ])
    .await;
    world
        .patch("configmaps/settings", json!({"data": {"key": "edited"}}))
        .await;
    world
        .patch("secrets/login", json!({"stringData": {"key": "edited"}}))
        .await;
    world
        .until("configmaps/settings", "/data/key", "desired")
        .await;
    world
        .until("secrets/login", "/data/key", "aHVudGVyMg==")
        .await;
    world.assert_quiet().await;
    let events = json!(world.events("DriftRepaired").await).to_string();
    assert!(events.contains("/login (data.key)"), "{events}");
    assert!(
        !events.contains("hunter2") && !events.contains("aHVudGVyMg"),
        "{events}"
    );
}

#[tokio::test]
async fn a_deleted_child_returns_and_so_do_its_marks() {
    let mut world = World::new().await;
    let role = format!("clusterroles/{}", world.namespace);
    world
        .converge([plain("near"), cluster_role(&world.namespace)])
        .await;
    for child in ["configmaps/near", &role] {
        let before = world.get(child).await["metadata"].clone();
        world.delete(child).await;
        world
            .until(child, "/metadata/labels", before["labels"].clone())
            .await;
        world
            .patch(child, json!({"metadata": {"labels": null}}))
            .await;
        world
            .until(child, "/metadata/labels", before["labels"].clone())
            .await;
        world
            .patch(
                child,
                json!({"metadata": {"annotations": null, "ownerReferences": null}}),
            )
            .await;
        let after = world
            .until(
                child,
                "/metadata/annotations",
                before["annotations"].clone(),
            )
            .await;
        assert_eq!(
            after["metadata"]["ownerReferences"],
            before["ownerReferences"]
        );
    }
    world.assert_quiet().await;
}

#[tokio::test]
async fn a_child_that_came_and_went_during_a_gap_returns() {
    let world = World::with([plain("first")]).await;
    // A reconcile starts only once the cache shows the earlier writes, so none of them is held back.
    world.reconcile().await;
    let watches = || Match::watches().resource("configmaps");
    let hold = world.proxy.add(watches(), Fault::hold_events());
    world.converge([plain("first"), plain("unseen")]).await;
    world.delete("configmaps/unseen").await;
    assert_eq!(world.proxy.expire_watches(watches()), 1);
    hold.remove();
    world
        .until("configmaps/unseen", "/data/key", "desired")
        .await;
}

#[tokio::test]
async fn fields_added_by_hand_survive_a_repair() {
    let ours = json!({"name": "OURS", "value": "1"});
    let mut world = World::with([workload("Deployment", "web", json!({"env": [ours]}))]).await;
    let theirs = json!({"name": "THEIRS", "value": "2"});
    let aliases = json!([{"ip": "127.0.0.1", "hostnames": ["db"]}]);
    edit_pod(&world, |pod| {
        pod["containers"][0]["image"] = "example.com/app:edited".into();
        pod["containers"][0]["env"] = json!([ours, theirs]);
        pod["hostAliases"] = aliases.clone();
    })
    .await;
    let image = format!("{POD}/containers/0/image");
    let web = world
        .until("deployments/web", &image, "example.com/app:1")
        .await;
    let pod = web.pointer(POD).unwrap();
    assert_eq!(pod["containers"][0]["env"], json!([ours, theirs]));
    assert_eq!(pod["hostAliases"], aliases);
    world.assert_quiet().await;
}

#[tokio::test]
async fn only_what_makes_the_desired_form_invalid_is_removed() {
    let container = json!({
        "env": [{"name": "MODE", "value": "fast"}],
        "livenessProbe": {"httpGet": {"port": 80}},
        "resources": {"limits": {"cpu": "1"}},
    });
    let mut world = World::with([workload("Deployment", "web", container)]).await;
    edit_pod(&world, |pod| {
        let main = &mut pod["containers"][0];
        let source = json!({"fieldRef": {"fieldPath": "metadata.name"}});
        main["env"] =
            json!([{"name": "MODE", "valueFrom": source}, {"name": "THEIRS", "value": "1"}]);
        main["livenessProbe"] = json!({"exec": {"command": ["true"]}, "periodSeconds": 77});
        main["resources"] =
            json!({"limits": {"cpu": "4"}, "requests": {"cpu": "2", "memory": "1Gi"}});
    })
    .await;
    let main = format!("{POD}/containers/0");
    let web = world
        .until("deployments/web", &format!("{main}/env/0/value"), "fast")
        .await;
    let repaired = web.pointer(&main).unwrap();
    assert_eq!(
        repaired["env"],
        json!([{"name": "MODE", "value": "fast"}, {"name": "THEIRS", "value": "1"}])
    );
    assert_eq!(repaired["livenessProbe"]["exec"], Value::Null);
    assert_eq!(repaired["livenessProbe"]["periodSeconds"], 77);
    assert_eq!(
        repaired["resources"],
        json!({"limits": {"cpu": "1"}, "requests": {"memory": "1Gi"}})
    );
    let replaces = world.proxy.requests(Match::writes().verb("update"));
    assert!(replaces[0].json()["metadata"]["resourceVersion"].is_string());
    world.assert_quiet().await;

    // The repair left no second owner on the fields that it set.
    world.converge([deployment("web")]).await;
    let web = world.get("deployments/web").await;
    assert_eq!(web.pointer(&format!("{main}/resources/limits")), None);
}

#[tokio::test]
async fn a_default_that_clashes_with_a_new_desired_form_gives_way() {
    let mut world = World::with([deployment("web")]).await;
    world
        .converge([with(deployment("web"), "/spec/strategy/type", "Recreate")])
        .await;
    let web = world.get("deployments/web").await;
    assert_eq!(web["spec"]["strategy"], json!({"type": "Recreate"}));
    world.assert_quiet().await;
}

#[tokio::test]
async fn drift_can_be_only_reported_or_not_looked_for() {
    let mut world = World::with([plain("settings")]).await;
    world.annotate(DRIFT_POLICY, "sometimes").await;
    assert!(
        world
            .condition("Ready", "InvalidAnnotation")
            .await
            .contains("\"sometimes\"")
    );
    world.annotate(DRIFT_POLICY, "report").await;
    world.condition("Ready", "UpToDate").await;
    world
        .patch("configmaps/settings", json!({"data": {"key": "edited"}}))
        .await;
    let message = world.condition("Drifted", "DriftDetected").await;
    assert!(message.ends_with("/settings (data.key)"), "{message}");
    world.assert_quiet().await;

    world.annotate(DRIFT_POLICY, "off").await;
    world.no_condition("Drifted").await;
    assert_eq!(
        world.get("configmaps/settings").await["data"]["key"],
        "edited"
    );
    world.annotate(DRIFT_POLICY, Value::Null).await;
    world
        .until("configmaps/settings", "/data/key", "desired")
        .await;
}

#[tokio::test]
async fn ignored_fields_keep_their_live_values_through_repairs_and_updates() {
    let settings = |other| config_map("settings", json!({"key": "desired", "other": other}));
    let mut world = World::with([settings("1")]).await;
    world.stop().await;
    world
        .annotate("windlass.dev/ignore-fields", "ConfigMap/settings:/data/key")
        .await;
    world
        .patch(
            "configmaps/settings",
            json!({"data": {"key": "edited", "other": "edited"}}),
        )
        .await;
    world.start();
    world
        .until(
            "configmaps/settings",
            "/data",
            json!({"key": "edited", "other": "1"}),
        )
        .await;
    world.converge([settings("2")]).await;
    assert_eq!(
        world.get("configmaps/settings").await["data"],
        json!({"key": "edited", "other": "2"})
    );
    world.assert_quiet().await;
}

#[tokio::test]
async fn an_autoscaler_keeps_its_replica_count() {
    let mut world = World::idle().await;
    let autoscaler = json!({
        "apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler",
        "metadata": {"name": "web", "namespace": world.namespace},
        "spec": {"maxReplicas": 9, "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}},
    });
    world.plane.apply(&autoscaler).await.unwrap();
    world.start();
    world
        .converge(["web", "fixed"].map(|name| with(deployment(name), "/spec/replicas", 2)))
        .await;
    for name in ["web", "fixed"] {
        world
            .patch(
                &format!("deployments/{name}/scale"),
                json!({"spec": {"replicas": 7}}),
            )
            .await;
    }
    world.until("deployments/fixed", "/spec/replicas", 2).await;
    world.assert_quiet().await;
    assert_eq!(world.get("deployments/web").await["spec"]["replicas"], 7);
}

#[tokio::test]
async fn an_ignored_password_may_be_generated_anew_each_time() {
    let mut world = World::new().await;
    world
        .declare(json!({"children": [], "password": true}))
        .await;
    world.condition("Ready", "UpToDate").await;
    world.assert_quiet().await;
    assert_eq!(world.get("secrets/login").await["data"]["password"], "MQ==");
}

#[tokio::test]
async fn ignoring_all_annotations_leaves_the_digest_in_use() {
    let mut world = World::with([plain("settings")]).await;
    world
        .annotate(
            "windlass.dev/ignore-fields",
            "/metadata/annotations /metadata/labels/*",
        )
        .await;
    world
        .converge([config_map("settings", json!({"key": "new"}))])
        .await;
    world.assert_quiet().await;
}
