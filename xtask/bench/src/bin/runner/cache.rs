//! The cache rows.

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;
use windlass::cache::Write;

use crate::{
    Bench,
    cluster::Cluster,
    inputs::{NAMESPACES, Workload, namespace, unlike},
};

const PODS_PER_WORKLOAD: usize = 20;
/// Each piece of work, with the rows that its figures go to.
const WORK: [(&str, &[(&str, &str)]); 3] = [
    (
        "cache-pods",
        &[
            ("cache-bytes", "heap"),
            ("cache-peak", "peak"),
            ("cache-sync", "sync"),
            ("cache-read", "read"),
        ],
    ),
    ("cache-metadata", &[("cache-metadata-bytes", "heap")]),
    ("cache-mix", &[("cache-mix-bytes", "heap")]),
];

pub(crate) async fn measure(bench: &mut Bench) -> Result<()> {
    if !bench.wants("cache") {
        return Ok(());
    }
    let (cluster, count) = (Cluster::start().await?, bench.scaled(10_000));
    let namespaces = (0..NAMESPACES).map(|number| {
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace(number)}})
    });
    cluster.write_all(namespaces.map(Write::create)).await?;
    let mut has_pods = false;
    for (work, rows) in WORK {
        if !rows.iter().any(|(row, _)| bench.wants(row)) {
            continue;
        }
        if work == "cache-mix" {
            (cluster.write_all((0..count).map(unlike).map(Write::create))).await?;
        } else if !std::mem::replace(&mut has_pods, true) {
            let workloads = stream::iter(0..count / PODS_PER_WORKLOAD).map(Ok);
            (workloads.try_for_each_concurrent(8, |number| run_workload(&cluster, number))).await?;
        }
        for side in bench.turns(&bench.sides.frameworks()) {
            let figures = side.measure(Some(&cluster.user), work, count).await?;
            for (row, figure) in rows {
                bench.report.record(row, &side, figures[*figure]);
            }
        }
    }
    Ok(())
}

async fn run_workload(cluster: &Cluster, number: usize) -> Result<()> {
    let (workload, writer) = (Workload::new(number), &cluster.writer);
    let owner = Write::create(workload.owner("ReplicaSet"));
    let owner = writer.write(owner).await?;
    for replica in 0..PODS_PER_WORKLOAD {
        let (pod, status) = workload.pod(replica, owner.meta().uid());
        let pod = writer.write(Write::create(pod)).await?;
        let status = Write::merge_patch(pod.id(), status).subresource("status");
        writer.write(status.field_manager("kubelet")).await?;
    }
    Ok(())
}
