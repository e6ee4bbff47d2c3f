//! Operations that are cut short, ours and those of others.

use serde_json::json;
use windlass_testenv::{Fault, Match, Process};

use crate::{objects::*, world::World};

#[tokio::test]
async fn an_operation_is_resumed_from_its_record_with_no_second_render() {
    let world = World::new().await;
    for (replicas, pending) in [(1, "pending-install"), (2, "pending-upgrade")] {
        let real = Match::writes()
            .resource("deployments")
            .when(|it| !it.is_dry_run());
        let hold = world.proxy.add(real, Fault::hold());
        world
            .apply("web", json!({"spec": {"replicas": replicas}}))
            .await;
        let operator = world.start(&[]).await;
        hold.wait_for_hits(1).await.unwrap();
        operator.process.kill().unwrap();
        operator.process.wait().await.unwrap();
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
    assert_eq!(world.history("web").await, ["superseded", "deployed"]);
    assert_eq!(world.helm_runs().len(), 2);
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
async fn a_failed_write_of_an_object_or_a_record_costs_no_revision() {
    let world = World::new().await;
    let _operator = world.start(&[]).await;
    world.deploy(json!({})).await;
    let writes = [
        Match::writes()
            .resource("deployments")
            .when(|it| !it.is_dry_run()),
        Match::any().verb("patch").name("sh.helm.release.v1.web.v1"),
        Match::any().verb("patch").name("sh.helm.release.v1.web.v2"),
    ];
    let faults = writes.map(|it| world.proxy.add(it.nth(1), Fault::fail(500)));
    world.deploy(json!({"replicas": 2})).await;
    assert_eq!(faults.map(|fault| fault.hits()), [1; 3]);
    assert_eq!(world.history("web").await, ["superseded", "deployed"]);
}

#[tokio::test]
async fn a_resource_that_the_cache_has_in_an_old_version_changes_nothing() {
    let world = World::new().await;
    let _operator = world.start(&[]).await;
    world.deploy(json!({})).await;
    let confirmation = world
        .proxy
        .add(Match::any().verb("get").resource("apps"), Fault::hold());
    world.apply("web", json!({"spec": {"replicas": 2}})).await;
    confirmation.wait_for_hits(1).await.unwrap();
    world.apply("web", json!({"spec": {"replicas": 3}})).await;
    confirmation.remove();
    assert_eq!(revision(&world.ready("web").await), 2);
    assert_eq!(
        world.get("deployments", "web").await["metadata"]["generation"],
        2
    );
}
