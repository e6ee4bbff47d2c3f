//! Installs and upgrades: who owns what, and what the status says.

use serde_json::{Value, json};
use windlass_testenv::{JobOutcome, Match};

use crate::{
    objects::*,
    world::{FINALIZER, GROUP, World},
};

#[tokio::test]
async fn a_resource_is_installed_upgraded_and_uninstalled() {
    let world = World::new().await;
    let _operator = world.start(&[]).await;
    let app = world.deploy(json!({"image": "web:2"})).await;

    assert_eq!(app["metadata"]["finalizers"], json!([FINALIZER]));
    assert_eq!(
        world.proxy.writes()[0].resource,
        "apps",
        "the finalizer comes first"
    );
    assert_eq!(app["status"]["observedGeneration"], 1);
    assert_eq!(condition(&app, "Initialized")["status"], "True");
    assert_eq!(condition(&app, "Deployed")["reason"], "InstallSuccessful");
    assert_eq!(message(&app, "Deployed"), "Chart web 1.0.0, revision 1");
    let release = &app["status"]["deployedRelease"];
    let listed = |api_version, kind| json!({"apiVersion": api_version, "kind": kind, "namespace": world.namespace, "name": "web"});
    assert_eq!(
        release["objects"],
        json!([listed("v1", "ConfigMap"), listed("apps/v1", "Deployment")])
    );
    assert!(release["digest"].is_string() && app["status"]["pendingObjects"].is_null());

    // The templates name no namespace.
    let deployment = world.get("deployments", "web").await;
    assert_eq!(image(&deployment), "web:2");
    assert_eq!(
        deployment["metadata"]["labels"]["helm.sdk.operatorframework.io/chart"],
        "web"
    );
    let reference = &deployment["metadata"]["ownerReferences"][0];
    assert_eq!(
        (&reference["uid"], &reference["controller"]),
        (uid(&app), &json!(true))
    );

    let record = world.get("secrets", "sh.helm.release.v1.web.v1").await;
    let label = &record["metadata"]["labels"]["helm.sdk.operatorframework.io/chart"];
    assert!(
        label.is_null(),
        "a watch on the chart's Secrets would cache it whole"
    );

    // An emptied spec means the chart's defaults, not the last values.
    let upgraded = world.deploy(json!({})).await;
    assert_eq!(image(&world.get("deployments", "web").await), "web:1");
    assert_eq!(
        condition(&upgraded, "Deployed")["reason"],
        "UpgradeSuccessful"
    );
    assert_ne!(
        upgraded["status"]["deployedRelease"]["digest"],
        release["digest"]
    );
    let since = |app| &condition(app, "Deployed")["lastTransitionTime"];
    assert_eq!(since(&upgraded), since(&app));
    assert_eq!(world.history("web").await, ["superseded", "deployed"]);
    assert_eq!(world.events("DriftRepaired").await, [""; 0]);

    world.remove("web").await;
    assert_eq!(world.get("deployments", "web").await, Value::Null);
    assert_eq!(world.history("web").await, [""; 0]);
    let last_status = world
        .proxy
        .requests(Match::writes().subresource("status"))
        .pop()
        .unwrap()
        .json();
    assert!(last_status.to_string().contains("UninstallSuccessful"));
}

#[tokio::test]
async fn objects_out_of_reach_of_a_reference_are_annotated_repaired_and_removed() {
    let world = World::new().await;
    let _operator = world.start(&[]).await;
    let (name, elsewhere) = (&world.namespace, world.plane.namespace().await.unwrap());
    let objects = [
        cluster_role(name),
        in_namespace(config_map("far"), &elsewhere),
    ];
    world.deploy(json!({"objects": objects})).await;
    world.collect_garbage().await;

    let far = format!("/api/v1/namespaces/{elsewhere}/configmaps/far");
    let edits = [
        (cluster_role_path(name), "rules", json!([])),
        (far, "data", json!({"key": "edited"})),
    ];
    for (path, field, edit) in &edits {
        let original = world.at(path).await;
        let metadata = &original["metadata"];
        assert_eq!(metadata["ownerReferences"], Value::Null);
        assert_eq!(
            metadata["annotations"]["operator-sdk/primary-resource"],
            format!("{name}/web")
        );
        assert_eq!(
            metadata["annotations"]["operator-sdk/primary-resource-type"],
            format!("App.{GROUP}")
        );

        world
            .plane
            .patch(path, json!({*field: edit}))
            .await
            .unwrap();
        world
            .until(path, |live| live[field] == original[field])
            .await;
        world.plane.delete(path).await.unwrap();
        let again = world
            .until(path, |live| live.is_object() && uid(live) != uid(&original))
            .await;
        // With Helm's own label and annotations, or the next upgrade would refuse it.
        assert_eq!(again["metadata"]["annotations"], metadata["annotations"]);
        assert_eq!(again["metadata"]["labels"], metadata["labels"]);
    }
    assert_eq!(world.helm_runs().len(), 1);

    world.remove("web").await;
    for (path, ..) in &edits {
        assert_eq!(world.at(path).await, Value::Null);
    }
}

