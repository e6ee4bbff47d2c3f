//! One run of the scenario, under one schedule.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt;

use super::director::{Director, Held};
use super::recorder::Recorder;
use super::replica::Replica;
use super::report::Failure;
use super::schedule::{Kind, Schedule};
use super::snapshot::Snapshot;
use super::state::{State, describe};
use super::{Convergence, Run, Step};
use crate::control_plane::ControlPlane;
use crate::error::{Error, Result};
use crate::proxy::{Fault, Match, Proxy, Request};
use crate::wait::PATIENCE;

const TICK: Duration = Duration::from_millis(20);
const FAILING_READS: usize = 3;
/// A retry from the time of the faults may come late. A controller that is not quiet writes in
/// every round.
const QUIET_ROUNDS: usize = 3;

/// What a run that passed did.
pub(super) struct Record {
    pub(super) steps: Vec<StepRecord>,
    pub(super) unreached: usize,
}

pub(super) struct StepRecord {
    pub(super) writes: usize,
    pub(super) watched: BTreeSet<String>,
    pub(super) next_may_come_early: bool,
    pub(super) snapshot: Snapshot,
}

pub(super) struct Trial<'a> {
    check: &'a Convergence,
    plane: &'a ControlPlane,
    schedule: &'a Schedule,
    /// The undisturbed run, unless this is it.
    reference: Option<&'a Record>,
    replicas: Vec<Replica>,
    director: Director,
    recorder: Arc<Recorder>,
    user: Run,
    _user_proxy: Proxy,
    /// When the run last did something that the controller needs time to answer.
    disturbed: Instant,
    /// The watch faults that are in force, to be ended after the user's next action.
    blackouts: Vec<(Kind, Match)>,
}

/// A fault of the controller's, or of the environment's.
enum Stop {
    Failed(Failure),
    Broken(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Broken(error)
    }
}

fn fail<T>(problem: String) -> Result<T, Stop> {
    Err(Stop::Failed(Failure::new(problem)))
}

impl<'a> Trial<'a> {
    pub(super) async fn run(
        check: &'a Convergence,
        plane: &'a ControlPlane,
        schedule: &'a Schedule,
        reference: Option<&'a Record>,
    ) -> Result<Result<Record, Failure>> {
        let mut trial = Self::new(check, plane, schedule, reference).await?;
        let outcome = match (trial.play().await, trial.broken_invariant()) {
            (Err(Stop::Broken(error)), _) => return Err(error),
            (_, Some(failure)) | (Err(Stop::Failed(failure)), None) => {
                Err(trial.with_evidence(failure))
            }
            (Ok(record), None) => Ok(record),
        };
        trial.replicas.clear();
        match trial.recorder.clean_up().await {
            // A failure is worth more than the trouble that it left behind.
            Err(error) if outcome.is_ok() => Err(error),
            _ => Ok(outcome),
        }
    }

    async fn new(
        check: &'a Convergence,
        plane: &'a ControlPlane,
        schedule: &'a Schedule,
        reference: Option<&'a Record>,
    ) -> Result<Self> {
        let namespace = plane.namespace().await?;
        let recorder = Arc::new(Recorder::new(plane.rest()?, &namespace));
        let director = Director::new(schedule);
        let proxy = |replica: Option<usize>| {
            let (recorder, director) = (recorder.clone(), director.clone());
            let intercept = move |request: Request| {
                let (recorder, director) = (recorder.clone(), director.clone());
                let rules = async move {
                    recorder.prepare_for(&request).await;
                    replica.map_or_else(Vec::new, |index| director.direct(index, &request))
                };
                rules.boxed()
            };
            Proxy::start(plane, Some(Box::new(intercept)))
        };
        let replica = |index| Ok(Replica::new(proxy(Some(index))?, &namespace));
        let replicas = (0..check.replicas).map(replica).collect::<Result<_>>()?;
        let user_proxy = proxy(None)?;
        Ok(Self {
            check,
            plane,
            schedule,
            reference,
            replicas,
            director,
            recorder,
            user: Run {
                access: (*user_proxy).clone(),
                namespace,
            },
            _user_proxy: user_proxy,
            disturbed: Instant::now(),
            blackouts: Vec::new(),
        })
    }

