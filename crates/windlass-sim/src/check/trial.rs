//! One run of the scenario, under one plan.

use std::collections::BTreeSet;
use std::time::Duration;

use super::Check;
use super::audit::{Audit, Goal};
use super::faults::Fleet;
use super::plan::{Plan, Trouble};
use super::snapshot::Snapshot;
use crate::network::Ending;
use crate::store::Store;
use crate::{Cluster, seeds};

const TICK: Duration = Duration::from_millis(500);
const QUIET_PERIOD: Duration = Duration::from_secs(5);
/// Long enough for an election, in which a controller is quiet without being done.
const START_PERIOD: Duration = Duration::from_secs(20);
/// A retry from the time of the faults may come late. A controller that is not quiet writes in
/// every round.
const QUIET_ROUNDS: usize = 3;
/// How far a careful restore moves etcd's revision on.
const REVISION_BUMP: u64 = 1_000_000;

type Verdict<T = ()> = Result<T, String>;

/// What a run that passed did.
#[derive(Default)]
pub(super) struct Record {
    /// For the time before the first step, and then for each step.
    goals: Vec<Goal>,
    /// For each step.
    pub(super) writes: Vec<usize>,
    pub(super) watched: Vec<String>,
    pub(super) requests: usize,
}

pub(super) struct Trial<'a> {
    check: &'a Check,
    plan: &'a Plan,
    /// The undisturbed run, unless this is it.
    reference: Option<&'a Record>,
    cluster: Cluster,
    fleet: Fleet<'a>,
    audit: Audit<'a>,
    /// When the state last changed.
    changed: Duration,
    record: Record,
}

impl<'a> Trial<'a> {
    pub(super) fn run(
        check: &'a Check,
        plan: &'a Plan,
        reference: Option<&'a Record>,
    ) -> Verdict<Record> {
        seeds::runtime()?.block_on(async {
            let cluster = Cluster::new(plan.seed);
            let mut trial = Self {
                check,
                plan,
                reference,
                fleet: Fleet::new(check, &cluster),
                cluster,
                audit: Audit::default(),
                changed: Duration::ZERO,
                record: Record::default(),
            };
            let verdict = trial.play().await;
            let network = trial.cluster.lock();
            let watches = network
                .log
                .iter()
                .filter(|it| it.is_watch() && !it.is_for_lease());
            let watched: BTreeSet<_> = watches.map(|it| it.resource().to_owned()).collect();
            trial.record.watched = watched.into_iter().collect();
            trial.record.requests = network.log.len();
            match verdict {
                Ok(()) => Ok(trial.record),
                Err(problem) => Err(format!(
                    "{problem}\n\nlast requests:{}",
                    network.last_requests()
                )),
            }
        })
    }

    async fn play(&mut self) -> Verdict {
        for action in &self.check.given {
            action(&self.cluster).map_err(|error| format!("the setting up failed: {error}"))?;
        }
        self.settle(0, true).await?;
        let mut is_early = false;
        for index in 0..self.check.steps.len() {
            let before =
                (!is_early).then(|| (self.cluster.lock().server.store.clone(), self.audit.clone()));
            self.fleet.begin_step();
            self.plan.at(index).for_each(|it| self.fleet.begin(it));
            self.take_step(index, is_early)?;
            let hurry = self.plan.at(index).find_map(|trouble| match trouble {
                Trouble::Hurry { after } => Some(*after),
                _ => None,
            });
            is_early = hurry.is_some();
            if let Some(after) = hurry {
                self.pass(after).await?;
                continue;
            }
            // The last step is often a deletion, which leaves nothing to be quiet about.
            let steps_left = self.check.steps.len() - index - 1;
            let must_be_quiet = match self.reference {
                None => true,
                Some(_) => steps_left == usize::from(self.plan.seed.is_multiple_of(2)),
            };
            self.settle(index + 1, must_be_quiet || steps_left == 0)
                .await?;
            self.record.writes.push(self.fleet.begin_step());
            self.restore(index, before).await?;
            if must_be_quiet {
                self.require_quiet(index + 1).await?;
            }
        }
        Ok(())
    }

    fn take_step(&mut self, index: usize, is_early: bool) -> Verdict {
        self.follow()?;
        self.aim_at(index + 1, is_early);
        (self.check.steps[index].action)(&self.cluster)
            .map_err(|error| format!("{} failed: {error}", self.stage(index + 1)))
    }

    fn aim_at(&mut self, stage: usize, is_early: bool) {
        let goal = self.reference.map(|it| &it.goals[stage]);
        self.audit.aim_at(goal, is_early, self.cluster.now());
        self.changed = self.cluster.lock().elapsed();
    }

