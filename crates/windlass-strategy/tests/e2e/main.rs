//! Sends the same generated writes to the strategies and to a real API server.
//!
//! `WINDLASS_SEEDS=5000..9000` runs other, or more, seeds.
#![expect(clippy::unwrap_used, reason = "tests")]

#[path = "../generate/mod.rs"]
mod generate;
mod twins;
mod unmodelled;

use std::ops::Range;

use serde_json::{Value, json};
use windlass_object::{Gvk, Scope};
use windlass_strategy::{BuiltIn, CustomResource, FeatureGate, Propagation};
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
    edit: fn(&mut Generator, &Gvk, &mut Value),
) {
    let Some(mut stored) = twins
        .send(Write::Create, object.clone(), &Value::Null)
        .await
    else {
        return;
    };
    let gvk = twins.gvk();
    let [delete, delete_again] = [(); 2].map(|()| {
        let propagation = random.one_in(2).then_some(Propagation::Background);
        // None of these ends soon enough for the outcome to depend on the time.
        Write::Delete(
            propagation,
            random.choose(&[None, None, Some(-1), Some(0), Some(600), Some(3600)]),
        )
    });
    for write in [
        Write::Update,
        Write::Status,
        Write::Status,
        Write::Update,
        delete,
        Write::Update,
        delete_again,
    ] {
        // Either the manifest is sent again, or what the server returned is edited.
        let mut next = if random.one_in(4) { &object } else { &stored }.clone();
        let is_status = matches!(write, Write::Status);
        if random.one_in(5) == is_status {
            edit(random, &gvk, &mut next);
        }
        if is_status || random.one_in(5) {
            random.edit_status(&gvk, &mut next);
        }
        stored = twins.send(write, next, &stored).await.unwrap_or(stored);
        if stored.is_null() {
            return;
        }
    }
    let mut released = stored.clone();
    released["metadata"]["finalizers"].take();
    twins.send(Write::Update, released, &stored).await;
}

/// Compares each kind with its own range of seeds, and fails once all have run.
async fn compare_built_ins(gates: &[FeatureGate], seeds_of: fn(&str) -> Option<Range<u64>>) {
    // A strategy knows no admission plugin, and these would edit or refuse Pods and claims.
    let plugins = "DefaultTolerationSeconds,Priority,RuntimeClass,PersistentVolumeClaimResize";
    // Another release has other rules and gates.
    let mut plane = ControlPlane::builder()
        .kubernetes("1.34.3")
        .api_server_arg(format!("--disable-admission-plugins={plugins}"));
    if !gates.is_empty() {
        let gates = Vec::from_iter(gates.iter().map(|gate| format!("{gate:?}=true"))).join(",");
        plane = plane.api_server_arg(format!("--feature-gates=ClusterTrustBundle=true,{gates}"));
    }
    let plane = plane.start().await.unwrap();
    let mut faults = Vec::new();
    for gvk in generate::built_in_kinds() {
        let Some(usual) = seeds_of(gvk.kind()) else {
            continue;
        };
        let turn_on = |strategy: BuiltIn, gate: &FeatureGate| strategy.with_gate(*gate, true);
        let strategy = gates.iter().fold(BuiltIn::of(&gvk).unwrap(), turn_on);
        let mut twins = Twins::new(&plane, &strategy).await;
        for seed in seeds(usual) {
            let mut random = Generator::new(seed);
            let object = random.built_in(&gvk, &format!("seed-{seed}"));
            live_through(&mut twins, &mut random, object, Generator::edit_built_in).await;
        }
        faults.extend(twins.faults());
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[tokio::test]
async fn built_in_kinds_fare_as_on_the_server() {
    compare_built_ins(&[], |kind| {
        Some(if kind == "DaemonSet" { 0..300 } else { 0..25 })
    })
    .await;
}

#[tokio::test]
async fn built_in_kinds_fare_as_on_a_server_with_every_gate_on() {
    let seeds_of = |kind: &str| match kind {
        "DaemonSet" => Some(400..550),
        "Pod" | "Service" => Some(400..440),
        _ => None,
    };
    compare_built_ins(FeatureGate::ALL, seeds_of).await;
}

#[tokio::test]
async fn the_size_of_a_config_map_or_a_secret_is_limited_as_on_the_server() {
    let plane = ControlPlane::shared().await.unwrap();
    for (kind, field) in [("ConfigMap", "data"), ("Secret", "stringData")] {
        let strategy = BuiltIn::of(&Gvk::new("", "v1", kind)).unwrap();
        let mut twins = Twins::new(plane, &strategy).await;
        for (name, bytes) in [("full", 1 << 20), ("over", (1 << 20) + 1)] {
            let object =
                json!({"metadata": {"name": name}, field: {"a": "a".repeat(bytes - 2), "b": "bb"}});
            if let Some(stored) = twins.send(Write::Create, object, &Value::Null).await {
                twins
                    .send(Write::Delete(None, None), Value::Null, &stored)
                    .await;
            }
        }
        assert_eq!(twins.faults(), [""; 0]);
    }
}

#[tokio::test]
async fn custom_resources_fare_as_on_the_server_with_and_without_status() {
    let plane = ControlPlane::shared().await.unwrap();
    for (kind, scope, has_status) in [
        ("Plain", Scope::Cluster, false),
        ("Split", Scope::Namespaced, true),
    ] {
        let mut crd = schemaless_crd("example.com", kind);
        crd["spec"]["scope"] = format!("{scope:?}").into();
        let mut strategy = CustomResource::new(Gvk::new("example.com", "v1", kind), scope);
        if has_status {
            strategy = strategy.with_status();
        } else {
            crd["spec"]["versions"][0]["subresources"] = json!({});
        }
        plane.install_crds([crd]).await.unwrap();

        let mut twins = Twins::new(plane, &strategy).await;
        for seed in seeds(0..100) {
            let mut random = Generator::new(seed);
            let object = random.custom_resource(&twins.gvk(), &format!("seed-{seed}"));
            let edit = Generator::edit_custom_resource;
            live_through(&mut twins, &mut random, object, edit).await;
        }
        let faults = twins.faults();
        assert!(faults.is_empty(), "{}", faults.join("\n"));
    }
}
