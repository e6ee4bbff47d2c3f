//! The tasks of `cargo xtask` that talk to a control plane. They are a program of their own, so
//! that xtask builds without a Kubernetes client.

#![expect(clippy::print_stdout, reason = "its output is what it is for")]

mod compare;
mod demo;
mod image;
mod kubelet;
mod node;
mod reference;
mod soak;
mod stage;

use anyhow::Result;
use clap::Parser;
use serde_json::Value;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Tool {
    /// Compares what the Helm operator makes of a chart with what Helm 3 does
    CompareHelm(compare::Flags),
    /// Shows the Helm operator at work on a control plane of its own
    Demo(demo::Flags),
    /// Writes the operator's base image
    Image(image::Flags),
    /// Tests the image and an example on a cluster of one node
    Node(node::Flags),
    #[command(hide = true)]
    NodeInside { folder: std::path::PathBuf },
    /// Prints the metrics of the project's programs, for codegen
    Reference,
    /// Runs the Helm operator under random churn and faults, on a control plane of its own
    Soak(soak::Flags),
}

#[tokio::main]
async fn main() -> Result<()> {
    match Tool::parse() {
        Tool::CompareHelm(flags) => compare::run(flags).await,
        Tool::Demo(flags) => demo::run(flags).await,
        Tool::Image(flags) => image::run(flags).await,
        Tool::Node(flags) => node::run(flags).await,
        Tool::NodeInside { folder } => node::run_inside(&folder).await,
        Tool::Reference => reference::run().await,
        Tool::Soak(flags) => soak::run(flags).await,
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}
