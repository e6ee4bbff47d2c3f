use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::core::v1::Secret;
use serde_json::json;
use windlass_cache::{Cache, Query, Write};
use windlass_controller::Ending;
use windlass_object::Gvk;
use windlass_testenv::{Fault, Match, eventually, schemaless_crd};

use crate::rig::{Rig, Running};

const BRIEF: Duration = Duration::from_millis(200);

#[tokio::test]
async fn no_more_reconciles_run_than_the_limit_and_a_key_runs_once_at_a_time() {
    let rig = Rig::new().await;
    let running = Running::start(rig.builder().concurrency(3));
    rig.put("a", "hold").await;
    rig.log.run("a", 1).await;
    for (name, act) in [("a", "done"), ("b", "hold"), ("c", "hold"), ("d", "done")] {
        rig.put(name, act).await;
    }
    rig.log.run("c", 1).await;
    running
        .report(&rig.key("d"), |it| it.next_run_in.is_some())
        .await;
    assert_eq!(rig.log.names(), ["a", "b", "c"]);

    rig.log.gate.add_permits(3);
    rig.log.ended(Ending::Done, 5).await;
    assert_eq!(rig.log.runs("a").len(), 2);
}

#[tokio::test]
async fn a_reconcile_that_releases_its_worker_holds_up_no_other_key() {
    let rig = Rig::new().await;
    let running = Running::start(rig.builder());
    rig.put("a", "hold-aside").await;
    rig.log.run("a", 1).await;
    rig.put("a", "done").await;
    rig.flush().await;
    assert!(running.report(&rig.key("a"), |_| true).await.in_progress);
    assert_eq!(rig.log.runs("a").len(), 1);
    rig.log.gate.add_permits(1);
    rig.log.run("a", 2).await;
}

#[tokio::test]
async fn a_panic_and_two_hangs_leave_two_workers_working() {
    let rig = Rig::new().await;
    for (name, act) in [("a", "panic"), ("b", "hang"), ("c", "hang")] {
        rig.put(name, act).await;
    }
    let running = Running::start(rig.builder().concurrency(2).timeout(BRIEF));
    for (name, error) in [("a", "panicked: a bug"), ("b", "timed out after 200ms")] {
        assert_eq!(rig.log.run(name, 2).await.attempt, 2);
        let report = running.report(&rig.key(name), |_| true).await;
        assert_eq!(report.last_error.as_deref(), Some(error));
    }
    rig.flush().await;
    rig.log.ended(Ending::Panicked, 1).await;
    rig.log.ended(Ending::TimedOut, 2).await;
    running.stop().await.unwrap();
}

#[tokio::test]
async fn an_object_is_not_ready_after_a_panic_or_a_timeout() {
    let (rig, group) = (Rig::new().await, "abrupt.controller.windlass.dev");
    let crd = schemaless_crd(group, "Knot");
    rig.plane.install_crds([crd]).await.unwrap();
    let knots = rig.builder_of(Query::new(Gvk::new(group, "v1", "Knot")));
    let _running = Running::start(knots.timeout(Duration::from_secs(2)));
    let path = format!("/apis/{group}/v1/namespaces/{}/knots/a", rig.namespace);
    for (act, status, message) in [
        ("no-children", "True", ""),
        ("panic", "False", "panicked; see"),
        ("hang", "False", "timed out"),
    ] {
        let metadata = json!({"namespace": rig.namespace, "name": "a"});
        let knot = json!({"apiVersion": format!("{group}/v1"), "kind": "Knot", "metadata": metadata, "data": {"act": act}});
        rig.plane.apply(&knot).await.unwrap();
        eventually(act, || async {
            let ready =
                rig.plane.get(&path).await.unwrap().unwrap()["status"]["conditions"][0].clone();
            let is_shown = ready["status"] == status && ready.to_string().contains(message);
            if is_shown { Ok(()) } else { Err(ready) }
        })
        .await;
    }
}

