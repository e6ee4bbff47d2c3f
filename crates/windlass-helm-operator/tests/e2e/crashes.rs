//! Operations that are cut short, ours and those of others.

use std::fs;

use rustix::process::{Pid, test_kill_process};
use serde_json::json;
use windlass_testenv::{Fault, Match, Process, Signal, allow, eventually};

use crate::{
    objects::*,
    world::{GROUP, Operator, World},
};

/// An orphan stays a zombie where the container's first process reaps nothing.
async fn until_dead(id: i32) {
    let is_zombie =
        || fs::read_to_string(format!("/proc/{id}/stat")).is_ok_and(|stat| stat.contains(") Z "));
    let is_gone = || test_kill_process(Pid::from_raw(id).unwrap()).is_err();
    eventually("Helm's end", || async { is_gone() || is_zombie() }).await;
}

#[tokio::test]
async fn helm_dies_with_the_operator_and_its_pending_revision_is_cleared_at_once() {
    let world = World::new().await;
    for (replicas, pending) in [(1, "pending-install"), (2, "pending-upgrade")] {
        let hold = world
            .proxy
            .add(Match::writes().resource("deployments"), Fault::hold());
        world
            .apply("web", json!({"spec": {"replicas": replicas}}))
            .await;
        let operator = world.start(&[]).await;
        hold.wait_for_hits(1).await.unwrap();
        operator.process.signal(Signal::KILL).unwrap();
        until_dead(world.helm_runs().pop().unwrap().1).await;
        hold.remove();
        assert_eq!(world.history("web").await.pop().unwrap(), pending);

        let operator = world.start(&[]).await;
        world.ready("web").await;
        assert_eq!(
            world.get("deployments", "web").await["spec"]["replicas"],
            replicas
        );
        operator.stop().await;
    }
    assert_eq!(
        world.history("web").await,
        ["failed", "superseded", "failed", "deployed"]
    );
    assert!(
        world
            .helm(&["history", "web"])
            .await
            .contains("Interrupted")
    );
}

#[tokio::test]
async fn helm_dies_when_a_frozen_leader_loses_its_lease_and_the_successor_finishes() {
    let world = World::new().await;
    let election = [
        "--leader-elect",
        "--leader-election-id=web",
        &format!("--leader-election-namespace={}", world.namespace),
        "--leader-election-lease-duration=14s",
        "--leader-election-renew-deadline=10s",
        "--leader-election-retry-period=500ms",
    ];
    let hold = world
        .proxy
        .add(Match::writes().resource("deployments"), Fault::hold());
    let leader = world.start(&election).await;
    world.apply("web", json!({})).await;
    hold.wait_for_hits(1).await.unwrap();
    leader.process.signal(Signal::STOP).unwrap();
    until_dead(world.helm_runs().pop().unwrap().1).await;

    let _successor = Operator::start(world.command(world.plane).args(election)).await;
    world.ready("web").await;
    assert_eq!(
        world
            .history("web")
            .await
            .iter()
            .filter(|status| *status == "deployed")
            .count(),
        1
    );
}

#[tokio::test]
async fn another_clients_operation_is_left_alone_until_it_is_stale() {
    let world = World::new().await;
    let _operator = world.start(&[]).await;
    world.deploy(json!({})).await;
    world.write(
        "by-hand.yaml",
        json!({"objects": [hook("stuck", "pre-upgrade")]}).to_string(),
    );
    let mut command = world.plane.command(world.plane.helm());
    command
        .current_dir(world.file(""))
        .args(["--namespace", &world.namespace]);
    let by_hand =
        Process::spawn(command.args(["upgrade", "web", "chart", "--values=by-hand.yaml"])).unwrap();
    world.exists(&world.path("jobs", "stuck")).await;
    by_hand.kill().unwrap();

    world.apply("web", json!({"spec": {"replicas": 2}})).await;
    world.reason("web", "Ready", "OperationInProgress").await;
    assert_eq!(world.history("web").await, ["deployed", "pending-upgrade"]);

    let long_ago = json!({"metadata": {"labels": {"createdAt": "1", "modifiedAt": "1"}}});
    world
        .patch("secrets", "sh.helm.release.v1.web.v2", long_ago)
        .await;
    world.ready("web").await;
    assert_eq!(
        world.history("web").await,
        ["superseded", "failed", "deployed"]
    );
}

