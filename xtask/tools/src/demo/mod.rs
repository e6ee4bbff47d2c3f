//! Runs the Helm operator on a real control plane, and checks each thing that it does.
//!
//! `cargo xtask demo` builds and starts it. Every line that it prints was read back from the API
//! server, and a step that does not come true ends it with an error.

mod kubelet;
mod release;
mod stage;
mod steps;

use std::path::PathBuf;

use anyhow::{Result, bail};
use tokio::signal::ctrl_c;

use self::stage::Stage;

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
        let mut stage = Stage::set(&chart).await?;
        if let Err(error) = steps::run(&mut stage).await {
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
