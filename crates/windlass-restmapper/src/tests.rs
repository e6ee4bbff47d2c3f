//! A scripted server and a paused clock, for timing and for replies that a real one will not give.

use std::{
    collections::HashMap,
    convert::Infallible,
    error::Error as _,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::future::join_all;
use http::{Request, Response};
use kube::{Client, client::Body};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};
use windlass_object::{GroupKind, Gvk, Scope};

use crate::Mapper;

/// Answers 404 for a path with no reply.
#[derive(Clone, Default)]
struct Server(Arc<Mutex<Script>>);

#[derive(Default)]
struct Script {
    replies: HashMap<String, Reply>,
    requests: Vec<String>,
}

#[derive(Clone)]
struct Reply {
    code: u16,
    body: String,
    delay: Duration,
}

impl Server {
    fn serve(&self, path: &str, body: Value) {
        self.serve_after(Duration::ZERO, path, body);
    }

    fn serve_after(&self, delay: Duration, path: &str, body: Value) {
        self.reply(
            path,
            Reply {
                code: 200,
                body: body.to_string(),
                delay,
            },
        );
    }

    fn fail(&self, path: &str, code: u16, body: &str) {
        self.reply(
            path,
            Reply {
                code,
                body: body.to_owned(),
                delay: Duration::ZERO,
            },
        );
    }

    fn reply(&self, path: &str, reply: Reply) {
        self.0
            .lock()
            .unwrap()
            .replies
            .insert(path.to_owned(), reply);
    }

    fn take_requests(&self) -> Vec<String> {
        std::mem::take(&mut self.0.lock().unwrap().requests)
    }

    fn mapper(&self) -> Mapper {
        let script = self.0.clone();
        let service = tower::service_fn(move |request: Request<Body>| {
            let mut script = script.lock().unwrap();
            script.requests.push(request.uri().path().to_owned());
            let reply = script.replies.get(request.uri().path()).cloned();
            let reply = reply.unwrap_or(Reply {
                code: 404,
                body: String::new(),
                delay: Duration::ZERO,
            });
            async move {
                sleep(reply.delay).await;
                let body = Body::from(reply.body.into_bytes());
                Ok::<_, Infallible>(Response::builder().status(reply.code).body(body).unwrap())
            }
        });
        Mapper::new(Client::new(service, "default"))
    }
}

/// An aggregated index in which `shop/v1` has these kinds.
fn aggregated(kinds: &[&str]) -> Value {
    let resource = |kind: &&str| {
        let plural = format!("{}s", kind.to_lowercase());
        json!({"resource": plural, "responseKind": {"kind": kind}, "scope": "Namespaced", "verbs": []})
    };
    let version = json!({"version": "v1", "resources": Vec::from_iter(kinds.iter().map(resource))});
    json!({"items": [{"metadata": {"name": "shop"}, "versions": [version]}]})
}

fn listed_cart() -> Value {
    json!({"resources": [
        {"name": "carts/status", "kind": "Cart", "namespaced": true},
        {"name": "carts", "kind": "Cart", "namespaced": true, "singularName": "", "verbs": ["get"]},
    ]})
}

fn shop(kind: &str) -> Gvk {
    Gvk::new("shop", "v1", kind)
}

fn serving(kinds: &[&str]) -> (Server, Mapper) {
    let server = Server::default();
    server.serve("/apis", aggregated(kinds));
    let mapper = server.mapper();
    (server, mapper)
}

#[tokio::test(start_paused = true)]
async fn a_miss_is_remembered_briefly() {
    let (server, mapper) = serving(&["Cart"]);
    for _ in 0..20 {
        assert!(
            mapper
                .mapping(&shop("Till"))
                .await
                .unwrap_err()
                .is_no_such_kind()
        );
        sleep(Duration::from_millis(10)).await;
    }
    assert_eq!(server.take_requests(), ["/apis"]);

    server.serve("/apis", aggregated(&["Cart", "Till"]));
    sleep(Duration::from_secs(1)).await;
    assert_eq!(
        mapper.mapping(&shop("Till")).await.unwrap().plural(),
        "tills"
    );
}

