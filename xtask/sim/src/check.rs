//! Runs each scenario for many seeds, on every core.

use std::num::NonZero;
use std::ops::Range;
use std::time::Instant;

use anyhow::{Result, ensure};
use parking_lot::Mutex;
use windlass::{Election, Manager};
use windlass_sim::{Check, Host, Report};

use crate::{bundle, examples, operator, shards};

type Scenario = fn() -> Result<Check>;

/// Each batch begins with an undisturbed run, and ends at its first failure.
const BATCH: u64 = 100;
/// A scenario is given up after this many.
const MOST_FAILURES: usize = 5;

const SCENARIOS: [(&str, Scenario); 10] = [
    ("cronjob", examples::cronjob::scenario),
    ("database", examples::database::scenario),
    ("reflector", examples::reflector::scenario),
    ("operator", operator::scenario),
    ("bundle", bundle::scenario),
    ("shards", shards::scenario),
    ("smallest", examples::smallest::scenario),
    ("notes", examples::notes::scenario),
    ("workers", examples::workers::scenario),
    ("node-agent", examples::node_agent::scenario),
];

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// Run only the scenarios whose names contain this
    #[arg(default_value = "", hide_default_value = true)]
    filter: String,
    /// How many seeds to run on each scenario
    #[arg(long, value_name = "N", default_value = "1000")]
    seeds: NonZero<u64>,
    /// The first seed
    #[arg(long, value_name = "SEED", default_value_t = 0)]
    from: u64,
}

pub(crate) fn run(flags: &Flags) -> Result<()> {
    let chosen = SCENARIOS.iter().filter(|it| it.0.contains(&flags.filter));
    let chosen: Vec<_> = chosen.collect();
    ensure!(
        !chosen.is_empty(),
        "no scenario's name contains {:?}",
        flags.filter
    );
    let seeds = flags.from..flags.from.saturating_add(flags.seeds.get());
    let mut failed = Vec::new();
    for (name, scenario) in chosen {
        let began = Instant::now();
        let (reports, failures) = run_on_every_core(*scenario, &seeds)?;
        for failure in &failures {
            println!("{name}: {failure}\n");
        }
        if !failures.is_empty() {
            failed.push(*name);
            continue;
        }
        let runs: u64 = reports.iter().map(|it| it.runs).sum();
        let faults: usize = reports.iter().flat_map(|it| it.faults.values()).sum();
        let seconds = began.elapsed().as_secs_f64();
        println!("{name}: {runs} seeds passed, with {faults} faults, in {seconds:.1} s");
    }
    ensure!(failed.is_empty(), "failed: {}", failed.join(", "));
    Ok(())
}

fn run_on_every_core(
    scenario: Scenario,
    seeds: &Range<u64>,
) -> Result<(Vec<Report>, Vec<anyhow::Error>)> {
    let (threads, count) = (
        std::thread::available_parallelism()?,
        seeds.end - seeds.start,
    );
    let size = match std::env::var_os("WINDLASS_SEEDS") {
        // Every batch would run that variable's seeds.
        Some(_) => count,
        None => count.div_ceil(threads.get() as u64).min(BATCH),
    };
    let starts = seeds.clone().step_by(usize::try_from(size.max(1))?);
    let batches = Mutex::new(starts.map(|start| start..seeds.end.min(start.saturating_add(size))));
    let (reports, failures) = (Mutex::new(Vec::new()), Mutex::new(Vec::new()));
    let next = || {
        let may_go_on = failures.lock().len() < MOST_FAILURES;
        batches.lock().next().filter(|_| may_go_on)
    };
    let work = || {
        while let Some(batch) = next() {
            match scenario().and_then(|check| Ok(check.run(batch)?)) {
                Ok(report) => reports.lock().push(report),
                Err(failure) => failures.lock().push(failure),
            }
        }
    };
    std::thread::scope(|scope| (0..threads.get()).for_each(|_| drop(scope.spawn(work))));
    Ok((reports.into_inner(), failures.into_inner()))
}

/// A manager that takes everything from `host`. With shards, it holds an election.
pub(crate) async fn manager(name: &str, host: &Host, shards: Option<u32>) -> Result<Manager> {
    let builder = Manager::builder(name)
        .client(host.client())
        .clock(host.clock())
        .random(host.random())
        .host_name(host.name());
    let builder = match shards {
        Some(shards) => builder.election(Election::new().shards(shards)),
        None => builder,
    };
    Ok(builder.build().await?)
}
