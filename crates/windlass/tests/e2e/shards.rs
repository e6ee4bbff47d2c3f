//! Shards between real processes.

#![expect(
    clippy::disallowed_methods,
    reason = "it compares times with those in the logs of processes"
)]

use std::collections::HashMap;

use jiff::Timestamp;
use windlass_testenv::eventually;

use crate::fleet::{Fleet, Replica};

const OBJECTS: usize = 3000;
const FLAGS: &str = "--shards=12 --wait-ms=20 --leader-election-lease-duration=6s \
    --leader-election-renew-deadline=4s --leader-election-retry-period=500ms";

#[tokio::test]
async fn three_replicas_share_the_objects_while_one_is_killed_and_another_joins() {
    let fleet = Fleet::new().await;
    let mut replicas = Vec::from_iter((0..3).map(|_| fleet.start(fleet.plane, FLAGS)));
    for replica in &replicas {
        replica.holds(4).await;
    }
    // The objects keep coming through both changes, so that shards move with work in progress.
    let upheaval = async {
        replicas[0].0.wait_for_log("map-5").await.unwrap();
        replicas[0].0.kill().unwrap();
        (Timestamp::now(), fleet.start(fleet.plane, FLAGS))
    };
    let ((), (killed, joiner)) = tokio::join!(fleet.populate(OBJECTS), upheaval);
    replicas.push(joiner);
    for replica in &replicas[1..] {
        replica.holds(4).await;
    }

    let path = format!("/api/v1/namespaces/{}/configmaps", fleet.namespace);
    eventually("every object to converge", || async {
        let list = fleet.plane.get(&path).await.unwrap().unwrap();
        let maps = list["items"].as_array().unwrap().iter();
        let converged = maps.filter(|map| map["data"]["have"] == "1").count();
        if converged == OBJECTS {
            Ok(())
        } else {
            Err(converged)
        }
    })
    .await;
    for replica in &replicas[1..] {
        replica.0.terminate().unwrap();
    }
    for replica in &replicas[1..] {
        assert!(replica.0.wait().await.unwrap().success());
    }
    assert_exclusive(&replicas, killed);
}

/// Only the replica that was `killed` has reconciles with no end.
fn assert_exclusive(replicas: &[Replica], killed: Timestamp) {
    let mut by_name = HashMap::<_, Vec<_>>::new();
    for (number, replica) in replicas.iter().enumerate() {
        let turns = replica.turns();
        assert!(!turns.is_empty(), "replica {number} did no work");
        for turn in turns {
            assert!(turn.end.is_some() || number == 0, "{turn:?}");
            let span = (turn.start, turn.end.unwrap_or(killed), number);
            by_name.entry(turn.name).or_default().push(span);
        }
    }
    assert_eq!(by_name.len(), OBJECTS);
    let mut moves = 0;
    for (name, turns) in &mut by_name {
        turns.sort();
        for pair in turns.windows(2) {
            assert!(pair[0].1 <= pair[1].0, "{name} ran twice at once: {pair:?}");
            moves += usize::from(pair[0].2 != pair[1].2);
        }
    }
    assert!(moves > 0, "no key changed hands");
}
