//! Watches that are cut, expired, silenced, throttled or forbidden, and kinds that come and go.

use std::time::Duration;

use serde_json::json;
use windlass_cache::{Cache, Notice, Query};
use windlass_object::{Gvk, Selector};
use windlass_testenv::{Fault, Match, Reply, allow, eventually, schemaless_crd};

use crate::rig::{
    Rig, all, body, client, comes_to_hold, core, describe, next, soon, until, whole_lists, widgets,
};

#[tokio::test]
async fn a_cut_watch_resumes_from_its_last_event_without_a_list() {
    let rig = Rig::new().await;
    let (_view, mut notices) = rig.follow().await;
    let version = rig.put("a", 1).await;
    until(&mut notices, "Watch create a").await;

    let outage = rig.proxy.add(Match::any(), Fault::drop_request());
    assert_eq!(rig.proxy.cut_watches(Match::any()), 1);
    rig.put("a", 2).await;
    rig.remove("a").await;
    outage.wait_for_hits(2).await.unwrap();
    outage.remove();

    assert_eq!(
        until(&mut notices, "Watch delete a").await,
        ["Watch update a"]
    );
    let resumed = &rig.proxy.requests(Match::watches())[1];
    let from: u64 = resumed
        .parameter("resourceVersion")
        .unwrap()
        .parse()
        .unwrap();
    assert!(from >= version.parse().unwrap());
    assert_eq!(rig.count(whole_lists()), 1);
}

#[tokio::test]
async fn a_watch_resumes_from_a_bookmark() {
    let (rig, elsewhere) = (Rig::new().await, Rig::new().await);
    let (_view, mut notices) = rig.follow().await;
    let version = elsewhere.put("a", 1).await;
    // The server sends one only after a minute.
    let line = json!({"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": version}}});
    let bookmark = Fault::reply(Reply::new(200, format!("{line}\n")));
    rig.proxy.add(Match::watches().nth(1), bookmark);
    assert_eq!(rig.proxy.cut_watches(Match::any()), 1);

    rig.put("b", 1).await;
    assert!(until(&mut notices, "Watch create b").await.is_empty());
    let resumed = rig.proxy.requests(Match::watches()).pop().unwrap();
    assert_eq!(resumed.parameter("allowWatchBookmarks").unwrap(), "true");
    assert_eq!(resumed.parameter("resourceVersion"), Some(version));
}

#[tokio::test]
async fn a_relist_yields_exactly_what_was_missed() {
    let rig = Rig::new().await;
    for name in ["changed", "deleted", "remade", "same"] {
        rig.put(name, 1).await;
    }
    let (view, mut notices) = rig.follow().await;
    rig.proxy.add(Match::watches().nth(1), Fault::hold_events());
    rig.put("added", 1).await;
    rig.put("changed", 2).await;
    rig.put("changed", 3).await;
    rig.put("fleeting", 1).await;
    for name in ["deleted", "fleeting", "remade"] {
        rig.remove(name).await;
    }
    rig.put("remade", 1).await;
    assert_eq!(rig.proxy.expire_watches(Match::any()), 1);

    let expected = [
        "Relist delete deleted",
        "Relist create added",
        "Relist update changed",
        "Relist delete remade",
        "Relist create remade",
    ];
    assert_eq!(until(&mut notices, "gap").await, expected);
    let live = rig.cache.list_live(&widgets()).await.unwrap();
    let cached = view.list(None, &Selector::everything());
    assert!(
        cached
            .iter()
            .map(|o| o.meta())
            .eq(live.iter().map(|o| o.meta()))
    );
}

#[tokio::test]
async fn a_delete_during_an_outage_reaches_every_subscriber_with_the_last_state() {
    let rig = Rig::new().await;
    let ((view, stalled), (_, other)) = (rig.follow().await, rig.follow().await);
    rig.put("x", 7).await;
    comes_to_hold(&view, &["x"]).await;

    let outage = rig.proxy.add(Match::any(), Fault::drop_request());
    rig.proxy.cut_watches(Match::any());
    rig.remove("x").await;
    eventually("the failure shows", || async { view.failure() }).await;
    rig.proxy.add(Match::watches().nth(1), Fault::gone());
    outage.remove();

    comes_to_hold(&view, &[]).await;
    for mut notices in [stalled, other] {
        assert_eq!(describe(&next(&mut notices).await), "Watch create x");
        let notice = next(&mut notices).await;
        assert_eq!(describe(&notice), "Relist delete x");
        assert!(matches!(notice, Notice::Event(e) if body(e.object())["spec"]["size"] == 7));
    }
}

