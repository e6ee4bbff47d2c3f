//! What a check tells its user.

use std::fmt::{self, Write};

use super::SCHEDULES_VARIABLE;
use super::schedule::Schedule;
use super::trial::Record;
use crate::error::Error;

const LINES_SHOWN: usize = 30;

/// What a check that passed has covered.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// The controller's writes in the undisturbed run, Leases aside.
    pub writes: usize,
    /// The runs under faults.
    pub runs: usize,
    /// The faults that struck.
    pub faults: usize,
    /// The faults that did not, because their run made fewer writes than the undisturbed one.
    pub unreached: usize,
    planned: usize,
}

impl Report {
    pub(super) fn new(reference: &Record, planned: usize) -> Self {
        Self {
            writes: reference.steps.iter().map(|step| step.writes).sum(),
            runs: 0,
            faults: 0,
            unreached: 0,
            planned,
        }
    }

    pub(super) fn passed(&mut self, schedule: &Schedule, record: &Record) {
        self.runs += 1;
        self.faults += schedule.faults.len() - record.unreached;
        self.unreached += record.unreached;
        eprintln!("{} of {} converged: {schedule}", self.runs, self.planned);
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            writes,
            runs,
            faults,
            unreached,
            ..
        } = self;
        write!(
            f,
            "{runs} runs converged and were quiet; {faults} faults struck and {unreached} were not \
             reached; the undisturbed run made {writes} writes"
        )
    }
}

#[derive(Default)]
pub(super) struct Failure {
    pub(super) problem: String,
    pub(super) differences: Vec<String>,
    pub(super) requests: Vec<String>,
    pub(super) output: Vec<String>,
}

impl Failure {
    pub(super) fn new(problem: impl Into<String>) -> Self {
        Self {
            problem: problem.into(),
            ..Self::default()
        }
    }

    pub(super) fn explain(self, schedule: &Schedule) -> Error {
        let mut text = format!("{}\n\nfaults: {schedule}\n", self.problem);
        if schedule.to_string() == "none" && !self.differences.is_empty() {
            text.push_str("Two undisturbed runs disagree. A field below may need `.mask(..)`.\n");
        }
        if let Some(seed) = schedule.seed {
            let _ = writeln!(text, "seed: {seed}");
        }
        let tail = |lines: &[String]| lines[lines.len().saturating_sub(LINES_SHOWN)..].join("\n  ");
        for (title, lines) in [
            (
                "differences from the undisturbed run",
                self.differences.join("\n  "),
            ),
            ("last requests", tail(&self.requests)),
            ("last output", tail(&self.output)),
        ] {
            if !lines.is_empty() {
                let _ = writeln!(text, "\n{title}:\n  {lines}");
            }
        }
        Error::new(format!(
            "{text}\nreplay: {SCHEDULES_VARIABLE}='{schedule}' {}\n",
            this_test()
        ))
    }
}

/// The command that runs the calling test, as far as Cargo and the test harness let us know.
fn this_test() -> String {
    let mut command = "cargo test".to_owned();
    let program = std::env::current_exe().unwrap_or_default();
    let program = program.file_name().unwrap_or_default().to_string_lossy();
    if let Ok(package) = std::env::var("CARGO_PKG_NAME")
        && let Some((target, _hash)) = program.rsplit_once('-')
    {
        let _ = match target == package.replace('-', "_") {
            true => write!(command, " -p {package}"),
            false => write!(command, " -p {package} --test {target}"),
        };
    }
    if let Some(test) = std::thread::current().name().filter(|name| *name != "main") {
        let _ = write!(command, " -- --exact {test}");
    }
    command
}
