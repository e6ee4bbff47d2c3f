//! What stops the operator before it starts, and what does not.

use serde_json::json;
use windlass_testenv::Process;

use crate::world::{GROUP, Operator, World};

#[tokio::test]
async fn a_bad_set_up_stops_the_start_with_its_place_and_cause() {
    let world = World::new().await;
    let cases = [
        (json!({}), "--helm=./absent", ["./absent", "--helm"]),
        (
            json!({}),
            "--watches-file=absent.yaml",
            ["absent.yaml", "cannot read"],
        ),
        (
            json!({"chart": "absent"}),
            "--zap-devel",
            ["watches.yaml: [0].chart", "absent"],
        ),
        (
            json!({"ignoreFields": ["replicas"]}),
            "--zap-devel",
            ["[0].ignoreFields", "json/pointer"],
        ),
        (
            json!({"overrideValues": {"a": "{{ uuidv4 }}"}}),
            "--zap-devel",
            ["[0].overrideValues", "uuidv4"],
        ),
    ];
    for (watch, flag, expected) in cases {
        world.watch(watch);
        let refusal = Process::run(world.command(&world.proxy).arg(flag))
            .await
            .unwrap_err()
            .to_string();
        assert!(
            expected.iter().all(|part| refusal.contains(part)),
            "{refusal}"
        );
    }
    let entry = |version, image| json!({"group": GROUP, "version": version, "kind": "App", "chart": "chart", "overrideValues": {"image": image}});
    world.write(
        "watches.yaml",
        json!([entry("v1", "a"), entry("v2", "b")]).to_string(),
    );
    let refusal = Process::run(&mut world.command(&world.proxy))
        .await
        .unwrap_err()
        .to_string();
    assert!(
        refusal.contains("the same objects in another version"),
        "{refusal}"
    );
    assert!(world.proxy.writes().is_empty());

    world.write(
        "watches.yaml",
        json!([entry("v1", "a"), entry("v2", "a")]).to_string(),
    );
    let operator = world.start(&[]).await;
    assert!(
        operator
            .process
            .logs()
            .contains("is served through the version of [0]")
    );
}

#[tokio::test]
async fn a_watches_file_as_people_save_it_works_over_several_namespaces() {
    let world = World::new().await;
    let lines = [
        "\u{feff}# Ours",
        "---",
        &format!("- group: {GROUP}"),
        "  version: v1",
        "  kind: App",
        "  chart: chart",
        "  colour: red",
        "---",
        "",
    ];
    world.write("watches.yaml", lines.join("\r\n"));
    let namespaces = format!(
        " {} ,,{}",
        world.plane.namespace().await.unwrap(),
        world.namespace
    );
    let mut command = world.command(&world.proxy);
    // Helm must reach the operator's cluster and storage, whatever the environment tells it.
    command
        .env("WATCH_NAMESPACE", namespaces)
        .env("HELM_DRIVER", "memory")
        .env("HELM_KUBECONTEXT", "absent");
    command
        .env("KUBECONFIG", world.file("absent"))
        .arg("--kubeconfig")
        .arg(world.proxy.kubeconfig());
    let operator = Operator::start(&mut command).await;
    world.deploy(json!({})).await;
    assert!(operator.process.logs().contains("[0].colour"));
}

#[tokio::test]
async fn helm_works_with_a_home_that_cannot_be_written() {
    let world = World::new().await;
    let mut command = world.command(&world.proxy);
    command
        .env("HOME", "/proc/none")
        .env_remove("XDG_CACHE_HOME")
        .env_remove("HELM_CACHE_HOME");
    let _operator = Operator::start(&mut command).await;
    world.deploy(json!({})).await;
}

#[tokio::test]
async fn values_whose_line_fills_helms_buffer_arrive() {
    let world = World::new().await;
    let _operator = world.start(&[]).await;
    let pad = "x".repeat(4096 - r#"{? "data" : {? "greeting" : ""}}"#.len());
    world.deploy(json!({"data": {"greeting": pad}})).await;
    assert_eq!(
        world.get("configmaps", "web").await["data"]["greeting"],
        pad
    );
}