#[tokio::test]
async fn a_silent_watch_is_replaced_and_its_age_shows() {
    let rig = Rig::with(|builder| builder.idle_timeout(Duration::from_secs(2))).await;
    let (_view, mut notices) = rig.follow().await;
    let silenced = || async { rig.proxy.silence_watches(Match::any()) > 0 };
    eventually("a watch is silenced", silenced).await;
    let refused = rig.proxy.add(Match::watches(), Fault::drop_request());
    rig.put("a", 1).await;
    let old = || async { rig.cache.stats()[0].age > Duration::from_secs(2) };
    eventually("the age grows", old).await;
    refused.remove();
    assert!(until(&mut notices, "Watch create a").await.is_empty());
    assert_eq!(rig.count(whole_lists()), 1);
}

#[tokio::test]
async fn a_throttled_watch_gives_one_typed_error_waits_as_told_and_resumes() {
    let rig = Rig::new().await;
    let throttle = Fault::reply(Reply::status(429).retry_after(2));
    rig.proxy.add(Match::watches().nth(1), throttle);
    let held = rig.proxy.add(Match::watches(), Fault::hold());
    let (view, mut notices) = rig.follow().await;
    assert_eq!(view.failure().unwrap().status().unwrap().code, 429);
    held.remove();

    rig.put("a", 1).await;
    assert!(until(&mut notices, "Watch create a").await.is_empty());
    let watches = rig.proxy.requests(Match::watches());
    assert!(watches[1].at - watches[0].at >= Duration::from_secs(2));
    assert_eq!((watches.len(), rig.count(whole_lists())), (2, 1));
    assert!(view.failure().is_none());
}

#[tokio::test]
async fn a_forbidden_list_or_watch_is_named_at_once_and_recovers_when_granted() {
    let rig = Rig::new().await;
    let user = rig.plane.user().await.unwrap();
    let cache = Cache::new(client(&user));
    let view = cache.watch(core("Secret").namespaces([&rig.namespace]));
    for verb in ["list", "watch"] {
        let expected = format!("cannot {verb} secrets in namespace {}", rig.namespace);
        eventually(&expected, || async {
            let error = soon(view.synced()).await.unwrap_err();
            assert!(error.is_forbidden());
            error.to_string() == expected
        })
        .await;
        let rules = [allow(&[verb], "", &["secrets"])];
        user.grant(Some(&rig.namespace), rules).await.unwrap();
    }
    eventually("it syncs", || view.synced()).await;
    let secret = rig.core("Secret", "a", json!({}));
    rig.plane.apply(&secret).await.unwrap();
    comes_to_hold(&view, &["a"]).await;
}

#[tokio::test]
async fn a_kind_is_followed_as_it_comes_goes_and_returns_with_another_scope() {
    let rig = Rig::new().await;
    let group = "late.windlass.dev";
    let late = rig.view(Query::new(Gvk::new(group, "v1", "Widget"))).await;
    let mut notices = late.subscribe();
    assert!(until(&mut notices, "synced").await.is_empty());
    assert!(!late.is_served());

    let (_view, mut others) = rig.follow().await;
    rig.put("unaffected", 1).await;
    until(&mut others, "Watch create unaffected").await;

    let path = format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/widgets.{group}");
    for scope in ["Namespaced", "Cluster"] {
        let mut crd = schemaless_crd(group, "Widget");
        crd["spec"]["scope"] = scope.into();
        rig.plane.install_crds([crd]).await.unwrap();
        let mut widget = rig.widget("a", json!({}));
        widget["apiVersion"] = json!(format!("{group}/v1"));
        eventually("the kind takes objects", || rig.plane.apply(&widget)).await;
        comes_to_hold(&late, &["a"]).await;
        assert!(late.is_served());

        rig.plane.delete(&path).await.unwrap();
        eventually("the kind goes", || async { !late.is_served() }).await;
        assert!(all(&late).is_empty());
        let gone = || async { rig.plane.get(&path).await.unwrap().is_none() };
        eventually("its definition goes", gone).await;
    }
}
