//! Uploads the crates one by one, so that it can wait for the registry and go on after a failure.

use std::process::Command;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use cargo_metadata::{Metadata, Package};
use semver::VersionReq;

use crate::cargo::cargo;
use crate::packages::{is_for_tests, published, workspace_at};

/// The registry takes five new crates at once, and then one in ten minutes.
const ATTEMPTS: u32 = 20;

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// Upload them. Without this, it only lists them in order
    #[arg(long)]
    execute: bool,
    /// A registry of Cargo's configuration
    #[arg(long, value_name = "NAME", default_value = "crates-io")]
    registry: String,
    /// How long to wait each time that the registry says that it is too early
    #[arg(long, value_name = "SECONDS", default_value_t = 120)]
    pause: u64,
}

pub(crate) fn publish(flags: &Flags) -> Result<()> {
    let workspace = workspace_at(".")?;
    let cargo = |subcommand: &str| {
        let mut command = cargo();
        command.current_dir(&workspace.workspace_root);
        command.args([subcommand, "--registry", &flags.registry]);
        command
    };
    for package in order(&workspace)? {
        let release = format!("{}@{}", package.name, package.version);
        if !flags.execute {
            eprintln!("{release} would be published, unless it is there already");
        } else if cargo("info").arg(&release).output()?.status.success() {
            eprintln!("{release} is there already");
        } else {
            // `release` has verified the packages, so no build script runs beside the token.
            let mut upload = cargo("publish");
            upload.args(["--locked", "--no-verify", "--package", &package.name]);
            until_accepted(&mut upload, Duration::from_secs(flags.pause)).with_context(|| {
                format!("cannot publish {release}; run this again to go on from it")
            })?;
        }
    }
    Ok(())
}

fn until_accepted(upload: &mut Command, pause: Duration) -> Result<()> {
    for _ in 0..ATTEMPTS {
        let output = upload.output().context("cannot start cargo")?;
        let printed = String::from_utf8_lossy(&output.stderr);
        eprint!("{printed}");
        if output.status.success() {
            return Ok(());
        }
        // Cargo has no exit status of its own for this.
        if !printed.contains("(status 429") {
            bail!("cargo ended with {}", output.status);
        }
        eprintln!("Waiting {pause:?} for the registry's limit.");
        thread::sleep(pause);
    }
    bail!("the registry's limit still holds after {ATTEMPTS} attempts")
}

/// Each published crate, after those that the registry must have before it.
pub(crate) fn order(workspace: &Metadata) -> Result<Vec<&Package>> {
    let (mut waiting, mut ordered) = (Vec::from_iter(published(workspace)), Vec::new());
    while !waiting.is_empty() {
        let is_waiting = |name: &str| waiting.iter().any(|it| it.name == name);
        let is_free = |package: &&Package| {
            // Cargo leaves a dev-dependency with no version out of the package.
            let mut needed = (package.dependencies.iter())
                .filter(|it| !is_for_tests(it) || it.req != VersionReq::STAR);
            !needed.any(|it| is_waiting(&it.name))
        };
        let Some(next) = waiting.iter().position(is_free) else {
            let names = Vec::from_iter(waiting.iter().map(|it| it.name.as_str()));
            bail!(
                "none of these can be published before the others: {}. Break the cycle by giving a dev-dependency a `path` and no version",
                names.join(", ")
            );
        };
        ordered.push(waiting.remove(next));
    }
    Ok(ordered)
}
