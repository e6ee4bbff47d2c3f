//! The kube-runtime side of the benchmarks, set up as an expert would.

mod cache;
mod controller;
mod queue;

use anyhow::{Result, bail};
use clap::Parser;
use windlass_bench::{Job, Work};

#[tokio::main]
async fn main() -> Result<()> {
    let job = Job::parse();
    let figures = match job.work {
        Work::QueueCycle => queue::cycle(job.count).await?,
        Work::QueueContended => bail!("the scheduler has one consumer"),
        Work::QueueBytes => queue::bytes(job.count).await?,
        Work::CachePods | Work::CacheMetadata | Work::CacheMix => cache::costs(&job).await?,
        Work::Replica => anyhow::bail!("kube-runtime has no shards"),
        Work::Controller => return controller::run(&job).await,
    };
    println!("{}", serde_json::to_string(&figures)?);
    Ok(())
}
