use std::{error::Error as _, time::Duration};

use serde_json::json;
use windlass_lease::{Config, Error};
use windlass_testenv::{Fault, Match, Process, Program, allow, eventually};

use crate::{Election, Replica, more_rounds};

#[tokio::test]
async fn a_go_replica_and_a_rust_one_take_turns_on_one_lock() {
    let election = Election::new().await;
    let first = election.join();
    first.leads().await;

    // The controller manager elects with client-go.
    let program = Program::CONTROLLER_MANAGER;
    let mut command = election.plane.command(program.locate().await.unwrap());
    command.arg("--kubeconfig").arg(election.plane.kubeconfig());
    command.args(["--secure-port=0", "--controllers=ttl", "-v=4"]);
    command.args(["--leader-elect-resource-namespace", &election.namespace]);
    command.args(
        [
            "resource-name=lock",
            "lease-duration=8s",
            "renew-deadline=7s",
            "retry-period=200ms",
        ]
        .map(|flag| format!("--leader-elect-{flag}")),
    );
    let go = Process::spawn(&mut command).unwrap();
    let respected = format!("lock is held by {} and has not yet expired", first.identity);
    go.wait_for_log(&respected).await.unwrap();

    first.leave().await.unwrap();
    go.wait_for_log("successfully acquired lease")
        .await
        .unwrap();
    let proxy = election.plane.proxy().unwrap();
    let second = Replica::start(&proxy, election.config());
    more_rounds(&proxy).await;
    assert!(second.shards.held().is_empty());

    // Its own duration is an hour, so it goes by the holder's.
    go.kill().unwrap();
    second.leads().await;
    let spec = election.spec().await;
    assert_eq!(spec["holderIdentity"], second.identity);
    assert_eq!(
        (&spec["leaseTransitions"], &spec["leaseDurationSeconds"]),
        (&json!(2), &json!(3600))
    );
}

#[tokio::test]
async fn a_lease_is_released_only_after_its_last_claim_is_dropped() {
    let election = Election::new().await;
    let leader = Replica::start(
        election.plane,
        election.config().drain_timeout(Duration::MAX),
    );
    let claim = leader.leads().await;
    let proxy = election.plane.proxy().unwrap();
    let standby = Replica::start(&proxy, election.config());

    leader.shutdown.cancel();
    claim.draining().cancelled().await;
    more_rounds(&proxy).await;
    assert!(claim.is_valid() && standby.shards.held().is_empty());
    drop(claim);
    standby.leads().await;
    leader.ended().await.unwrap();
}

#[tokio::test]
async fn a_lease_whose_work_will_not_stop_is_left_to_expire() {
    let election = Election::new().await;
    let leader = Replica::start(
        election.plane,
        election.config().drain_timeout(Duration::ZERO),
    );
    let (claim, identity) = (leader.leads().await, leader.identity.clone());
    assert!(matches!(
        leader.leave().await,
        Err(Error::StillWorking { .. })
    ));
    assert!(!claim.is_valid());
    assert_eq!(election.spec().await["holderIdentity"], identity);
}

#[tokio::test]
async fn a_leader_stops_when_its_lease_is_taken() {
    let election = Election::new().await;
    let leader = election.join();
    let claim = leader.leads().await;
    let taken = json!({"spec": {"holderIdentity": "usurper"}});
    election.plane.patch(&election.lock(), taken).await.unwrap();
    eventually("the claim's end", || async { !claim.is_valid() }).await;
    drop(claim);
    leader.leave().await.unwrap();
    assert_eq!(election.spec().await["holderIdentity"], "usurper");
}

#[tokio::test]
async fn when_a_held_lease_is_deleted_the_leader_stops_and_the_standby_waits() {
    let election = Election::new().await;
    let leader = election.join();
    let claim = leader.leads().await;
    let proxy = election.plane.proxy().unwrap();
    let standby = Replica::start(&proxy, election.config());
    more_rounds(&proxy).await;

    election.plane.delete(&election.lock()).await.unwrap();
    eventually("the claim's end", || async { !claim.is_valid() }).await;
    more_rounds(&proxy).await;
    assert!(standby.shards.held().is_empty());
    assert!(proxy.requests(Match::writes()).is_empty());
}

#[tokio::test]
async fn a_lost_reply_to_a_renewal_does_not_end_the_term() {
    let election = Election::new().await;
    let proxy = election.plane.proxy().unwrap();
    let leader = Replica::start(&proxy, election.config());
    let claim = leader.leads().await;
    let lost = proxy.add(Match::writes().nth(1), Fault::drop_reply());
    lost.wait_for_hits(1).await.unwrap();
    more_rounds(&proxy).await;
    assert!(claim.is_valid() && leader.shards.slow_renewals() > 0);
}

#[tokio::test]
async fn client_gos_rights_are_enough_and_a_missing_one_is_named() {
    let election = Election::new().await;
    let user = election.plane.user().await.unwrap();
    for verb in ["get", "create", "update"] {
        if verb != "update" {
            let error = Replica::start(&user, election.config())
                .ended()
                .await
                .unwrap_err();
            assert_eq!(
                error.to_string(),
                format!("cannot {verb} Lease {}/lock", election.namespace)
            );
            assert!(error.source().unwrap().to_string().contains("forbidden"));
        }
        let rules = [allow(&[verb], "coordination.k8s.io", &["leases"])];
        user.grant(Some(&election.namespace), rules).await.unwrap();
    }
    let leader = Replica::start(&user, election.config());
    leader.leads().await;
    leader.leave().await.unwrap();
    assert_eq!(election.spec().await["holderIdentity"], "");
}

#[tokio::test]
async fn a_namespace_that_does_not_exist_is_named() {
    let election = Election::new().await;
    let replica = Replica::start(election.plane, Config::new("nowhere", "lock"));
    let error = replica.ended().await.unwrap_err();
    assert!(
        error
            .source()
            .unwrap()
            .to_string()
            .contains("\"nowhere\" not found")
    );
}
