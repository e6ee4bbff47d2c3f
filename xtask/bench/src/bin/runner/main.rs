//! Runs every side on the same inputs, in turns, and reports medians. See `docs/performance.md`.

mod cache;
mod chart;
mod cluster;
mod controller;
mod helm;
mod inputs;
mod report;
mod rows;
mod shards;
mod side;
mod smallest;

use std::{fs, path::PathBuf};

use anyhow::{Context, Result, ensure};
use clap::{Parser, value_parser};

use crate::{
    report::Report,
    rows::ROWS,
    side::{Side, Sides},
};

/// Measures Windlass beside its peers
#[derive(Parser)]
#[command(name = "cargo xtask bench", bin_name = "cargo xtask bench")]
struct Options {
    /// Run only rows whose names contain this, or one of these, apart by commas
    filter: Option<String>,
    /// Write the medians here too
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Draw the rows that have a target, as SVG
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
    /// operator-sdk's helm-operator
    #[arg(long, value_name = "BINARY")]
    helm_operator: Option<PathBuf>,
    /// Measurements of each side; half as many for Helm
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u8).range(1..))]
    runs: u8,
    /// Multiplies the number of keys, objects and releases
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u8).range(1..))]
    scale: u8,
    /// Leave the peers out
    #[arg(long, conflicts_with = "helm_operator")]
    alone: bool,
}

/// One run of the benchmarks.
struct Bench {
    options: Options,
    sides: Sides,
    report: Report,
}

impl Bench {
    /// Whether any chosen row's name starts with `prefix`.
    fn wants(&self, prefix: &str) -> bool {
        self.report.rows().any(|row| row.name.starts_with(prefix))
    }

    fn scaled(&self, count: usize) -> usize {
        count * usize::from(self.options.scale)
    }

    /// Each side in turn, so that a change in the machine's load falls on all alike.
    fn turns(&self, sides: &[Side]) -> Vec<Side> {
        let turns = sides.len() * usize::from(self.options.runs);
        sides.iter().cycle().take(turns).cloned().collect()
    }

    async fn queues(&mut self) -> Result<()> {
        let keys = self.scaled(10_000);
        for (row, figure) in [
            ("queue-cycle", "cpu"),
            ("queue-contended", "cpu"),
            ("queue-bytes", "heap"),
        ] {
            if self.wants(row) {
                let sides = self.sides.queues(row == "queue-contended");
                for side in self.turns(&sides) {
                    let figures = side.measure(None, row, keys).await?;
                    self.report.record(row, &side, figures[figure]);
                }
            }
        }
        Ok(())
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let options = Options::parse();
    let filter = options.filter.as_deref().unwrap_or_default();
    let is_chosen = |name: &str| filter.split(',').any(|part| name.contains(part));
    let rows = Vec::from_iter(ROWS.iter().filter(|row| is_chosen(row.name)));
    ensure!(!rows.is_empty(), "no row's name contains {filter:?}");
    let mut bench = Bench {
        sides: Sides::find(&options).await?,
        report: Report::new(rows),
        options,
    };
    // A file that cannot be written is better found now than in an hour.
    save(&bench)?;
    let outcome = async {
        bench.queues().await?;
        cache::measure(&mut bench).await?;
        controller::measure(&mut bench).await?;
        shards::measure(&mut bench).await?;
        helm::measure(&mut bench).await?;
        smallest::measure(&mut bench)
    };
    let outcome = outcome.await;
    print!("{}", bench.report.table());
    save(&bench)?;
    outcome
}

fn save(bench: &Bench) -> Result<()> {
    for (path, text) in [
        (&bench.options.json, format!("{:#}\n", bench.report.json())),
        (&bench.options.chart, chart::draw(&bench.report)),
    ] {
        if let Some(path) = path {
            fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))?;
        }
    }
    Ok(())
}
