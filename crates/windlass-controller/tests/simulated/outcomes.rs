use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use k8s_openapi::api::core::v1::Secret;
use parking_lot::Mutex;
use serde_json::{Value, json};
use windlass_cache::Query;
use windlass_controller::{Ending, Source, Wake};
use windlass_object::Gvk;
use windlass_object::Key;
use windlass_testenv::eventually;
use windlass_workqueue::RateLimiter;

use crate::rig::{HOUR, Rig, Running};

/// Backs off for an hour, and notes each step that it is asked about.
#[derive(Default)]
struct Patient(Mutex<Vec<u32>>);

impl RateLimiter<Key> for Patient {
    fn delay(&self, _: &Key, step: u32, _: Instant) -> Duration {
        self.0.lock().push(step);
        HOUR
    }
}

#[tokio::test(start_paused = true)]
async fn a_key_that_is_done_runs_again_only_for_a_change() {
    let rig = Rig::new();
    rig.put("a", "done");
    let running = Running::start(rig.builder());
    assert_eq!(rig.log.run("a", 1).await.wake, Wake::Listed);
    rig.flush().await;
    assert_eq!(rig.log.runs("a").len(), 1);
    assert_eq!(
        running.report(&rig.key("a"), |_| true).await.next_run_in,
        None
    );

    rig.put("a", "resync");
    assert_eq!(rig.log.run("a", 2).await.wake, Wake::Changed);
    assert_eq!(rig.log.run("a", 3).await.wake, Wake::Timer);
    running.stop().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn an_error_is_retried_and_a_terminal_one_resets_the_count_and_waits() {
    let rig = Rig::new();
    rig.put("a", "fail");
    let running = Running::start(rig.builder());
    let third = rig.log.run("a", 3).await;
    assert_eq!((third.attempt, third.wake), (3, Wake::Retry));

    rig.put("a", "terminal");
    rig.log.ended(Ending::Terminal, 1).await;
    rig.flush().await;
    let report = running.report(&rig.key("a"), |_| true).await;
    assert_eq!(report.last_error.as_deref(), Some("no such knot"));
    assert_eq!((report.failures, report.next_run_in), (0, None));

    let before = rig.log.runs("a").len();
    rig.put("a", "done");
    assert_eq!(rig.log.run("a", before + 1).await.attempt, 1);
    running
        .report(&rig.key("a"), |it| it.last_error.is_none())
        .await;
}

#[tokio::test(start_paused = true)]
async fn events_during_a_backoff_run_at_once_and_do_not_lengthen_it() {
    let (rig, limiter) = (Rig::new(), Arc::new(Patient::default()));
    let owner = rig.put("a", "fail");
    let builder = rig.builder().rate_limiter(limiter.clone());
    let running = Running::start(builder.watch(Source::owned(Query::of::<Secret>())));
    for event in 1..=50 {
        rig.log.ended(Ending::Failed, event).await;
        rig.put_secret(&owner, &event.to_string());
    }
    rig.log.ended(Ending::Failed, 51).await;
    assert_eq!(*limiter.0.lock(), [0]);
    let report = running.report(&rig.key("a"), |it| !it.in_progress).await;
    assert!(report.next_run_in.is_some_and(|wait| wait <= HOUR));
}

#[tokio::test(start_paused = true)]
async fn a_failing_reconcile_is_not_woken_by_its_own_write_but_is_by_an_edit() {
    let rig = Rig::new();
    rig.put("a", "count-and-fail");
    let _running = Running::start(rig.builder().rate_limiter(Patient::default()));
    rig.log.ended(Ending::Failed, 1).await;
    rig.flush().await;
    assert_eq!(rig.log.runs("a").len(), 1);

    let edit = json!({"data": {"other": "edit"}});
    let edited = rig.cluster.patch("ConfigMap", "a", edit);
    assert_eq!(edited.unwrap()["data"]["note"], "1");
    assert_eq!(rig.log.run("a", 2).await.wake, Wake::Changed);
}

#[tokio::test(start_paused = true)]
async fn an_object_that_does_not_decode_fails_only_its_own_key() {
    let rig = Rig::new();
    rig.put("a", "juggle");
    let running = Running::start(rig.builder());
    let report = running
        .report(&rig.key("a"), |it| it.last_error.is_some())
        .await;
    let error = report.last_error.unwrap();
    assert!(
        error.contains("/a") && error.contains("data.act"),
        "{error}"
    );
    rig.flush().await;
    assert_eq!(rig.log.endings.lock()[0], Ending::Terminal);
}

#[tokio::test(start_paused = true)]
async fn a_deleted_object_is_forgotten_and_its_successor_starts_afresh() {
    let rig = Rig::new();
    rig.put("a", "fail");
    rig.put("b", "fail");
    let running = Running::start(rig.builder().rate_limiter(Patient::default()));
    rig.log.ended(Ending::Failed, 2).await;

    // The only worker is busy, so it never sees `b` absent.
    rig.put("busy", "hold");
    rig.log.run("busy", 1).await;
    rig.cluster.delete("ConfigMap", "a").unwrap();
    rig.cluster.delete("ConfigMap", "b").unwrap();
    rig.put("b", "done");
    rig.put("last", "done");
    running
        .report(&rig.key("last"), |it| it.next_run_in.is_some())
        .await;
    rig.log.gate.add_permits(1);

    assert_eq!(rig.log.run("b", 2).await.attempt, 1);
    assert_eq!(*rig.log.forgotten.lock(), ["a", "b"]);
    assert_eq!(rig.log.runs("a").len(), 1);
    assert!(running.handle.inspect(&rig.key("a")).is_none());
}

#[tokio::test(start_paused = true)]
async fn a_reconcile_logs_in_a_span_that_says_whose_it_is_and_why_it_runs() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let writer = Arc::new(file.reopen().unwrap());
    // Global, because `tracing` caches each call site's interest across the threads of all tests.
    tracing_subscriber::fmt().json().with_writer(writer).init();
    let rig = Rig::new();
    rig.put("a", "log");
    let secrets = Query::new(Gvk::new("", "v1", "Secret"));
    let misread = Source::referenced("secrets", secrets, |names: Vec<String>| names);
    let _running = Running::start(rig.builder().watch(misread));
    let line: Value = eventually("the log line", || async {
        let text = std::fs::read_to_string(&file).unwrap();
        serde_json::from_str(text.lines().find(|line| line.contains("at work"))?).ok()
    })
    .await;
    let key = rig.key("a").to_string();
    let span = json!({"name": "reconcile", "controller": "puppet", "key": key, "attempt": 1, "wake": "listed"});
    assert_eq!(line["span"], span);

    let text = std::fs::read_to_string(&file).unwrap();
    let report = text
        .lines()
        .find(|line| line.contains("will not wake it"))
        .unwrap();
    assert!(
        report.contains(&key) && report.contains("expected a sequence"),
        "{report}"
    );
}