#[tokio::test(start_paused = true)]
async fn concurrent_misses_share_one_request() {
    let (server, mapper) = serving(&["Cart"]);
    let kinds: Vec<_> = (0..100)
        .map(|number| shop(&format!("Absent{number}")))
        .collect();
    let results = join_all(kinds.iter().map(|kind| mapper.mapping(kind))).await;
    assert!(
        results
            .into_iter()
            .all(|result| result.unwrap_err().is_no_such_kind())
    );
    assert_eq!(server.take_requests(), ["/apis"]);
}

#[tokio::test(start_paused = true)]
async fn a_run_of_different_misses_is_rate_limited() {
    let (server, mapper) = serving(&["Cart"]);
    let start = Instant::now();
    for number in 0..30 {
        sleep(Duration::from_millis(1)).await;
        mapper
            .mapping(&shop(&format!("Absent{number}")))
            .await
            .unwrap_err();
    }
    assert_eq!(server.take_requests().len(), 30);
    assert!(start.elapsed() >= Duration::from_millis(2900));
}

#[tokio::test(start_paused = true)]
async fn invalidation_outlasts_the_lag_of_discovery() {
    let (server, mapper) = serving(&["Cart"]);
    mapper.mapping(&shop("Till")).await.unwrap_err();
    mapper.invalidate(&shop("Till"));
    let publish_late = async {
        sleep(Duration::from_secs(1)).await;
        server.serve("/apis", aggregated(&["Cart", "Till"]));
    };
    let till = shop("Till");
    let (found, ()) = tokio::join!(mapper.mapping(&till), publish_late);
    assert_eq!(found.unwrap().gvk(), &till);
}

