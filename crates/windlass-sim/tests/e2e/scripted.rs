//! What generated writes do not reach: discovery, reads, and the control plane's own controllers.

use std::time::Duration;

use serde_json::{Value, json};
use windlass_testenv::{ControlPlane, schemaless_crd};

use crate::twins::{APPLY, MERGE, Step, Twins, agree};

const MAPS: &str = "/api/v1/namespaces/$namespace/configmaps";
const DEFINITIONS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";

async fn twins(namespace: &str) -> Twins {
    Twins::new(ControlPlane::shared().await.unwrap(), namespace).await
}

/// Leaves out what depends on the moment at which a controller acted.
fn timeless(mut value: Value) -> Value {
    if let Some(fields) = value.as_object_mut() {
        fields.retain(|name, _| !["resourceVersion", "managedFields"].contains(&name.as_str()));
        for (name, field) in fields {
            let is_time = name.ends_with("Timestamp") || name.ends_with("Time");
            *field = if is_time {
                true.into()
            } else {
                timeless(field.take())
            };
        }
    }
    for item in value.as_array_mut().into_iter().flatten() {
        *item = timeless(item.take());
    }
    value
}

async fn same(twins: &mut Twins, step: Step) -> Value {
    let answers = twins.exchange(&step).await.map(timeless);
    agree(answers).unwrap_or_else(|it| panic!("{}\n{it}", twins.transcript.join("\n")))
}

