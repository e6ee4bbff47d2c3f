//! Releases that exist before the operator starts.

use serde_json::{Value, json};

use crate::{
    objects::*,
    world::{FINALIZER, GROUP, World},
};

const SERVICE: &str = "apiVersion: v1\nkind: Service\nmetadata:\n  name: web\nspec:\n  type: NodePort\n  ports: [{port: 80}]\n";

/// Installs with Helm 3, and then lays the release out as operator-sdk leaves it: ownership on the
/// objects but not in the manifest, none on cluster-scoped ones, and its name as field manager.
async fn install_as_operator_sdk(world: &World, spec: &Value) {
    let app = world
        .apply(
            "web",
            json!({"metadata": {"finalizers": [FINALIZER]}, "spec": spec}),
        )
        .await;
    world.write("values.json", spec.to_string());
    let helm3 = world.plane.helm3().await.unwrap();
    world
        .run(&helm3, &["install", "web", "chart", "--values=values.json"])
        .await;

    let references = json!([{
        "apiVersion": format!("{GROUP}/v1"), "kind": "App", "name": "web", "uid": uid(&app),
        "controller": true, "blockOwnerDeletion": true,
    }]);
    let labels = json!({"helm.sdk.operatorframework.io/chart": "web"});
    let objects = [
        ("deployments", "web"),
        ("configmaps", "web"),
        ("services", "web"),
        ("configmaps", "later-kept"),
    ];
    let objects = objects.map(|(plural, name)| (world.path(plural, name), &references));
    for (path, references) in objects
        .into_iter()
        .chain([(cluster_role_path(&world.namespace), &Value::Null)])
    {
        let mut entries = world.at(&path).await["metadata"]["managedFields"].take();
        entries[0]["manager"] = "helm-operator".into();
        world
            .plane
            .patch(&path, json!({"metadata": {"managedFields": entries}}))
            .await
            .unwrap();
        let patch = json!({"metadata": {"ownerReferences": references, "labels": labels}});
        let request = http::Request::patch(format!("{path}?fieldManager=helm-operator"))
            .header("content-type", "application/merge-patch+json")
            .body(patch.to_string().into_bytes());
        world
            .plane
            .client()
            .request_text(request.unwrap())
            .await
            .unwrap();
    }
    world
        .patch(
            "secrets",
            "sh.helm.release.v1.web.v1",
            json!({"metadata": {"ownerReferences": references}}),
        )
        .await;
    let status = json!({
        "conditions": [{"type": "Deployed", "status": "True", "reason": "InstallSuccessful", "message": "notes-canary"}],
        "deployedRelease": {"name": "web", "manifest": world.helm(&["get", "manifest", "web"]).await},
    });
    world
        .patch("apps", "web/status", json!({"status": status}))
        .await;
}

async fn world_of_operator_sdk() -> (World, Value) {
    let world = World::new().await;
    world.write("chart/templates/service.yaml", SERVICE);
    let objects = [cluster_role(&world.namespace), config_map("later-kept")];
    let spec = json!({"minReadySeconds": 7, "data": {"dropped": "soon"}, "objects": objects});
    install_as_operator_sdk(&world, &spec).await;
    (world, spec)
}

#[tokio::test]
async fn a_release_of_operator_sdk_is_adopted_in_place() {
    let (world, _) = world_of_operator_sdk().await;
    let role = cluster_role_path(&world.namespace);
    let paths = [
        world.path("deployments", "web"),
        world.path("services", "web"),
        role.clone(),
    ];
    let mut before = Vec::new();
    for path in &paths {
        before.push(world.at(path).await);
    }

    let _operator = world.start(&[]).await;
    let status = world.ready("web").await["status"].to_string();
    assert!(
        !status.contains("manifest") && !status.contains("notes-canary"),
        "{status}"
    );
    for (path, before) in paths.iter().zip(&before) {
        let after = world.at(path).await;
        assert_eq!(
            (uid(&after), &after["spec"]),
            (uid(before), &before["spec"])
        );
    }
    let annotations = &world.at(&role).await["metadata"]["annotations"];
    assert_eq!(
        annotations["operator-sdk/primary-resource"],
        format!("{}/web", world.namespace)
    );

    world
        .deploy(json!({"objects": [kept(config_map("later-kept"))]}))
        .await;
    assert_eq!(
        world.get("deployments", "web").await["spec"]["minReadySeconds"],
        Value::Null
    );
    assert_eq!(
        world.get("configmaps", "web").await["data"],
        json!({"greeting": "hello"})
    );
    assert_eq!(
        world.get("configmaps", "later-kept").await["metadata"]["ownerReferences"],
        Value::Null
    );
    assert_eq!(world.at(&role).await, Value::Null);

    for helm in [world.plane.helm(), &world.plane.helm3().await.unwrap()] {
        let json = async |arguments: &[&str]| {
            serde_json::from_str::<Value>(&world.run(helm, arguments).await).unwrap()
        };
        assert_eq!(json(&["list", "--output=json"]).await[0]["revision"], "3");
        assert_eq!(
            items(&json(&["history", "web", "--output=json"]).await).len(),
            3
        );
        assert_eq!(
            json(&["get", "values", "web", "--revision=1", "--output=json"]).await["minReadySeconds"],
            7
        );
    }
}

#[tokio::test]
async fn a_takeover_that_fails_leaves_the_release_owned_and_working() {
    let (world, mut spec) = world_of_operator_sdk().await;
    spec["replicas"] = (-1).into();
    spec["data"]["added"] = "by the failed try".into();
    world
        .apply(
            "web",
            json!({"metadata": {"finalizers": [FINALIZER]}, "spec": spec}),
        )
        .await;
    let _operator = world.start(&[]).await;
    let app = world.reason("web", "ReleaseFailed", "UpgradeError").await;
    let map = world.get("configmaps", "web").await;
    assert_eq!(map["data"], json!({"greeting": "hello", "dropped": "soon"}));
    assert_eq!(&map["metadata"]["ownerReferences"][0]["uid"], uid(&app));
    world.remove("web").await;
    assert_eq!(
        world.at(&cluster_role_path(&world.namespace)).await,
        Value::Null
    );
}

#[tokio::test]
async fn a_release_of_another_chart_is_never_taken_or_removed() {
    let world = World::new().await;
    world.write(
        "other/Chart.yaml",
        "apiVersion: v2\nname: other\nversion: 1.0.0\n",
    );
    world.helm(&["install", "web", "other"]).await;
    let _operator = world.start(&[]).await;
    let metadata =
        json!({"annotations": {"windlass.dev/adopt-release": "true"}, "finalizers": [FINALIZER]});
    world.apply("web", json!({"metadata": metadata})).await;
    let app = world.reason("web", "Ready", "ManagementConflict").await;
    assert!(message(&app, "Irreconcilable").contains(r#"of the chart "other""#));
    world.remove("web").await;
    assert_eq!(world.history("web").await, ["deployed"]);
}