#[tokio::test]
async fn a_cluster_scoped_resource_owns_and_repairs_objects_in_several_namespaces() {
    let world = World::new().await;
    let (name, elsewhere) = (&world.namespace, world.plane.namespace().await.unwrap());
    world.watch(json!({"kind": "ClusterApp", "selector": {"matchLabels": {"test": name}}}));
    let _operator = world.start(&["--release-namespace", name]).await;
    let secret = object(
        "v1",
        "Secret",
        "far",
        json!({"stringData": {"key": "value"}}),
    );
    let spec = json!({"objects": [cluster_role(name), in_namespace(secret, &elsewhere)]});
    let fields = json!({"metadata": {"labels": {"test": name}}, "spec": spec});
    world
        .plane
        .apply(&object(&format!("{GROUP}/v1"), "ClusterApp", name, fields))
        .await
        .unwrap();
    let path = format!("/apis/{GROUP}/v1/clusterapps/{name}");
    let app = world
        .until(&path, |app| condition(app, "Ready")["status"] == "True")
        .await;

    let far = format!("/api/v1/namespaces/{elsewhere}/secrets/far");
    world
        .plane
        .patch(&far, json!({"stringData": {"key": "edited"}}))
        .await
        .unwrap();
    world
        .until(&far, |secret| secret["data"]["key"] == "dmFsdWU=")
        .await;
    let owned = [
        far,
        cluster_role_path(name),
        world.path("deployments", name),
    ];
    for path in &owned {
        world.plane.delete(path).await.unwrap();
    }
    for path in &owned {
        assert_eq!(
            &world.exists(path).await["metadata"]["ownerReferences"][0]["uid"],
            uid(&app)
        );
    }
    assert_eq!(world.history(name).await, ["deployed"]);

    world.plane.delete(&path).await.unwrap();
    world.gone(&path).await;
    assert_eq!(world.at(&cluster_role_path(name)).await, Value::Null);
}

#[tokio::test]
async fn an_archive_with_a_subchart_and_a_hook_is_installed() {
    let world = World::new().await;
    world.write(
        "chart/charts/cache/Chart.yaml",
        "apiVersion: v2\nname: cache\nversion: 0.1.0\n",
    );
    let template = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: cache\ndata:\n  size: {{ .Values.size | quote }}\n";
    world.write("chart/charts/cache/templates/map.yaml", template);
    world.helm(&["package", "chart"]).await;
    world.watch(json!({"chart": "web-1.0.0.tgz"}));
    let _operator = world.start(&[]).await;

    let spec = json!({"cache": {"size": 64}, "objects": [hook("prepare", "pre-install")]});
    let app = world.apply("web", json!({"spec": spec})).await;
    let job = world.exists(&world.path("jobs", "prepare")).await;
    assert_eq!(&job["metadata"]["ownerReferences"][0]["uid"], uid(&app));
    world.reason("web", "Ready", "Updating").await;
    assert_eq!(world.get("configmaps", "cache").await, Value::Null);
    world
        .plane
        .finish_job(&world.namespace, "prepare", JobOutcome::Complete)
        .await
        .unwrap();
    world.ready("web").await;
    assert_eq!(world.get("configmaps", "cache").await["data"]["size"], "64");
}

