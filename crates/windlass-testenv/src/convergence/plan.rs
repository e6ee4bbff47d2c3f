//! Which schedules to run, given what the undisturbed run did.

use std::ops::Range;

use fastrand::Rng;

use super::schedule::{Injection, Kind, Schedule};
use super::trial::StepRecord;
use crate::error::{Error, Result};

const MAX_SEEDS: u64 = 100_000;

#[derive(Debug)]
pub(super) struct Plan {
    kinds: Vec<Kind>,
    seeds: Vec<Range<u64>>,
    given: Vec<Schedule>,
    sample: usize,
}

impl Plan {
    pub(super) fn parse(words: &str, sample: usize, plane_is_shared: bool) -> Result<Self> {
        let mut plan = Self {
            kinds: Vec::new(),
            seeds: Vec::new(),
            given: Vec::new(),
            sample,
        };
        for word in words.split_whitespace() {
            let group = |kind| match kind {
                Kind::ServerRestart => "restarts",
                Kind::Terminate => "crashes",
                _ if kind.is_crash() => "crashes",
                _ if kind.is_for_watches() => "watches",
                _ => "errors",
            };
            if word == "all" {
                let possible = |kind: &Kind| *kind != Kind::ServerRestart || !plane_is_shared;
                plan.kinds.extend(Kind::all().filter(possible));
                plan.seeds.push(0..8);
            } else if let Some(range) = word.strip_prefix("seeds=") {
                plan.seeds.push(parse_seeds(range)?);
            } else if Kind::all().any(|kind| group(kind) == word) {
                plan.kinds
                    .extend(Kind::all().filter(|kind| group(*kind) == word));
            } else {
                plan.given.push(word.parse()?);
            }
        }
        let restarts = plan.given.iter().any(Schedule::restarts);
        if plane_is_shared && (restarts || plan.kinds.contains(&Kind::ServerRestart)) {
            return Err(Error::new(
                "restarting the API server would disturb other tests: use ControlPlane::start",
            ));
        }
        if plan.kinds.is_empty() && plan.seeds.is_empty() && plan.given.is_empty() {
            return Err(Error::new("no schedule is chosen"));
        }
        Ok(plan)
    }

    pub(super) fn schedules(self, steps: &[StepRecord]) -> Result<Vec<Schedule>> {
        let mut given = self.given.iter().flat_map(|schedule| &schedule.faults);
        if let Some(fault) = given.find(|fault| fault.step > steps.len()) {
            return Err(Error::new(format!(
                "{fault}: the scenario has no such step"
            )));
        }
        let possible = possible_faults(steps);
        let chosen = possible
            .iter()
            .filter(|fault| self.kinds.contains(&fault.kind));
        let single = chosen.map(|fault| Schedule {
            faults: vec![fault.clone()],
            seed: None,
        });
        let mixes = self
            .seeds
            .iter()
            .cloned()
            .flatten()
            .map(|seed| self.mix(seed, &possible));
        let mut schedules: Vec<_> = single.chain(mixes).collect();
        if schedules.len() > self.sample {
            Rng::with_seed(0).shuffle(&mut schedules);
            schedules.truncate(self.sample);
        }
        Ok([self.given, schedules].concat())
    }

    fn mix(&self, seed: u64, possible: &[Injection]) -> Schedule {
        let mut random = Rng::with_seed(seed);
        // A restart takes seconds, and no other run can go on beside it.
        let restarts = random.u8(..10) == 0 && self.kinds.contains(&Kind::ServerRestart);
        let kinds: Vec<_> = Kind::all()
            .filter(|it| restarts || *it != Kind::ServerRestart)
            .collect();
        let mut faults = Vec::<Injection>::new();
        for _ in 0..random.u8(3..8) {
            // The kind comes first, or faults at writes would crowd out the rest.
            let kind = random.choice(&kinds).copied();
            let is_free = |fault: &Injection| {
                let same_write = |it: &Injection| (it.step, it.write) == (fault.step, fault.write);
                !faults
                    .iter()
                    .any(|it| it == fault || (it.write > 0 && same_write(it)))
            };
            let places = possible
                .iter()
                .filter(|it| Some(it.kind) == kind && is_free(it));
            let places: Vec<_> = places.collect();
            faults.extend(random.choice(places).cloned());
        }
        faults.sort_by_key(|fault| (fault.step, fault.write));
        Schedule {
            faults,
            seed: Some(seed),
        }
    }
}

