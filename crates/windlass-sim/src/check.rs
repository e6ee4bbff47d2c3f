//! The convergence check: a scenario is run undisturbed, and then under each seed's faults.

mod audit;
mod faults;
mod plan;
mod snapshot;
mod state;
mod trial;

use std::collections::BTreeMap;
use std::fmt::{self, Debug, Display};
use std::ops::Range;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use serde_json::Value;

use self::plan::Plan;
pub use self::state::{Change, State};
use self::trial::{Record, Trial};
use crate::error::{Error, Result};
use crate::{Cluster, Host, seeds};

/// Checks that a controller converges under faults, loses nothing, and then is quiet.
///
/// It runs a scenario undisturbed, and then once for each seed. Every run must reach the same
/// states and keep the invariants, and may delete nothing that is
///
/// - **wanted:** the undisturbed run has it after the user's latest step;
/// - **kept:** [`keeps`](Self::keeps) says so;
/// - **foreign:** the test created it, and gave it no owner.
///
/// ```no_run
/// # use serde_json::{Value, json};
/// # async fn pages(_: windlass_sim::Host) {}
/// # fn test(definition: Value, page: Value) -> Result<(), windlass_sim::Error> {
/// windlass_sim::Check::of(pages)
///     .given(move |cluster| cluster.apply(&definition))
///     .step("create", move |cluster| cluster.apply(&page))
///     .until(|state| !state.get("ConfigMap", "a").is_null())
///     .step("delete", |cluster| cluster.delete("Page", "a"))
///     .until(|state| state.all("ConfigMap").next().is_none())
///     .run(0..100)?;
/// # Ok(())
/// # }
/// ```
#[must_use]
pub struct Check {
    start: Box<dyn Fn(Host) -> BoxFuture<'static, String>>,
    given: Vec<Action>,
    steps: Vec<Step>,
    invariants: Vec<(String, Invariant)>,
    keeps: Predicate,
    may_delete: Predicate,
    rewrites: Vec<Rewrite>,
    replicas: usize,
    patience: Duration,
}

struct Step {
    name: String,
    action: Action,
    until: Goal,
    /// Whether the user may take it before the controller has finished with the step before.
    may_come_early: bool,
}

type Action = Box<dyn Fn(&Cluster) -> Result<()>>;
type Goal = Box<dyn Fn(&State) -> bool>;
type Invariant = Box<dyn Fn(&State, &Change<'_>) -> bool>;
type Predicate = Box<dyn Fn(&Value) -> bool>;
type Rewrite = Box<dyn Fn(&mut Value)>;

/// What a check that passed did.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// The runs under faults.
    pub runs: u64,
    /// The controller's requests in those runs.
    pub requests: usize,
    /// How often each sort of fault was planned.
    pub faults: BTreeMap<&'static str, usize>,
}

