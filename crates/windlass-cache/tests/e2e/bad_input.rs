//! Objects, queries and replies that cannot be taken as they are.

use serde::Deserialize;
use serde_json::{Value, json};
use windlass_cache::Write;
use windlass_testenv::{Fault, Match, Reply};

use crate::rig::{Rig, all, body, comes_to_hold, core, soon, until, widgets};

#[tokio::test]
async fn an_object_that_does_not_decode_fails_only_its_own_read() {
    #[derive(Debug, Deserialize)]
    struct Widget {
        spec: Spec,
    }
    #[derive(Debug, Deserialize)]
    struct Spec {
        size: u32,
    }
    let rig = Rig::new().await;
    rig.put("bad", -5).await;
    rig.put("spoilt", 1).await;
    let (view, mut notices) = rig.follow().await;
    rig.put("spoilt", -5).await;
    rig.put("good", 1).await;
    let seen = until(&mut notices, "Watch create good").await;
    assert_eq!(seen, ["Watch update spoilt"]);

    let read = |name| view.get(&rig.key(name)).unwrap().decode::<Widget>();
    assert_eq!(read("good").unwrap().spec.size, 1);
    for name in ["bad", "spoilt"] {
        let cause = "spec.size: invalid value: integer `-5`, expected u32";
        let expected = format!("cannot decode {}: {cause}", rig.id(name));
        assert_eq!(format!("{:#}", read(name).unwrap_err()), expected);
    }
}

#[tokio::test]
async fn the_largest_and_a_very_deep_object_are_listed_and_watched() {
    let rig = Rig::new().await;
    let writer = rig.cache.writer("test");
    // The server writes each of these characters as six.
    let text = "<".repeat(1 << 20);
    let large = |name| Write::create(rig.core("ConfigMap", name, json!({"data": {"k": text}})));
    writer.write(large("listed")).await.unwrap();
    let view = rig.view(core("ConfigMap")).await;
    writer.write(large("watched")).await.unwrap();
    comes_to_hold(&view, &["listed", "watched"]).await;
    assert!(body(&view.get(&rig.key("watched")).unwrap())["data"]["k"] == text);
    assert_eq!(rig.count(Match::lists()), 1);

    let view = rig.view(widgets()).await;
    let deep = (0..200).fold(json!(1), |inner, _| json!([inner]));
    let written = writer.write(Write::create(rig.widget("deep", deep))).await;
    rig.put("plain", 1).await;
    comes_to_hold(&view, &["deep", "plain"]).await;
    written.unwrap().decode::<Value>().unwrap_err();
}

#[tokio::test]
async fn an_endless_or_malformed_watch_line_is_refused_and_the_kind_listed_again() {
    for (line, why) in [
        (" ".repeat(17 << 20), "the limit of 16777216 bytes"),
        ("<html>\n".to_owned(), "malformed"),
    ] {
        let rig = Rig::new().await;
        let reply = Fault::reply(Reply::new(200, line));
        rig.proxy.add(Match::watches().nth(1), reply);
        let relist = rig.proxy.add(Match::lists().nth(2), Fault::hold());
        let view = rig.cache.watch(widgets());
        relist.wait_for_hits(1).await.unwrap();
        let failure = format!("{:#}", view.failure().unwrap());
        assert!(failure.contains(why), "{failure}");
        rig.put("a", 1).await;
        relist.remove();
        comes_to_hold(&view, &["a"]).await;
    }
}

#[tokio::test]
async fn a_query_that_can_never_work_fails_and_does_not_hang() {
    let rig = Rig::with(|builder| builder.namespaces([""; 0])).await;
    for (query, why) in [
        (widgets().fields("spec.colour=red"), "spec.colour"),
        (widgets().fields("no operator"), "no operator"),
        (widgets().namespaces(["a/b"]), "a/b"),
        (widgets().namespaces([""]), "1 to 63"),
        (core("Binding"), "cannot list bindings"),
        (core("ComponentStatus"), "cannot watch componentstatuses"),
    ] {
        let view = rig.cache.watch(query);
        let error = format!("{:#}", soon(view.synced()).await.expect_err(why));
        assert!(error.contains(why), "{error}");
    }
    let view = rig.view(widgets().namespaces(["not-made-yet"])).await;
    assert!(view.is_served() && all(&view).is_empty());
}

#[tokio::test]
async fn a_write_that_lacks_something_says_what_and_sends_nothing() {
    let rig = Rig::new().await;
    let writer = rig.cache.writer("test");
    for (pointer, why) in [
        ("/kind", "kind: a value is required"),
        ("/apiVersion", "apiVersion: a value is required"),
        ("/metadata/name", "metadata.name: a value is required"),
        ("/metadata/namespace", "metadata.namespace: a value"),
    ] {
        let mut widget = rig.widget("a", json!({}));
        widget.pointer_mut(pointer).unwrap().take();
        let error = writer.write(Write::apply(widget)).await.unwrap_err();
        assert!(
            error.is_invalid() && format!("{error:#}").contains(why),
            "{error:#}"
        );
    }
    let unknown = Write::create(rig.core("Unheard", "a", json!({})));
    assert!(writer.write(unknown).await.unwrap_err().is_no_such_kind());
    assert!(rig.proxy.writes().is_empty());
}

#[tokio::test]
async fn a_refused_secret_is_not_quoted_in_the_error() {
    let rig = Rig::new().await;
    let writer = rig.cache.writer("test");
    let good = rig.core("Secret", "a", json!({"stringData": {"k": "hunter2"}}));
    let id = writer.write(Write::create(good)).await.unwrap().id();
    for fields in [
        json!({"data": {"k": "hunter2!"}}),
        json!({"stringData": {"k": 7204817}}),
        json!({"stringData": {"k": ["hunter2"]}}),
        json!({"stringData": "hunter2"}),
        json!({"stringData": {"bad key": "hunter2"}}),
    ] {
        let secret = rig.core("Secret", "a", fields);
        for write in [
            Write::create(&secret),
            Write::apply(&secret),
            Write::merge_patch(id.clone(), &secret),
        ] {
            let error = writer.write(write).await.unwrap_err();
            let shown = format!("{error:#} {error:?}");
            for value in ["hunter2", "aHVudGVyMg", "7204817"] {
                assert!(!shown.contains(value), "{shown}");
            }
        }
    }
}
