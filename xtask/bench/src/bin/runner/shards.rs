//! The heap of one replica, beside the largest of three. Measured once.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::json;
use windlass::cache::Write;
use windlass_bench::Figures;
use windlass_testenv::Process;

use crate::{
    Bench,
    cluster::{Cluster, PATIENCE, crd, custom},
    side::Side,
};

const SHARDS: usize = 12;

pub(crate) async fn measure(bench: &mut Bench) -> Result<()> {
    if !bench.wants("shard") {
        return Ok(());
    }
    let (cluster, owners) = (Cluster::start().await?, bench.scaled(30_000));
    cluster.plane.install_crds([crd("Widget")]).await?;
    let namespace = cluster.plane.namespace().await?;
    let widget = |number| {
        let name = format!("widget-{number:06}");
        custom("Widget", &namespace, &name, json!({"value": "first"}))
    };
    (cluster.write_all((0..owners).map(widget).map(Write::create))).await?;
    let ours = bench.sides.ours();
    let start = || {
        let mut command = ours.command(Some(&cluster.user), "replica", SHARDS);
        Process::spawn(command.env("WATCH_NAMESPACE", &namespace))
    };

    // The one that makes the children also remembers its writes, so it is not measured.
    let maker = [start()?];
    largest_at_rest(&maker, owners).await?;
    maker[0].terminate()?;
    maker[0].wait().await?;

    let mut replicas = vec![start()?];
    let alone = Side {
        name: "one replica",
        ..ours.clone()
    };
    let heap = largest_at_rest(&replicas, owners).await?;
    bench.report.record("shard-memory", &alone, heap);
    // The first has to give back what it hands over.
    replicas.extend([start()?, start()?]);
    let heap = largest_at_rest(&replicas, owners).await?;
    bench.report.record("shard-memory", &ours, heap);
    Ok(())
}

/// The largest heap in megabytes, once the shards are even and each owner has been reconciled.
async fn largest_at_rest(replicas: &[Process], owners: usize) -> Result<f64> {
    let last_report = |replica: &Process| -> Option<Figures> {
        (replica.logs().lines().rev()).find_map(|line| serde_json::from_str(line).ok())
    };
    let (mut before, mut progress) = (0.0, Instant::now());
    loop {
        tokio::time::sleep(Duration::from_secs(2)).await;
        let reports = Vec::from_iter(replicas.iter().filter_map(last_report));
        let total = |figure: &str| reports.iter().map(|it| it[figure]).sum::<f64>();
        let is_done = |it: &Figures| {
            it["shards"] == (SHARDS / replicas.len()) as f64 && it["reconciles"] >= it["owners"]
        };
        if total("reconciles") != before {
            (before, progress) = (total("reconciles"), Instant::now());
        } else if total("owners") == owners as f64 && reports.iter().all(is_done) {
            return Ok(reports.iter().map(|it| it["heap"]).fold(0.0, f64::max) / 1e6);
        }
        ensure!(progress.elapsed() < PATIENCE, "no rest: {reports:?}");
    }
}
