//! What the Rust sides of the benchmarks share. `go/` has the same in Go.
//!
//! A side is a program that does one piece of work with one library, checks the result, and prints
//! its figures as a JSON object. The runner starts each side afresh for each figure.

pub mod meter;
mod widget;

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::Result;
use clap::{Parser, ValueEnum};
use kube::config::{KubeConfigOptions, Kubeconfig};

pub use widget::{Widget, WidgetSpec, WidgetStatus};

/// How many keys pass through a queue in one measurement, at least.
const CYCLES: usize = 1_000_000;
/// How many reads of a cache are timed.
pub const READS: usize = 50_000;

/// Measurements by name.
pub type Figures = BTreeMap<String, f64>;

/// A side's command line.
#[derive(Parser)]
pub struct Job {
    /// The library, for a program that has several
    pub library: String,
    /// What to do
    pub work: Work,
    /// How many keys, objects, workers or shards
    pub count: usize,
    /// The cluster. None is ever inferred
    #[arg(long, env = "KUBECONFIG")]
    kubeconfig: Option<PathBuf>,
    /// The controller's namespace
    #[arg(long, env = "WATCH_NAMESPACE", default_value = "default")]
    pub namespace: String,
}

/// What a side can do.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Work {
    /// Add, get and finish keys on one thread
    QueueCycle,
    /// The same with 4 producers and 16 workers
    QueueContended,
    /// Hold keys
    QueueBytes,
    /// Cache Pods, and read them
    CachePods,
    /// Cache the metadata of Pods
    CacheMetadata,
    /// Cache five unlike kinds
    CacheMix,
    /// Keep three ConfigMaps and a status for each Widget
    Controller,
    /// Keep one ConfigMap for each Widget of this replica's shards, and report twice a second
    Replica,
}

impl Job {
    /// The configuration in the given kubeconfig.
    pub async fn config(&self) -> Result<kube::Config> {
        let path = anyhow::Context::context(self.kubeconfig.as_ref(), "KUBECONFIG is not set")?;
        let (file, options) = (Kubeconfig::read_from(path)?, KubeConfigOptions::default());
        Ok(kube::Config::from_custom_kubeconfig(file, &options).await?)
    }
}

/// How often a queue is filled with `count` keys and emptied.
pub fn rounds(count: usize) -> usize {
    (CYCLES / count).max(2)
}

/// The namespace and name of a queue's key.
pub fn key_parts(number: usize) -> (String, String) {
    let namespace = format!("namespace-{:03}", number % 100);
    (namespace, format!("workload-{number:07}"))
}

/// Which of `names` to read, in an order that the processor's cache does not favour.
pub fn read_order<T>(names: &[T]) -> impl Iterator<Item = &T> {
    (0..READS).map(|read| &names[read * 7919 % names.len()])
}

/// One measurement.
pub fn figure(name: &str, value: f64) -> Figures {
    Figures::from([(name.to_owned(), value)])
}

/// Tells the runner that a controller's workers have started. Only the first call prints.
pub fn announce_reconciling() {
    static FIRST: std::sync::Once = std::sync::Once::new();
    FIRST.call_once(|| println!("reconciling"));
}
