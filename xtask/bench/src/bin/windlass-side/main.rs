//! The Windlass side of the benchmarks.

mod cache;
mod controller;
mod queue;

use anyhow::Result;
use clap::Parser;
use windlass_bench::{Job, Work};

#[tokio::main]
async fn main() -> Result<()> {
    let job = Job::parse();
    let figures = match job.work {
        Work::QueueCycle => queue::cycle(job.count).await?,
        Work::QueueContended => queue::contended(job.count).await?,
        Work::QueueBytes => queue::bytes(job.count)?,
        Work::CachePods | Work::CacheMetadata | Work::CacheMix => cache::costs(&job).await?,
        Work::Controller => return controller::run(&job).await,
        Work::Replica => return controller::run_replica(&job).await,
    };
    println!("{}", serde_json::to_string(&figures)?);
    Ok(())
}
