//! Our records are Helm's, and Helm 3 does as a renderer.

use std::path::Path;

use serde_json::{Value, json};

use crate::{objects::*, world::World};

async fn every_command_works(world: &World, helm: &Path) {
    let operator = world.start(&[]).await;
    let objects = [annotated(config_map("check"), "helm.sh/hook", "test")];
    world.deploy(json!({"objects": objects})).await;
    world
        .deploy(json!({"image": "web:2", "objects": objects}))
        .await;
    operator.stop().await;

    let run = async |line: &str| world.run(helm, &Vec::from_iter(line.split(' '))).await;
    let json = async |line: &str| serde_json::from_str::<Value>(&run(line).await).unwrap();
    let listed = json("list --output=json").await;
    assert_eq!(
        (&listed[0]["revision"], &listed[0]["status"]),
        (&json!("2"), &json!("deployed"))
    );
    assert_eq!(
        json("history web --output=json").await[0]["status"],
        "superseded"
    );
    let all = run("get all web").await;
    assert!(
        [
            "image: web:2",
            "kind: Deployment",
            "helm.sh/hook",
            "notes-canary"
        ]
        .iter()
        .all(|it| all.contains(it)),
        "{all}"
    );
    run("test web").await;
    assert!(world.get("configmaps", "check").await.is_object());
    for (line, expected) in [
        ("upgrade web chart --set=image=by-hand", "by-hand"),
        ("rollback web 1", "web:1"),
    ] {
        run(line).await;
        assert_eq!(image(&world.get("deployments", "web").await), expected);
    }
    run("uninstall web").await;
    assert_eq!(world.get("deployments", "web").await, Value::Null);
    assert_eq!(world.history("web").await, [""; 0]);
}

#[tokio::test]
async fn helm_3_works_on_what_helm_4_rendered() {
    let world = World::new().await;
    every_command_works(&world, &world.plane.helm3().await.unwrap()).await;
}

#[tokio::test]
async fn helm_4_works_on_what_helm_3_rendered() {
    let world = World::new().await;
    world.render_with(&world.plane.helm3().await.unwrap());
    every_command_works(&world, world.plane.helm()).await;
}
