//! Other writers of a child: controllers, webhooks and `kubectl rollout undo`.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;
use windlass_object::{Gvk, Scope};
use windlass_strategy::CustomResource;
use windlass_testenv::{Certificate, eventually, schemaless_crd};
use windlass_webhook::{Configuration, Hook, Server};

use super::{
    manifests::*,
    world::{World, condition},
};

#[tokio::test]
async fn a_fight_is_slowed_and_shown() {
    let world = World::with([plain("settings")]).await;
    eventually("the fight is noticed", || async {
        world
            .patch("configmaps/settings", json!({"data": {"key": "theirs"}}))
            .await;
        condition(&world.owner().await, "Drifted").is_some()
    })
    .await;
    assert!(
        world
            .condition("Drifted", "FightDetected")
            .await
            .contains("/settings")
    );
    world
        .until("configmaps/settings", "/data/key", "desired")
        .await;
}

#[tokio::test]
async fn what_a_webhook_changes_each_time_is_no_drift() {
    static CALLS: AtomicU64 = AtomicU64::new(0);
    let mut world = World::new().await;
    let group = format!("{}.example.com", world.namespace);
    world
        .plane
        .install_crds([schemaless_crd(&group, "Gadget")])
        .await
        .unwrap();
    let stamps = CustomResource::new(Gvk::new(&group, "v1", "Gadget"), Scope::Namespaced)
        .with_status()
        .with_defaults(|it: &mut Value| {
            it["spec"]["image"] = format!("mirror/{}", CALLS.fetch_add(1, Relaxed)).into()
        });
    let (certificate, hook) = (
        Certificate::generate().unwrap(),
        Hook::new(stamps, "gadgets"),
    );
    let server = Server::builder(certificate.file(), certificate.key_file()).hook(hook.clone());
    let server = server.bind("127.0.0.1:0".parse().unwrap()).await.unwrap();
    let configuration = Configuration::at_url(&group, &format!("https://{}", server.local_addr()));
    tokio::spawn(server.run(CancellationToken::new()));
    for object in configuration
        .ca_bundle(certificate.ca_bundle())
        .objects([&hook])
    {
        world.plane.apply(&object).await.unwrap();
    }
    let gadget = |name| {
        let metadata = json!({"name": name, "namespace": world.namespace});
        json!({"apiVersion": format!("{group}/v1"), "kind": "Gadget", "metadata": metadata, "spec": {"image": "app", "size": 1}})
    };
    eventually("the webhook is called", || async {
        world
            .plane
            .apply(&gadget("probe"))
            .await
            .is_ok_and(|it| it["spec"]["image"] != "app")
    })
    .await;
    world.converge([gadget("child")]).await;
    world.assert_quiet().await;

    let child = format!(
        "/apis/{group}/v1/namespaces/{}/gadgets/child",
        world.namespace
    );
    world.stop().await;
    world.patch(&child, json!({"spec": {"size": 2}})).await;
    world.start();
    world.until(&child, "/spec/size", 1).await;
}

#[tokio::test]
async fn an_undone_rollout_is_drift() {
    let web = |image| workload("Deployment", "web", json!({"image": image}));
    let world = World::with([web("app:1")]).await;
    let first = world.get("deployments/web").await;
    world.converge([web("app:2")]).await;
    world.annotate("windlass.dev/drift-policy", "report").await;
    world.reconcile().await;
    // kubectl brings back the template, and the annotations that its ReplicaSet has a copy of.
    let undo = json!({"metadata": {"annotations": first["metadata"]["annotations"]}, "spec": {"template": first["spec"]["template"]}});
    world.patch("deployments/web", undo).await;
    assert!(
        world
            .condition("Drifted", "DriftDetected")
            .await
            .contains("image")
    );
}
