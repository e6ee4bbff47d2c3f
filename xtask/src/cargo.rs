//! Runs Cargo so that all commands share one build of the dependencies.
//!
//! Cargo picks features from the selected packages, and from their dev-dependencies only if a test
//! or example is selected. So every command selects the whole workspace and at least one test.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

/// The program in `xtask/tools`.
pub(crate) const TOOLS: &str = "windlass-tools";
pub(crate) const OPERATOR: &str = "windlass-helm-operator";

/// The repository.
pub(crate) fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

pub(crate) fn cargo() -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    command.current_dir(root());
    // `cargo run` sets these for xtask. Build scripts that watch them would run again whenever
    // someone switched between xtask and plain Cargo.
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            command.env_remove(name);
        }
    }
    command
}

/// `cargo SUBCOMMAND` on every package, with the feature that none of them turns on.
pub(crate) fn workspace(subcommand: &str) -> Command {
    let mut command = cargo();
    command.args([subcommand, "--workspace", "--locked"]);
    command.args(["--features", "windlass/otlp"]);
    command
}

/// Builds the named programs, and returns their folder.
pub(crate) fn build_programs(names: &[&str]) -> Result<PathBuf> {
    let programs = names.iter().flat_map(|name| ["--bin", name]);
    // The smallest test there is, selected only for its effect on features.
    let mut build = workspace("build");
    let folder = env::current_exe()?
        .parent()
        .context("xtask is in no folder")?
        .to_owned();
    run(build.args(["--test", "xtask_cli"]).args(programs))?;
    Ok(folder)
}

pub(crate) fn run(command: &mut Command) -> Result<()> {
    output(command.stdout(Stdio::inherit())).map(drop)
}

pub(crate) fn output(command: &mut Command) -> Result<String> {
    let args: Vec<_> = command
        .get_args()
        .map(|arg| arg.to_string_lossy())
        .collect();
    let program = Path::new(command.get_program())
        .file_name()
        .unwrap_or_default();
    let program = program.display().to_string();
    let line = format!("{program} {}", args.join(" "));
    eprintln!("$ {line}");
    let output = command
        .stderr(Stdio::inherit())
        .output()
        .with_context(|| format!("cannot start {program}"))?;
    ensure!(
        output.status.success(),
        "`{line}` ended with {}",
        output.status
    );
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
