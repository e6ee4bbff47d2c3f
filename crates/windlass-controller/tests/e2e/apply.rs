use serde_json::{Value, json};
use windlass_testenv::{Fault, Match, allow, schemaless_crd};

use super::{manifests::*, world::World};

const CONTAINER: &str = "/spec/template/spec/containers/0";

#[tokio::test]
async fn children_of_every_scope_are_owned_and_then_left_alone() {
    let mut world = World::new().await;
    let (name, group) = (
        format!("{}-far", world.namespace),
        format!("{}.example.com", world.namespace),
    );
    let gadget =
        json!({"apiVersion": format!("{group}/v1"), "kind": "Gadget", "metadata": {"name": "g"}});
    // Each comes before what it needs.
    let children = [
        gadget,
        in_namespace(plain("far"), &name),
        plain("near"),
        cluster_role(&name),
        namespace(&name),
        schemaless_crd(&group, "Gadget"),
    ];
    world.converge(children).await;
    let refused = |it: &windlass_testenv::Request| it.code() >= Some(400);
    assert_eq!(world.proxy.requests(Match::writes().when(refused)).len(), 0);

    let owner = world.owner().await;
    let near = world.get("configmaps/near").await;
    assert_eq!(
        near["metadata"]["ownerReferences"][0]["uid"],
        owner["metadata"]["uid"]
    );
    assert_eq!(
        near["metadata"]["labels"]["windlass.dev/owner-uid"],
        owner["metadata"]["uid"]
    );
    assert_eq!(
        near["metadata"]["managedFields"][0]["manager"],
        world.namespace
    );
    assert_eq!(near["metadata"]["managedFields"][0]["operation"], "Apply");
    let far = world
        .get(&format!("/api/v1/namespaces/{name}/configmaps/far"))
        .await;
    assert_eq!(far["metadata"]["ownerReferences"], Value::Null);
    let named = &far["metadata"]["annotations"]["operator-sdk/primary-resource"];
    assert_eq!(*named, format!("{}/owner", world.namespace));

    let first = &world.proxy.writes()[0];
    assert_eq!(
        first.resource, "bundles",
        "the inventory and finalizer come first"
    );
    assert!(first.json()["metadata"]["finalizers"].is_array());
    world.assert_quiet().await;
}

#[tokio::test]
async fn what_the_server_drops_or_defaults_causes_no_write() {
    let container = json!({
        "env": [{"name": "EMPTY", "value": ""}], "stdin": false, "args": [],
        "ports": [{"containerPort": 80, "hostPort": 0}],
        "resources": {"limits": {"cpu": "1000m", "memory": "1024Mi"}, "requests": {"cpu": 0.5}},
        "livenessProbe": {"httpGet": {"port": 80}, "initialDelaySeconds": 0},
    });
    let service = json!({
        "apiVersion": "v1", "kind": "Service",
        "metadata": {"name": "web", "creationTimestamp": null, "annotations": {}},
        "spec": {"clusterIP": "", "ports": [{"port": 80}]}, "status": {"loadBalancer": {}},
    });
    let mut world = World::with([
        with(
            workload("Deployment", "web", container.clone()),
            "/spec/minReadySeconds",
            0,
        ),
        workload("DaemonSet", "agent", container),
        secret("login", json!({"password": "hunter2", "empty": ""})),
        config_map("empty", json!({})),
        service,
    ])
    .await;
    world.assert_quiet().await;
    assert_eq!(
        world.get("deployments/web").await["metadata"]["generation"],
        1
    );
}

#[tokio::test]
async fn a_field_dropped_from_the_desired_form_leaves_the_object() {
    let mut world = World::with([
        workload("Deployment", "web", json!({"workingDir": "/srv"})),
        config_map("settings", json!({"a": "1", "b": "2"})),
        secret("login", json!({"a": "1", "b": "2"})),
    ])
    .await;
    world.stop().await;
    world.start();
    let fewer = json!({"a": "1"});
    let children = [
        deployment("web"),
        config_map("settings", fewer.clone()),
        secret("login", fewer),
    ];
    world.converge(children).await;
    let web = world.get("deployments/web").await;
    assert_eq!(web.pointer(CONTAINER).unwrap()["workingDir"], Value::Null);
    assert_eq!(
        world.get("configmaps/settings").await["data"],
        json!({"a": "1"})
    );
    assert_eq!(
        world.get("secrets/login").await["data"],
        json!({"a": "MQ=="})
    );
    world.assert_quiet().await;
}

#[tokio::test]
async fn an_invalid_child_is_named_while_the_others_are_applied_and_nothing_is_pruned() {
    let world = World::with([plain("old")]).await;
    let unknown =
        json!({"apiVersion": "nope.example.com/v1", "kind": "Nope", "metadata": {"name": "n"}});
    let nameless = json!({"apiVersion": "v1", "kind": "ConfigMap"});
    let children = json!([
        plain("Not_A_Name"),
        unknown,
        nameless,
        "text",
        plain("good")
    ]);
    world.declare(json!({"children": children})).await;
    let message = world.condition("Ready", "UpdateFailed").await;
    for part in [
        "Not_A_Name",
        "RFC 1123",
        "Nope",
        "number 3",
        "metadata.name",
        "number 4",
    ] {
        assert!(message.contains(part), "{part} in {message}");
    }
    world.get("configmaps/good").await;
    world.get("configmaps/old").await;
    world.converge([plain("good")]).await;
    assert_eq!(world.find("configmaps/old").await, None);
}

