//! A scripted server and a paused clock, for long waits and for thousands of namespaces.

use std::{
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::Duration,
};

use http::{Method, Request, Response};
use kube::{Client, client::Body};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};
use windlass_object::{Gvk, Key, ObjectId};

use crate::{Cache, Ledger, Query, Write};

const NAMESPACES: usize = 5000;

/// Every namespace has the ConfigMap `a`, at version 1. Watches are never answered.
async fn answer(request: Request<Body>) -> Result<Response<Body>, Infallible> {
    let path = Vec::from_iter(request.uri().path().split('/'));
    let object = |namespace| json!({"metadata": {"namespace": namespace, "name": "a", "uid": namespace, "resourceVersion": "1"}});
    let body: Value = match path[1..] {
        _ if request
            .uri()
            .query()
            .is_some_and(|it| it.contains("watch=")) =>
        {
            std::future::pending().await
        }
        ["api"] => json!({"versions": ["v1"]}),
        ["api", "v1"] => {
            json!({"resources": [{"name": "configmaps", "kind": "ConfigMap", "namespaced": true, "verbs": ["list"]}]})
        }
        [_, _, _, namespace, _] if request.method() == Method::GET => {
            json!({"metadata": {"resourceVersion": "1"}, "items": [object(namespace)]})
        }
        [_, _, _, namespace, ..] => object(namespace),
        _ => panic!("nothing at {path:?}"),
    };
    Ok(Response::new(body.to_string().into_bytes().into()))
}

#[tokio::test(start_paused = true)]
async fn a_write_or_a_read_concerns_only_the_watch_of_its_namespace() {
    let cache = Cache::new(Client::new(tower::service_fn(answer), "default"));
    let (ledger, owner) = (Ledger::new(&cache), Key::cluster("owner"));
    let (maps, writer) = (
        Query::new(Gvk::new("", "v1", "ConfigMap")),
        ledger.writer(owner.clone(), "test"),
    );
    let names = Vec::from_iter((0..NAMESPACES).map(|number| format!("n{number}")));
    let mut subscriptions = Vec::new();
    for name in &names {
        subscriptions.push(cache.watch(maps.clone().namespaces([name])).subscribe());
        let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": name, "name": "a"}});
        writer.write(Write::apply(map)).await.unwrap();
    }
    ledger.settle(&owner).await;

    let all = cache.watch(maps.clone().namespaces(&names));
    for name in &names {
        assert_eq!(
            cache
                .informers_of(maps.gvk().group_kind(), Some(name))
                .len(),
            1
        );
        assert_eq!(
            all.get(&Key::namespaced(name, "a")).unwrap().meta().uid(),
            name
        );
    }
    assert!(["a", "n1x", "z"].iter().all(|name| !all.covers(Some(name))));
    assert_eq!(cache.unsynced_reads(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_write_that_no_watch_shows_is_waited_for_however_long_that_takes() {
    const HOUR: Duration = Duration::from_secs(3600);
    let lists_fail = Arc::new(AtomicBool::new(false));
    let is_down = Arc::clone(&lists_fail);
    let server = tower::service_fn(move |request: Request<Body>| {
        let is_list = request
            .uri()
            .query()
            .is_some_and(|it| it.contains("limit="));
        let fails = is_list && is_down.load(SeqCst);
        async move {
            let reply = |code, body: Value| {
                Ok(Response::builder()
                    .status(code)
                    .body(body.to_string().into_bytes().into())
                    .unwrap())
            };
            match *request.method() {
                Method::PATCH => reply(
                    200,
                    json!({"metadata": {"namespace": "n", "name": "a", "resourceVersion": "2"}}),
                ),
                _ if fails => reply(500, json!({})),
                _ => answer(request).await,
            }
        }
    });
    let cache = Cache::new(Client::new(server, "default"));
    let kind = Gvk::new("", "v1", "ConfigMap");
    let _view = cache.watch(Query::new(kind.clone()).namespaces(["n"]));
    cache.listed().await;
    lists_fail.store(true, SeqCst);
    let (ledger, key) = (Ledger::new(&cache), Key::namespaced("n", "a"));
    let patch = Write::merge_patch(ObjectId::new(kind, key.clone()), json!({}));
    ledger
        .writer(key.clone(), "test")
        .write(patch)
        .await
        .unwrap();

    // Long enough for the ledger to forget a key whose writes are shown.
    sleep(HOUR).await;
    assert!(timeout(HOUR, ledger.settle(&key)).await.is_err());
    // The list still has the older version, as after a restore. It is the truth all the same.
    lists_fail.store(false, SeqCst);
    timeout(HOUR, ledger.settle(&key)).await.unwrap();
}
