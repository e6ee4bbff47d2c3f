use windlass_lease::Error;
use windlass_testenv::{allow, eventually};

use crate::{Election, Replica};

const SHARDS: u32 = 6;

/// Waits until each replica holds an equal share, and returns the shares.
async fn balanced(replicas: &[&Replica]) -> Vec<Vec<u32>> {
    let shares = eventually("equal shares", || async {
        let shares: Vec<_> = replicas.iter().map(|it| it.shards.held()).collect();
        let is_even = shares
            .iter()
            .all(|share| share.len() * shares.len() == SHARDS as usize);
        if is_even { Ok(shares) } else { Err(shares) }
    })
    .await;
    let mut all = shares.concat();
    all.sort_unstable();
    assert_eq!(all, Vec::from_iter(0..SHARDS));
    shares
}

fn within(part: &[u32], whole: &[u32]) -> bool {
    part.iter().all(|shard| whole.contains(shard))
}

#[tokio::test]
async fn replicas_balance_as_they_join_and_leave_and_move_no_more_than_they_must() {
    let election = Election::new().await;
    let user = election.plane.user().await.unwrap();
    let verbs = ["get", "list", "create", "update", "delete"];
    let rules = [allow(&verbs, "coordination.k8s.io", &["leases"])];
    user.grant(Some(&election.namespace), rules).await.unwrap();
    let join = || Replica::start(&user, election.config().shards(SHARDS));

    let (a, b) = (join(), join());
    let two = balanced(&[&a, &b]).await;
    let c = join();
    let three = balanced(&[&a, &b, &c]).await;
    assert!(
        within(&three[0], &two[0]) && within(&three[1], &two[1]),
        "{two:?} {three:?}"
    );

    a.leave().await.unwrap();
    let left = balanced(&[&b, &c]).await;
    assert!(
        within(&three[1], &left[0]) && within(&three[2], &left[1]),
        "{three:?} {left:?}"
    );

    b.leave().await.unwrap();
    c.leave().await.unwrap();
    let leases = election
        .plane
        .get(&election.leases())
        .await
        .unwrap()
        .unwrap();
    let holders = leases["items"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| &it["spec"]["holderIdentity"]);
    assert_eq!(Vec::from_iter(holders), [""; SHARDS as usize]);
}

#[tokio::test]
async fn a_replica_with_another_shard_count_refuses_to_run() {
    let election = Election::new().await;
    let join = |count| Replica::start(election.plane, election.config().shards(count));
    let running = join(SHARDS);
    balanced(&[&running]).await;
    for count in [1, 4] {
        let error = join(count).ended().await.unwrap_err();
        assert!(
            matches!(error, Error::ShardCount { ours, theirs: SHARDS, .. } if ours == count),
            "{error}"
        );
    }
    balanced(&[&running]).await;

    running.leave().await.unwrap();
    let resized = join(4);
    eventually("all four shards", || async {
        resized.shards.held().len() == 4
    })
    .await;
}
