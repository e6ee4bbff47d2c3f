//! Runs Helm charts as Kubernetes operators, in place of operator-sdk's `helm-operator`.
//!
//! A custom resource's `spec` is a chart's values. Helm runs only when the chart, the values or the
//! owner change; drift is found in the cache and repaired by server-side apply.
//!
//! ```text
//! windlass-helm-operator init --chart ./web --output web-operator
//! windlass-helm-operator run --watches-file watches.yaml
//! ```

mod cli;
mod duration;
mod helm;
mod init;
mod metrics;
mod names;
mod overrides;
mod reconciler;
mod release;
mod run;
mod settings;
mod watches;

use std::{
    io::{self, Write},
    process::ExitCode,
};

use anyhow::Result;

use self::cli::Command;

const VERSION: &str = env!("CARGO_PKG_VERSION");
const COMMIT: &str = match option_env!("WINDLASS_COMMIT") {
    Some(commit) => commit,
    None => "unknown",
};

fn main() -> ExitCode {
    if let Some(code) = helm::run_as_child() {
        return code;
    }
    let command = Command::parse(std::env::args_os()).unwrap_or_else(|error| error.exit());
    match execute(command) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn execute(command: Command) -> Result<()> {
    let report = match command {
        Command::Run(flags) => return tokio::runtime::Runtime::new()?.block_on(run::run(&flags)),
        Command::Init(flags) => init::init(&flags)?,
        Command::Schema => watches::schema(),
        Command::Version => format!("windlass-helm-operator {VERSION} (commit {COMMIT})\n"),
    };
    Ok(io::stdout().write_all(report.as_bytes())?)
}
