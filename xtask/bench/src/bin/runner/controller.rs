//! The controller rows.

use std::time::{Duration, Instant};

use anyhow::Result;
use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::{Value, json};
use windlass::cache::{Query, View, Write};
use windlass_bench::{
    Widget,
    meter::{cpu_of, megabytes},
};
use windlass_testenv::Process;

use crate::{
    Bench,
    cluster::{Cluster, crd, custom, until},
    side::Side,
};

const WORKERS: usize = 8;

pub(crate) async fn measure(bench: &mut Bench) -> Result<()> {
    if !bench.wants("controller") {
        return Ok(());
    }
    let mut cluster = Cluster::start().await?;
    cluster.plane.install_crds([crd("Widget")]).await?;
    cluster.plane.refresh_garbage_collector().await?;
    for (row, owners) in [("controller-event", 1000), ("controller-restart", 5000)] {
        if !bench.wants(row) {
            continue;
        }
        let mut fleets = Vec::new();
        for side in bench.sides.frameworks() {
            fleets.push(Fleet::converged(&mut cluster, side, bench.scaled(owners)).await?);
        }
        for run in 0..bench.options.runs {
            for fleet in &fleets {
                let value = format!("edit {run}");
                match row {
                    "controller-event" => fleet.edit_all(bench, &mut cluster, &value).await?,
                    _ => fleet.restart(bench, &mut cluster, &value).await?,
                }
            }
        }
    }
    Ok(())
}

/// One side's Widgets, in a namespace of their own.
struct Fleet {
    side: Side,
    namespace: String,
    owners: usize,
    widgets: View,
}

impl Fleet {
    async fn converged(cluster: &mut Cluster, side: Side, owners: usize) -> Result<Self> {
        let namespace = cluster.plane.namespace().await?;
        let query = Query::of::<Widget>().namespaces([&namespace]);
        let fleet = Self {
            widgets: cluster.cache.watch(query),
            side,
            namespace,
            owners,
        };
        cluster.write_all(fleet.edits("first")).await?;
        let _process = fleet.start(cluster)?;
        fleet.reconciled(owners, "first").await?;
        cluster.quiet().await?;
        Ok(fleet)
    }

    async fn edit_all(&self, bench: &mut Bench, cluster: &mut Cluster, value: &str) -> Result<()> {
        let process = self.start(cluster)?;
        process.wait_for_log("reconciling").await?;
        at_rest(&process).await?;
        cluster.traffic()?;
        let before = cpu_of(process.id())?;
        cluster.write_all(self.edits(value)).await?;
        self.reconciled(self.owners, value).await?;
        let sent = cluster.quiet().await?;
        let micros = (cpu_of(process.id())? - before) * 1e6 / self.owners as f64;
        let memory = megabytes(process.id(), "VmRSS")?;

        let children = Query::of::<ConfigMap>().namespaces([&self.namespace]);
        until(&cluster.cache.watch(children), 3 * self.owners, |child| {
            Ok(child.decode::<Value>()?["data"]["value"] == value)
        })
        .await?;
        let (report, side) = (&mut bench.report, &self.side);
        report.record("controller-event", side, micros);
        report.record("controller-event-memory", side, memory);
        report.record_traffic("controller-event", side, sent, self.owners);
        Ok(())
    }

    /// The edit comes with the first reconcile, when the queue is longest, and is to the last owner.
    async fn restart(&self, bench: &mut Bench, cluster: &mut Cluster, value: &str) -> Result<()> {
        cluster.traffic()?;
        let (start, process) = (Instant::now(), self.start(cluster)?);
        while !process.logs().contains("reconciling") && process.exit_status()?.is_none() {
            // Closer than `wait_for_log` looks.
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
        cluster
            .write_all([self.edit(self.owners - 1, value)])
            .await?;
        let last = Self::name(self.owners - 1);
        until(&self.widgets, 1, |object| {
            Ok(object.key().name() == last && is_reconciled(&object.decode()?, value))
        })
        .await?;
        let millis = start.elapsed().as_secs_f64() * 1e3;
        at_rest(&process).await?;
        bench
            .report
            .record("controller-restart", &self.side, millis);
        let sent = cluster.traffic()?;
        (bench.report).record_traffic("controller-restart", &self.side, sent, 1);
        Ok(())
    }

    fn start(&self, cluster: &Cluster) -> Result<Process> {
        let mut command = (self.side).command(Some(&cluster.user), "controller", WORKERS);
        command.env("WATCH_NAMESPACE", &self.namespace);
        Ok(Process::spawn(&mut command)?)
    }

    fn name(number: usize) -> String {
        format!("widget-{number:06}")
    }

    fn edit(&self, number: usize, value: &str) -> Write {
        let spec = json!({"value": value});
        Write::apply(custom("Widget", &self.namespace, &Self::name(number), spec))
    }

    fn edits(&self, value: &str) -> impl Iterator<Item = Write> {
        (0..self.owners).map(move |number| self.edit(number, value))
    }

    async fn reconciled(&self, count: usize, value: &str) -> Result<()> {
        until(&self.widgets, count, |object| {
            Ok(is_reconciled(&object.decode()?, value))
        })
        .await
    }
}

fn is_reconciled(widget: &Widget, value: &str) -> bool {
    widget.spec.value == value && widget.is_reconciled()
}

/// Waits for a second in which the process uses no CPU: checking owners makes no request.
async fn at_rest(process: &Process) -> Result<()> {
    loop {
        let before = cpu_of(process.id())?;
        tokio::time::sleep(Duration::from_secs(1)).await;
        if cpu_of(process.id())? == before {
            return Ok(());
        }
    }
}
