//! Sharing, selecting, indexing and subscribing.

use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::{Value, json};
use windlass_cache::{Detail, Notice, Query};
use windlass_object::{Key, Selector};
use windlass_testenv::{Fault, Match, eventually};

use crate::rig::{Rig, all, body, comes_to_hold, core, names, next, until, widgets};

#[tokio::test]
async fn typed_dynamic_and_metadata_readers_share_a_watch_that_ends_with_the_last() {
    let rig = Rig::new().await;
    let map = rig.core("ConfigMap", "a", json!({"data": {"colour": "red"}}));
    rig.plane.apply(&map).await.unwrap();
    let typed = rig.view(Query::of::<ConfigMap>()).await;
    let dynamic = rig.view(core("ConfigMap")).await;
    let lean = rig.view(core("ConfigMap").detail(Detail::Metadata)).await;

    let read: ConfigMap = typed.get(&rig.key("a")).unwrap().decode().unwrap();
    assert_eq!(read.data.unwrap()["colour"], "red");
    assert_eq!(read.metadata.managed_fields, None);
    let read = body(&dynamic.get(&rig.key("a")).unwrap());
    assert_eq!(read["kind"], "ConfigMap");
    assert_eq!(
        [Match::lists(), Match::watches()].map(|m| rig.count(m)),
        [1, 1]
    );

    drop((typed, dynamic));
    let map = rig.core("ConfigMap", "b", json!({}));
    rig.plane.apply(&map).await.unwrap();
    comes_to_hold(&lean, &["a", "b"]).await;
    assert_eq!(
        Vec::from_iter(rig.cache.stats().iter().map(|s| s.objects)),
        [2]
    );

    drop(lean);
    assert!(rig.cache.stats().is_empty());
    let closed = || async { rig.proxy.open_watches(Match::any()).is_empty() };
    eventually("the watch closes", closed).await;
}

#[tokio::test]
async fn bodies_are_fetched_only_once_someone_wants_them() {
    let rig = Rig::new().await;
    rig.put("a", 1).await;
    let lean = rig.view(widgets().detail(Detail::Metadata)).await;
    let mut notices = lean.subscribe();
    rig.put("b", 1).await;
    until(&mut notices, "Watch create b").await;
    assert_eq!(rig.cache.stats()[0].bytes, 0);
    let requests = rig.proxy.requests(Match::any().resource("widgets"));
    assert!(requests.iter().all(|r| r.accept.contains("as=Partial")));

    let whole = rig.view(widgets().detail(Detail::ManagedFields)).await;
    let read = body(&whole.get(&rig.key("a")).unwrap());
    assert_eq!(read["metadata"]["managedFields"][0]["manager"], "testenv");
    rig.put("c", 1).await;
    assert_eq!(until(&mut notices, "Watch create c").await, ["gap"]);
    assert_eq!(rig.cache.stats().len(), 1);
}

#[tokio::test]
async fn a_query_covers_one_namespace_or_several_or_all() {
    let (rig, other, third) = (Rig::new().await, Rig::new().await, Rig::new().await);
    for (rig, name) in [(&rig, "reach-a"), (&other, "reach-b"), (&third, "reach-c")] {
        rig.put(name, 1).await;
    }
    assert_eq!(all(&rig.view(widgets()).await), ["reach-a"]);

    let two = widgets().namespaces([&rig.namespace, &other.namespace]);
    assert_eq!(rig.cache.list_live(&two).await.unwrap().len(), 2);
    let two = rig.view(two).await;
    let first = until(&mut two.subscribe(), "synced").await;
    assert_eq!(first, ["Initial create reach-a", "Initial create reach-b"]);
    let listed = two.list(Some(&other.namespace), &Selector::everything());
    assert_eq!(names(listed), ["reach-b"]);
    assert!(!two.covers(Some(&third.namespace)));

    let unlimited = Rig::with(|builder| builder.namespaces([""; 0])).await;
    let everywhere = unlimited.view(widgets()).await;
    assert!(everywhere.get(&third.key("reach-c")).is_some());

    let cluster_scoped = rig.view(core("Namespace")).await;
    assert!(
        cluster_scoped
            .get(&Key::cluster(&third.namespace))
            .is_some()
    );
}

