//! Releases that exist before the operator starts.

use serde_json::{Value, json};
use windlass_testenv::{Fault, Match, eventually};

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
    assert_eq!(world.helm_runs(), [""; 0]);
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
    assert!(
        items(&world.get("configmaps", "later-kept").await["metadata"]["ownerReferences"])
            .is_empty()
    );
    assert_eq!(world.at(&role).await, Value::Null);

    assert_eq!(world.history("web").await, ["superseded", "deployed"]);
}

/// operator-sdk upgrades a release if a dry run of Helm 3 gives any other manifest than the stored one.
#[tokio::test]
async fn a_release_moves_over_and_back_with_its_password_and_no_revision_to_spare() {
    let world = World::new().await;
    let secret = r#"apiVersion: v1
kind: Secret
metadata: {name: login}
data:
  password: {{ lookup "v1" "Secret" .Release.Namespace "login" | dig "data" "password" (randAlpha 8 | b64enc) }}
"#;
    world.write("chart/templates/login.yaml", format!("{secret} \n\n"));
    world.write("chart/templates/service.yaml", SERVICE);
    let objects = [cluster_role(&world.namespace), config_map("later-kept")];
    install_as_operator_sdk(&world, &json!({"objects": objects})).await;
    let password = async || world.get("secrets", "login").await["data"]["password"].take();
    let first = password().await;

    let operator = world.start(&[]).await;
    world.ready("web").await;
    assert_eq!(world.history("web").await, ["deployed"]);
    let spec = json!({"objects": objects, "image": "web:2"});
    world.deploy(spec.clone()).await;
    operator.stop().await;
    assert_eq!(password().await, first);

    world.write("values.json", spec.to_string());
    let helm3 = world.plane.helm3().await.unwrap();
    let manifest = async |line: &str| {
        let release = world.run(&helm3, &Vec::from_iter(line.split(' '))).await;
        serde_json::from_str::<Value>(&release).unwrap()["manifest"].take()
    };
    let stored = manifest("status web --output=json").await;
    assert!(stored.as_str().unwrap().contains("web:2"));
    let trial = "upgrade web chart --values=values.json --dry-run=server --output=json";
    assert_eq!(manifest(trial).await, stored);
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

#[tokio::test]
async fn with_a_subchart_in_doubt_a_release_is_rendered_once_and_nothing_is_deleted() {
    let world = World::new().await;
    world.write(
        "chart/charts/db/Chart.yaml",
        "apiVersion: v2\nname: db\nversion: 1.0.0\n",
    );
    let subchart = |claim_name| {
        world.write(
            "chart/charts/db/templates/all.yaml",
            claim(&format!("{{{{ .Release.Name }}}}-{claim_name}")).to_string(),
        )
    };
    subchart("old");
    world.helm(&["install", "changed", "chart"]).await;
    subchart("new");
    world.helm(&["install", "same", "chart"]).await;
    let _operator = world.start(&[]).await;
    for (name, expected) in [("same", 1), ("changed", 2)] {
        world
            .apply(
                name,
                json!({"metadata": {"annotations": {"windlass.dev/adopt-release": "true"}}}),
            )
            .await;
        assert_eq!(revision(&world.ready(name).await), expected);
    }
    assert_eq!(world.helm_runs().len(), 2);
    assert!(
        world
            .get("persistentvolumeclaims", "changed-old")
            .await
            .is_object()
    );
}

#[tokio::test]
async fn of_two_kinds_that_want_one_release_at_once_only_one_gets_it() {
    let world = World::new().await;
    let name = &world.namespace;
    let watch = |kind| json!({"group": GROUP, "version": "v1", "kind": kind, "chart": "chart", "selector": {"matchLabels": {"test": name}}});
    world.write(
        "watches.yaml",
        json!([watch("App"), watch("ClusterApp")]).to_string(),
    );
    let fields = json!({"metadata": {"labels": {"test": name}, "annotations": {"windlass.dev/adopt-release": "true"}}});
    world.apply(name, fields.clone()).await;
    world
        .plane
        .apply(&object(&format!("{GROUP}/v1"), "ClusterApp", name, fields))
        .await
        .unwrap();
    let locks = world.proxy.add(
        Match::any().verb("create").resource("secrets"),
        Fault::hold(),
    );
    let _operator = world.start(&["--release-namespace", name]).await;
    locks.wait_for_hits(2).await.unwrap();
    locks.remove();

    let paths = [
        world.path("apps", name),
        format!("/apis/{GROUP}/v1/clusterapps/{name}"),
    ];
    eventually("one winner", || async {
        let resources = [world.at(&paths[0]).await, world.at(&paths[1]).await];
        let reasons = resources.map(|it| condition(&it, "Ready")["reason"].clone());
        reasons.contains(&json!("UpToDate")) && reasons.contains(&json!("ManagementConflict"))
    })
    .await;
    assert_eq!(world.history(name).await, ["deployed"]);
}

#[tokio::test]
async fn a_release_that_comes_back_from_a_backup_keeps_its_password_and_its_owner() {
    let world = World::new().await;
    world.write("chart/templates/secret.yaml", "{apiVersion: v1, kind: Secret, metadata: {name: web}, stringData: {password: {{ randAlpha 16 }} } }");
    let operator = world.start(&[]).await;
    let mut saved = vec![world.deploy(json!({})).await];
    for name in ["web", "sh.helm.release.v1.web.v1"] {
        saved.push(world.get("secrets", name).await);
    }
    world.remove("web").await;
    operator.stop().await;
    for mut object in saved.clone() {
        for field in ["uid", "resourceVersion", "ownerReferences", "managedFields"] {
            object["metadata"].as_object_mut().unwrap().remove(field);
        }
        world.plane.apply(&object).await.unwrap();
    }
    let _operator = world.start(&[]).await;
    assert_eq!(revision(&world.ready("web").await), 1);
    assert_eq!(world.get("secrets", "web").await["data"], saved[1]["data"]);
    world.remove("web").await;
    assert_eq!(world.get("secrets", "").await["items"], json!([]));
}