impl Check {
    /// A check of the controller that `start` runs. If that returns, it is started again.
    pub fn of<F>(start: impl Fn(Host) -> F + 'static) -> Self
    where
        F: Future<Output: Debug> + Send + 'static,
    {
        Self {
            start: Box::new(move |host| start(host).map(|end| format!("{end:?}")).boxed()),
            given: Vec::new(),
            steps: Vec::new(),
            invariants: Vec::new(),
            keeps: Box::new(|_| false),
            may_delete: Box::new(|_| false),
            rewrites: Vec::new(),
            replicas: 1,
            patience: Duration::from_secs(300),
        }
    }

    /// Adds something that is done to each new cluster, before the controller starts.
    pub fn given<T>(mut self, action: impl Fn(&Cluster) -> Result<T> + 'static) -> Self {
        self.given.push(Box::new(move |it| action(it).map(drop)));
        self
    }

    /// Adds something that a user does. Under faults, it may come before the controller has
    /// finished with the step before.
    pub fn step<T>(mut self, name: &str, action: impl Fn(&Cluster) -> Result<T> + 'static) -> Self {
        self.steps.push(Step {
            name: name.to_owned(),
            action: Box::new(move |cluster| action(cluster).map(drop)),
            until: Box::new(|_| true),
            may_come_early: true,
        });
        self
    }

    /// Keeps the latest step from coming early, as one that edits a child must.
    pub fn once_settled(mut self) -> Self {
        (self.steps.last_mut().into_iter()).for_each(|step| step.may_come_early = false);
        self
    }

    /// Says what the latest step must lead to in the undisturbed run.
    pub fn until(mut self, goal: impl Fn(&State) -> bool + 'static) -> Self {
        if let Some(step) = self.steps.last_mut() {
            step.until = Box::new(goal);
        }
        self
    }

    /// Adds something that must hold of every change, and of the state that it leads to.
    pub fn invariant(
        mut self,
        name: &str,
        holds: impl Fn(&State, &Change<'_>) -> bool + 'static,
    ) -> Self {
        self.invariants.push((name.to_owned(), Box::new(holds)));
        self
    }

    /// Says which objects only the user may delete.
    pub fn keeps(mut self, is_kept: impl Fn(&Value) -> bool + 'static) -> Self {
        self.keeps = Box::new(is_kept);
        self
    }

    /// Says which objects may be deleted even if they are wanted or foreign.
    pub fn may_delete(mut self, is_free: impl Fn(&Value) -> bool + 'static) -> Self {
        self.may_delete = Box::new(is_free);
        self
    }

    /// Leaves the field at a JSON pointer out of comparisons.
    pub fn mask(self, pointer: &str) -> Self {
        let pointer = pointer.to_owned();
        self.rewrite(move |object| snapshot::remove(object, &pointer))
    }

    /// Changes each object before it is compared. Setting one to null leaves it out.
    pub fn rewrite(mut self, rewrite: impl Fn(&mut Value) + 'static) -> Self {
        self.rewrites.push(Box::new(rewrite));
        self
    }

    /// Runs this many copies of the controller, which must then hold an election.
    pub fn replicas(mut self, count: usize) -> Self {
        self.replicas = count.max(1);
        self
    }

    /// How long the controller may take once the faults are over: five minutes by default.
    pub fn patience(mut self, patience: Duration) -> Self {
        self.patience = patience;
        self
    }

    /// Runs the check for these seeds, unless `WINDLASS_SEEDS` names others.
    ///
    /// # Errors
    /// The first failure, with its seed, the fewest of its faults that still cause it, and the last
    /// requests.
    ///
    /// # Panics
    /// Inside a tokio runtime, since each run has one of its own.
    pub fn run(&self, seeds: Range<u64>) -> Result<Report> {
        let seeds = seeds::chosen(seeds).map_err(Error::unclassified)?;
        if self.steps.is_empty() {
            return Err(Error::unclassified("the scenario has no step"));
        }
        let reference = Trial::run(self, &Plan::default(), None)
            .map_err(|it| Error::unclassified(format!("the undisturbed run failed: {it}")))?;
        let mut report = Report::default();
        for seed in seeds {
            let plan = Plan::draw(seed, self, &reference);
            match Trial::run(self, &plan, Some(&reference)) {
                Ok(record) => report.add(&plan, &record),
                Err(failure) => return Err(self.shrink(plan, &reference, failure)),
            }
        }
        Ok(report)
    }

    fn shrink(&self, mut plan: Plan, reference: &Record, mut failure: String) -> Error {
        let mut index = 0;
        while index < plan.faults.len() {
            let mut smaller = plan.clone();
            smaller.faults.remove(index);
            match Trial::run(self, &smaller, Some(reference)) {
                Ok(_) => index += 1,
                Err(still) => (plan, failure) = (smaller, still),
            }
        }
        let (seed, replay) = (plan.seed, seeds::replay(plan.seed));
        Error::unclassified(format!(
            "seed {seed} failed: {failure}\n\nfaults:{plan}\n\n{replay}"
        ))
    }
}

impl Debug for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let steps: Vec<_> = self.steps.iter().map(|step| &step.name).collect();
        write!(f, "Check({steps:?})")
    }
}

impl Report {
    fn add(&mut self, plan: &Plan, record: &Record) {
        self.runs += 1;
        self.requests += record.requests;
        for (_, fault) in &plan.faults {
            *self.faults.entry(fault.sort()).or_default() += 1;
        }
    }
}

impl Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (runs, requests) = (self.runs, self.requests);
        let faults: usize = self.faults.values().sum();
        write!(
            f,
            "{runs} seeds passed, with {faults} faults and {requests} requests"
        )
    }
}
