//! Each example under crashes and faults. `WINDLASS_SCHEDULES=all` runs every schedule.

use std::{fs, process::Command, time::Duration};

use serde_json::{Value, json};
use tokio::sync::OnceCell;
use windlass_testenv::{ControlPlane, Convergence, Match, Run, State, try_eventually};

use crate::{node_agent, tour::Tour};

/// On a control plane apart from the tours, whose controllers act in every namespace.
pub(crate) async fn apart() -> Tour {
    static PLANE: OnceCell<ControlPlane> = OnceCell::const_new();
    Tour::on(PLANE.get_or_try_init(ControlPlane::start).await.unwrap()).await
}

fn managed(run: &Run, program: &str) -> Command {
    let mut command = run.command(program);
    command.args(["--health-probe-bind-address=0", "--metrics-bind-address=0"]);
    command
}

fn is_observed(resource: &Value) -> bool {
    let observed = &resource["status"]["observedGeneration"];
    observed.is_number() && *observed == resource["metadata"]["generation"]
}

/// Adds a step that creates or edits the resource `a`.
fn applying(check: Convergence, kind: &'static str, spec: Value) -> Convergence {
    let apply = move |run: Run| {
        let metadata = json!({"namespace": run.namespace(), "name": "a"});
        let resource = json!({"apiVersion": "example.com/v1", "kind": kind, "metadata": metadata, "spec": spec});
        // An example that has just crashed may not be serving its webhook yet.
        async move {
            try_eventually("admission", Duration::from_secs(120), || {
                run.apply(&resource)
            })
            .await
        }
    };
    check
        .step("apply", apply)
        .until(move |state| is_observed(state.get(kind, "a")))
}

fn deleting(check: Convergence, api_version: &'static str, object: &'static str) -> Convergence {
    let delete = move |run: Run| async move { run.delete(&run.path(api_version, object)).await };
    check
        .step("delete", delete)
        .until(|state| state.objects().next().is_none())
}

async fn pass(tour: &Tour, check: Convergence) {
    let check = check.quiet_period(Duration::from_millis(500));
    let report = check.check(tour.plane).await.unwrap();
    println!("{report}");
    assert!(report.faults > 0);
}

#[tokio::test]
async fn smallest_converges() {
    let (tour, program) = (apart().await, env!("CARGO_BIN_EXE_smallest"));
    drop(tour.start(program, "pages", &[]).await);
    let check = Convergence::of_program(move |run| {
        let mut command = managed(run, program);
        command.args(["--watch-namespace", run.namespace()]);
        command
    });
    let check = applying(check, "Page", json!({"text": "first"}));
    let edit = |run: Run| async move {
        let edit = json!({"data": {"index.html": "edited"}});
        run.patch(&run.path("v1", "configmaps/a"), edit).await
    };
    let is_repaired = |state: &State| state.get("ConfigMap", "a")["data"]["index.html"] == "first";
    let check = check
        .step("edit the child", edit)
        .once_settled()
        .until(is_repaired);
    let check = applying(check, "Page", json!({"text": "second"}));
    let check = deleting(check, "example.com/v1", "pages/a");
    pass(
        &tour,
        check.schedules("crashes seeds=0..8").sample(4).parallel(4),
    )
    .await;
}

#[tokio::test]
async fn notes_converges_and_leaves_no_file() {
    let (tour, program) = (apart().await, env!("CARGO_BIN_EXE_notes"));
    let files = tempfile::tempdir().unwrap();
    let flag = format!("--folder={}", files.path().display());
    drop(tour.start(program, "notes", &[&flag]).await);
    let folder = files.path().to_owned();
    let check = Convergence::of_program(move |run| {
        let mut command = managed(run, program);
        command.args([&flag, "--watch-namespace", run.namespace()]);
        command
    })
    // The file becomes part of what is compared.
    .rewrite(move |note| {
        let namespace = note["metadata"]["namespace"].as_str().unwrap_or_default();
        note["file"] = fs::read_to_string(folder.join(namespace).join("a"))
            .ok()
            .into();
    });
    let check = applying(check, "Note", json!({"text": "first"}));
    let check = applying(check, "Note", json!({"text": "second"}));
    let check = deleting(check, "example.com/v1", "notes/a");
    pass(
        &tour,
        check.schedules("crashes seeds=0..8").sample(4).parallel(4),
    )
    .await;
    for namespace in fs::read_dir(files.path()).unwrap() {
        assert_eq!(fs::read_dir(namespace.unwrap().path()).unwrap().count(), 0);
    }
}

#[tokio::test]
async fn node_agent_converges() {
    let (tour, program) = (apart().await, env!("CARGO_BIN_EXE_node-agent"));
    let (flags, _certificates) = node_agent::webhook_flags();
    let first = tour
        .start(program, "nodeagents", &flags.each_ref().map(String::as_str))
        .await;
    // It installs its webhooks before it watches, and every run must find them in place.
    tour.proxy.wait_for_watch(Match::any()).await.unwrap();
    drop(first);
    let check = Convergence::of_program(move |run| {
        let mut command = managed(run, program);
        command.args(&flags);
        command
    })
    .invariant("no ClusterRole outlives its agent", |state, _| {
        state.all("ClusterRole").count() <= state.all("NodeAgent").count()
    })
    .invariant(
        "the DaemonSet is deleted only with its agent",
        |state, change| {
            let is_live = |agent: &Value| agent["metadata"]["deletionTimestamp"].is_null();
            !change.deletes("DaemonSet") || !state.all("NodeAgent").any(is_live)
        },
    )
    // A change of image counts once, whatever came between.
    .mask("/metadata/annotations/deprecated.daemonset.template.generation");
    let check = applying(
        check,
        "NodeAgent",
        json!({"image": "agent:1", "announceIn": "default"}),
    );
    // While the controller is down, so is the webhook that an edit needs.
    let check = applying(check, "NodeAgent", json!({"image": "agent:2"})).once_settled();
    let check = deleting(check, "example.com/v1", "nodeagents/a");
    pass(&tour, check.schedules("seeds=0..2")).await;
}

#[tokio::test]
async fn on_kube_runtime_converges() {
    let tour = apart().await;
    let create = |run: Run| async move {
        let labels = json!({"example.com/manifests": ""});
        let source = json!({
            "apiVersion": "v1", "kind": "ConfigMap",
            "metadata": {"namespace": run.namespace(), "name": "source", "labels": labels},
            "data": {"manifests": crate::on_kube_runtime::MANIFESTS},
        });
        run.apply(&source).await
    };
    let check = Convergence::of_program(|run| run.command(env!("CARGO_BIN_EXE_on-kube-runtime")))
        .step("create", create)
        .until(|state| state.objects().count() == 3);
    let check = deleting(check, "v1", "configmaps/source");
    pass(&tour, check.schedules("seeds=0..1")).await;
}
