//! What earlier releases stored still opens.
//!
//! A fixture is what that release left on a real server, with Helm's record decoded and with words
//! in capitals for what differs by run. Never edit one.

use std::io::Write as _;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::{Compression, write::GzEncoder};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use windlass::cache::{Cache, Write};

use crate::{objects::*, world::World};

const RELEASE_0_1: &str = include_str!("stored-0.1.json");
const RELEASE_0_1_WITH_HOOK: &str = include_str!("stored-0.1-hooks.json");

/// With `former_uid`, it is as from a backup: the resource had that UID, and references are gone.
async fn restore(world: &World, fixture: &str, former_uid: Option<&str>) {
    let fixture = fixture.replace("NAMESPACE", &world.namespace);
    let parse = |text: &str| serde_json::from_str::<Value>(text).unwrap();
    let writer = Cache::new(world.plane.client()).writer("helm");
    let create = Write::create(&parse(&fixture)["resource"]);
    let resource = writer.write(create).await.unwrap();
    let fixture = fixture.replace("OWNER_UID", former_uid.unwrap_or(resource.meta().uid()));
    let digest = Sha256::digest(parse(&fixture)["digested"].to_string());
    let mut fixture = parse(&fixture.replace("DIGEST", &hex::encode(&digest[..20])));

    if former_uid.is_some() {
        fixture["record"]["metadata"]["ownerReferences"].take();
        for object in fixture["objects"].as_array_mut().unwrap() {
            object["metadata"]
                .as_object_mut()
                .unwrap()
                .remove("ownerReferences");
        }
    }
    let status = Write::status(&resource, &fixture["resource"]["status"]);
    writer.write(status).await.unwrap();
    for (name, text) in fixture["chart"].as_object().unwrap() {
        world.write(format!("stored/{name}"), text.as_str().unwrap());
    }
    world.watch(json!({"chart": "stored"}));
    for object in fixture["objects"].as_array().unwrap() {
        writer.write(Write::apply(object)).await.unwrap();
    }
    let mut packed = GzEncoder::new(Vec::new(), Compression::default());
    packed
        .write_all(fixture["release"].to_string().as_bytes())
        .unwrap();
    fixture["record"]["stringData"]["release"] =
        BASE64_STANDARD.encode(packed.finish().unwrap()).into();
    writer
        .write(Write::create(&fixture["record"]))
        .await
        .unwrap();
}

#[tokio::test]
async fn what_release_0_1_stored_needs_no_revision_and_upgrades_and_uninstalls() {
    let world = World::new().await;
    restore(&world, RELEASE_0_1, None).await;
    let operator = world.start(&["--reconcile-period=200ms"]).await;
    operator.reconcile(2).await;
    assert_eq!(world.history("web").await, ["deployed"]);
    world.proxy.clear_log();
    operator.reconcile(2).await;
    assert!(
        world.proxy.writes().is_empty(),
        "{:#?}",
        world.proxy.writes()
    );
    assert_eq!(world.helm_runs(), [""; 0]);

    let spec = json!({"spec": {"text": "second"}});
    world.patch("apps", "web", spec).await;
    assert_eq!(*revision(&world.ready("web").await), 2);
    assert_eq!(
        world.get("configmaps", "web").await["data"]["text"],
        "second"
    );
    world.remove("web").await;
    world.gone(&cluster_role_path(&world.namespace)).await;
}

async fn carries_on(former_uid: Option<&str>) {
    let world = World::new().await;
    restore(&world, RELEASE_0_1_WITH_HOOK, former_uid).await;
    let read = async || {
        (
            world.get("secrets", "web").await["data"].take(),
            uid(&world.get("persistentvolumeclaims", "data").await).clone(),
        )
    };
    let before = read().await;
    let operator = world.start(&["--reconcile-period=200ms"]).await;
    operator.reconcile(2).await;
    world.collect_garbage().await;
    assert_eq!(revision(&world.ready("web").await), 1);
    assert_eq!(read().await, before);
    assert!(
        !world
            .helm(&["get", "all", "web"])
            .await
            .contains("ownerReferences")
    );

    world
        .patch("apps", "web", json!({"spec": {"text": "second"}}))
        .await;
    assert_eq!(revision(&world.ready("web").await), 2);
    assert_eq!(
        world.get("configmaps", "hook").await["data"]["text"],
        "second"
    );
    assert_eq!(world.get("configmaps", "dropped").await, Value::Null);
    world.remove("web").await;
    world.collect_garbage().await;
    let left = world.get("configmaps", "").await;
    assert_eq!(
        Vec::from_iter(
            items(&left["items"])
                .iter()
                .map(|it| &it["metadata"]["name"])
        ),
        ["kept"]
    );
}

#[tokio::test]
async fn a_release_of_0_1_keeps_its_password_volume_and_hook() {
    carries_on(None).await;
}

#[tokio::test]
async fn a_release_of_0_1_does_so_from_a_backup_too() {
    carries_on(Some("00000000-0000-0000-0000-000000000001")).await;
}

#[tokio::test]
async fn a_release_of_0_1_can_be_abandoned_before_its_first_reconcile() {
    let world = World::new().await;
    restore(&world, RELEASE_0_1_WITH_HOOK, None).await;
    world
        .annotate("web", "cnrm.cloud.google.com/deletion-policy", "abandon")
        .await;
    world.delete("apps", "web").await;
    let _operator = world.start(&[]).await;
    world.gone(&world.path("apps", "web")).await;
    world.collect_garbage().await;
    assert!(
        world
            .get("persistentvolumeclaims", "data")
            .await
            .is_object()
    );
    assert_eq!(items(&world.get("configmaps", "").await["items"]).len(), 4);
    assert_eq!(world.history("web").await, ["deployed"]);
}
