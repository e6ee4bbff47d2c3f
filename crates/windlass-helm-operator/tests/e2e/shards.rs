//! Replicas that share the resources.

use serde_json::json;
use windlass::lease::{Config, Elector};
use windlass_testenv::eventually;

use crate::{
    objects::revision,
    world::{Operator, World},
};

const SHARDS: u32 = 3;

/// Two names in each shard. A key's shard depends on its namespace, so they cannot be fixed.
fn names(world: &World) -> Vec<String> {
    let config = Config::new(&world.namespace, "web").shards(SHARDS);
    let shards = Elector::new(world.plane.client(), config).unwrap().shards();
    let shard_of = |name: &str| shards.shard_of(Some(&world.namespace), name);
    let in_shard = |shard| {
        let names = (0..).map(|number| format!("web-{number}"));
        names.filter(move |name| shard_of(name) == shard).take(2)
    };
    (0..SHARDS).flat_map(in_shard).collect()
}

#[tokio::test]
async fn replicas_deploy_each_release_once_and_repair_those_of_one_that_is_killed() {
    let world = World::new().await;
    let election = [
        &format!("--shards={SHARDS}"),
        "--leader-election-id=web",
        &format!("--leader-election-namespace={}", world.namespace),
        "--leader-election-lease-duration=14s",
        "--leader-election-renew-deadline=10s",
        "--leader-election-retry-period=500ms",
    ];
    let mut replicas = Vec::new();
    for _ in 0..SHARDS {
        replicas.push(Operator::start(world.command(world.plane).args(election)).await);
    }
    for replica in &replicas {
        eventually("a shard for each replica", || async {
            let one = "windlass_shards_held{name=\"web\"} 1\n";
            replica.metrics().await.contains(one)
        })
        .await;
    }

    let names = names(&world);
    for name in &names {
        world.apply(name, json!({})).await;
    }
    for name in &names {
        world.ready(name).await;
    }
    for replica in &replicas {
        eventually("work by each replica", || async {
            replica.reconciles().await >= 2
        })
        .await;
    }

    // A third of these go while nobody holds their shard.
    replicas[0].process.kill().unwrap();
    replicas[0].process.wait().await.unwrap();
    for name in &names {
        world.delete("configmaps", name).await;
    }
    for name in &names {
        world.exists(&world.path("configmaps", name)).await;
        assert_eq!(revision(&world.ready(name).await), 1, "{name}");
        assert_eq!(world.history(name).await, ["deployed"], "{name}");
    }
    assert_eq!(world.helm_runs(), vec!["install"; names.len()]);
}