/// Waits for the real server to reach what the simulator's controllers have.
async fn same_in_the_end(twins: &mut Twins, path: &str) -> Value {
    twins.run_controllers();
    let mut difference = String::new();
    for _ in 0..1200 {
        match agree(twins.exchange(&Step::get(path)).await.map(timeless)) {
            Ok(answer) => return answer,
            Err(found) => difference = found,
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    panic!("{path}: {difference}");
}

fn names(answer: &Value) -> Vec<&str> {
    let items = answer["body"]["items"].as_array().unwrap().iter();
    items
        .map(|it| it["metadata"]["name"].as_str().unwrap())
        .collect()
}

/// Each owner is a name, and whether the dependent blocks its deletion.
fn create_map(name: &str, owners: &[(&str, bool)], finalizers: &[&str]) -> Step {
    let owners = owners.iter().map(|(name, blocks)| {
        let uid = format!("$uid({name})");
        json!({"apiVersion": "v1", "kind": "ConfigMap", "name": name, "uid": uid, "blockOwnerDeletion": blocks})
    });
    let owners: Value = owners.collect();
    let metadata = json!({"name": name, "ownerReferences": owners, "finalizers": finalizers, "labels": {"name": name}});
    Step::new("POST", MAPS, json!({"metadata": metadata}))
}

fn release(name: &str) -> Step {
    let patch = json!({"metadata": {"finalizers": null}});
    Step::patch(MERGE, format!("{MAPS}/{name}"), patch)
}

#[tokio::test]
async fn garbage_is_collected_alike_in_each_mode() {
    let modes = [
        ("Background", vec!["held", "other", "shared"], 2),
        (
            "Foreground",
            vec!["child", "held", "other", "owner", "shared"],
            2,
        ),
        (
            "Orphan",
            vec!["child", "held", "loose", "other", "shared"],
            5,
        ),
    ];
    for (policy, while_held, in_the_end) in modes {
        let twins = &mut twins(&policy.to_lowercase()).await;
        for step in [
            create_map("owner", &[], &[]),
            create_map("other", &[], &[]),
            create_map("child", &[("owner", true)], &[]),
            create_map("loose", &[("owner", false)], &[]),
            create_map("held", &[("child", true)], &["example.com/hold"]),
            create_map("shared", &[("owner", true), ("other", false)], &[]),
            create_map("stray", &[("absent", false)], &[]),
        ] {
            same(twins, step).await;
        }
        same_in_the_end(twins, MAPS).await;
        let options = json!({"propagationPolicy": policy});
        same(twins, Step::new("DELETE", format!("{MAPS}/owner"), options)).await;
        assert_eq!(names(&same_in_the_end(twins, MAPS).await), while_held);
        same(twins, release("held")).await;
        assert_eq!(names(&same_in_the_end(twins, MAPS).await).len(), in_the_end);
    }
}

#[tokio::test]
async fn a_namespace_is_emptied_before_it_goes() {
    let (twins, path) = (&mut twins("emptied").await, "/api/v1/namespaces/$namespace");
    same(twins, create_map("free", &[], &[])).await;
    same(twins, create_map("held", &[], &["example.com/hold"])).await;
    let labelled = json!({"metadata": {"labels": {"a": "b", "kubernetes.io/metadata.name": null}}, "spec": null});
    same(twins, Step::patch(MERGE, path, labelled)).await;
    same(twins, Step::new("DELETE", path, Value::Null)).await;
    assert_eq!(names(&same_in_the_end(twins, MAPS).await), ["held"]);
    assert_eq!(same(twins, create_map("late", &[], &[])).await["code"], 403);
    same(twins, release("held")).await;
    assert_eq!(same_in_the_end(twins, path).await["code"], 404);
    assert_eq!(same(twins, create_map("late", &[], &[])).await["code"], 404);
    let needed = Step::new(
        "DELETE",
        "/api/v1/namespaces/default",
        json!({"dryRun": ["All"]}),
    );
    assert_eq!(same(twins, needed).await["code"], 403);
}

#[tokio::test]
async fn a_definition_is_served_changed_and_emptied() {
    let twins = &mut twins("defined").await;
    let (path, group) = (
        format!("{DEFINITIONS}/gears.defined.example.com"),
        "/apis/defined.example.com",
    );
    let gears = format!("{group}/v1/namespaces/$namespace/gears");
    let apply = |definition: &Value| {
        Step::patch(APPLY, format!("{path}?fieldManager=a"), definition.clone())
    };
    let mut definition = schemaless_crd("defined.example.com", "Gear");
    same(twins, apply(&definition)).await;
    same_in_the_end(twins, &path).await;
    same_in_the_end(twins, group).await;
    same_in_the_end(twins, &gears).await;
    let gear = json!({
        "apiVersion": "defined.example.com/v1", "kind": "Gear",
        "metadata": {"name": "a", "finalizers": ["example.com/hold"]}, "spec": {"old": 1},
    });
    same(twins, Step::new("POST", &gears, gear)).await;

    let spec = json!({"type": "object", "properties": {"new": {"type": "integer", "default": 2}}});
    definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"] =
        json!({"type": "object", "properties": {"spec": spec}});
    same(twins, apply(&definition)).await;
    let gear = same_in_the_end(twins, &format!("{gears}/a")).await;
    assert_eq!(gear["body"]["spec"], json!({"new": 2}));
    definition["spec"]["scope"] = "Cluster".into();
    assert_eq!(same(twins, apply(&definition)).await["code"], 422);

    same(twins, Step::new("DELETE", &path, Value::Null)).await;
    same_in_the_end(twins, &gears).await;
    let released = json!({"metadata": {"finalizers": null}});
    same(twins, Step::patch(MERGE, format!("{gears}/a"), released)).await;
    assert_eq!(same_in_the_end(twins, &path).await["code"], 404);
    assert_eq!(same_in_the_end(twins, &gears).await["code"], 404);
}

#[tokio::test]
async fn lists_select_and_page_alike() {
    let twins = &mut twins("paged").await;
    for name in ["a", "b", "c"] {
        same(twins, create_map(name, &[], &[])).await;
    }
    let first = same(twins, Step::get(format!("{MAPS}?limit=2"))).await;
    assert_eq!(names(&first), ["a", "b"]);
    same(twins, create_map("d", &[], &[])).await;
    let second = same(
        twins,
        Step::get(format!("{MAPS}?limit=2&continue=$continue")),
    )
    .await;
    assert_eq!(names(&second), ["c"]);
    for query in [
        "labelSelector=name+in+(a,c)",
        "labelSelector=name!=a&fieldSelector=metadata.name!=b",
        "labelSelector=name+within",
        "fieldSelector=data.a=1",
        "fieldSelector=metadata.name=a%5C,metadata.name%5C=a",
        "fieldSelector=metadata.name!=a%5C%5C,metadata.name!=b",
        "fieldSelector=metadata.name=a%5Cb",
        "continue=nonsense",
        "resourceVersionMatch=Exact",
        "resourceVersion=99999999&resourceVersionMatch=NotOlderThan",
    ] {
        same(twins, Step::get(format!("{MAPS}?{query}"))).await;
    }
    for (path, accept) in [
        (
            "",
            "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1",
        ),
        (
            "/a",
            "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1",
        ),
    ] {
        let mut step = Step::get(format!("{MAPS}{path}"));
        step.accept = accept;
        assert_eq!(same(twins, step).await["code"], 200);
    }
}

#[tokio::test]
async fn a_streaming_list_ends_with_the_same_bookmark() {
    // Kubernetes 1.33 has them off.
    let plane = ControlPlane::builder().kubernetes("1.34.3");
    let plane = plane.start().await.unwrap();
    let twins = &mut Twins::new(&plane, "streamed").await;
    same(twins, create_map("a", &[], &[])).await;
    twins.stream(MAPS).await;
    assert_eq!(twins.compare_events().await, Ok(2));
}

#[tokio::test]
async fn the_oldest_of_many_updaters_are_merged_alike() {
    let twins = &mut twins("updaters").await;
    same(twins, create_map("a", &[], &[])).await;
    let mut owned = [Vec::new(), Vec::new()];
    for number in 10..22 {
        let (path, data) = (
            format!("{MAPS}/a?fieldManager=u{number}"),
            json!({number.to_string(): ""}),
        );
        let answers = twins
            .exchange(&Step::patch(MERGE, path, json!({"data": data})))
            .await;
        owned = answers.map(|answer| {
            let entries = answer["body"]["metadata"]["managedFields"]
                .as_array()
                .unwrap()
                .iter();
            let mut owned: Vec<_> = entries
                .map(|it| format!("{} {}", it["manager"], it["fieldsV1"]))
                .collect();
            owned.sort();
            owned
        });
    }
    assert_eq!(owned[1], owned[0]);
    assert!(owned[0][0].contains("ancient-changes"));
}

#[tokio::test]
async fn discovery_describes_built_in_groups_alike() {
    let twins = &mut twins("discovered").await;
    for path in ["/apis/autoscaling", "/apis/absent.example.com/v1"] {
        same(twins, Step::get(path)).await;
    }
    let mut step = Step::get("/apis");
    step.accept = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";
    let apps = twins.exchange(&step).await.map(|answer| {
        let mut groups = answer["body"]["items"].as_array().unwrap().iter();
        groups.find(|it| it["metadata"]["name"] == "apps").unwrap()["versions"].clone()
    });
    agree(apps).unwrap();
}
