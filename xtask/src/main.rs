//! The project's own commands. Developers and CI run the same ones.

mod cargo;
mod codegen;
mod metadata;
mod release;
mod tidy;

use std::env;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, ensure};
use clap::Parser;

use crate::cargo::{OPERATOR, TOOLS, build_programs, cargo, output, run, workspace};

/// Builds, tests and shows Windlass.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Run all tests: unit tests, doctests, and those that need a control plane
    Test,
    /// Run the tests that need a control plane
    E2e {
        /// Run only tests whose names contain this
        filter: Option<String>,
    },
    /// Start a control plane and the Helm operator, and show them at work
    Demo {
        /// Use this chart in place of the demo's own
        #[arg(long, value_name = "DIR")]
        chart: Option<PathBuf>,
        /// Leave everything running, and print how to reach it with kubectl
        #[arg(long)]
        keep: bool,
    },
    /// Measure Windlass beside its peers, in release builds. `bench -- --help` lists the options
    Bench {
        /// [FILTER] [--json FILE] [--helm-operator BINARY]
        #[arg(allow_hyphen_values = true)]
        options: Vec<OsString>,
    },
    /// Write the files that follow from the code: manifests, references and parts of the docs
    Codegen {
        /// Change nothing, and fail if one is out of date
        #[arg(long)]
        check: bool,
    },
    /// Run one example against a control plane, and show what it does
    Example {
        #[arg(value_parser = ["smallest", "node-agent", "notes", "on-kube-runtime"])]
        name: String,
    },
    /// Keep the Helm operator under random churn and faults, and watch it for leaks
    Soak {
        /// [--minutes N] [--seeds N]. It stops at either limit, by default after 30 minutes
        #[arg(allow_hyphen_values = true)]
        options: Vec<OsString>,
    },
    /// Run rustfmt, clippy and rustdoc on all code, with warnings denied
    Lint,
    /// Check the manifests and the direction of dependencies, and build each crate alone
    Tidy {
        /// Leave out the builds, which take minutes
        #[arg(long)]
        no_build: bool,
    },
    /// Check, package and build a release in target/dist. It publishes nothing
    Release {
        /// Such as 0.2.0
        version: semver::Version,
        /// Also commit the new version and tag it. Pushing the tag publishes it
        #[arg(long)]
        execute: bool,
    },
}

fn main() -> ExitCode {
    let outcome = match Task::parse() {
        Task::Test => test(),
        Task::E2e { filter } => e2e(filter.as_deref()),
        Task::Demo { chart, keep } => demo(chart, keep),
        Task::Bench { options } => bench(&options),
        Task::Codegen { check } => codegen::codegen(check),
        Task::Example { name } => example(&name),
        Task::Soak { options } => soak(&options),
        Task::Lint => lint(),
        Task::Tidy { no_build } => tidy::tidy(!no_build),
        Task::Release { version, execute } => release::release(&version, execute),
    };
    if let Err(error) = &outcome {
        eprintln!("error: {error:#}");
    }
    ExitCode::from(u8::from(outcome.is_err()))
}

fn test() -> Result<()> {
    run(workspace("test").arg("--no-fail-fast"))?;
    e2e(None)
}

fn e2e(filter: Option<&str>) -> Result<()> {
    // Tests start the examples as programs.
    run(workspace("build").args(["--examples", "--test", "e2e"]))?;
    let tests = || {
        let mut command = workspace("test");
        command
            .args(["--no-fail-fast", "--test", "e2e", "--"])
            .args(filter);
        // These tests mostly wait for the server, so one for each core would leave the cores idle.
        if env::var_os("RUST_TEST_THREADS").is_none() {
            command.env("RUST_TEST_THREADS", "4");
        }
        command
    };
    if let Some(filter) = filter {
        let listed = output(tests().arg("--list"))?;
        let any = listed.lines().any(|line| line.ends_with(": test"));
        ensure!(any, "no test's name contains {filter:?}");
    }
    run(&mut tests())
}

fn demo(chart: Option<PathBuf>, keep: bool) -> Result<()> {
    if let Some(chart) = &chart {
        // The demo checks this too, but only after minutes of building.
        ensure!(
            chart.exists(),
            "--chart: {} does not exist",
            chart.display()
        );
    }
    let mut demo = tool("demo")?;
    if let Some(chart) = chart {
        demo.arg("--chart").arg(chart);
    }
    become_program(demo.args(keep.then_some("--keep")))
}

fn bench(options: &[OsString]) -> Result<()> {
    let packages = ["-p", "windlass-bench", "-p", OPERATOR];
    run(cargo()
        .args(["build", "--release", "--locked"])
        .args(packages))?;
    let runner = env::current_exe()?.with_file_name("../release/bench-runner");
    become_program(Command::new(runner).args(options))
}

/// An example's tour is its end-to-end test.
fn example(name: &str) -> Result<()> {
    let tour = format!("{}::tour", name.replace('-', "_"));
    let package = ["--locked", "--package=windlass-examples", "--test=e2e"];
    run(cargo()
        .arg("test")
        .args(package)
        .args(["--", "--exact", "--nocapture", &tour]))
}

fn soak(options: &[OsString]) -> Result<()> {
    become_program(tool("soak")?.args(options))
}

/// Builds the tools and the operator that they run.
fn tool(name: &str) -> Result<Command> {
    let mut command = Command::new(build_programs(&[OPERATOR, TOOLS])?.join(TOOLS));
    command.arg(name);
    Ok(command)
}

fn lint() -> Result<()> {
    run(cargo().args(["fmt", "--all", "--check"]))?;
    // `--all-targets` leaves out targets with `test = false`, which all e2e tests are.
    for targets in [&["--all-targets"][..], &["--test", "e2e"]] {
        run(workspace("clippy")
            .arg("--keep-going")
            .args(targets)
            .args(["--", "-D", "warnings"]))?;
    }
    // Selecting the examples gives the features that clippy has just checked with.
    run(workspace("doc")
        .args(["--no-deps", "--keep-going", "--lib", "--examples"])
        .env("RUSTDOCFLAGS", "-D warnings"))
}

/// Replaces this process, so that signals and the exit status are the program's own.
fn become_program(command: &mut Command) -> Result<()> {
    Err(command.exec()).with_context(|| format!("cannot start {}", command.get_program().display()))
}
