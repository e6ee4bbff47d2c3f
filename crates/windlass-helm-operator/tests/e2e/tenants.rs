//! A watch with a `serviceAccount`.

use serde_json::{Value, json};

use crate::{objects::*, world::World};

/// Makes the account `deployer`, with all rights to these resources in the test's namespace.
pub(crate) async fn admit(world: &World, resources: &[&str]) {
    let (rbac, metadata) = (
        "rbac.authorization.k8s.io/v1",
        json!({"namespace": world.namespace}),
    );
    let rules = json!([{"apiGroups": ["*"], "resources": resources, "verbs": ["*"]}]);
    let binding = json!({
        "metadata": metadata,
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "deployer"},
        "subjects": [{"kind": "ServiceAccount", "name": "deployer", "namespace": world.namespace}],
    });
    for object in [
        object(
            rbac,
            "Role",
            "deployer",
            json!({"metadata": metadata, "rules": rules}),
        ),
        object(rbac, "RoleBinding", "deployer", binding),
        object(
            "v1",
            "ServiceAccount",
            "deployer",
            json!({"metadata": metadata}),
        ),
    ] {
        world.plane.apply(&object).await.unwrap();
    }
}

async fn tenant_world(resources: &[&str]) -> World {
    let world = World::new().await;
    world.watch(json!({"serviceAccount": "deployer"}));
    admit(&world, resources).await;
    world
}

async fn complaint(world: &World, words: &str) {
    world
        .until(&world.path("apps", "web"), |app| {
            message(app, "Ready").contains(words)
        })
        .await;
}

#[tokio::test]
async fn objects_hooks_repairs_and_lookups_have_only_the_tenants_rights() {
    let world = tenant_world(&["configmaps", "secrets", "deployments"]).await;
    let lookup =
        r#"{{ if .Values.peek }}{{ $_ := lookup "v1" "Secret" "kube-system" "" }}{{ end }}"#;
    world.write("chart/templates/peek.yaml", lookup);
    let _operator = world.start(&[]).await;
    world.deploy(json!({})).await;
    let rule = |group, resource, verb| {
        format!(r#"{{apiGroups: ["{group}"], resources: ["{resource}"], verbs: ["{verb}"]}}"#)
    };

    world.apply("web", json!({"spec": {"peek": true}})).await;
    complaint(
        &world,
        &(rule("", "secrets", "list") + " in namespace kube-system"),
    )
    .await;

    let role = cluster_role(&world.namespace);
    world
        .apply("web", json!({"spec": {"objects": [role]}}))
        .await;
    complaint(
        &world,
        &(rule("rbac.authorization.k8s.io", "clusterroles", "get") + " in a ClusterRole"),
    )
    .await;
    // Helm's dry run does not look at hooks, so this refusal is of our own write.
    world
        .apply(
            "web",
            json!({"spec": {"objects": [annotated(role, "helm.sh/hook", "pre-upgrade")]}}),
        )
        .await;
    complaint(
        &world,
        &rule("rbac.authorization.k8s.io", "clusterroles", "patch"),
    )
    .await;
    assert_eq!(
        world.at(&cluster_role_path(&world.namespace)).await,
        Value::Null
    );

    world.deploy(json!({})).await;
    admit(&world, &["secrets", "deployments"]).await;
    let user = format!("--as=system:serviceaccount:{}:deployer", world.namespace);
    windlass_testenv::eventually("the role to shrink", || async {
        let mut command = world.plane.command(world.plane.kubectl());
        command.args(["get", "configmaps", &user, "--namespace", &world.namespace]);
        windlass_testenv::Process::run(&mut command).await.is_err()
    })
    .await;
    world.delete("configmaps", "web").await;
    complaint(&world, &rule("", "configmaps", "patch")).await;
}

#[tokio::test]
async fn without_its_account_nothing_is_made_and_a_deletion_takes_only_what_is_marked() {
    let world = tenant_world(&["*"]).await;
    let _operator = world.start(&[]).await;
    world
        .deploy(json!({"objects": [hook("farewell", "pre-delete"), config_map("swapped")]}))
        .await;

    world.delete("serviceaccounts", "deployer").await;
    world.reason("web", "Ready", "ServiceAccountMissing").await;
    // Helm's marks alone, which a tenant can have on an object that it may not delete.
    world.delete("configmaps", "swapped").await;
    let mut swapped = annotated(config_map("swapped"), "meta.helm.sh/release-name", "web");
    swapped = annotated(swapped, "meta.helm.sh/release-namespace", &world.namespace);
    swapped["metadata"]["labels"] = json!({"app.kubernetes.io/managed-by": "Helm"});
    world
        .plane
        .apply(&in_namespace(swapped, &world.namespace))
        .await
        .unwrap();
    world.delete("configmaps", "web").await;
    world
        .patch("apps", "web", json!({"spec": {"image": "web:2"}}))
        .await;
    world.reason("web", "Ready", "ServiceAccountMissing").await;
    assert_eq!(world.get("configmaps", "web").await, Value::Null);
    assert_eq!(world.helm_runs().len(), 1);

    world.remove("web").await;
    world.gone(&world.path("deployments", "web")).await;
    assert!(world.history("web").await.is_empty());
    assert!(world.get("configmaps", "swapped").await.is_object());
    assert!(!world.proxy.writes().iter().any(|it| it.resource == "jobs"));
}
