//! `cx.get` and `cx.list`.

use std::{sync::Arc, time::Duration};

use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Secret};
use parking_lot::Mutex;
use serde_json::json;
use windlass_cache::{Query, View};
use windlass_controller::{Context, Controller, ControllerBuilder, Error, Outcome, Reconciler};
use windlass_sim::Fault;
use windlass_testenv::eventually;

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

fn put_secret(rig: &Rig, name: &str, mark: &str) {
    let metadata = json!({"namespace": "default", "name": name, "labels": {"mark": mark}});
    rig.cluster
        .apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata}))
        .unwrap();
}

#[tokio::test(start_paused = true)]
async fn one_object_is_watched_alone_wakes_its_reader_and_is_let_go() {
    let rig = Rig::new();
    put_secret(&rig, "other", "other");
    rig.put("a", "get login");
    let (reader, _running) = Reader::start(&rig);
    reader.sees("/login does not exist").await;
    for mark in ["first", "second"] {
        put_secret(&rig, "login", mark);
        reader.sees(mark).await;
    }
    let mut requests = rig.cluster.take_requests();
    requests.retain(|it| it.resource() == "secrets");
    let is_narrow = |query: &str| query.contains("fieldSelector=metadata.name%3Dlogin");
    assert!(!requests.is_empty());
    assert!((requests.iter()).all(|it| it.uri().query().is_some_and(is_narrow)));

    let patch = json!({"metadata": {"labels": {"mark": "home"}}});
    rig.cluster.patch("Namespace", "default", patch).unwrap();
    rig.put("a", "namespace default");
    reader.sees("home").await;
    eventually("the watch stops", || async {
        rig.cache.stats().iter().all(|it| it.gvk.kind() != "Secret")
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_name_is_only_text_and_a_missing_object_waits_for_its_arrival() {
    let rig = Rig::new();
    put_secret(&rig, "login", "found");
    let (reader, running) = Reader::start(&rig);
    for name in ["default/login", "x,metadata.name!=x"] {
        rig.put("a", &format!("get {name}"));
        reader.sees(&format!("{name} does not exist")).await;
    }
    rig.put("b", "needs absent");
    let report = running
        .report(&rig.key("b"), |it| {
            it.last_error.is_some() && !it.in_progress
        })
        .await;
    assert_eq!((report.failures, report.next_run_in), (0, None));
}

#[tokio::test(start_paused = true)]
async fn a_list_follows_its_members_and_a_refusal_is_not_taken_for_an_empty_one() {
    let rig = Rig::new();
    rig.disturb("secrets", Fault::Refuse(403));
    put_secret(&rig, "one", "a");
    rig.put("a", "list mark in (a,b)");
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
    rig.cluster.heal();
    put_secret(&rig, "two", "b");
    reader.sees("a,b").await;
    put_secret(&rig, "one", "c");
    eventually("it has left", || async { *reader.0.lock() == "b" }).await;
}

fn account(name: &str) -> serde_json::Value {
    json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}})
}

/// Gives its ConfigMap a ServiceAccount for each Secret.
struct Mirror;

#[async_trait::async_trait]
impl Reconciler for Mirror {
    type Object = ConfigMap;

    async fn reconcile(&self, _: Arc<ConfigMap>, cx: &Context) -> Result<Outcome, Error> {
        let secrets = cx.list::<Secret>(&"mark".parse()?).await?;
        let names = secrets.into_iter().filter_map(|it| it.metadata.name);
        let accounts = names.map(|name| account(&name));
        cx.children().with_all(accounts).apply().await?;
        Ok(Outcome::done())
    }
}

fn mirror(rig: &Rig) -> ControllerBuilder {
    Controller::builder("mirror", &rig.cache, Query::of::<ConfigMap>(), Mirror)
}

async fn mirror_of_one_secret() -> (Rig, Running) {
    let rig = Rig::new();
    put_secret(&rig, "one", "a");
    rig.put("a", "first");
    let running = Running::start(mirror(&rig));
    rig.cluster.settle().await.unwrap();
    (rig, running)
}

#[tokio::test(start_paused = true)]
async fn a_child_is_not_pruned_for_an_input_that_only_the_cache_lacks() {
    let (rig, mut running) = mirror_of_one_secret().await;
    let child = rig.cluster.get("ServiceAccount", "one");
    running.stop().await.unwrap();
    let secrets = rig
        .cache
        .watch(Query::of::<Secret>().labels("mark".parse().unwrap()));
    rig.cluster.delete("Secret", "one").unwrap();
    rig.cluster.settle().await.unwrap();
    assert!(secrets.has_synced() && secrets.cached().is_empty());

    rig.cluster.withhold_events("secrets");
    put_secret(&rig, "one", "a");
    running = Running::start(mirror(&rig));
    rig.cluster.settle().await.unwrap();
    assert_eq!(rig.cluster.get("ServiceAccount", "one"), child);
    running.stop().await.unwrap();
}

/// The same as [`Mirror`], from a view that it reads in another task.
struct SpawningMirror(View);

#[async_trait::async_trait]
impl Reconciler for SpawningMirror {
    type Object = ConfigMap;

    async fn reconcile(&self, _: Arc<ConfigMap>, cx: &Context) -> Result<Outcome, Error> {
        let view = self.0.clone();
        let secrets = tokio::spawn(async move { view.list(None, &Default::default()) }).await?;
        let accounts = secrets.iter().map(|it| account(it.key().name()));
        cx.children().with_all(accounts).apply().await?;
        Ok(Outcome::done())
    }
}

#[tokio::test(start_paused = true)]
async fn an_input_is_confirmed_even_if_a_spawned_task_read_it() {
    let (rig, mut running) = mirror_of_one_secret().await;
    let child = rig.cluster.get("ServiceAccount", "one");
    running.stop().await.unwrap();
    let secrets = rig.cache.watch(Query::of::<Secret>());
    rig.cluster.delete("Secret", "one").unwrap();
    rig.cluster.settle().await.unwrap();

    rig.cluster.withhold_events("secrets");
    put_secret(&rig, "one", "a");
    let (query, reconciler) = (Query::of::<ConfigMap>(), SpawningMirror(secrets));
    running = Running::start(Controller::builder("mirror", &rig.cache, query, reconciler));
    rig.cluster.settle().await.unwrap();
    assert_eq!(rig.cluster.get("ServiceAccount", "one"), child);

    rig.cluster.heal();
    rig.cluster.delete("Secret", "one").unwrap();
    rig.cluster.settle().await.unwrap();
    rig.put("a", "second");
    rig.cluster.settle().await.unwrap();
    assert!(rig.cluster.get("ServiceAccount", "one").is_null());
    running.stop().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn inputs_that_change_all_the_time_do_not_hold_up_a_deletion() {
    let (rig, _running) = mirror_of_one_secret().await;
    rig.cluster.delete("Secret", "one").unwrap();
    for round in 0..1000 {
        put_secret(&rig, "busy", &round.to_string());
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
    assert!(rig.cluster.get("ServiceAccount", "one").is_null());
}
