use std::pin::Pin;
use std::time::Duration;

use futures::{AsyncBufReadExt, FutureExt, Stream, StreamExt};
use serde_json::Value;
use windlass_testenv::{ControlPlane, Fault, Match, Proxy, Reply};

use crate::{config_map, config_maps, shared};

/// Only removing the rule ends such a delay.
const AGES: Duration = Duration::from_secs(3600);

struct Setup {
    plane: &'static ControlPlane,
    namespace: String,
    proxy: Proxy,
}

/// The types of a watch's events, the code of an `ERROR`, or `broken`.
type Events = Pin<Box<dyn Stream<Item = String>>>;

impl Setup {
    async fn new() -> Self {
        let (plane, namespace) = shared().await;
        let proxy = plane.proxy().unwrap();
        Self {
            plane,
            namespace,
            proxy,
        }
    }

    async fn is_stored(&self, name: &str) -> bool {
        let path = format!("{}/{name}", config_maps(&self.namespace));
        self.plane.get(&path).await.unwrap().is_some()
    }

    async fn store(&self, name: &str) {
        self.plane
            .apply(&config_map(&self.namespace, name))
            .await
            .unwrap();
    }

    async fn watch(&self) -> Events {
        let path = config_maps(&self.namespace) + "?watch=true&resourceVersion=0";
        let request = http::Request::get(path).body(Vec::new()).unwrap();
        let stream = self.proxy.client().request_stream(request).await.unwrap();
        Box::pin(stream.lines().map(|line| {
            let Ok(line) = line else {
                return "broken".to_owned();
            };
            let event: Value = serde_json::from_str(&line).unwrap();
            match event["type"].as_str().unwrap() {
                "ERROR" => event["object"]["code"].to_string(),
                other => other.to_owned(),
            }
        }))
    }
}

#[tokio::test]
async fn a_fault_before_the_server_loses_the_write_and_one_after_it_only_the_reply() {
    let it = Setup::new().await;
    for (name, fault, code, stored) in [
        ("dropped", Fault::drop_request(), None, false),
        ("failed", Fault::fail(409), Some(409), false),
        ("gone", Fault::gone(), Some(410), false),
        ("unanswered", Fault::drop_reply(), None, true),
        (
            "belied",
            Fault::replace_reply(Reply::status(500)),
            Some(500),
            true,
        ),
    ] {
        let rule = it.proxy.add(Match::writes().name(name), fault);
        let error = it
            .proxy
            .apply(&config_map(&it.namespace, name))
            .await
            .unwrap_err();
        assert_eq!(error.status().map(|status| status.code), code, "{name}");
        assert_eq!(
            (it.is_stored(name).await, rule.hits()),
            (stored, 1),
            "{name}"
        );
    }
}

#[tokio::test]
async fn what_is_held_or_delayed_goes_on_when_the_rule_is_removed() {
    let it = Setup::new().await;
    for (name, fault, stored_meanwhile) in [
        ("held", Fault::hold(), false),
        ("delayed", Fault::delay(AGES), false),
        ("reply-held", Fault::hold_reply(), true),
        ("reply-delayed", Fault::delay_reply(AGES), true),
    ] {
        let rule = it.proxy.add(Match::writes(), fault);
        let object = config_map(&it.namespace, name);
        let (written, ()) = tokio::join!(it.proxy.apply(&object), async {
            rule.wait_for_hits(1).await.unwrap();
            assert_eq!(it.is_stored(name).await, stored_meanwhile, "{name}");
            it.proxy.heal();
        });
        assert_eq!(written.unwrap()["metadata"]["name"], name);
    }
    it.proxy
        .add(Match::any(), Fault::delay(Duration::from_millis(10)));
    it.proxy
        .apply(&config_map(&it.namespace, "late"))
        .await
        .unwrap();
}

#[tokio::test]
async fn a_rule_counts_its_own_requests_and_the_log_has_every_write() {
    let it = Setup::new().await;
    it.proxy.add(
        Match::writes().resource("configmaps").nth(2),
        Fault::fail(500),
    );
    for name in ["a", "b", "c"] {
        let _ = it.proxy.apply(&config_map(&it.namespace, name)).await;
    }
    let writes = it.proxy.writes().into_iter();
    let writes = writes.map(|it| format!("{} {} {}", it.verb, it.name, it.code().unwrap()));
    assert_eq!(
        Vec::from_iter(writes),
        ["patch a 201", "patch b 500", "patch c 201"]
    );

    it.proxy.clear_log();
    it.proxy.get(&config_maps(&it.namespace)).await.unwrap();
    assert!(it.proxy.writes().is_empty());
    assert_eq!(it.proxy.requests(Match::lists()).len(), 1);
}

#[tokio::test]
async fn held_events_arrive_when_let_go_and_are_lost_behind_a_410() {
    let it = Setup::new().await;
    let mut events = it.watch().await;
    let rule = it.proxy.add(Match::watches(), Fault::hold_events());
    it.store("late").await;
    rule.wait_for_hits(1).await.unwrap();
    assert!(events.next().now_or_never().is_none());
    rule.remove();
    assert_eq!(events.next().await.unwrap(), "ADDED");

    let rule = it.proxy.add(Match::watches(), Fault::delay_events(AGES));
    it.store("lost").await;
    rule.wait_for_hits(1).await.unwrap();
    assert_eq!(it.proxy.expire_watches(Match::watches()), 1);
    assert_eq!(events.collect::<Vec<_>>().await, ["410"]);
}

#[tokio::test]
async fn a_watch_can_be_cut_silenced_or_refused() {
    let it = Setup::new().await;
    let mut cut = it.watch().await;
    assert_eq!(
        it.proxy.cut_watches(Match::watches().resource("secrets")),
        0
    );
    assert_eq!(it.proxy.cut_watches(Match::watches()), 1);
    assert_eq!(cut.next().await.unwrap(), "broken");

    let mut silenced = it.watch().await;
    assert_eq!(it.proxy.silence_watches(Match::watches()), 1);
    let mut later = it.watch().await;
    it.store("a").await;
    assert_eq!(later.next().await.unwrap(), "ADDED");
    assert!(silenced.next().now_or_never().is_none());
    assert_eq!(it.proxy.open_watches(Match::watches()).len(), 1);

    it.proxy.add(Match::watches(), Fault::gone());
    assert_eq!(it.watch().await.collect::<Vec<_>>().await, ["410"]);
}