fn parse_seeds(text: &str) -> Result<Range<u64>> {
    let bounds = text.split_once("..");
    bounds
        .and_then(|(first, end)| Some(first.parse().ok()?..end.parse().ok()?))
        .filter(|range: &Range<u64>| !range.is_empty() && range.end - range.start <= MAX_SEEDS)
        .ok_or_else(|| {
            Error::new(format!(
                "seeds={text} is not a range such as 0..8, of at most {MAX_SEEDS}"
            ))
        })
}

fn possible_faults(steps: &[StepRecord]) -> Vec<Injection> {
    let mut faults = Vec::new();
    for (step, record) in (1..).zip(steps) {
        for kind in Kind::all() {
            let writes = match kind {
                Kind::ServerRestart | Kind::Terminate => {
                    let middle = record.writes.div_ceil(2);
                    middle.max(1)..=middle
                }
                _ if kind.is_at_write() => 1..=record.writes,
                _ => 0..=0,
            };
            // One late watch beside a prompt one is what makes a read stale.
            let alone = record.watched.iter().filter(|_| kind == Kind::LateEvents);
            let resources = [None].into_iter().chain(alone.cloned().map(Some));
            for resource in resources {
                for write in writes.clone() {
                    let can_last = kind.can_last() && record.next_may_come_early;
                    for lasting in [false].into_iter().chain(can_last.then_some(true)) {
                        let resource = resource.clone();
                        faults.push(Injection {
                            kind,
                            resource,
                            step,
                            write,
                            lasting,
                        });
                    }
                }
            }
        }
    }
    faults
}

#[cfg(test)]
mod tests {
    use super::*;

    fn planned(words: &str, sample: usize) -> Result<Vec<Schedule>> {
        let step = |writes, next_may_come_early| StepRecord {
            writes,
            next_may_come_early,
            watched: ["pods".to_owned()].into(),
            snapshot: Default::default(),
        };
        Plan::parse(words, sample, true)?.schedules(&[step(1, true), step(2, false)])
    }

    #[test]
    fn there_is_a_crash_before_and_after_each_write() {
        let schedules = planned("crashes", usize::MAX).unwrap();
        assert_eq!(
            Vec::from_iter(schedules.iter().map(Schedule::to_string)).join(" "),
            "crash-before@1.1 crash-before@1.1+ crash-after@1.1 crash-after@1.1+ terminate@1.1 \
             crash-before@2.1 crash-before@2.2 crash-after@2.1 crash-after@2.2 terminate@2.1"
        );
    }

    #[test]
    fn every_schedule_reads_back_from_its_text() {
        for schedule in planned("all seeds=8..200", usize::MAX).unwrap() {
            assert!(!schedule.faults.is_empty() && !schedule.restarts());
            let read = planned(&schedule.to_string(), 0).unwrap();
            assert_eq!(read[0].faults, schedule.faults);
        }
    }

    #[test]
    fn a_sample_is_always_the_same() {
        let sample = planned("all", 5).unwrap();
        assert_eq!((sample.len(), &sample), (5, &planned("all", 5).unwrap()));
    }

    #[test]
    fn a_bad_word_is_named() {
        for (words, expected) in [
            ("crash", "\"crash\" is not a fault"),
            ("crash-after@1", "is not a fault"),
            ("late@1.1", "is not a fault"),
            ("409@1.1+", "is not a fault"),
            ("late@0", "is not a fault"),
            ("late@3", "no such step"),
            ("seeds=5..5", "not a range"),
            ("restarts", "ControlPlane::start"),
            (" ", "no schedule"),
        ] {
            let error = planned(words, 1).unwrap_err().to_string();
            assert!(error.contains(expected), "{words}: {error}");
        }
    }
}