#[tokio::test]
async fn two_children_with_one_identity_stop_everything() {
    let world = World::new().await;
    let twin = in_namespace(plain("twin"), &world.namespace);
    world
        .declare(json!({"children": [plain("other"), plain("twin"), twin]}))
        .await;
    let message = world.condition("Ready", "UpdateFailed").await;
    assert!(message.ends_with("/twin is desired twice"), "{message}");
    assert_eq!(world.find("configmaps/other").await, None);
}

#[tokio::test]
async fn an_existing_object_is_adopted_only_on_request_and_another_owners_never() {
    let world = World::new().await;
    let theirs = |name| in_namespace(config_map(name, json!({"key": "theirs"})), &world.namespace);
    let free = world.plane.apply(&theirs("free")).await.unwrap();
    let reference = json!([{
        "apiVersion": "v1", "kind": "ConfigMap", "name": "free",
        "uid": free["metadata"]["uid"], "controller": true,
    }]);
    let taken = with(theirs("taken"), "/metadata/ownerReferences", reference);
    let taken = world.plane.apply(&taken).await.unwrap();

    let children = [plain("free"), plain("taken")];
    world.declare(json!({"children": children})).await;
    let message = world.condition("Ready", "ManagementConflict").await;
    assert!(
        message.contains("adoption is off") && message.contains("belongs to"),
        "{message}"
    );
    assert_eq!(world.get("configmaps/free").await, free);

    world
        .declare(json!({"children": children, "adopt": true}))
        .await;
    world.condition("Ready", "ManagementConflict").await;
    assert_eq!(world.get("configmaps/free").await["data"]["key"], "desired");
    assert_eq!(world.get("configmaps/taken").await, taken);
}

#[tokio::test]
async fn an_object_made_between_the_read_and_the_create_is_not_taken_over() {
    let world = World::new().await;
    let hold = world
        .proxy
        .add(Match::writes().resource("configmaps"), Fault::hold());
    world.declare(json!({"children": [plain("raced")]})).await;
    hold.wait_for_hits(1).await.unwrap();
    let theirs = in_namespace(
        config_map("raced", json!({"key": "theirs"})),
        &world.namespace,
    );
    let theirs = world.plane.apply(&theirs).await.unwrap();
    hold.remove();
    world.condition("Ready", "ManagementConflict").await;
    assert_eq!(world.get("configmaps/raced").await, theirs);
}

#[tokio::test]
async fn an_immutable_field_is_reported_or_on_request_recreated() {
    let world = World::with([deployment("web")]).await;
    let before = world.get("deployments/web").await["metadata"]["uid"].clone();
    let relabelled = with(deployment("other"), "/metadata/name", "web");
    world.declare(json!({"children": [relabelled]})).await;
    let message = world.condition("Ready", "UpdateFailed").await;
    assert!(
        message.contains("spec.selector") && message.contains("immutable"),
        "{message}"
    );

    let broken = with(relabelled.clone(), "/spec/replicas", -1);
    world
        .declare(json!({"children": [broken], "recreate": true}))
        .await;
    assert!(
        world
            .condition("Ready", "UpdateFailed")
            .await
            .contains("spec.replicas")
    );
    assert_eq!(
        world.get("deployments/web").await["metadata"]["uid"],
        before
    );

    world
        .declare(json!({"children": [relabelled], "recreate": true}))
        .await;
    world.condition("Ready", "UpToDate").await;
    assert_ne!(
        world.get("deployments/web").await["metadata"]["uid"],
        before
    );
    assert_eq!(world.events("Recreated").await.len(), 1);
}

#[tokio::test]
async fn a_child_that_is_being_deleted_is_made_again_once_it_is_gone() {
    let world = World::with([plain("held")]).await;
    let finalizers = |list: Value| json!({"metadata": {"finalizers": list}});
    world
        .patch("configmaps/held", finalizers(json!(["example.com/hold"])))
        .await;
    world.delete("configmaps/held").await;
    assert!(
        world
            .condition("Ready", "Updating")
            .await
            .contains("being deleted")
    );
    world
        .patch("configmaps/held", finalizers(Value::Null))
        .await;
    world.condition("Ready", "UpToDate").await;
    assert_eq!(
        world.get("configmaps/held").await["metadata"]["deletionTimestamp"],
        Value::Null
    );
}

#[tokio::test]
async fn a_missing_permission_is_named_and_the_optional_ones_are_not_needed() {
    let mut world = World::idle().await;
    let user = world.plane.user().await.unwrap();
    let own = [
        allow(
            &["get", "list", "watch", "patch"],
            "actuation.example.com",
            &["bundles", "bundles/status"],
        ),
        allow(
            &["get", "list", "watch", "create", "patch", "delete"],
            "apps",
            &["deployments"],
        ),
    ];
    user.grant(None, own).await.unwrap();
    world.user = Some(world.proxy.as_user(&user).unwrap());
    world.start();
    let web = with(deployment("web"), "/spec/replicas", 2);
    world.converge([web.clone()]).await;
    world.assert_quiet().await;

    world
        .declare(json!({"children": [web, plain("denied")]}))
        .await;
    let message = world.condition("Ready", "UpdateFailed").await;
    assert!(
        message.contains("forbidden") && message.contains("configmaps"),
        "{message}"
    );
    world.converge(json!([])).await;
    assert_eq!(world.find("deployments/web").await, None);
}

#[tokio::test]
async fn a_kept_child_is_never_recreated() {
    let fixed = |value| {
        with(
            kept(config_map("fixed", json!({"key": value}))),
            "/immutable",
            true,
        )
    };
    let world = World::with([fixed("old")]).await;
    world
        .declare(json!({"children": [fixed("new")], "recreate": true}))
        .await;
    assert!(
        world
            .condition("Ready", "UpdateFailed")
            .await
            .contains("immutable")
    );
    assert_eq!(world.get("configmaps/fixed").await["data"]["key"], "old");
}
