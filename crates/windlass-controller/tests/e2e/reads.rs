//! `cx.get` and `cx.list`.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Secret};
use parking_lot::Mutex;
use serde_json::json;
use windlass_cache::Query;
use windlass_controller::{Context, Controller, Error, Outcome, Reconciler};
use windlass_testenv::{Fault, Match, eventually};

use crate::rig::{Rig, Running};

/// Reads what `data.act` names, and notes the label `mark` of each object that it got.
#[derive(Clone, Default)]
struct Reader(Arc<Mutex<String>>);

async fn marks(act: &str, cx: &Context) -> anyhow::Result<Vec<String>> {
    let metadata = match act.split_once(' ').unwrap() {
        ("get", name) => vec![cx.get::<Secret>(name).await?.metadata],
        ("namespace", name) => {
            Vec::from_iter(cx.get_opt::<Namespace>(name).await?.map(|it| it.metadata))
        }
        (_, labels) => Vec::from_iter(
            cx.list::<Secret>(&labels.parse()?)
                .await?
                .into_iter()
                .map(|it| it.metadata),
        ),
    };
    Ok(metadata
        .into_iter()
        .filter_map(|it| it.labels?.remove("mark"))
        .collect())
}

#[async_trait::async_trait]
impl Reconciler for Reader {
    type Object = ConfigMap;

    async fn reconcile(&self, map: Arc<ConfigMap>, cx: &Context) -> Result<Outcome, Error> {
        let act = &map.data.as_ref().unwrap()["act"];
        if act == "needs absent" {
            cx.get::<Secret>("absent").await?;
        }
        let read = marks(act, cx).await;
        *self.0.lock() = read
            .as_ref()
            .map_or_else(|error| format!("{error:#}"), |it| it.join(","));
        read?;
        Ok(Outcome::done())
    }
}

impl Reader {
    fn start(rig: &Rig) -> (Self, Running) {
        let reader = Self::default();
        let builder = Controller::builder(
            "reader",
            &rig.cache,
            Query::of::<ConfigMap>(),
            reader.clone(),
        );
        (reader, Running::start(builder))
    }

    async fn sees(&self, end: &str) {
        let seen = || Some(self.0.lock().clone()).filter(|it| it.ends_with(end));
        eventually(end, || async {
            seen().ok_or_else(|| self.0.lock().clone())
        })
        .await;
    }
}

async fn put_secret(rig: &Rig, name: &str, mark: &str) {
    let metadata = json!({"namespace": rig.namespace, "name": name, "labels": {"mark": mark}});
    rig.plane
        .apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata}))
        .await
        .unwrap();
}

#[tokio::test]
async fn one_object_is_watched_alone_wakes_its_reader_and_is_let_go() {
    let rig = Rig::new().await;
    put_secret(&rig, "other", "other").await;
    rig.put("a", "get login").await;
    let (reader, _running) = Reader::start(&rig);
    reader.sees("/login does not exist").await;
    for mark in ["first", "second"] {
        put_secret(&rig, "login", mark).await;
        reader.sees(mark).await;
    }
    let secrets = || Match::any().resource("secrets");
    for request in rig.proxy.requests(secrets()) {
        assert_eq!(
            request.parameter("fieldSelector").unwrap(),
            "metadata.name=login"
        );
    }

    let patch = json!({"metadata": {"labels": {"mark": "home"}}});
    rig.plane
        .patch(&format!("/api/v1/namespaces/{}", rig.namespace), patch)
        .await
        .unwrap();
    rig.put("a", &format!("namespace {}", rig.namespace)).await;
    reader.sees("home").await;
    eventually("the watch stops", || async {
        rig.proxy.open_watches(secrets()).is_empty()
    })
    .await;
}

#[tokio::test]
async fn a_name_is_only_text_and_a_missing_object_waits_for_its_arrival() {
    let rig = Rig::new().await;
    put_secret(&rig, "login", "found").await;
    let (reader, running) = Reader::start(&rig);
    for name in [
        format!("{}/login", rig.namespace),
        "x,metadata.name!=x".to_owned(),
    ] {
        rig.put("a", &format!("get {name}")).await;
        reader.sees(&format!("{name} does not exist")).await;
    }
    rig.put("b", "needs absent").await;
    let report = running
        .report(&rig.key("b"), |it| {
            it.last_error.is_some() && !it.in_progress
        })
        .await;
    assert_eq!((report.failures, report.next_run_in), (0, None));
}

#[tokio::test]
async fn a_list_follows_its_members_and_a_refusal_is_not_taken_for_an_empty_one() {
    let rig = Rig::new().await;
    let refusal = rig
        .proxy
        .add(Match::any().resource("secrets"), Fault::fail(403));
    put_secret(&rig, "one", "a").await;
    rig.put("a", "list mark in (a,b)").await;
    let (reader, running) = Reader::start(&rig);
    let report = running
        .report(&rig.key("a"), |it| it.last_error.is_some())
        .await;
    assert!(
        report
            .last_error
            .unwrap()
            .starts_with("cannot read Secret.v1: ")
    );
    refusal.remove();
    put_secret(&rig, "two", "b").await;
    reader.sees("a,b").await;
    put_secret(&rig, "one", "c").await;
    eventually("it has left", || async { *reader.0.lock() == "b" }).await;
}
