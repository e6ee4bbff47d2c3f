//! Throughput by number of replicas, and how soon a standby takes over, with real processes and the
//! default lease timings. Both wait on timers and I/O, so the `dev` profile will do:
//!
//! ```sh
//! cargo build -p windlass --example replica
//! cargo bench -p windlass-bench --bench replicas --profile dev
//! ```

#![expect(clippy::unwrap_used, reason = "a benchmark")]

#[path = "../../../crates/windlass/tests/programs/fleet.rs"]
mod fleet;
#[path = "../../../crates/windlass/tests/programs/http.rs"]
mod http;

use std::time::Duration;

use fleet::{Fleet, Replica};
use jiff::Timestamp;
use windlass_testenv::Signal;

const OBJECTS: usize = 480;
const SHARDS: u32 = 12;
const WORK: &str = "--wait-ms=1000 --concurrency=4";
const TAKEOVERS: u32 = 5;

#[tokio::main]
async fn main() {
    println!("{OBJECTS} objects, {SHARDS} shards, {WORK}");
    let rates = futures::future::join_all([1, 2, 3].map(throughput)).await;
    for (count, rate) in (1..).zip(&rates) {
        let ratio = rate / rates[0];
        println!("{count} replicas: {rate:.1} objects/s, {ratio:.2} times as many as one");
    }
    for (name, signal) in [("SIGTERM", Signal::TERM), ("SIGKILL", Signal::KILL)] {
        let each = (0..TAKEOVERS).map(|round| takeover(signal, round));
        let mut seconds = futures::future::join_all(each).await;
        seconds.sort_by(f64::total_cmp);
        println!("the standby works after {name}: {seconds:.2?} s");
    }
}

/// Objects a second, from the first reconcile's start to the last one's end. Each is written once.
async fn throughput(count: u32) -> f64 {
    let fleet = Fleet::new().await;
    let flags = format!("--shards={SHARDS} {WORK}");
    let replicas = Vec::from_iter((0..count).map(|_| fleet.start(fleet.plane, &flags)));
    for replica in &replicas {
        replica.holds(SHARDS / count).await;
    }
    fleet.populate(OBJECTS).await;
    loop {
        let turns = Vec::from_iter(replicas.iter().flat_map(Replica::turns));
        let ends = Vec::from_iter(turns.iter().filter_map(|turn| turn.end));
        if ends.len() >= OBJECTS {
            let start = turns.iter().map(|turn| turn.start).min().unwrap();
            let took = ends.iter().max().unwrap().duration_since(start);
            return OBJECTS as f64 / took.as_secs_f64();
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

/// Seconds from the leader's signal to the standby's first reconcile.
async fn takeover(signal: Signal, round: u32) -> f64 {
    let fleet = Fleet::new().await;
    fleet.want("a", "1").await;
    let leader = fleet.start(fleet.plane, "");
    leader.works().await;
    // Each round meets the two replicas' retry periods in another phase.
    let phase = Duration::from_secs(2) * round / TAKEOVERS;
    tokio::time::sleep(phase).await;
    let standby = fleet.start(fleet.plane, "");
    standby.ready().await;
    tokio::time::sleep(Duration::from_secs(3) + phase).await;
    let signalled = Timestamp::now();
    leader.0.signal(signal).unwrap();
    standby
        .works()
        .await
        .start
        .duration_since(signalled)
        .as_secs_f64()
}
