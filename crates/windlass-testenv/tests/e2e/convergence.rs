//! The check passes a controller that is right, and catches each of those that are not.

use std::time::Duration;

use serde_json::json;
use windlass_testenv::{ControlPlane, Convergence, schemaless_crd};

use crate::sites::{self, Flaw};

fn writing(check: Convergence, text: &'static str) -> Convergence {
    let site = move |namespace: &str| {
        let metadata = json!({"namespace": namespace, "name": "a"});
        json!({"apiVersion": "example.com/v1", "kind": "Site", "metadata": metadata, "spec": {"text": text}})
    };
    check
        .step(text, move |run| async move {
            run.apply(&site(run.namespace())).await
        })
        .until(move |state| {
            let site = state.get("Site", "a");
            site["status"]["text"] == text && site["metadata"]["namespace"] == state.namespace()
        })
}

fn creating(flaw: Flaw) -> Convergence {
    let check = Convergence::of_task(move |run| sites::run(run, flaw));
    writing(check, "first").quiet_period(Duration::from_millis(300))
}

fn then_deleting(check: Convergence) -> Convergence {
    check
        .step("delete", |run| async move {
            run.delete(&run.path("example.com/v1", "sites/a")).await
        })
        .until(|state| state.all("Site").next().is_none())
}

/// The explanation of the failure that `check` must end in.
async fn failure_of(check: Convergence) -> String {
    let plane = ControlPlane::shared().await.unwrap();
    plane
        .install_crds([schemaless_crd("example.com", "Site")])
        .await
        .unwrap();
    let check = check.patience(Duration::from_secs(3)).parallel(4);
    check.check(plane).await.unwrap_err().to_string()
}

#[track_caller]
fn assert_says(failure: &str, parts: &[&str]) {
    for part in parts {
        assert!(failure.contains(part), "{part:?} is not in:\n{failure}");
    }
}

#[tokio::test]
async fn a_right_controller_passes_every_kind_of_fault() {
    let plane = ControlPlane::start().await.unwrap();
    plane
        .install_crds([schemaless_crd("example.com", "Site")])
        .await
        .unwrap();
    let schedules = "crash-before@1.1,lost-reply@1.3,crash-after@2.1 crash-after@1.2+,bad-reads@3 \
                     409@1.1,429@1.2,500@2.1,timeout@3.1 late@1+,cut@2,missed@3 \
                     missed@1+,terminate@2.2 restart@1.2";
    let check = then_deleting(writing(creating(Flaw::None), "second"))
        .invariant("one map at most", |state, _| {
            state.all("ConfigMap").count() <= 1
        })
        .invariant("all is in the run's namespace", |state, _| {
            (state.objects()).all(|it| it["metadata"]["namespace"] == state.namespace())
        });
    let report = check
        .schedules(schedules)
        .parallel(5)
        .check(&plane)
        .await
        .unwrap();
    assert_eq!((report.writes, report.runs), (7, 6));
    assert_eq!((report.faults, report.unreached), (15, 0));
    let left = plane
        .get("/apis/example.com/v1/sites")
        .await
        .unwrap()
        .unwrap();
    assert_eq!(left["items"], json!([]));
}

#[tokio::test]
async fn creating_before_the_finalizer_is_caught_by_a_crash_between_the_two() {
    let check = then_deleting(creating(Flaw::CreatesBeforeItsFinalizer));
    let failure = failure_of(check.schedules("crashes")).await;
    assert_says(
        &failure,
        &[
            "step 2 (delete) did not converge",
            "ConfigMap <namespace>/site-* is extra",
        ],
    );
}

#[tokio::test]
async fn duplicates_from_a_stale_read_are_caught_by_late_events() {
    // On a starved machine the undisturbed run has late events too, and only an invariant tells.
    let check = creating(Flaw::TrustsItsCache)
        .invariant("one map at most", |state, _| {
            state.all("ConfigMap").count() <= 1
        })
        .quiet_period(Duration::from_secs(2));
    let failure = failure_of(check.schedules("late:configmaps@1")).await;
    assert_says(
        &failure,
        &["\"one map at most\" is broken by the creation of ConfigMap"],
    );
}

#[tokio::test]
async fn acting_only_on_edges_is_caught_and_the_faults_are_cut_down_to_the_missed_event() {
    // The first step leaves time for both watches to open.
    let check = Convergence::of_task(|run| sites::run(run, Flaw::ActsOnlyOnEdges))
        .step("wait", |run| async move { run.get("/version").await });
    let check = writing(writing(check, "first"), "second");
    let failure = failure_of(check.schedules("409@2.1,missed@3")).await;
    assert_says(
        &failure,
        &[
            "faults: missed@3\n",
            "/data/text: \"first\", in place of \"second\"",
            "last requests:\n  ",
            "replay: WINDLASS_SCHEDULES='missed@3' cargo test",
        ],
    );
}

#[tokio::test]
async fn rewriting_the_status_for_ever_is_caught_with_no_fault() {
    let check = creating(Flaw::RewritesItsStatus).quiet_period(Duration::from_secs(2));
    // On a starved machine it may seem to rest, and is then caught by the resyncs.
    assert_says(
        &failure_of(check).await,
        &["the controller ", "writ", "faults: none", "/status"],
    );
}

#[tokio::test]
async fn a_write_that_changes_nothing_is_still_not_quiet() {
    let failure = failure_of(creating(Flaw::WritesAtEachResync)).await;
    assert_says(&failure, &["the controller ", "writ", "faults: none"]);
}

#[tokio::test]
async fn a_program_that_cannot_start_is_reported_with_its_output() {
    let check = Convergence::of_program(|run| {
        let mut command = run.command("/bin/sh");
        command.args(["-c", "echo no such flag; exit 2"]);
        command
    });
    assert_says(
        &failure_of(writing(check, "first")).await,
        &["ended by itself", "no such flag"],
    );
}
