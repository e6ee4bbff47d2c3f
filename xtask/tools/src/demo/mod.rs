//! Runs the Helm operator on a real control plane, and checks each thing that it does.
//!
//! `cargo xtask demo` builds and starts it. Every line that it prints was read back from the API
//! server, and a step that does not come true ends it with an error.

mod release;
mod steps;

use std::path::PathBuf;

use anyhow::{Result, bail};
use serde_json::Value;
use tokio::signal::ctrl_c;

use crate::stage::{Stage, built_operator};

pub(crate) const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/demo/chart");

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// Use this chart in place of the demo's own
    #[arg(long, value_name = "DIR")]
    chart: Option<PathBuf>,
    /// Leave everything running, and print how to reach it with kubectl
    #[arg(long)]
    keep: bool,
}

pub(crate) async fn run(flags: Flags) -> Result<()> {
    let chart = flags.chart.unwrap_or_else(|| CHART.into());
    let demo = async {
        println!("Starting etcd, kube-apiserver and the garbage collector on loopback.");
        let mut stage = Stage::start(built_operator()?, announce_hook).await?;
        println!(
            "Making an operator for {} with `windlass-helm-operator init`.",
            chart.display()
        );
        let default_values = stage.init(&chart).await?;
        if let Err(error) = steps::run(&mut stage, &default_values).await {
            eprintln!("\nThe end of the operator's log:\n{}\n", stage.end_of_log());
            return Err(error);
        }
        println!("\nEvery step passed.");
        if flags.keep {
            steps::hand_over(&stage).await?;
        }
        Ok(stage)
    };
    // Ending by a return, also on Ctrl-C, stops the servers and removes their files.
    let _stage = tokio::select! {
        stage = demo => stage?,
        _ = ctrl_c() => bail!("interrupted"),
    };
    if flags.keep {
        ctrl_c().await?;
    }
    Ok(())
}

fn announce_hook(hook: Value) {
    let [kind, name] = [&hook["kind"], &hook["metadata"]["name"]].map(crate::text);
    println!("   (marked the hook {kind} {name} as done, since nothing runs Pods here)");
}
