//! Collects samples, and shows their medians.

use std::{collections::BTreeMap, fmt::Write, fs};

use serde_json::{Value, json};

use crate::{
    cluster::Traffic,
    rows::Row,
    side::{OURS, Side},
};

pub(crate) struct Report {
    rows: Vec<&'static Row>,
    /// By row, then by side.
    samples: BTreeMap<String, BTreeMap<&'static str, Samples>>,
    load: Samples,
}

/// Sorted.
#[derive(Default)]
pub(crate) struct Samples(Vec<f64>);

/// A row that our side has a figure for.
pub(crate) struct Line<'a> {
    pub(crate) row: &'static Row,
    ours: &'a Samples,
    /// The best first.
    peers: Vec<(&'static str, &'a Samples)>,
}

impl Report {
    pub(crate) fn new(rows: Vec<&'static Row>) -> Self {
        Self {
            rows,
            samples: BTreeMap::new(),
            load: Samples::default(),
        }
    }

    pub(crate) fn rows(&self) -> impl Iterator<Item = &'static Row> {
        self.rows.iter().copied()
    }

    pub(crate) fn record(&mut self, row: &str, side: &Side, value: f64) {
        let load = fs::read_to_string("/proc/loadavg").unwrap_or_default();
        let load = load.split(' ').next().unwrap_or_default();
        eprintln!("{row}, {}: {} (load {load})", side.name, short(value));
        load.parse().into_iter().for_each(|it| self.load.add(it));
        let sides = self.samples.entry(row.to_owned()).or_default();
        sides.entry(side.name).or_default().add(value);
    }

    /// Records the rows of requests and writes that go with `row`, for one of `units`.
    pub(crate) fn record_traffic(&mut self, row: &str, side: &Side, sent: Traffic, units: usize) {
        for (what, count) in [("requests", sent.requests), ("writes", sent.writes)] {
            self.record(&format!("{row}-{what}"), side, count as f64 / units as f64);
        }
    }

    pub(crate) fn lines(&self) -> impl Iterator<Item = Line<'_>> {
        self.rows().filter_map(|row| {
            let sides = self.samples.get(row.name)?;
            let others = sides.iter().filter(|(name, _)| **name != OURS);
            let mut peers = Vec::from_iter(others.map(|(name, samples)| (*name, samples)));
            peers.sort_by(|a, b| a.1.median().total_cmp(&b.1.median()));
            let ours = sides.get(OURS)?;
            Some(Line { row, ours, peers })
        })
    }

    /// In Markdown.
    pub(crate) fn table(&self) -> String {
        let mut table = "| Row | Unit | Windlass | Peers, best first | Peer ÷ ours | Target |\n\
                         |---|---|---|---|---|---|\n"
            .to_owned();
        for line in self.lines() {
            let Row { name, unit, target } = line.row;
            let peers = (line.peers.iter()).map(|(name, samples)| format!("{name} {samples}"));
            let peers = peers.reduce(|all, next| format!("{all}; {next}"));
            let peers = peers.as_deref().unwrap_or("absent");
            let ratio = line.ratio().map(short).unwrap_or_default();
            let missed = if line.misses() { ", **missed**" } else { "" };
            let target = target.map(|it| it.to_string()).unwrap_or_default();
            let ours = line.ours;
            let _ = writeln!(
                table,
                "| `{name}` | {unit} | {ours} | {peers} | {ratio} | {target}{missed} |"
            );
        }
        format!("{table}\nLoad average: {}\n", self.load)
    }

    pub(crate) fn json(&self) -> Value {
        let entry = |line: Line<'_>| {
            let best = line.peers.first();
            json!({
                "name": line.row.name,
                "unit": line.row.unit,
                "ours": line.ours.median(),
                "peer": best.map(|(_, samples)| samples.median()),
                "peer_name": best.map(|(name, _)| name),
            })
        };
        self.lines().map(entry).collect()
    }
}

impl Line<'_> {
    /// The best peer's figure over ours.
    pub(crate) fn ratio(&self) -> Option<f64> {
        Some(self.peers.first()?.1.median() / self.ours.median()).filter(|it| it.is_finite())
    }

    pub(crate) fn misses(&self) -> bool {
        (self.ratio().zip(self.row.target)).is_some_and(|(ratio, target)| ratio < target)
    }
}

impl Samples {
    pub(crate) fn add(&mut self, value: f64) {
        let position = self.0.partition_point(|other| *other < value);
        self.0.insert(position, value);
    }

    pub(crate) fn median(&self) -> f64 {
        match self.0.len() {
            0 => f64::NAN,
            len => self.0[(len - 1) / 2].midpoint(self.0[len / 2]),
        }
    }
}

/// The median, and the range if there is one.
impl std::fmt::Display for Samples {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&short(self.median()))?;
        match [self.0.first(), self.0.last()].map(|end| end.copied().map(short)) {
            [Some(least), Some(most)] if least != most => write!(f, " ({least}–{most})"),
            _ => Ok(()),
        }
    }
}

/// About three digits.
pub(crate) fn short(value: f64) -> String {
    let decimals = match value {
        _ if value.fract() == 0.0 => 0,
        100.0.. => 0,
        10.0.. => 1,
        _ => 2,
    };
    format!("{value:.decimals$}")
}
