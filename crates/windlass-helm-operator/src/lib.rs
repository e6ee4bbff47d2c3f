//! Runs Helm charts as Kubernetes operators, in place of operator-sdk's `helm-operator`.
//!
//! A custom resource's `spec` is a chart's values. Helm renders when the chart or the values
//! change. The operator applies the result as any Windlass controller does, and stores Helm's record.
//!
//! ```text
//! windlass-helm-operator init --chart ./web --output web-operator
//! windlass-helm-operator run --watches-file watches.yaml
//! windlass-helm-operator plan --watches-file watches.yaml
//! ```
//!
//! As a library it runs with any [`Renderer`](windlass_helm::Renderer), such as one that needs no
//! Helm program: [`register`] adds it to a manager, and [`Operator`] is its reconciler.

mod cli;
mod duration;
mod init;
mod metrics;
mod names;
mod overrides;
mod plan;
mod reconciler;
mod run;
mod settings;
mod watches;

use std::{
    io::{self, Write},
    process::ExitCode,
    thread::available_parallelism,
};

use anyhow::Result;
use tokio::runtime::{Builder, Runtime};

use self::{cli::Command, names::PROGRAM};
pub use self::{
    reconciler::{Operator, register},
    settings::Settings,
    watches::Watch,
};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const COMMIT: &str = match option_env!("WINDLASS_COMMIT") {
    Some(commit) => commit,
    None => "unknown",
};

/// The whole program, on this process's arguments.
pub fn main() -> ExitCode {
    let command = Command::parse(std::env::args_os()).unwrap_or_else(|error| error.exit());
    let failure = if matches!(command, Command::Plan(_)) {
        plan::FAILURE
    } else {
        1
    };
    ExitCode::from(execute(command).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        failure
    }))
}

/// Its blocking work needs a CPU, and each further thread would keep a heap of its own.
fn runtime() -> io::Result<Runtime> {
    let cpus = available_parallelism().map_or(1, usize::from);
    (Builder::new_multi_thread().enable_all())
        .max_blocking_threads(cpus.max(2))
        .build()
}

/// Gives the exit code.
fn execute(command: Command) -> Result<u8> {
    let report = match command {
        Command::Run(flags) => return runtime()?.block_on(run::run(&flags)).map(|()| 0),
        Command::Plan(flags) => return runtime()?.block_on(plan::plan(&flags)),
        Command::Init(flags) => init::init(&flags)?,
        Command::Schema => watches::schema(),
        Command::Version => format!("{PROGRAM} {VERSION} (commit {COMMIT})\n"),
    };
    io::stdout().write_all(report.as_bytes())?;
    Ok(0)
}