    async fn play(&mut self) -> Result<Record, Stop> {
        // What a controller writes as it starts counts towards the first step.
        self.director.begin_step(1);
        self.start_replicas()?;
        let mut steps = Vec::new();
        for (number, step) in (1..).zip(&self.check.steps) {
            let next = self.check.steps.get(number);
            let next_may_come_early = next.is_some_and(|next| next.may_come_early);
            let snapshot = self.take_step(number, step, next_may_come_early).await?;
            let watches = |all: &[Request]| {
                let watches = all.iter().filter(|request| request.verb == "watch");
                watches.map(|request| request.resource.clone()).collect()
            };
            let writes = self.director.writes_in_step();
            self.director.begin_step(0);
            // The last step is often a deletion, which leaves nothing to be quiet about.
            let steps_left = self.check.steps.len() - number;
            if let Some(snapshot) = snapshot
                .as_ref()
                .filter(|_| steps_left <= 1 && !step.is_retried)
            {
                self.require_quiet(snapshot, steps_left == 0 || self.reference.is_none())
                    .await?;
            }
            steps.push(StepRecord {
                writes,
                watched: self.director.requests(watches),
                next_may_come_early,
                snapshot: snapshot.unwrap_or_default(),
            });
        }
        Ok(Record {
            steps,
            unreached: self.director.unreached(),
        })
    }

    /// Gives the state that the step led to, unless a lasting fault cut it short.
    async fn take_step(
        &mut self,
        number: usize,
        step: &Step,
        may_cut_short: bool,
    ) -> Result<Option<Snapshot>, Stop> {
        match number {
            1 => self.wait_for_watches().await?,
            _ => self.director.begin_step(number),
        }
        let faults = self
            .schedule
            .faults
            .iter()
            .filter(|fault| fault.step == number);
        let mut lasting = false;
        for fault in faults.clone().filter(|fault| !fault.kind.is_at_write()) {
            self.begin_fault(fault.kind, fault.resource.as_deref());
            lasting |= fault.lasting && may_cut_short;
        }
        if let Err(error) = (step.action)(self.user.clone()).await {
            return fail(format!("step {number} ({}) failed: {error}", step.name));
        }
        self.disturbed = Instant::now();
        self.start_replicas()?;
        if lasting {
            return Ok(None);
        }
        self.end_blackouts();

        let is_last = number == self.check.steps.len();
        let needs_rest = self.reference.is_none() || is_last || faults.count() > 0;
        let snapshot = self.settle(number, step, needs_rest, may_cut_short).await?;
        self.replicas
            .iter()
            .for_each(|replica| replica.proxy.heal());
        Ok(snapshot)
    }

    fn begin_fault(&mut self, kind: Kind, resource: Option<&str>) {
        let watches = resource.into_iter().fold(Match::watches(), Match::resource);
        let watches = watches.except("leases");
        let (requests, fault) = match kind {
            Kind::FailingReads => {
                let reads = Match::any()
                    .except("leases")
                    .when(|it| matches!(it.verb, "get" | "list"));
                (reads.times(FAILING_READS), Fault::fail(500))
            }
            // Shorter than the quiet period, or waiting for an event would pass for rest.
            Kind::LateEvents => (watches, Fault::delay_events(self.check.quiet_period / 2)),
            _ => {
                self.blackouts.push((kind, watches.clone()));
                (watches, Fault::hold_events())
            }
        };
        for replica in &mut self.replicas {
            let rule = replica.proxy.add(requests.clone(), fault.clone());
            if matches!(kind, Kind::CutWatches | Kind::MissedEvents) {
                replica.holds.push(rule);
            }
        }
    }

