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

async fn restore(world: &World, fixture: &str) {
    let fixture = fixture.replace("NAMESPACE", &world.namespace);
    let parse = |text: &str| serde_json::from_str::<Value>(text).unwrap();
    let writer = Cache::new(world.plane.client()).writer("helm");
    let create = Write::create(&parse(&fixture)["resource"]);
    let resource = writer.write(create).await.unwrap();
    let fixture = fixture.replace("OWNER_UID", resource.meta().uid());
    let digest = Sha256::digest(parse(&fixture)["digested"].to_string());
    let mut fixture = parse(&fixture.replace("DIGEST", &hex::encode(&digest[..20])));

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
async fn what_release_0_1_stored_needs_no_write_and_upgrades_and_uninstalls() {
    let world = World::new().await;
    restore(&world, RELEASE_0_1).await;
    let operator = world.start(&["--reconcile-period=200ms"]).await;
    operator.reconcile(2).await;
    assert!(
        world.proxy.writes().is_empty(),
        "{:#?}",
        world.proxy.writes()
    );
    assert_eq!(world.helm_runs(), []);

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