    async fn restore(&mut self, index: usize, before: Option<(Store, Audit<'a>)>) -> Verdict {
        for trouble in self.plan.at(index) {
            match (trouble, &before) {
                (Trouble::EtcdRestore { bumps }, Some((store, audit))) => {
                    self.settle(index + 1, true).await?;
                    self.audit = audit.clone();
                    {
                        let mut network = self.cluster.lock();
                        let revision =
                            u64::from(*bumps) * (network.server.store.revision() + REVISION_BUMP);
                        network.end_watches(None, false);
                        network.server.restore_etcd(store.clone(), revision);
                        self.audit.resume(&network.server.store);
                    }
                    self.aim_at(index, false);
                    self.fleet.disturbed = self.changed;
                    self.pass(START_PERIOD).await?;
                    self.settle(index, true).await?;
                    self.take_step(index, false)?;
                }
                (Trouble::Backup, _) => {
                    self.settle(index + 1, true).await?;
                    self.fleet.restart_all(false);
                    self.pass(Duration::ZERO).await?;
                    let mut network = self.cluster.lock();
                    let now = network.now();
                    let restored = network.server.restore_from_backup(now);
                    restored.map_err(|error| format!("the backup cannot be restored: {error}"))?;
                    self.audit.resume(&network.server.store);
                    drop(network);
                    self.aim_at(index + 1, false);
                }
                _ => continue,
            }
            self.settle(index + 1, true).await?;
        }
        Ok(())
    }

    /// Waits for the state that a stage should lead to, and for a rest. Unless it `needs_calm`,
    /// faults may last into the next stage.
    async fn settle(&mut self, stage: usize, needs_calm: bool) -> Verdict {
        let is_first = self.reference.is_none() && self.record.goals.len() == stage;
        let began = self.cluster.lock().elapsed();
        let (mut judged, mut is_right, mut calm_since) = (None, false, began);
        loop {
            let now = self.tick(TICK).await?;
            let last_write = self.cluster.lock().last_write;
            if !self.fleet.is_calm() {
                calm_since = now.min(began + self.check.patience);
            }
            let busy = last_write.max(self.changed).max(began);
            let is_resting = match (is_first, needs_calm) {
                (true, _) => now >= busy + START_PERIOD,
                (_, true) => now >= busy.max(calm_since).max(self.fleet.disturbed) + QUIET_PERIOD,
                _ => now >= busy + QUIET_PERIOD,
            };
            if is_resting && judged.replace(self.changed) != Some(self.changed) {
                is_right = match self.expected(stage) {
                    Some(expected) => self.snapshot() == *expected,
                    None => (stage.checked_sub(1))
                        .is_none_or(|it| (self.check.steps[it].until)(&self.audit.state)),
                };
            }
            if is_resting && is_right {
                if is_first {
                    let (snapshot, deleted) = (self.snapshot(), self.audit.deleted.clone());
                    self.record.goals.push(Goal { snapshot, deleted });
                }
                return Ok(());
            }
            if now > calm_since + self.check.patience {
                return Err(self.explain(stage, is_resting));
            }
        }
    }

    fn explain(&self, stage: usize, is_resting: bool) -> String {
        let (found, name) = (self.snapshot(), self.stage(stage));
        match self.expected(stage) {
            Some(expected) if found != *expected => {
                format!("{name} did not converge:{}", found.differences(expected))
            }
            None if is_resting => {
                format!("{name} did not reach its goal, with {:?}", found.names())
            }
            _ => format!("the controller keeps writing or ending after {name}"),
        }
    }

    /// Makes the controller look at everything again, and requires that it then writes nothing.
    async fn require_quiet(&mut self, stage: usize) -> Verdict {
        for _ in 0..self.reference.map_or(1, |_| QUIET_ROUNDS) {
            let before = self.cluster.lock().last_write;
            self.cluster.lock().end_watches(None, true);
            self.pass(QUIET_PERIOD).await?;
            self.fleet.restart_all(true);
            self.settle(stage, true).await?;
            if self.cluster.lock().last_write == before {
                return Ok(());
            }
        }
        Err(format!(
            "the controller writes at a relist or a restart after {}",
            self.stage(stage)
        ))
    }

    async fn pass(&mut self, time: Duration) -> Verdict {
        let mut now = self.cluster.lock().elapsed();
        let end = now + time;
        // Even no time is enough for the requests that are on their way.
        loop {
            now = self
                .tick((end - now).clamp(Duration::from_millis(10), TICK))
                .await?;
            if now >= end {
                return Ok(());
            }
        }
    }

    /// Lets at most `longest` pass, and gives the time.
    async fn tick(&mut self, longest: Duration) -> Verdict<Duration> {
        let now = self.cluster.lock().elapsed();
        for ending in self.fleet.supervise(now) {
            match ending {
                Ending::Panicked => return Err("the controller panicked".to_owned()),
                Ending::Returned(how) if self.reference.is_none() => {
                    return Err(format!("the controller ended by itself, with {how}"));
                }
                _ => {}
            }
        }
        let until_due = self.fleet.next_due().map(|due| due.saturating_sub(now));
        tokio::time::sleep(until_due.map_or(longest, |it| it.min(longest))).await;
        self.follow()
    }

    fn follow(&mut self) -> Verdict<Duration> {
        let network = self.cluster.lock();
        if self.audit.follow(self.check, &network.server.store)? {
            self.changed = network.elapsed();
        }
        Ok(network.elapsed())
    }

    fn expected(&self, stage: usize) -> Option<&Snapshot> {
        let goals = &self.reference.unwrap_or(&self.record).goals;
        goals.get(stage).map(|goal| &goal.snapshot)
    }

    fn snapshot(&self) -> Snapshot {
        Snapshot::of(&self.audit.state, &self.audit.aliases, &self.check.rewrites)
    }

    /// Stage 0 is the start, and the others are the steps.
    fn stage(&self, stage: usize) -> String {
        match stage.checked_sub(1) {
            None => "the start".to_owned(),
            Some(index) => format!("step {stage} ({})", self.check.steps[index].name),
        }
    }
}
