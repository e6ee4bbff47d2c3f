//! Runs the tests. Most of them wait for a control plane, so several programs run at once.

use std::io::{self, Write};
use std::process::Command;
use std::sync::Mutex;
use std::{env, fs, thread};

use anyhow::{Context, Result, ensure};
use cargo_metadata::{Artifact, Message};

use crate::cargo::{output, run, workspace};

/// Each runs four tests at once, and has one or more control planes.
const PROGRAMS_AT_ONCE: usize = 3;

struct Suite {
    name: String,
    command: Command,
}

pub(crate) fn all() -> Result<()> {
    let mut command = workspace("test");
    command.arg("--no-fail-fast");
    let name = "the tests that need no control plane".to_owned();
    // Built first, so that no compiler competes with the tests that wait for a server.
    run(workspace("test").arg("--no-run"))?;
    let mut suites = end_to_end()?;
    suites.insert(0, Suite { name, command });
    run_side_by_side(suites)
}

pub(crate) fn e2e(filter: Option<&str>) -> Result<()> {
    let mut suites = Vec::new();
    for mut suite in end_to_end()? {
        let mut list = Command::new(suite.command.get_program());
        let listed = list.args(filter).arg("--list").output()?.stdout;
        if String::from_utf8_lossy(&listed).contains(": test\n") {
            suite.command.args(filter);
            suites.push(suite);
        }
    }
    let filter = filter.unwrap_or_default();
    ensure!(!suites.is_empty(), "no test's name contains {filter:?}");
    run_side_by_side(suites)
}

/// Builds each package's `e2e` program. The largest come first, as they tend to take longest.
fn end_to_end() -> Result<Vec<Suite>> {
    let mut build = workspace("build");
    // Tests start the examples as programs.
    build.args(["--examples", "--test", "e2e"]);
    let messages = output(build.arg("--message-format=json-render-diagnostics"))?;
    let mut suites = Vec::new();
    for message in Message::parse_stream(messages.as_bytes()) {
        if let Message::CompilerArtifact(artifact) = message?
            && artifact.target.name == "e2e"
        {
            suites.push(Suite::of(&artifact)?);
        }
    }
    ensure!(!suites.is_empty(), "Cargo built no `e2e` program");
    let size = |it: &Suite| fs::metadata(it.command.get_program()).map_or(0, |it| it.len());
    suites.sort_by_cached_key(|it| std::cmp::Reverse(size(it)));
    Ok(suites)
}

impl Suite {
    fn of(test: &Artifact) -> Result<Self> {
        let folder = test
            .manifest_path
            .parent()
            .context("a test has no package")?;
        let mut command = Command::new(test.executable.as_ref().context("a test has no program")?);
        let name = folder.file_name().unwrap_or_default().to_owned();
        command
            .current_dir(folder)
            .env("CARGO_MANIFEST_DIR", folder);
        // A failed convergence check names it in the command that replays it.
        command.env("CARGO_PKG_NAME", &name);
        if env::var_os("RUST_TEST_THREADS").is_none() {
            command.env("RUST_TEST_THREADS", "4");
        }
        Ok(Self { name, command })
    }

    /// Prints its output in one piece, and says whether it passed.
    fn run(&mut self) -> io::Result<bool> {
        let ended = self.command.output()?;
        let mut out = io::stdout().lock();
        writeln!(out, "== {}", self.name)?;
        out.write_all(&[ended.stderr, ended.stdout].concat())?;
        Ok(ended.status.success())
    }
}

fn run_side_by_side(suites: Vec<Suite>) -> Result<()> {
    let waiting = Mutex::new(suites.into_iter());
    let work = || {
        let mut failed = Vec::new();
        while let Some(mut suite) = waiting.lock().ok().and_then(|mut it| it.next()) {
            match suite.run() {
                Ok(true) => {}
                Ok(false) => failed.push(suite.name),
                Err(error) => failed.push(format!("{} ({error})", suite.name)),
            }
        }
        failed
    };
    let failed = thread::scope(|scope| {
        let workers = [(); PROGRAMS_AT_ONCE].map(|()| scope.spawn(work));
        workers.map(|it| it.join().unwrap_or_else(|_| vec!["a panic".to_owned()]))
    });
    let failed = failed.concat();
    ensure!(failed.is_empty(), "these failed: {}", failed.join(", "));
    Ok(())
}