    fn end_blackouts(&mut self) {
        for replica in &mut self.replicas {
            for (kind, watches) in &self.blackouts {
                match kind {
                    Kind::CutWatches => replica.proxy.cut_watches(watches.clone()),
                    _ => replica.proxy.expire_watches(watches.clone()),
                };
            }
            replica.holds.drain(..).for_each(|rule| rule.remove());
        }
        self.blackouts.clear();
    }

    /// Waits for the state that the step should lead to, and then, if asked, for a rest.
    async fn settle(
        &mut self,
        number: usize,
        step: &Step,
        needs_rest: bool,
        may_cut_short: bool,
    ) -> Result<Option<Snapshot>, Stop> {
        let expected = self.reference.map(|it| &it.steps[number - 1].snapshot);
        let is_right = |trial: &Self, state: &State| match expected {
            Some(expected) => trial.snapshot(state) == *expected,
            None => step.until.as_ref().is_none_or(|goal| goal(state)),
        };
        let patience = match expected {
            Some(_) => self.check.patience,
            None => self.check.patience.max(PATIENCE),
        };
        let began = Instant::now();
        let (mut judged, mut right_since) = (None, None);
        loop {
            if self.supervise(may_cut_short).await? {
                return Ok(None);
            }
            let changed = Some(self.recorder.changed());
            if std::mem::replace(&mut judged, changed) != changed {
                let right = is_right(self, &self.recorder.recorded());
                right_since = right.then(|| right_since.unwrap_or_else(Instant::now));
            }
            let idle = self.idle(|request| request.is_write());
            if right_since.is_some() && (!needs_rest || idle >= self.check.quiet_period) {
                let state = self.recorder.live().await?;
                if is_right(self, &state) {
                    return Ok(Some(self.snapshot(&state)));
                }
            }
            let name = &step.name;
            if right_since
                .is_some_and(|since| since.max(self.disturbed).elapsed() > self.check.patience)
                && idle < self.check.quiet_period
            {
                return fail(format!(
                    "the controller keeps writing after step {number} ({name})"
                ));
            }
            if self.idle(|_| true) > patience || began.elapsed() > patience + PATIENCE {
                let found = self.snapshot(&self.recorder.live().await?);
                let (problem, differences) = match expected {
                    Some(expected) => ("did not converge".to_owned(), found.differences(expected)),
                    None => (
                        format!("did not reach its goal, with {:?}", found.names()),
                        Vec::new(),
                    ),
                };
                let failure = Failure::new(format!("step {number} ({name}) {problem}"));
                return Err(Stop::Failed(Failure {
                    differences,
                    ..failure
                }));
            }
            tokio::time::sleep(TICK).await;
        }
    }

    /// Carries out the faults that are due, and starts again what has ended. Says whether a
    /// replica has crashed that stays down until the user's next action.
    async fn supervise(&mut self, may_stay_down: bool) -> Result<bool, Stop> {
        while let Some(Held {
            fault,
            replica,
            rule,
        }) = self.director.take_held()
        {
            match fault.kind {
                Kind::ServerRestart => {
                    self.plane.restart_api_server().await?;
                    rule.remove();
                }
                Kind::Terminate => {
                    self.replicas[replica].terminate();
                    rule.remove();
                }
                // The rule stays, so that a write from before the crash is never sent.
                _ => self.replicas[replica].kill(),
            }
            self.disturbed = Instant::now();
            if fault.lasting && may_stay_down {
                return Ok(true);
            }
        }
        for ending in self.replicas.iter_mut().filter_map(Replica::reap) {
            if self.reference.is_none() {
                return fail(format!("the controller ended by itself: {ending}"));
            }
        }
        self.start_replicas()?;
        Ok(false)
    }

    fn start_replicas(&mut self) -> Result<()> {
        let launcher = &self.check.launcher;
        self.replicas
            .iter_mut()
            .try_for_each(|replica| replica.start_if_down(launcher))
    }

