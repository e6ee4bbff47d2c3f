use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use serde_json::json;
use windlass_cache::{Query, Write};
use windlass_controller::Ending;
use windlass_object::Gvk;
use windlass_testenv::{eventually, schemaless_crd};

use crate::rig::{Rig, Running};

const BRIEF: Duration = Duration::from_millis(200);

#[tokio::test(start_paused = true)]
async fn no_more_reconciles_run_than_the_limit_and_a_key_runs_once_at_a_time() {
    let rig = Rig::new();
    let running = Running::start(rig.builder().concurrency(3));
    rig.put("a", "hold");
    rig.log.run("a", 1).await;
    for (name, act) in [("a", "done"), ("b", "hold"), ("c", "hold"), ("d", "done")] {
        rig.put(name, act);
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

#[tokio::test(start_paused = true)]
async fn a_reconcile_that_releases_its_worker_holds_up_no_other_key() {
    let rig = Rig::new();
    let running = Running::start(rig.builder());
    rig.put("a", "hold-aside");
    rig.log.run("a", 1).await;
    rig.put("a", "done");
    rig.flush().await;
    assert!(running.report(&rig.key("a"), |_| true).await.in_progress);
    assert_eq!(rig.log.runs("a").len(), 1);
    rig.log.gate.add_permits(1);
    rig.log.run("a", 2).await;
}

#[tokio::test(start_paused = true)]
async fn a_panic_and_two_hangs_leave_two_workers_working() {
    let rig = Rig::new();
    for (name, act) in [("a", "panic"), ("b", "hang"), ("c", "hang")] {
        rig.put(name, act);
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

#[tokio::test(start_paused = true)]
async fn an_object_is_not_ready_after_a_panic_or_a_timeout() {
    let (rig, group) = (Rig::new(), "abrupt.controller.windlass.dev");
    let crd = schemaless_crd(group, "Knot");
    rig.cluster.apply(&crd).unwrap();
    let knots = rig.builder_of(Query::new(Gvk::new(group, "v1", "Knot")));
    let _running = Running::start(knots.timeout(Duration::from_secs(2)));
    for (act, status, message) in [
        ("no-children", "True", ""),
        ("panic", "False", "panicked; see"),
        ("hang", "False", "timed out"),
    ] {
        let metadata = json!({"namespace": "default", "name": "a"});
        let knot = json!({"apiVersion": format!("{group}/v1"), "kind": "Knot", "metadata": metadata, "data": {"act": act}});
        rig.cluster.apply(&knot).unwrap();
        eventually(act, || async {
            let ready = rig.cluster.get("Knot", "a")["status"]["conditions"][0].clone();
            let is_shown = ready["status"] == status && ready.to_string().contains(message);
            if is_shown { Ok(()) } else { Err(ready) }
        })
        .await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_lets_a_reconcile_finish_and_starts_no_other() {
    let rig = Rig::new();
    let running = Running::start(rig.builder());
    rig.put("a", "finish-when-stopping");
    rig.log.run("a", 1).await;
    rig.put("b", "done");
    running
        .report(&rig.key("b"), |it| it.next_run_in.is_some())
        .await;

    running.stop().await.unwrap();
    assert_eq!(rig.log.names(), ["a"]);
    let stored = rig.cluster.get("ConfigMap", "a");
    assert_eq!(stored["data"]["note"], "finished");
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_drops_what_outlasts_its_deadline_and_closes_its_writer() {
    let rig = Rig::new();
    rig.put("a", "hang");
    let builder = rig.builder().timeout(Duration::MAX).shutdown_timeout(BRIEF);
    let running = Running::start(builder.concurrency(usize::MAX));
    let writer = rig.log.run("a", 1).await.writer;

    let error = running.stop().await.unwrap_err().to_string();
    assert!(error.contains("shutdown timeout of 200ms"), "{error}");
    assert_eq!(*rig.log.endings.lock(), [Ending::Interrupted]);
    let metadata = json!({"namespace": "default", "name": "late"});
    let late =
        Write::create(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}));
    assert!(writer.write(late).await.unwrap_err().is_fenced());
    assert!(!rig.cluster.take_requests().iter().any(|it| it.is_write()));
}

#[tokio::test(start_paused = true)]
async fn after_a_restart_new_work_goes_first_and_busy_keys_starve_no_old_one() {
    const OLD: usize = 5000;
    const RELEASED: usize = 1000;
    let rig = Rig::new();
    for number in 0..OLD {
        rig.put(&format!("old-{number}"), "hold");
    }
    let running = Running::start(rig.builder());
    eventually("the first run", || async { !rig.log.names().is_empty() }).await;

    for name in ["hot-1", "hot-2", "hot-3"] {
        rig.put(name, "again");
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

#[tokio::test(start_paused = true)]
async fn a_key_whose_write_the_cache_does_not_show_waits_without_its_worker() {
    let rig = Rig::new();
    rig.put("a", "hold");
    rig.put("b", "done");
    let secrets = rig.cache.watch(Query::of::<Secret>());
    let _running = Running::start(rig.builder());
    let writer = rig.log.run("a", 1).await.writer;
    rig.cluster.withhold_events("secrets");
    let metadata = json!({"namespace": "default", "name": "a"});
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata});
    writer.write(Write::create(secret)).await.unwrap();
    rig.log.gate.add_permits(1);
    rig.put("a", "done");

    rig.flush().await;
    assert_eq!(rig.log.runs("a").len(), 1);
    rig.cluster.heal();
    rig.log.run("a", 2).await;
    assert!(secrets.get(&rig.key("a")).is_some());
}
