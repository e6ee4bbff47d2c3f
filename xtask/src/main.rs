//! The project's own commands. Developers and CI run the same ones.

mod cargo;
mod codegen;
mod packages;
mod publish;
mod release;
mod suites;
mod tidy;

use std::env;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, ensure};
use clap::Parser;

use crate::cargo::{OPERATOR, TOOLS, build_programs, cargo, run, workspace};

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
        /// Instead, run the operator's image on a real kubelet. It needs root and containerd
        #[arg(long, conflicts_with = "filter")]
        node: bool,
        /// With --node, use this archive of `cargo xtask image` in place of a debug build
        #[arg(long, value_name = "FILE", requires = "node")]
        image: Option<PathBuf>,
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
    /// Install, upgrade and uninstall charts with Helm 3 and with the operator, and compare
    CompareHelm {
        /// Chart folders [default: the project's own]
        #[arg(value_name = "CHART")]
        charts: Vec<PathBuf>,
        /// Use this operator, and build none
        #[arg(long, value_name = "BINARY")]
        operator: Option<PathBuf>,
    },
    /// Measure Windlass beside its peers, in release builds. `bench -- --help` lists the options
    Bench {
        /// [FILTER] [--json FILE] [--helm-operator BINARY]
        #[arg(allow_hyphen_values = true)]
        options: Vec<OsString>,
    },
    /// Write the files that follow from the code: references and parts of the docs
    Codegen {
        /// Change nothing, and fail if one is out of date
        #[arg(long)]
        check: bool,
    },
    /// Run one example against a control plane, and show what it does
    Example {
        #[arg(value_parser = ["smallest", "cronjob", "node-agent", "notes", "on-kube-runtime"])]
        name: String,
    },
    /// Write an operator's project that depends on this checkout, as `cargo windlass new` does
    #[command(disable_help_flag = true)]
    New {
        /// DIR --group GROUP --kind KIND [--name NAME]
        #[arg(allow_hyphen_values = true)]
        arguments: Vec<OsString>,
    },
    /// Write the operator's base image for this machine's architecture, with no daemon
    Image {
        /// Write it as an OCI archive
        #[arg(long, value_name = "FILE", required_unless_present = "files")]
        output: Option<PathBuf>,
        /// Write its files into a folder, as the Dockerfile does
        #[arg(long, value_name = "DIR")]
        files: Option<PathBuf>,
        /// Use this operator in place of a new release build
        #[arg(long, value_name = "PROGRAM")]
        operator: Option<PathBuf>,
    },
    /// Serve the simulator, or run the project's controllers on it under faults
    Sim {
        /// serve --kubeconfig FILE, or check [--seeds N] [FILTER]. `serve --help` lists the rest
        #[arg(allow_hyphen_values = true)]
        options: Vec<OsString>,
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
    /// List the changes of the API that break a program, with cargo-semver-checks
    Breaks {
        /// The commit or tag to compare with
        #[arg(default_value = "bf886b7")]
        baseline: String,
    },
    /// Check, package and build a release in target/dist. It publishes nothing
    Release {
        /// Such as 0.2.0
        version: semver::Version,
        /// Also commit the new version and tag it. Pushing the tag publishes it
        #[arg(long)]
        execute: bool,
    },
    /// Upload the crates that the registry lacks, as the release workflow does
    Publish(publish::Flags),
}

fn main() -> ExitCode {
    let outcome = match Task::parse() {
        Task::Test => suites::all(),
        Task::E2e {
            node: true, image, ..
        } => e2e_on_node(image),
        Task::E2e { filter, .. } => suites::e2e(filter.as_deref()),
        Task::Image {
            output,
            files,
            operator,
        } => image(output, files, operator),
        Task::Demo { chart, keep } => demo(chart, keep),
        Task::CompareHelm { charts, operator } => compare_helm(&charts, operator),
        Task::Bench { options } => bench(&options),
        Task::Codegen { check } => codegen::codegen(check),
        Task::Example { name } => example(&name),
        Task::New { arguments } => new(&arguments),
        Task::Sim { options } => sim(&options),
        Task::Soak { options } => soak(&options),
        Task::Publish(flags) => publish::publish(&flags),
        Task::Lint => lint(),
        Task::Tidy { no_build } => tidy::tidy(!no_build),
        Task::Breaks { baseline } => release::api_breaks(&baseline),
        Task::Release { version, execute } => release::release(&version, execute),
    };
    if let Err(error) = &outcome {
        eprintln!("error: {error:#}");
    }
    ExitCode::from(u8::from(outcome.is_err()))
}

fn e2e_on_node(image: Option<PathBuf>) -> Result<()> {
    let tools = build_programs(&[TOOLS])?.join(TOOLS);
    // What the machine lacks is said before the longer build.
    run(Command::new(&tools).args(["node", "--check"]))?;
    build_programs(&[OPERATOR, "node-agent", "tutorial-start"])?;
    become_program(Command::new(tools).arg("node").args(flag("--image", image)))
}

fn image(output: Option<PathBuf>, files: Option<PathBuf>, operator: Option<PathBuf>) -> Result<()> {
    let programs = build_programs(&[TOOLS])?;
    if operator.is_none() {
        run(cargo().args(["build", "--release", "--locked", "--package", OPERATOR]))?;
    }
    let operator = operator.unwrap_or_else(|| programs.join("../release").join(OPERATOR));
    let mut command = Command::new(programs.join(TOOLS));
    command.args(["image", "--operator"]).arg(operator);
    become_program(
        command
            .args(flag("--output", output))
            .args(flag("--files", files)),
    )
}

fn flag(name: &str, value: Option<PathBuf>) -> impl Iterator<Item = PathBuf> {
    value.into_iter().flat_map(move |it| [name.into(), it])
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
    demo.args(flag("--chart", chart));
    become_program(demo.args(keep.then_some("--keep")))
}

fn compare_helm(charts: &[PathBuf], operator: Option<PathBuf>) -> Result<()> {
    for file in (charts.iter().map(|it| it.join("Chart.yaml"))).chain(operator.clone()) {
        ensure!(file.is_file(), "there is no file {}", file.display());
    }
    let mut compare = match operator {
        None => tool("compare-helm")?,
        Some(operator) => {
            let mut compare = Command::new(build_programs(&[TOOLS])?.join(TOOLS));
            compare.args(["compare-helm", "--operator"]).arg(operator);
            compare
        }
    };
    become_program(compare.arg("--").args(charts))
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

fn new(arguments: &[OsString]) -> Result<()> {
    const PROGRAM: &str = "cargo-windlass";
    let mut command = Command::new(build_programs(&[PROGRAM])?.join(PROGRAM));
    command
        .args(["windlass", "new", "--path"])
        .arg(cargo::root());
    become_program(command.args(arguments))
}

/// Only the check is worth a release build.
fn sim(options: &[OsString]) -> Result<()> {
    const TOOL: &str = "windlass-sim-tool";
    let program = if options.first().is_some_and(|it| it == "check") {
        run(cargo().args(["build", "--release", "--locked", "-p", TOOL]))?;
        env::current_exe()?.with_file_name("../release").join(TOOL)
    } else {
        build_programs(&[TOOL])?.join(TOOL)
    };
    become_program(Command::new(program).args(options))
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
