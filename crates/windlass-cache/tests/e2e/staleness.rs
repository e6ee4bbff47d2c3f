//! Watches that lag, and servers that are restored or overloaded.

use futures::FutureExt;
use serde_json::json;
use windlass_testenv::{Fault, Match, Reply, eventually};

use crate::rig::{Rig, all, body, comes_to_hold, core, soon, until, whole_lists, widgets};

fn lists_of_bodies() -> Match {
    Match::lists().when(|list| !list.accept.contains("PartialObjectMetadata"))
}

#[tokio::test]
async fn catching_up_fetches_bodies_only_for_a_watch_that_lags() {
    let rig = Rig::new().await;
    rig.put("a", 1).await;
    rig.put("b", 1).await;
    let view = rig.view(widgets()).await;
    soon(async { tokio::join!(rig.cache.catch_up(), rig.cache.catch_up()) }).await;
    assert_eq!(
        [Match::lists(), lists_of_bodies()].map(|it| rig.count(it)),
        [2, 1]
    );

    rig.proxy.add(Match::watches(), Fault::hold_events());
    rig.put("a", 2).await;
    soon(rig.cache.catch_up()).await;
    assert_eq!(body(&view.get(&rig.key("a")).unwrap())["spec"]["size"], 2);
    rig.remove("b").await;
    soon(rig.cache.catch_up()).await;
    assert_eq!(all(&view), ["a"]);
    assert_eq!(rig.cache.unsynced_reads(), 0);
}

#[tokio::test]
async fn a_watch_that_cannot_catch_up_holds_up_nobody_and_is_not_synced() {
    let rig = Rig::new().await;
    let view = rig.view(widgets()).await;
    let outage = rig.proxy.add(Match::lists(), Fault::fail(500));
    soon(rig.cache.catch_up()).await;
    assert!(view.synced().now_or_never().is_none());
    assert!(view.get(&rig.key("a")).is_none());
    assert_eq!(rig.cache.unsynced_reads(), 1);
    outage.remove();
    soon(view.synced()).await.unwrap();
}

#[tokio::test]
async fn a_version_that_went_back_causes_a_fresh_list_of_every_kind() {
    let rig = Rig::new().await;
    let (view, mut notices) = rig.follow().await;
    // A bookmark from the future leaves the watch where a restore would: ahead of the server.
    let line =
        json!({"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": "999999999"}}});
    rig.proxy.add(
        Match::watches().nth(1),
        Fault::reply(Reply::new(200, format!("{line}\n"))),
    );
    rig.proxy.cut_watches(Match::any());
    let is_ahead = |it: &windlass_testenv::Request| it.query.contains("999999999");
    // The server takes such a watch, and says nothing.
    rig.proxy
        .wait_for_watch(Match::any().when(is_ahead))
        .await
        .unwrap();
    rig.put("a", 1).await;
    assert_eq!(rig.count(whole_lists()), 1);
    let mut of_another_kind = rig.view(core("Secret")).await.subscribe();

    rig.proxy.cut_watches(Match::any().resource("widgets"));
    assert_eq!(until(&mut of_another_kind, "gap").await, ["synced"]);
    assert_eq!(until(&mut notices, "gap").await, ["Relist create a"]);
    rig.put("b", 1).await;
    comes_to_hold(&view, &["a", "b"]).await;
}

#[tokio::test]
async fn a_read_before_the_first_list_is_counted() {
    let rig = Rig::new().await;
    rig.put("a", 1).await;
    let held = rig.proxy.add(Match::lists(), Fault::hold());
    let view = rig.cache.watch(widgets());
    assert!(view.get(&rig.key("a")).is_none() && !view.has_synced());
    assert_eq!(rig.cache.unsynced_reads(), 1);
    held.remove();
    eventually("the list", || async { view.has_synced() }).await;
    assert_eq!(all(&view), ["a"]);
    assert_eq!(rig.cache.unsynced_reads(), 1);
}

#[tokio::test]
async fn direct_reads_wait_out_a_429() {
    let rig = Rig::new().await;
    rig.put("a", 1).await;
    let reads = |verb| Match::any().resource("widgets").verb(verb);
    for verb in ["get", "list"] {
        rig.proxy.add(
            reads(verb).nth(1),
            Fault::reply(Reply::status(429).retry_after(2)),
        );
    }
    let (id, query) = (rig.id("a"), widgets());
    let (one, listed) = tokio::join!(rig.cache.read_live(&id), rig.cache.list_live(&query));
    assert!(one.unwrap().is_some() && listed.unwrap().len() == 1);
    for verb in ["get", "list"] {
        let requests = rig.proxy.requests(reads(verb));
        assert!((requests[1].at - requests[0].at).as_secs() >= 2);
    }
}
