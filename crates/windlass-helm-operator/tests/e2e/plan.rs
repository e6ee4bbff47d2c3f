//! `plan` says what `run` then does, and writes nothing.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use windlass_testenv::{JobOutcome, Match};

use crate::{
    objects::*,
    sources::{offer, taking},
    world::World,
};

/// Its exit code and its report.
async fn plan(world: &World, flags: &[&str]) -> (i32, String) {
    world.proxy.clear_log();
    let mut command = world.subcommand("plan", &world.proxy);
    command.args(flags);
    let output = tokio::task::spawn_blocking(move || command.output())
        .await
        .unwrap()
        .unwrap();
    let writes = world.proxy.requests(
        Match::any().when(|it| !["get", "list", "watch"].contains(&it.verb) && !it.is_dry_run()),
    );
    assert!(writes.is_empty(), "{writes:#?}");
    (
        output.status.code().unwrap(),
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
    )
}

#[tokio::test]
async fn it_foretells_an_install_an_upgrade_and_a_repair() {
    let world = World::new().await;
    let namespace = &world.namespace;
    assert_eq!(plan(&world, &[]).await, (0, String::new()));
    world
        .apply("web", json!({"spec": {"objects": [claim("data")]}}))
        .await;
    let elsewhere = "--watch-namespace-selector=example.com/on-no-namespace";
    assert_eq!(plan(&world, &[elsewhere]).await, (0, String::new()));
    let here = format!("--watch-namespace-selector=kubernetes.io/metadata.name={namespace}");
    let (code, report) = plan(&world, &[&here]).await;
    assert!(
        code == 1 && report.contains(&format!("  create Deployment {namespace}/web\n")),
        "{report}"
    );

    let operator = world.start(&[]).await;
    world.ready("web").await;
    operator.stop().await;
    assert_eq!(
        plan(&world, &[]).await,
        (0, format!("App {namespace}/web: no change\n"))
    );
    world
        .patch("configmaps", "web", json!({"data": {"greeting": "edited"}}))
        .await;
    let repair = format!(
        "App {namespace}/web: repair\n  update ConfigMap {namespace}/web\n    data.greeting: \"edited\" -> \"hello\"\n"
    );
    assert_eq!(plan(&world, &[]).await, (1, repair));

    let secret = object(
        "v1",
        "Secret",
        "login",
        json!({"stringData": {"password": "canary"}}),
    );
    world.apply("web", json!({"spec": {"image": "web:2", "objects": [secret, hook("migrate", "pre-upgrade")]}})).await;
    let (code, report) = plan(&world, &[]).await;
    let expected = format!(
        r#"  run pre-upgrade hook Job {namespace}/migrate
  create Secret {namespace}/login
  update ConfigMap {namespace}/web
    data.greeting: "edited" -> "hello"
  update Deployment {namespace}/web
    spec.template.spec.containers[0].image: "web:1" -> "web:2"
  prune PersistentVolumeClaim {namespace}/data
"#
    );
    assert_eq!((code, report.split_once('\n').unwrap().1), (1, &*expected));

    let forecast: Value = serde_json::from_str(&plan(&world, &["--output=json"]).await.1).unwrap();
    let name = |change: &Value| {
        format!(
            "{}s/{}",
            change["kind"].as_str().unwrap().to_lowercase(),
            change["name"].as_str().unwrap()
        )
    };
    let foretold = BTreeSet::from_iter(items(&forecast[0]["changes"]).iter().map(name));
    let _operator = world.start(&[]).await;
    world.finish("migrate", JobOutcome::Complete).await;
    world.ready("web").await;
    let writes = world.proxy.writes().into_iter().filter(|it| {
        !["apps", "events"].contains(&&*it.resource) && !it.name.starts_with("sh.helm.")
    });
    assert_eq!(
        BTreeSet::from_iter(writes.map(|it| format!("{}/{}", it.resource, it.name))),
        foretold
    );
}

#[tokio::test]
async fn it_hides_secret_values_and_says_what_it_cannot_tell() {
    let world = World::new().await;
    let random = "apiVersion: v1\nkind: Secret\nmetadata: {name: random}\nstringData: {key: {{ randAlpha 20 }}}\n";
    world.write("chart/templates/random.yaml", random);
    offer(&world, "Secret", "login", "data: {greeting: canary-old}").await;
    world.apply("web", taking("Secret/login", json!({}))).await;
    let operator = world.start(&[]).await;
    world.ready("web").await;
    operator.stop().await;

    offer(&world, "Secret", "login", "data: {greeting: canary-new}").await;
    let (_, with_source) = plan(&world, &[]).await;
    world.apply("web", json!({"spec": {}})).await;
    let (_, json) = plan(&world, &["--output=json"]).await;
    assert!(
        with_source.contains("\n    data.greeting\n"),
        "{with_source}"
    );
    assert!(
        with_source.contains("/random (cannot tell: it differs from one render to the next)"),
        "{with_source}"
    );
    assert!(
        json.contains("data.greeting") && !(with_source + &json).contains("canary"),
        "{json}"
    );
}

#[tokio::test]
async fn a_refusal_or_a_bad_file_is_an_error_and_a_pause_is_no_change() {
    let world = World::new().await;
    let service = object(
        "v1",
        "Service",
        "bad",
        json!({"spec": {"ports": [{"port": -1}]}}),
    );
    world
        .apply("web", json!({"spec": {"objects": [service]}}))
        .await;
    let (code, report) = plan(&world, &[]).await;
    assert!(
        code == 2 && report.contains("error: Service") && report.contains("spec.ports[0].port"),
        "{report}"
    );
    world.annotate("web", "windlass.dev/paused", "true").await;
    assert_eq!(plan(&world, &[]).await.0, 0);
    assert_eq!(plan(&world, &["--watches-file=none"]).await.0, 2);
}
