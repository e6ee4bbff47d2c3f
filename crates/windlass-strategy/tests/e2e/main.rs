//! Sends the same generated writes to the strategies and to a real API server.
//!
//! `WINDLASS_SEEDS=5000..9000` runs other, or more, seeds.
#![expect(clippy::unwrap_used, reason = "tests")]

#[path = "../generate/mod.rs"]
mod generate;
mod twins;

use std::ops::Range;

use serde_json::{Value, json};
use windlass_object::{Gvk, Scope};
use windlass_strategy::{CustomResource, DaemonSet, FeatureGate, Propagation};
use windlass_testenv::{ControlPlane, schemaless_crd};

use crate::generate::Generator;
use crate::twins::{Twins, Write};

fn seeds(usual: Range<u64>) -> Range<u64> {
    std::env::var("WINDLASS_SEEDS").map_or(usual, |range| {
        let (first, end) = range.split_once("..").unwrap();
        first.parse().unwrap()..end.parse().unwrap()
    })
}

/// Creates `object`, edits it and its status, deletes it, and edits whatever is left.
async fn live_through(
    twins: &mut Twins<'_>,
    random: &mut Generator,
    object: Value,
    edit: fn(&mut Generator, &mut Value),
) {
    let Some(mut stored) = twins
        .send(Write::Create, object.clone(), &Value::Null)
        .await
    else {
        return;
    };
    let propagation = random.one_in(2).then_some(Propagation::Background);
    for write in [
        Write::Update,
        Write::Status,
        Write::Update,
        Write::Delete(propagation),
        Write::Update,
    ] {
        // Either the manifest is sent again, or what the server returned is edited.
        let mut next = if random.one_in(4) { &object } else { &stored }.clone();
        if !random.one_in(5) {
            edit(random, &mut next);
        }
        if matches!(write, Write::Status) || random.one_in(5) {
            random.edit_status(&mut next);
        }
        stored = twins.send(write, next, &stored).await.unwrap_or(stored);
        if stored.is_null() {
            return;
        }
    }
}

async fn compare_daemon_sets(plane: &ControlPlane, strategy: DaemonSet, seeds: Range<u64>) {
    let mut twins = Twins::new(plane, &strategy, "daemonsets").await;
    for seed in seeds {
        let mut random = Generator::new(seed);
        let object = random.daemon_set(&format!("seed-{seed}"));
        live_through(&mut twins, &mut random, object, Generator::edit_daemon_set).await;
    }
    twins.assert_agreement();
}

#[tokio::test]
async fn daemon_sets_fare_as_on_the_server() {
    let plane = ControlPlane::shared().await.unwrap();
    compare_daemon_sets(plane, DaemonSet::new(), seeds(0..400)).await;
}

#[tokio::test]
async fn daemon_sets_fare_as_on_a_server_with_every_gate_on() {
    let gates = FeatureGate::ALL.iter().map(|gate| format!("{gate:?}=true"));
    let gates = Vec::from_iter(gates).join(",");
    let flag = format!("--feature-gates=ClusterTrustBundle=true,{gates}");
    let plane = ControlPlane::builder().api_server_arg(flag).start().await;
    let all_on = |strategy: DaemonSet, gate: &FeatureGate| strategy.with_gate(*gate, true);
    let strategy = FeatureGate::ALL.iter().fold(DaemonSet::new(), all_on);
    compare_daemon_sets(&plane.unwrap(), strategy, seeds(400..600)).await;
}

#[tokio::test]
async fn custom_resources_fare_as_on_the_server_with_and_without_status() {
    let plane = ControlPlane::shared().await.unwrap();
    for (kind, scope, has_status) in [
        ("Plain", Scope::Cluster, false),
        ("Split", Scope::Namespaced, true),
    ] {
        let plural = format!("{}s", kind.to_lowercase());
        let mut crd = schemaless_crd("example.com", kind);
        crd["spec"]["scope"] = format!("{scope:?}").into();
        let mut strategy = CustomResource::new(Gvk::new("example.com", "v1", kind), scope);
        if has_status {
            strategy = strategy.with_status();
        } else {
            crd["spec"]["versions"][0]["subresources"] = json!({});
        }
        plane.install_crds([crd]).await.unwrap();

        let mut twins = Twins::new(plane, &strategy, &plural).await;
        for seed in seeds(0..100) {
            let mut random = Generator::new(seed);
            let object = random.custom_resource("example.com/v1", kind, &format!("seed-{seed}"));
            let edit = Generator::edit_custom_resource;
            live_through(&mut twins, &mut random, object, edit).await;
        }
        twins.assert_agreement();
    }
}
