//! Values from Secrets and ConfigMaps, and fields copied into status.

use std::fs;

use serde_json::{Value, json};
use windlass_testenv::Match;

use crate::{objects::*, world::World};

pub(crate) const VALUES_FROM: &str = "windlass.dev/values-from";

pub(crate) async fn offer(world: &World, kind: &str, name: &str, text: &str) {
    let metadata = json!({"namespace": world.namespace, "labels": {"windlass.dev/values": "true"}});
    let field = if kind == "Secret" {
        "stringData"
    } else {
        "data"
    };
    let source = object(
        "v1",
        kind,
        name,
        json!({"metadata": metadata, field: {"values.yaml": text}}),
    );
    world.plane.apply(&source).await.unwrap();
}

pub(crate) fn taking(sources: &str, spec: Value) -> Value {
    json!({"metadata": {"annotations": {VALUES_FROM: sources}}, "spec": spec})
}

async fn greeting(world: &World, expected: &str) {
    world
        .until(&world.path("configmaps", "web"), |it| {
            it["data"]["greeting"] == expected
        })
        .await;
}

#[tokio::test]
async fn later_sources_win_then_the_spec_then_the_overrides() {
    let world = World::new().await;
    world.watch(json!({"overrideValues": {"data.d": "override"}}));
    let _operator = world.start(&[]).await;
    offer(
        &world,
        "Secret",
        "first",
        "data: {a: first, b: first, c: first, d: first}",
    )
    .await;
    offer(
        &world,
        "ConfigMap",
        "second",
        "\u{feff}data:\r\n  b: second\r\n  c: second\r\n",
    )
    .await;
    world
        .apply(
            "web",
            taking(
                "Secret/first, ConfigMap/second",
                json!({"data": {"c": "spec", "d": "spec"}}),
            ),
        )
        .await;
    world.ready("web").await;
    let expected =
        json!({"greeting": "hello", "a": "first", "b": "second", "c": "spec", "d": "override"});
    assert_eq!(world.get("configmaps", "web").await["data"], expected);
}

