//! `cargo xtask e2e --node`: the operator's image, an example and a new project, in Pods that really run.
//!
//! A kubelet changes its machine's kernel settings and cgroups. So this program starts itself again
//! in private namespaces, and only there starts the cluster.

mod agent;
mod cluster;
mod operator;
mod pods;
mod requirements;
mod sandbox;
mod scaffold;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use windlass_testenv::Process;

use self::{cluster::Cluster, requirements::Programs, sandbox::Sandbox};
use crate::image;

/// What the part outside the namespaces leaves in the test's folder for the part inside.
const BASE_IMAGE: &str = "base.tar";
const PROGRAMS: &str = "programs.json";

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// The base image. By default, one of the operator beside this program
    #[arg(long)]
    image: Option<PathBuf>,
    /// Only say whether this machine has what the test needs
    #[arg(long)]
    check: bool,
}

pub(crate) async fn run(flags: Flags) -> Result<()> {
    let programs = Programs::find().await?;
    if flags.check {
        return Ok(());
    }
    let folder = tempfile::Builder::new()
        .prefix("windlass-node-")
        .tempdir()?;
    let base = folder.path().join(BASE_IMAGE);
    match &flags.image {
        Some(archive) => image::Image::read(archive)?,
        None => image::base(&beside_us("windlass-helm-operator")?).await?,
    }
    .write("base:1", &base)?;
    fs::write(folder.path().join(PROGRAMS), serde_json::to_vec(&programs)?)?;
    sandbox::run(&programs.tini, folder.path()).await
}

/// The part that runs in the namespaces.
pub(crate) async fn run_inside(folder: &Path) -> Result<()> {
    let sandbox = Sandbox::seal(folder)?;
    let programs = serde_json::from_slice(&fs::read(folder.join(PROGRAMS))?)?;
    println!("Starting a cluster of one node, in private namespaces.");
    let cluster = Cluster::start(&sandbox, programs).await?;
    let outcome = async {
        operator::check(&cluster, &folder.join(BASE_IMAGE)).await?;
        agent::check(&cluster).await?;
        scaffold::check(&cluster).await
    }
    .await;
    match &outcome {
        Ok(()) => println!("\nEvery step passed."),
        Err(_) => eprintln!("{}", cluster.describe().await),
    }
    outcome
}

fn beside_us(program: &str) -> Result<PathBuf> {
    Ok(std::env::current_exe()?.with_file_name(program))
}

/// Runs a program of the machine's, with the words of `line` as its arguments.
async fn system(line: &str) -> Result<String> {
    let mut words = line.split_whitespace();
    let mut command = std::process::Command::new(words.next().unwrap_or_default());
    Ok(Process::run(command.args(words)).await?)
}
