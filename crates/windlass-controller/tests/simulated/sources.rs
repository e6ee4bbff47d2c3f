use futures::StreamExt;
use k8s_openapi::api::core::v1::Secret;
use serde_json::json;
use tokio::sync::mpsc;
use windlass_cache::{Object, Query};
use windlass_controller::{Ending, Source, Wake};
use windlass_handler::{Handler, Predicate};
use windlass_object::Key;

use crate::{
    puppet::Log,
    rig::{Rig, Running},
};

fn secrets() -> Query {
    Query::of::<Secret>()
}

/// Wakes the ConfigMap that a Secret's label names.
fn by_mark() -> Handler<Object> {
    Handler::map(|secret: &Object| {
        let mark = secret.meta().labels().get("mark");
        assert_ne!(mark, Some("poison"), "a bug in a handler");
        mark.map(|name| Key::new(secret.key().namespace(), name))
    })
}

#[tokio::test(start_paused = true)]
async fn a_child_wakes_its_owner_when_it_comes_changes_and_goes() {
    let rig = Rig::new();
    let owner = rig.put("a", "done");
    let _running = Running::start(rig.builder().watch(Source::owned(secrets())));
    rig.log.run("a", 1).await;
    rig.put_secret(&owner, "new");
    let wake = rig.log.run("a", 2).await.wake;
    assert!(
        matches!(&wake, Wake::Related(id) if *id.key() == rig.key("child")),
        "{wake}"
    );
    rig.put_secret(&owner, "changed");
    rig.log.run("a", 3).await;
    rig.cluster.delete("Secret", "child").unwrap();
    rig.log.run("a", 4).await;
}

#[tokio::test(start_paused = true)]
async fn filters_drop_events_and_a_handler_that_panics_loses_only_its_event() {
    let rig = Rig::new();
    let owner = rig.put("a", "done");
    rig.put("b", "done");
    let not_a = Predicate::selector("mark!=a".parse().unwrap());
    let source = Source::new("marks", secrets(), by_mark()).filter(not_a);
    let builder = rig.builder().filter(Predicate::generation_changed());
    let _running = Running::start(builder.watch(source));
    rig.log.run("b", 1).await;

    let label = json!({"metadata": {"labels": {"new": "label"}}});
    rig.cluster.patch("ConfigMap", "a", label).unwrap();
    for mark in ["a", "poison", "nobody", "b"] {
        rig.put_secret(&owner, mark);
    }
    rig.log.run("b", 2).await;
    rig.flush().await;
    assert_eq!(rig.log.runs("a").len(), 1);
}

#[tokio::test(start_paused = true)]
async fn any_stream_is_a_source_and_may_be_added_after_the_start() {
    let rig = Rig::new();
    rig.put("a", "done");
    let running = Running::start(rig.builder());
    rig.log.run("a", 1).await;

    let (send, mut keys) = mpsc::unbounded_channel();
    let keys = futures::stream::poll_fn(move |cx| keys.poll_recv(cx));
    let broken = futures::stream::iter([()]).map(|()| panic!("a bug in a stream"));
    running.handle.watch(Source::stream("broken", broken));
    running.handle.watch(Source::stream("mail", keys));
    send.send(rig.key("absent")).unwrap();
    send.send(rig.key("a")).unwrap();
    assert_eq!(rig.log.run("a", 2).await.wake, Wake::Source("mail".into()));
    assert_eq!(rig.log.names(), ["a", "a"]);
    assert!(rig.log.forgotten.lock().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_reconcile_may_add_the_same_source_each_time() {
    let rig = Rig::new();
    let owner = rig.put("a", "watch-secrets");
    let _running = Running::start(rig.builder());
    assert_eq!(rig.log.run("a", 2).await.wake, Wake::Listed);
    rig.put_secret(&owner, "new");
    assert!(matches!(rig.log.run("a", 3).await.wake, Wake::Related(_)));
    rig.flush().await;
    assert_eq!(rig.log.runs("a").len(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_child_that_came_and_went_in_a_gap_still_wakes_its_owner() {
    let rig = Rig::new();
    let owner = rig.put("a", "done");
    let _running = Running::start(rig.builder().watch(Source::owned(secrets())));
    rig.log.run("a", 1).await;
    rig.cluster.settle().await.unwrap();

    rig.cluster.withhold_events("secrets");
    rig.put_secret(&owner, "brief");
    rig.cluster.delete("Secret", "child").unwrap();
    rig.cluster.expire_watches();
    rig.cluster.heal();
    assert_eq!(rig.log.run("a", 2).await.wake, Wake::Relisted);
}

#[tokio::test(start_paused = true)]
async fn a_second_source_of_one_query_and_a_second_observer_both_work() {
    let rig = Rig::new();
    let owner = rig.put("a", "done");
    let marked = |mark: &str| Predicate::selector(format!("mark={mark}").parse().unwrap());
    let second_observer = Log::new();
    let mut builder = rig.builder().observer(second_observer.clone());
    for mark in ["first", "second"] {
        builder = builder.watch(Source::owned(secrets()).filter(marked(mark)));
    }
    let running = Running::start(builder);
    rig.log.run("a", 1).await;
    rig.put_secret(&owner, "second");
    rig.log.run("a", 2).await;
    running
        .handle
        .watch(Source::owned(secrets()).filter(marked("third")));
    assert_eq!(rig.log.run("a", 3).await.wake, Wake::Listed);
    rig.log.ended(Ending::Done, 3).await;
    second_observer.ended(Ending::Done, 3).await;
}

#[tokio::test(start_paused = true)]
async fn a_reconcile_that_read_a_view_too_early_runs_again() {
    let rig = Rig::new();
    let owner = rig.put("a", "read-secret");
    rig.put_secret(&owner, "new");
    let _running = Running::start(rig.builder());
    rig.log.ended(Ending::Done, 1).await;
    let endings = rig.log.endings.lock().clone();
    assert!(
        endings[0] == Ending::Again && !endings.contains(&Ending::Terminal),
        "{endings:?}"
    );
}