#[tokio::test]
async fn a_source_must_consent_and_its_loss_holds_the_release_but_not_its_deletion() {
    let world = World::new().await;
    let _operator = world.start(&[]).await;
    offer(&world, "Secret", "login", "data: {greeting: one}").await;
    let consent = |value: &str| json!({"metadata": {"labels": {"windlass.dev/values": value}}});
    world.patch("secrets", "login", consent("false")).await;
    world.apply("web", taking("Secret/login", json!({}))).await;
    let refused = world.reason("web", "Ready", "ValuesUnavailable").await;
    assert!(message(&refused, "Ready").contains(r#"the label windlass.dev/values: "true""#));
    assert!(world.helm_runs().is_empty());

    world.patch("secrets", "login", consent("true")).await;
    greeting(&world, "one").await;
    offer(&world, "Secret", "login", "data: {greeting: two}").await;
    greeting(&world, "two").await;
    world
        .until(&world.path("apps", "web"), |app| revision(app) == 2)
        .await;

    world.delete("secrets", "login").await;
    world.reason("web", "Ready", "ValuesUnavailable").await;
    world.delete("configmaps", "web").await;
    greeting(&world, "two").await;
    assert_eq!(world.helm_runs().len(), 2);
    world.remove("web").await;
    assert_eq!(world.get("configmaps", "web").await, Value::Null);
}

#[tokio::test]
async fn a_value_from_a_source_shows_nowhere() {
    let world = World::new().await;
    let helm = fs::read_to_string(world.file("helm")).unwrap();
    fs::write(
        world.file("helm"),
        helm.replace("echo \"$1\"", "echo \"$*\""),
    )
    .unwrap();
    world.write(
        "chart/templates/fail.yaml",
        "{{ with .Values.fail }}{{ fail . }}{{ end }}",
    );
    world.watch(json!({"statusFields": {"greeting": "ConfigMap:/data/greeting", "open": "ConfigMap:/data/open"}}));
    let operator = world.start(&[]).await;
    let mut said = Vec::new();

    offer(
        &world,
        "Secret",
        "login",
        "data: {greeting: canary-text}\npin: 31415926",
    )
    .await;
    world
        .apply(
            "web",
            taking("Secret/login", json!({"data": {"open": "shown"}})),
        )
        .await;
    let app = world.ready("web").await;
    assert_eq!(app["status"]["open"], "shown");
    assert_eq!(
        message(&app, "StatusFieldOmitted"),
        "greeting: it holds a secret value"
    );
    assert_eq!(app["status"]["deployedRelease"]["digest"], Value::Null);
    said.push(app.to_string());

    let service = object(
        "v1",
        "Service",
        "bad",
        json!({"spec": {"type": "canary-type", "ports": [{"port": 31_415_926}]}}),
    );
    for (text, cause) in [
        ("fail: canary-failure".to_owned(), "execution error"),
        ("a: *canary".to_owned(), "line 1"),
        (
            json!({"objects": [service]}).to_string(),
            "Unsupported value",
        ),
        ("a: b\nc: [canary".to_owned(), "cannot take values"),
        ("canary".to_owned(), "not a map"),
        ("\n".to_owned(), "is empty"),
    ] {
        offer(&world, "Secret", "login", &text).await;
        said.push(
            world
                .until(&world.path("apps", "web"), |app| {
                    message(app, "Ready").contains(cause)
                })
                .await
                .to_string(),
        );
    }
    said.extend([
        world.get("events", "").await.to_string(),
        operator.process.logs(),
        world.helm_runs().concat(),
        operator.metrics().await,
    ]);
    for text in said {
        assert!(
            !text.contains("canary") && !text.contains("31415926"),
            "{text}"
        );
    }
}

#[tokio::test]
async fn status_fields_follow_their_objects() {
    let world = World::new().await;
    let fields = json!({
        "address": "Service/*-front:/spec/clusterIP",
        "available": "Deployment:/status/availableReplicas",
        "either": "Service:/spec/type",
    });
    world.watch(json!({"statusFields": fields}));
    let _operator = world.start(&[]).await;
    let service = |name| {
        object(
            "v1",
            "Service",
            name,
            json!({"spec": {"ports": [{"port": 80}]}}),
        )
    };
    let app = world
        .deploy(json!({"objects": [service("web-front"), service("web-back")]}))
        .await;
    assert!(app["status"]["address"].is_string());
    assert_eq!(
        app["status"]["address"],
        world.get("services", "web-front").await["spec"]["clusterIP"]
    );
    assert!(message(&app, "StatusFieldOmitted").starts_with("either: both Service"));

    world
        .plane
        .finish_rollout(&world.path("deployments", "web"))
        .await
        .unwrap();
    world
        .until(&world.path("apps", "web"), |app| {
            app["status"]["available"] == 1
        })
        .await;
}

#[tokio::test]
async fn sources_a_tenant_and_status_fields_cost_nothing_at_rest() {
    let world = World::new().await;
    crate::tenants::admit(&world, &["configmaps", "secrets", "deployments"]).await;
    world.watch(json!({"serviceAccount": "deployer", "statusFields": {"replicas": "Deployment:/spec/replicas"}}));
    offer(&world, "Secret", "login", "data: {greeting: hidden}").await;
    let flags = ["--reconcile-period=50ms"];
    let operator = world.start(&flags).await;
    world.apply("web", taking("Secret/login", json!({}))).await;
    world.ready("web").await;
    operator.reconcile(3).await;
    world.proxy.clear_log();
    operator.stop().await;

    let operator = world.start(&flags).await;
    operator.reconcile(10).await;
    assert!(
        world.proxy.writes().is_empty(),
        "{:#?}",
        world.proxy.writes()
    );
    world.proxy.clear_log();
    operator.reconcile(10).await;
    let requests = world
        .proxy
        .requests(Match::any().when(|request| request.verb != "watch"));
    assert!(requests.is_empty(), "{requests:#?}");
    assert_eq!(world.helm_runs().len(), 1);
}