    /// Waits until a replica has a watch open, or has shown that it only polls.
    async fn wait_for_watches(&mut self) -> Result<(), Stop> {
        let began = Instant::now();
        loop {
            self.supervise(false).await?;
            let is_watching = |it: &Replica| {
                !it.proxy
                    .open_watches(Match::any().except("leases"))
                    .is_empty()
            };
            let polls = self.director.last(|it| it.verb == "watch").is_none()
                && self
                    .director
                    .last(|it| it.verb == "list")
                    .is_some_and(|at| at > began)
                && began.elapsed() > self.check.quiet_period * 3;
            if polls || self.replicas.iter().any(is_watching) {
                return Ok(());
            }
            if began.elapsed() > self.check.patience.max(PATIENCE) {
                return fail("the controller does not watch or list anything".to_owned());
            }
            tokio::time::sleep(TICK).await;
        }
    }

    async fn require_quiet(&mut self, settled: &Snapshot, with_restart: bool) -> Result<(), Stop> {
        for _ in 0..QUIET_ROUNDS {
            let before = self.director.last(Request::is_write);
            for restart in [false, false]
                .into_iter()
                .chain(with_restart.then_some(true))
            {
                self.resync(restart).await?;
            }
            if self.director.last(Request::is_write) == before {
                let differences = self
                    .snapshot(&self.recorder.live().await?)
                    .differences(settled);
                if differences.is_empty() {
                    return Ok(());
                }
                return Err(Stop::Failed(Failure {
                    differences,
                    ..Failure::new("the state changed again after it had settled")
                }));
            }
        }
        fail("the controller writes again at each resync".to_owned())
    }

    /// Makes the controller look at everything again, and gives it a quiet period to do so.
    async fn resync(&mut self, restart: bool) -> Result<(), Stop> {
        let began = Instant::now();
        for replica in &mut self.replicas {
            match restart {
                true => replica.terminate(),
                false => drop(replica.proxy.expire_watches(Match::any().except("leases"))),
            }
        }
        while restart && !self.replicas.iter().all(Replica::is_down) {
            for replica in &mut self.replicas {
                replica.reap();
                if began.elapsed() > self.check.patience {
                    replica.kill();
                }
            }
            tokio::time::sleep(TICK).await;
        }
        self.wait_for_watches().await?;
        self.disturbed = Instant::now();
        let reloading = |request: &Request| request.verb == "watch";
        while self.idle_since(self.director.last(reloading)) < self.check.quiet_period
            && began.elapsed() < self.check.patience
        {
            self.supervise(false).await?;
            tokio::time::sleep(TICK).await;
        }
        Ok(())
    }

    /// The time since a selected request, a change or a disturbance.
    fn idle(&self, selected: fn(&Request) -> bool) -> Duration {
        self.idle_since(self.director.last(selected).max(self.recorder.changed()))
    }

    fn idle_since(&self, last: Option<Instant>) -> Duration {
        last.map_or(self.disturbed, |last| last.max(self.disturbed))
            .elapsed()
    }

    fn snapshot(&self, state: &State) -> Snapshot {
        Snapshot::of(state, &self.check.rewrites)
    }

    fn broken_invariant(&self) -> Option<Failure> {
        self.recorder.replay(|state, change| {
            let mut invariants = self.check.invariants.iter();
            let (name, _) = invariants.find(|(_, holds)| !holds(state, change))?;
            let what = match (change.old.is_null(), change.new.is_null()) {
                (true, _) => format!("creation of {}", describe(change.new)),
                (_, true) => format!("deletion of {}", describe(change.old)),
                _ => format!("change to {}", describe(change.new)),
            };
            Some(Failure::new(format!(
                "the invariant {name:?} is broken by the {what}"
            )))
        })
    }

    fn with_evidence(&self, failure: Failure) -> Failure {
        let output: String = self.replicas.iter().map(Replica::output).collect();
        Failure {
            requests: self
                .director
                .requests(|all| all.iter().map(|it| format!("{it:?}")).collect()),
            output: output.lines().map(str::to_owned).collect(),
            ..failure
        }
    }
}