#[tokio::test]
async fn a_release_that_cannot_be_recorded_is_a_failure() {
    let world = World::new().await;
    let user = world.plane.user().await.unwrap();
    let rules = [
        allow(&["*"], GROUP, &["*"]),
        allow(&["*"], "apps", &["deployments"]),
        allow(&["*"], "", &["configmaps", "events"]),
        allow(
            &["get", "list", "watch", "create", "patch", "delete"],
            "",
            &["secrets"],
        ),
    ];
    user.grant(Some(&world.namespace), rules).await.unwrap();
    let operator = Operator::start(&mut world.command(&user)).await;
    world.apply("web", json!({})).await;
    let app = world.reason("web", "ReleaseFailed", "InstallError").await;
    assert!(
        message(&app, "ReleaseFailed").contains("forbidden"),
        "{app}"
    );
    assert!(condition(&app, "Deployed").is_null());
    assert!(!operator.process.logs().contains(r#""message":"deployed""#));

    user.grant(
        Some(&world.namespace),
        [allow(&["update"], "", &["secrets"])],
    )
    .await
    .unwrap();
    world.ready("web").await;
    assert!(operator.process.logs().contains(r#""message":"deployed""#));
    assert_eq!(world.history("web").await, ["failed", "deployed"]);
}

#[tokio::test]
async fn a_revision_that_helm_failed_to_supersede_is_superseded() {
    let world = World::new().await;
    let _operator = world.start(&[]).await;
    world.deploy(json!({})).await;
    let first_update = Match::any()
        .verb("update")
        .name("sh.helm.release.v1.web.v1")
        .nth(1);
    let fault = world.proxy.add(first_update, Fault::fail(403));
    world.deploy(json!({"replicas": 2})).await;
    assert_eq!(fault.hits(), 1);
    assert_eq!(world.history("web").await, ["superseded", "deployed"]);
}

#[tokio::test]
async fn an_upgrade_that_lacks_only_its_last_write_is_completed_and_not_repeated() {
    let world = World::new().await;
    let _operator = world.start(&[]).await;
    world.deploy(json!({})).await;
    let last_write = Match::any()
        .verb("update")
        .name("sh.helm.release.v1.web.v2")
        .nth(1);
    let fault = world.proxy.add(last_write, Fault::fail(403));
    world.deploy(json!({"replicas": 2})).await;
    assert_eq!(fault.hits(), 1);
    assert_eq!(world.history("web").await, ["superseded", "deployed"]);
}

async fn a_rollback_that_cannot_record_its_failure_holds_up_nothing(max_history: &str) {
    let world = World::new().await;
    let _operator = world.start(&["--max-history", max_history]).await;
    world.deploy(json!({})).await;
    let restoring = Match::writes()
        .resource("deployments")
        .when(|it| it.json()["spec"]["replicas"] == 1);
    let recording = Match::any()
        .verb("update")
        .name("sh.helm.release.v1.web.v3");
    let faults = [restoring, recording].map(|it| world.proxy.add(it.nth(1), Fault::fail(403)));
    world.apply("web", json!({"spec": {"replicas": -1}})).await;
    let app = world.reason("web", "ReleaseFailed", "UpgradeError").await;
    assert!(
        message(&app, "ReleaseFailed").contains("the rollback failed too"),
        "{app}"
    );
    assert_eq!(faults.map(|fault| fault.hits()), [1, 1]);

    world.deploy(json!({"replicas": 2})).await;
    let history = world.history("web").await;
    assert!(history.len() <= max_history.parse().unwrap(), "{history:?}");
    assert!(!history.contains(&"pending-rollback".into()), "{history:?}");
}

#[tokio::test]
async fn our_failed_rollback_is_not_taken_for_another_clients() {
    a_rollback_that_cannot_record_its_failure_holds_up_nothing("10").await;
}

#[tokio::test]
async fn our_failed_rollback_is_recognised_in_the_shortest_history() {
    a_rollback_that_cannot_record_its_failure_holds_up_nothing("2").await;
}
