//! Runs each scenario for many seeds, on every core.

use std::num::NonZero;
use std::ops::Range;
use std::time::Instant;

use anyhow::{Result, anyhow, ensure};
use windlass::{Election, Manager};
use windlass_sim::{Check, Host, Report};

use crate::{bundle, examples, operator};

type Scenario = fn() -> Result<Check>;

const SCENARIOS: [(&str, Scenario); 9] = [
    ("cronjob", examples::cronjob::scenario),
    ("database", examples::database::scenario),
    ("reflector", examples::reflector::scenario),
    ("operator", operator::scenario),
    ("bundle", bundle::scenario),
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
        match run_on_every_core(*scenario, &seeds) {
            Ok(reports) => {
                let runs: u64 = reports.iter().map(|it| it.runs).sum();
                let faults: usize = reports.iter().flat_map(|it| it.faults.values()).sum();
                let seconds = began.elapsed().as_secs_f64();
                println!("{name}: {runs} seeds passed, with {faults} faults, in {seconds:.1} s");
            }
            Err(error) => {
                println!("{name}: {error}\n");
                failed.push(*name);
            }
        }
    }
    ensure!(failed.is_empty(), "failed: {}", failed.join(", "));
    Ok(())
}

fn run_on_every_core(scenario: Scenario, seeds: &Range<u64>) -> Result<Vec<Report>> {
    // That variable would have every thread run the same seeds.
    let threads = match std::env::var_os("WINDLASS_SEEDS") {
        Some(_) => 1,
        None => std::thread::available_parallelism()?.get() as u64,
    };
    let share = (seeds.end - seeds.start).div_ceil(threads).max(1);
    std::thread::scope(|scope| {
        let starts = seeds.clone().step_by(usize::try_from(share)?);
        let shares = starts.map(|start| start..seeds.end.min(start.saturating_add(share)));
        let running: Vec<_> = shares
            .map(|seeds| scope.spawn(move || Ok(scenario()?.run(seeds)?)))
            .collect();
        (running
            .into_iter()
            .map(|it| it.join().map_err(|_| anyhow!("the check panicked"))?))
        .collect()
    })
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