#[tokio::test]
async fn a_chart_may_render_nothing_a_list_or_one_object_twice() {
    let world = World::new().await;
    for name in ["deployment", "configmap"] {
        world.write(format!("chart/templates/{name}.yaml"), "");
    }
    let _operator = world.start(&[]).await;
    world.apply("web", json!({})).await;
    assert_eq!(
        world.ready("web").await["status"]["deployedRelease"]["objects"],
        json!([])
    );

    let list = json!({"apiVersion": "v1", "kind": "List", "items": [config_map("listed")]});
    world
        .deploy(json!({"objects": [list, config_map("twice"), config_map("twice")]}))
        .await;
    for name in ["listed", "twice"] {
        world.delete("configmaps", name).await;
        world.exists(&world.path("configmaps", name)).await;
    }
}

#[tokio::test]
async fn the_force_annotation_makes_an_upgrade_replace_objects() {
    let world = World::new().await;
    let _operator = world.start(&[]).await;
    world.deploy(json!({"data": {"old": "1"}})).await;
    world
        .patch("configmaps", "web", json!({"data": {"extra": "by hand"}}))
        .await;
    world.deploy(json!({"data": {"old": "2"}})).await;
    assert_eq!(
        world.get("configmaps", "web").await["data"]["extra"],
        "by hand"
    );

    world
        .annotate("web", "helm.sdk.operatorframework.io/upgrade-force", "T")
        .await;
    world.deploy(json!({"data": {"old": "3"}})).await;
    assert_eq!(
        world.get("configmaps", "web").await["data"],
        json!({"greeting": "hello", "old": "3"})
    );

    world
        .annotate(
            "web",
            "helm.sdk.operatorframework.io/upgrade-force",
            Value::Null,
        )
        .await;
    world.deploy(json!({})).await;
    assert_eq!(
        world.get("configmaps", "web").await["data"],
        json!({"greeting": "hello"})
    );
}

#[tokio::test]
async fn an_upgrade_or_uninstall_by_hand_is_undone() {
    let world = World::new().await;
    let _operator = world.start(&[]).await;
    world.deploy(json!({})).await;
    world
        .helm(&["upgrade", "web", "chart", "--set=image=by-hand"])
        .await;
    world
        .until(&world.path("apps", "web"), |app| revision(app) == 3)
        .await;
    assert_eq!(image(&world.get("deployments", "web").await), "web:1");

    world.helm(&["uninstall", "web"]).await;
    world
        .until(&world.path("apps", "web"), |app| revision(app) == 1)
        .await;
    assert_eq!(image(&world.get("deployments", "web").await), "web:1");
}

#[tokio::test]
async fn a_key_dropped_from_string_data_leaves_the_secret() {
    let world = World::new().await;
    let _operator = world.start(&[]).await;
    for texts in [json!({"stays": "a", "goes": "b"}), json!({"stays": "a"})] {
        world
            .deploy(
                json!({"objects": [object("v1", "Secret", "users", json!({"stringData": texts}))]}),
            )
            .await;
    }
    assert_eq!(
        world.get("secrets", "users").await["data"],
        json!({"stays": "YQ=="})
    );
}

#[tokio::test]
async fn a_disabled_subchart_need_not_be_vendored_and_an_override_can_be_a_list() {
    let world = World::new().await;
    let dependency =
        json!({"name": "db", "alias": "store", "version": "^2", "condition": "store.enabled"});
    let chart = json!({"apiVersion": "v2", "name": "web", "version": "1.0.0", "dependencies": [dependency]});
    world.write("chart/Chart.yaml", chart.to_string());
    world.write("chart/templates/configmap.yaml", r#"{apiVersion: v1, kind: ConfigMap, metadata: {name: web}, data: {last: {{ last .Values.hosts }} } }"#);
    world.watch(json!({"overrideValues": {"hosts": "{a,b}"}}));
    let _operator = world.start(&[]).await;
    world.deploy(json!({"store": {"enabled": false}})).await;
    assert_eq!(world.get("configmaps", "web").await["data"]["last"], "b");
    world
        .apply("web", json!({"spec": {"store": {"enabled": true}}}))
        .await;
    let app = world.reason("web", "ReleaseFailed", "UpgradeError").await;
    assert!(
        message(&app, "ReleaseFailed").contains("helm dependency build"),
        "{app}"
    );
}