#[tokio::test]
async fn an_object_that_leaves_a_selector_is_deleted_from_the_view() {
    let rig = Rig::new().await;
    let paint = |colour| json!({"metadata": {"labels": {"colour": colour}}});
    for (name, colour) in [("a", "red"), ("b", "blue")] {
        rig.put(name, 1).await;
        rig.patch(name, paint(colour)).await;
    }
    let warm: Selector = "colour in (red, orange)".parse().unwrap();
    assert_eq!(names(rig.view(widgets()).await.list(None, &warm)), ["a"]);
    let named = rig.view(widgets().fields("metadata.name=b")).await;
    assert_eq!(all(&named), ["b"]);

    let mut notices = rig.view(widgets().labels(warm)).await.subscribe();
    rig.patch("a", paint("blue")).await;
    rig.patch("b", paint("orange")).await;
    let seen = until(&mut notices, "Watch create b").await;
    assert_eq!(seen, ["Initial create a", "synced", "Watch delete a"]);
}

#[tokio::test]
async fn an_update_carries_old_and_new_and_indexes_follow_it() {
    let rig = Rig::new().await;
    let owner = rig.core("ConfigMap", "owner", json!({}));
    let uid = rig.plane.apply(&owner).await.unwrap()["metadata"]["uid"].take();
    rig.put("a", 1).await;
    rig.put("b", 1).await;
    let (view, mut notices) = rig.follow().await;
    let by_size = view.index("size", |o| vec![body(o)["spec"]["size"].to_string()]);
    assert_eq!(names(by_size.get("1")), ["a", "b"]);
    assert!(view.owned_by(uid.as_str().unwrap()).is_empty());

    let owners = json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": uid}]);
    let patch = json!({"metadata": {"ownerReferences": owners}, "spec": {"size": 2}});
    rig.patch("a", patch).await;
    let Notice::Event(event) = next(&mut notices).await else {
        panic!("not an event");
    };
    let sizes = event.objects().map(|o| body(o)["spec"]["size"].take());
    assert_eq!(Vec::from_iter(sizes), [1, 2]);
    assert_eq!(
        ["1", "2"].map(|size| names(by_size.get(size))),
        [["b"], ["a"]]
    );
    assert_eq!(names(view.owned_by(uid.as_str().unwrap())), ["a"]);
}

#[tokio::test]
async fn a_hook_strips_what_is_cached_but_not_what_is_read_live() {
    let rig = Rig::with(|builder| builder.strip(|_, json| json["spec"] = Value::Null)).await;
    rig.put("listed", 1).await;
    let view = rig.view(widgets()).await;
    rig.put("watched", 1).await;
    comes_to_hold(&view, &["listed", "watched"]).await;
    for name in ["listed", "watched"] {
        let cached = view.get(&rig.key(name)).unwrap();
        let live = rig.cache.read_live(&rig.id(name)).await.unwrap().unwrap();
        assert_eq!(body(&cached)["spec"], Value::Null);
        assert_eq!(body(&live)["spec"]["size"], 1);
        assert_eq!(cached.meta(), live.meta());
    }
}

#[tokio::test]
async fn a_list_is_paged_and_starts_over_when_its_token_expires() {
    let rig = Rig::new().await;
    for number in 0..60 {
        rig.put(&format!("w{number:02}"), number).await;
    }
    let held = rig.proxy.add(Match::lists().nth(2), Fault::hold());
    rig.proxy.add(Match::lists().nth(2), Fault::gone());
    let mut notices = rig.cache.watch(widgets()).subscribe();
    held.wait_for_hits(1).await.unwrap();
    rig.remove("w00").await;
    held.remove();

    let seen = until(&mut notices, "synced").await;
    assert_eq!((seen.len(), &*seen[0]), (59, "Initial create w01"));
    let pages = rig.proxy.requests(Match::lists());
    let continued = pages.iter().map(|p| p.parameter("continue").is_some());
    assert_eq!(Vec::from_iter(continued), [false, true, false]);
}

#[tokio::test]
async fn a_stalled_subscriber_holds_up_nobody_and_a_late_one_sees_everything() {
    // Resyncs make thousands of events without a request.
    let rig = Rig::with(|builder| builder.resync(Duration::from_millis(2))).await;
    for number in 0..20 {
        rig.put(&format!("w{number:02}"), 1).await;
    }
    let (view, mut prompt) = rig.follow().await;
    let mut stalled = view.subscribe();
    for _ in 0..10_000 {
        next(&mut prompt).await;
    }
    assert_eq!(until(&mut view.subscribe(), "synced").await.len(), 20);
    let backlog = until(&mut stalled, "gap").await;
    assert_eq!((backlog.len(), &*backlog[20]), (21, "synced"));
    assert_eq!(rig.count(Match::lists()), 1);
}