#[tokio::test]
async fn a_shutdown_lets_a_reconcile_finish_and_starts_no_other() {
    let rig = Rig::new().await;
    let running = Running::start(rig.builder());
    rig.put("a", "finish-when-stopping").await;
    rig.log.run("a", 1).await;
    rig.put("b", "done").await;
    running
        .report(&rig.key("b"), |it| it.next_run_in.is_some())
        .await;

    running.stop().await.unwrap();
    assert_eq!(rig.log.names(), ["a"]);
    let stored = rig.plane.get(&rig.path("configmaps", "a")).await.unwrap();
    assert_eq!(stored.unwrap()["data"]["note"], "finished");
}

#[tokio::test]
async fn a_shutdown_drops_what_outlasts_its_deadline_and_closes_its_writer() {
    let rig = Rig::new().await;
    rig.put("a", "hang").await;
    let builder = rig.builder().timeout(Duration::MAX).shutdown_timeout(BRIEF);
    let running = Running::start(builder.concurrency(usize::MAX));
    let writer = rig.log.run("a", 1).await.writer;

    let error = running.stop().await.unwrap_err().to_string();
    assert!(error.contains("shutdown timeout of 200ms"), "{error}");
    assert_eq!(*rig.log.endings.lock(), [Ending::Interrupted]);
    let metadata = json!({"namespace": rig.namespace, "name": "late"});
    let late =
        Write::create(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}));
    assert!(writer.write(late).await.unwrap_err().is_fenced());
    assert!(rig.proxy.writes().is_empty());
}

#[tokio::test]
async fn after_a_restart_new_work_goes_first_and_busy_keys_starve_no_old_one() {
    const OLD: usize = 5000;
    const RELEASED: usize = 1000;
    let rig = Rig::new().await;
    let writer = Cache::new(rig.plane.client()).writer("test");
    let creates = futures::stream::iter(0..OLD).map(async |number| {
        let metadata = json!({"namespace": rig.namespace, "name": format!("old-{number}")});
        let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"act": "hold"}});
        writer.write(Write::create(map)).await.unwrap();
    });
    creates.buffer_unordered(16).count().await;
    let running = Running::start(rig.builder());
    eventually("the first run", || async { !rig.log.names().is_empty() }).await;

    for name in ["hot-1", "hot-2", "hot-3"] {
        rig.put(name, "again").await;
    }
    running
        .report(&rig.key("hot-3"), |it| it.next_run_in.is_some())
        .await;
    rig.log.gate.add_permits(RELEASED);
    rig.log.ended(Ending::Done, RELEASED).await;

    let names = rig.log.names();
    assert_eq!(names[1..4], ["hot-1", "hot-2", "hot-3"]);
    let last_old = names
        .iter()
        .rposition(|name| name.starts_with("old"))
        .unwrap();
    assert!(
        last_old <= 8 * RELEASED,
        "the last old key was run {last_old}"
    );
}

#[tokio::test]
async fn a_key_whose_write_the_cache_does_not_show_waits_without_its_worker() {
    let rig = Rig::new().await;
    rig.put("a", "hold").await;
    rig.put("b", "done").await;
    let secrets = rig.cache.watch(Query::of::<Secret>());
    let _running = Running::start(rig.builder());
    let writer = rig.log.run("a", 1).await.writer;
    let watches = Match::watches().resource("secrets");
    let held = rig.proxy.add(watches, Fault::hold_events());
    let metadata = json!({"namespace": rig.namespace, "name": "a"});
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata});
    writer.write(Write::create(secret)).await.unwrap();
    rig.log.gate.add_permits(1);
    rig.put("a", "done").await;

    rig.flush().await;
    assert_eq!(rig.log.runs("a").len(), 1);
    held.remove();
    rig.log.run("a", 2).await;
    assert!(secrets.get(&rig.key("a")).is_some());
}