#[tokio::test(start_paused = true)]
async fn a_reply_on_its_way_does_not_undo_an_invalidation() {
    let (server, mapper) = serving(&[]);
    server.serve_after(Duration::from_secs(3), "/apis", aggregated(&["Cart"]));
    let cart = shop("Cart");
    let remove_and_ask = async {
        sleep(Duration::from_secs(1)).await;
        server.serve("/apis", aggregated(&[]));
        mapper.invalidate_group("shop");
        mapper.mapping(&cart).await
    };
    let (before, after) = tokio::join!(mapper.mapping(&cart), remove_and_ask);
    assert!(before.is_ok());
    assert!(after.unwrap_err().is_no_such_kind());
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_lookup_strands_no_other() {
    let (server, mapper) = serving(&[]);
    server.serve_after(Duration::from_secs(3), "/apis", aggregated(&["Cart"]));
    let cart = shop("Cart");
    let (cancelled, waiting) = tokio::join!(
        timeout(Duration::from_secs(1), mapper.mapping(&cart)),
        mapper.mapping(&cart)
    );
    assert!(cancelled.is_err());
    assert_eq!(waiting.unwrap().plural(), "carts");
}

#[tokio::test(start_paused = true)]
async fn a_failure_is_not_a_missing_kind_and_leaves_hits_alone() {
    let (server, mapper) = serving(&["Cart"]);
    mapper.mapping(&shop("Cart")).await.unwrap();
    let replies = [
        (500, "", "500"),
        (404, "", "404"),
        (200, "<html>", "not a discovery document"),
        (200, "{}", "no API groups"),
    ];
    for (code, body, cause) in replies {
        server.fail("/apis", code, body);
        sleep(Duration::from_millis(1)).await;
        let error = mapper.mapping(&shop("Till")).await.unwrap_err();
        assert!(!error.is_no_such_kind(), "{error}");
        let found = error
            .source()
            .and_then(|failure| failure.source())
            .unwrap()
            .to_string();
        assert!(found.contains(cause), "{found}");
        mapper.mapping(&shop("Cart")).await.unwrap();
    }

    server.serve("/apis", aggregated(&["Till"]));
    sleep(Duration::from_millis(1)).await;
    mapper.mapping(&shop("Till")).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn unaggregated_discovery_reads_only_the_versions_needed() {
    let server = Server::default();
    let versions = json!([{"version": "v3"}, {"version": "v1"}, {"version": "v2"}]);
    let group =
        json!({"name": "shop", "versions": versions, "preferredVersion": {"version": "v2"}});
    server.serve(
        "/apis",
        json!({"groups": [{"name": "other", "versions": versions}, group]}),
    );
    server.serve("/apis/shop/v3", listed_cart());
    server.serve("/apis/shop/v1", listed_cart());

    let cart = server
        .mapper()
        .preferred(&GroupKind::new("shop", "Cart"))
        .await
        .unwrap();
    assert_eq!(
        server.take_requests(),
        ["/apis", "/apis/shop/v2", "/apis/shop/v3"]
    );
    assert_eq!(
        (cart.gvk().version(), cart.plural(), cart.singular()),
        ("v3", "carts", "cart")
    );
    assert_eq!(cart.scope(), Scope::Namespaced);
    assert!(cart.has_subresource("status") && cart.supports("get") && !cart.supports("watch"));
}

#[tokio::test(start_paused = true)]
async fn a_hanging_api_times_out_and_delays_no_other_group() {
    let server = Server::default();
    let group = |name| json!({"name": name, "versions": [{"version": "v1"}]});
    server.serve("/apis", json!({"groups": [group("dead"), group("shop")]}));
    server.serve_after(Duration::from_secs(3600), "/apis/dead/v1", listed_cart());
    server.serve("/apis/shop/v1", listed_cart());
    let mapper = server.mapper();

    let start = Instant::now();
    let look_up = async |group| {
        (
            mapper.mapping(&Gvk::new(group, "v1", "Cart")).await,
            start.elapsed().as_secs(),
        )
    };
    let (dead, also_dead, alive) = tokio::join!(look_up("dead"), look_up("dead"), look_up("shop"));
    assert!(!dead.0.unwrap_err().is_no_such_kind() && alive.0.is_ok());
    assert_eq!((dead.1, also_dead.1, alive.1), (10, 10, 0));
}

#[tokio::test(start_paused = true)]
async fn a_name_stays_one_segment_of_a_path() {
    let cart = serving(&["Cart"]).1.mapping(&shop("Cart")).await.unwrap();
    assert_eq!(cart.path(None, None), "/apis/shop/v1/carts");
    for (name, segment) in [
        ("a:b.c", "a:b.c"),
        ("a?b#c", "a%3Fb%23c"),
        ("a/status", "a%252Fstatus"),
        ("..", "%25.."),
        ("", "%25"),
    ] {
        assert_eq!(
            cart.path(Some("n"), Some(name)),
            format!("/apis/shop/v1/namespaces/n/carts/{segment}")
        );
    }
}

#[tokio::test(start_paused = true)]
async fn all_is_fresh_and_ordered_and_leaves_out_a_dead_group() {
    let (server, mapper) = serving(&["Till"]);
    server.serve("/api", json!({"versions": ["v1"]}));
    let all = async || {
        Vec::from_iter(
            mapper
                .all()
                .await
                .unwrap()
                .iter()
                .map(|it| it.gvk().clone()),
        )
    };
    assert_eq!(all().await, [shop("Till")]);
    server.serve("/apis", aggregated(&["Till", "Cart"]));
    assert_eq!(all().await, [shop("Cart"), shop("Till")]);

    let versions = json!([{"version": "v2"}, {"version": "v1"}]);
    let group = |name| json!({"name": name, "versions": versions, "preferredVersion": versions[1]});
    server.serve("/apis", json!({"groups": [group("dead"), group("shop")]}));
    server.fail("/apis/dead/v1", 503, "");
    for path in ["/apis/dead/v2", "/apis/shop/v1", "/apis/shop/v2"] {
        server.serve(path, listed_cart());
    }
    assert_eq!(all().await, [shop("Cart")]);

    server.fail("/apis", 500, "");
    assert!(!mapper.all().await.unwrap_err().is_no_such_kind());
}

#[tokio::test(start_paused = true)]
async fn a_429_is_waited_out() {
    let (server, mapper) = serving(&[]);
    server.fail("/apis", 429, "");
    let recovery = async {
        sleep(Duration::from_millis(1500)).await;
        server.serve("/apis", aggregated(&["Cart"]));
    };
    let cart = shop("Cart");
    tokio::join!(mapper.mapping(&cart), recovery).0.unwrap();
    assert_eq!(server.take_requests().len(), 3);
}
