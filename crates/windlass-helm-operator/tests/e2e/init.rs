//! The project that `init` writes.

use std::{fs, path::Path};

use serde_json::{Value, json};
use windlass::ownership::yaml;
use windlass_testenv::{Error, Match, Process, eventually, schemaless_crd};

use crate::{
    objects::*,
    world::{Operator, PROGRAM, World},
};

const RBAC: &str = r#"apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Namespace }}-reader
rules: [{apiGroups: [""], resources: [nodes], verbs: [get]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: view
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:node"}
subjects: [{kind: ServiceAccount, name: web}]
"#;

async fn init(world: &World, flags: &[&str]) -> Result<String, Error> {
    let mut command = world.plane.command(PROGRAM);
    command
        .current_dir(world.file(""))
        .args(["init", "--chart=shop", "--output=project"]);
    Process::run(command.args(flags)).await
}

#[tokio::test]
async fn the_project_deploys_and_its_rbac_is_enough_for_the_whole_job() {
    let world = World::new().await;
    world.helm(&["create", "shop"]).await;
    world.write("shop/templates/rbac.yaml", RBAC);
    world.write(
        "shop/crds/gadgets.yaml",
        schemaless_crd("init.example.com", "Gadget").to_string(),
    );
    init(&world, &["--group=init.example.com"]).await.unwrap();

    let kubectl = async |arguments: &[&str]| {
        let mut command = world.plane.command(world.plane.kubectl());
        Process::run(command.current_dir(world.file("project")).args(arguments)).await
    };
    kubectl(&["apply", "--kustomize=config"]).await.unwrap();
    let sample = [
        "apply",
        "--filename=sample.yaml",
        "--namespace",
        &world.namespace,
    ];
    eventually("the sample's kind", || kubectl(&sample)).await;

    // As its Deployment would run it: the same account, arguments and files.
    let deployment = world
        .at("/apis/apps/v1/namespaces/shop-operator/deployments/shop-operator")
        .await;
    let pod = &deployment["spec"]["template"]["spec"];
    let account = world
        .plane
        .service_account("shop-operator", pod["serviceAccountName"].as_str().unwrap())
        .await
        .unwrap();
    let mut command = world.proxy.as_user(&account).unwrap().command(PROGRAM);
    command
        .current_dir(world.file("project"))
        .env_remove("WATCH_NAMESPACE")
        .arg("run");
    command.args(
        items(&pod["containers"][0]["args"])
            .iter()
            .map(|argument| argument.as_str().unwrap()),
    );
    command.args([
        "--metrics-bind-address=127.0.0.1:0",
        "--health-probe-bind-address=0",
        "--leader-election-namespace=shop-operator",
    ]);
    let _operator = Operator::start(&mut command).await;

    let path = format!(
        "/apis/init.example.com/v1alpha1/namespaces/{}/shops/shop-sample",
        world.namespace
    );
    let is_ready_at = |number: u32| {
        move |shop: &Value| revision(shop) == number && condition(shop, "Ready")["status"] == "True"
    };
    world.until(&path, is_ready_at(1)).await;
    let role = cluster_role_path(&format!("{}-reader", world.namespace));
    for path in [&role, &world.path("services", "shop-sample")] {
        world.plane.delete(path).await.unwrap();
        world.exists(path).await;
    }
    // Features that the default values leave off.
    let features =
        json!({"spec": {"ingress": {"enabled": true}, "autoscaling": {"enabled": true}}});
    world.plane.patch(&path, features).await.unwrap();
    world.until(&path, is_ready_at(2)).await;
    world.plane.delete(&path).await.unwrap();
    world.gone(&path).await;
    assert_eq!(world.at(&role).await, Value::Null);
    let denied = world
        .proxy
        .requests(Match::any().when(|request| request.code() == Some(403)));
    assert!(denied.is_empty(), "{denied:#?}");
}

#[tokio::test]
async fn nothing_is_overwritten_without_being_asked() {
    let world = World::new().await;
    world.helm(&["create", "shop"]).await;
    world.write("project/watches.yaml", "mine");
    let refusal = init(&world, &[]).await.unwrap_err().to_string();
    assert!(
        refusal.contains("watches.yaml") && refusal.contains("--force"),
        "{refusal}"
    );
    assert_eq!(fs::read_dir(world.file("project")).unwrap().count(), 1);

    init(
        &world,
        &["--force", "--cluster-scoped", "--no-optional-features"],
    )
    .await
    .unwrap();
    let read = |name| -> Value {
        yaml::document(&fs::read(world.file(Path::new("project").join(name))).unwrap()).unwrap()
    };
    assert_eq!(read("watches.yaml")[0]["chart"], "helm-charts/shop");
    assert_eq!(read("config/crd.yaml")["spec"]["scope"], "Cluster");
    assert_eq!(read("sample.yaml")["spec"]["replicaCount"], 1);
}

#[tokio::test]
async fn the_definition_is_typed_loses_no_field_and_starts_out_unready() {
    let world = World::new().await;
    world.helm(&["create", "shop"]).await;
    let properties = json!({
        "replicaCount": {"type": "integer", "minimum": 0},
        "service": {"$ref": "#/$defs/service"},
        "podLabels": {"type": "object", "additionalProperties": {"type": "string"}},
        "volumes": {"type": "array"},
    });
    let service = json!({"type": "object", "required": ["port"], "properties": {"type": {"type": "string", "enum": ["ClusterIP", "NodePort"]}}});
    world.write(
        "shop/values.schema.json",
        json!({"type": "object", "properties": properties, "$defs": {"service": service}})
            .to_string(),
    );
    let optional = "{{ if .Values.claims }}\napiVersion: v1\nkind: PersistentVolumeClaim\nmetadata: {name: a}\n{{ end }}\n";
    world.write("shop/templates/claim.yaml", optional);
    init(
        &world,
        &["--group=typed.example.com", "--service-account=deployer"],
    )
    .await
    .unwrap();

    let read = |name: &str| fs::read_to_string(world.file("project").join(name)).unwrap();
    let rbac = read("config/rbac.yaml");
    assert!(
        rbac.contains("persistentvolumeclaims") && rbac.contains("impersonate"),
        "{rbac}"
    );
    let document = |name| -> Value { yaml::document(read(name).as_bytes()).unwrap() };
    world
        .plane
        .install_crds([document("config/crd.yaml")])
        .await
        .unwrap();
    let mut shop = in_namespace(document("sample.yaml"), &world.namespace);
    world.plane.apply(&shop).await.unwrap();

    shop["spec"] = json!({"service": {"other": 1}, "unknown": {"a": [1]}, "replicaCount": null});
    let stored = world.plane.apply(&shop).await.unwrap();
    assert_eq!(stored["spec"], shop["spec"]);
    assert_eq!(stored["status"], json!({"observedGeneration": -1}));
    shop["spec"] = json!({"service": {"type": "Other"}});
    let refusal = format!("{:?}", world.plane.apply(&shop).await.unwrap_err());
    assert!(refusal.contains("spec.service.type"), "{refusal}");
}
