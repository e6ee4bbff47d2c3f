//! What earlier releases stored still opens.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use windlass_cache::{Cache, Write};
use windlass_ownership::manifest;

use super::{manifests::plain, world::World};

const RELEASE_0_1: &str = include_str!("stored-0.1.yaml");

/// The digest covers the owner's UID, which the server picks, so the fixture cannot hold it.
fn stamped(mut child: Value) -> Value {
    child.sort_all_objects();
    let digest = hex::encode(&Sha256::digest(child.to_string())[..16]);
    child["metadata"]["annotations"]["windlass.dev/digest"] = digest.into();
    child
}

async fn restored(fixture: &str) -> World {
    let world = World::idle().await;
    let objects = |uid: &str| {
        let text = fixture.replace("NAMESPACE", &world.namespace);
        manifest::parse(text.replace("OWNER_UID", uid).as_bytes()).unwrap()
    };
    let writer = Cache::new(world.plane.client()).writer(&world.namespace);
    let stored = objects("").remove(0);
    let owner = writer.write(Write::create(&stored)).await.unwrap();
    writer
        .write(Write::status(&owner, &stored["status"]))
        .await
        .unwrap();
    for child in objects(owner.meta().uid()).into_iter().skip(1) {
        writer.write(Write::apply(stamped(child))).await.unwrap();
    }
    world
}

#[tokio::test]
async fn what_release_0_1_stored_is_migrated_by_its_marks_alone_and_is_pruned_and_finalized() {
    let mut world = restored(RELEASE_0_1).await;
    world.program = Some("program");
    let role = format!("clusterroles/{}", world.namespace);
    let mut copy = world.get(&role).await;
    copy["metadata"] = json!({
        "name": format!("{}-copy", world.namespace),
        "labels": copy["metadata"]["labels"], "annotations": copy["metadata"]["annotations"],
    });
    world.plane.apply(&copy).await.unwrap();
    world.start();
    world.reconcile().await;
    for write in world.proxy.writes() {
        assert_eq!(
            Vec::from_iter(write.json().as_object().unwrap().keys()),
            ["metadata"]
        );
    }
    world.assert_quiet().await;

    world.stop().await;
    let spec = json!({"spec": {"children": [plain("near")]}});
    world.patch(&world.owner_path(), spec).await;
    world.start();
    world.until_gone(&role).await;
    world.delete(&world.owner_path()).await;
    world.until_gone("configmaps/near").await;
    world.get(&format!("{role}-copy")).await;
}
