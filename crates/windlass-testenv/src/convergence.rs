//! The convergence check: a scenario is run undisturbed, and then under faults.

mod director;
mod plan;
mod recorder;
mod replica;
mod report;
mod schedule;
mod snapshot;
mod state;
mod trial;

use std::fmt::{self, Debug};
use std::ops::Deref;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use futures::future::LocalBoxFuture;
use futures::{FutureExt, StreamExt};
use serde_json::Value;

use self::plan::Plan;
use self::replica::Launcher;
use self::report::Failure;
pub use self::report::Report;
use self::schedule::Schedule;
pub use self::state::{Change, State};
use self::trial::{Record, Trial};
use crate::access::Access;
use crate::control_plane::ControlPlane;
use crate::error::{Error, Result};

/// Overrides [`Convergence::schedules`] and [`Convergence::sample`].
const SCHEDULES_VARIABLE: &str = "WINDLASS_SCHEDULES";

/// Checks that a controller converges under faults, and then is quiet.
///
/// It runs a scenario undisturbed, and then once for each schedule of faults. Every run must reach
/// the same states and keep the invariants at every change. After each of the last two steps, the
/// controller is made to look at everything again, and must write nothing but Leases.
///
/// ```no_run
/// # use serde_json::json;
/// # use windlass_testenv::{ControlPlane, Convergence};
/// # async fn test(plane: &ControlPlane) -> Result<(), windlass_testenv::Error> {
/// let site = |namespace: &str| json!({
///     "apiVersion": "example.com/v1", "kind": "Site",
///     "metadata": {"namespace": namespace, "name": "a"},
/// });
/// Convergence::of_program(|run| run.command("./my-operator"))
///     .step("create", move |run| async move { run.apply(&site(run.namespace())).await })
///     .until(|state| state.get("Site", "a")["status"]["ready"] == true)
///     .step("delete", |run| async move { run.delete(&run.path("example.com/v1", "sites/a")).await })
///     .until(|state| state.all("Site").next().is_none())
///     .check(plane)
///     .await?;
/// # Ok(())
/// # }
/// ```
#[must_use]
pub struct Convergence {
    launcher: Launcher,
    steps: Vec<Step>,
    invariants: Vec<(String, Invariant)>,
    rewrites: Vec<Rewrite>,
    schedules: String,
    sample: usize,
    replicas: usize,
    parallel: usize,
    quiet_period: Duration,
    patience: Duration,
}

struct Step {
    name: String,
    action: Action,
    until: Option<Goal>,
    /// Whether a fault may keep the controller from finishing the step before.
    may_come_early: bool,
    is_retried: bool,
}

type Action = Box<dyn Fn(Run) -> LocalBoxFuture<'static, Result<(), String>>>;
type Goal = Box<dyn Fn(&State) -> bool>;
type Invariant = Box<dyn Fn(&State, &Change<'_>) -> bool>;
type Rewrite = Box<dyn Fn(&mut Value)>;

/// One run of a scenario: a namespace of its own, and a way into the cluster.
///
/// It dereferences to an [`Access`], which for a controller goes through the faults.
#[derive(Clone, Debug)]
pub struct Run {
    access: Access,
    namespace: String,
}

impl Run {
    /// The namespace. Put it in the names of objects outside it, to keep runs apart.
    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    /// The path of something in the namespace, such as `path("apps/v1", "deployments/web")`.
    pub fn path(&self, api_version: &str, rest: &str) -> String {
        let version = crate::rest::version_path(api_version);
        format!("{version}/namespaces/{}/{rest}", self.namespace)
    }
}

impl Deref for Run {
    type Target = Access;

    fn deref(&self) -> &Access {
        &self.access
    }
}

impl Convergence {
    /// A check of a program in any language. Make its command with [`Access::command`].
    ///
    /// A crash is SIGKILL. If the program ends by itself, it is started again.
    pub fn of_program(command: impl Fn(&Run) -> Command + 'static) -> Self {
        Self::new(Launcher::Program(Box::new(command)))
    }

    /// A check of a controller in this process, which connects with [`Access::config`].
    ///
    /// It gets a runtime of its own, so that a crash takes every task that it has spawned.
    pub fn of_task<F>(start: impl Fn(Run) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output: Debug> + 'static,
    {
        let start = move |run| start(run).map(|end| format!("{end:?}")).boxed_local();
        Self::new(Launcher::Task(Arc::new(start)))
    }

    fn new(launcher: Launcher) -> Self {
        Self {
            launcher,
            steps: Vec::new(),
            invariants: Vec::new(),
            rewrites: Vec::new(),
            schedules: "all".to_owned(),
            sample: usize::MAX,
            replicas: 1,
            parallel: 1,
            quiet_period: Duration::from_secs(1),
            patience: Duration::from_secs(60),
        }
    }

    /// Adds something that a user does. Under faults, it may come before the controller has
    /// finished with the step before.
    pub fn step<F, T, E>(mut self, name: &str, action: impl Fn(Run) -> F + 'static) -> Self
    where
        F: Future<Output = Result<T, E>> + 'static,
        E: Debug,
    {
        let describe = |outcome: Result<T, E>| outcome.map(drop).map_err(|it| format!("{it:?}"));
        let action = move |run| {
            let acting = action(run);
            async move { describe(acting.await) }.boxed_local()
        };
        self.steps.push(Step {
            name: name.to_owned(),
            action: Box::new(action),
            until: None,
            may_come_early: true,
            is_retried: false,
        });
        self
    }

    /// Keeps the latest step from coming early, as one that edits a child must.
    pub fn once_settled(mut self) -> Self {
        if let Some(step) = self.steps.last_mut() {
            step.may_come_early = false;
        }
        self
    }

    /// Says that the latest step asks for the impossible. The controller may go on retrying, so it
    /// need not stay quiet there.
    pub fn retried_for_ever(mut self) -> Self {
        if let Some(step) = self.steps.last_mut() {
            step.is_retried = true;
        }
        self
    }

    /// Says what the latest step must lead to. Without this, the undisturbed run takes a step to
    /// be over at the first quiet period, which on a busy machine can be too soon.
    pub fn until(mut self, goal: impl Fn(&State) -> bool + 'static) -> Self {
        if let Some(step) = self.steps.last_mut() {
            step.until = Some(Box::new(goal));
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

    /// Leaves a field out of comparisons. In the JSON pointer, `*` stands for any key or index.
    pub fn mask(self, pointer: &str) -> Self {
        let pointer = pointer.to_owned();
        self.rewrite(move |object| snapshot::remove(object, &pointer))
    }

    /// Changes each object before it is compared. Setting one to null leaves it out.
    pub fn rewrite(mut self, rewrite: impl Fn(&mut Value) + 'static) -> Self {
        self.rewrites.push(Box::new(rewrite));
        self
    }

    /// Chooses what to run, in words that spaces separate. `WINDLASS_SCHEDULES` overrides it.
    ///
    /// | Word | Runs |
    /// |---|---|
    /// | `crashes` | A crash before and after each write, with and without the next step in the gap |
    /// | `errors` | For each write a lost reply, 409, 429, 500 and a time-out; failing reads in each step |
    /// | `watches` | In each step late events, cut watches, and events missed behind a 410 |
    /// | `restarts` | An API server restart in each step, and in some mixes. Nothing else may be using the control plane |
    /// | `seeds=0..8` | A random mix for each seed |
    /// | `all` | All these, as far as the control plane allows. The default |
    /// | `crash-after@1.2+,late@2` | That schedule, as a failure printed it |
    pub fn schedules(mut self, words: &str) -> Self {
        words.clone_into(&mut self.schedules);
        self
    }

    /// Runs only a fixed choice of `count` schedules, to fit the time that CI has.
    pub fn sample(mut self, count: usize) -> Self {
        self.sample = count;
        self
    }

    /// Runs this many copies of the controller. A crash takes the one that is writing.
    pub fn replicas(mut self, count: usize) -> Self {
        self.replicas = count.max(1);
        self
    }

    /// Makes this many runs at once. The controller must then keep to [`Run::namespace`].
    pub fn parallel(mut self, runs: usize) -> Self {
        self.parallel = runs.max(1);
        self
    }

    /// How long nothing must happen for the controller to count as quiet: one second by default.
    pub fn quiet_period(mut self, period: Duration) -> Self {
        self.quiet_period = period;
        self
    }

    /// How long the controller may rest in a wrong state, or stay busy in the right one: a minute
    /// by default. It must exceed the controller's backoff and lease duration.
    pub fn patience(mut self, patience: Duration) -> Self {
        self.patience = patience;
        self
    }

    /// Runs the check. Each run deletes what it created.
    ///
    /// # Errors
    /// The first failure, cut down to the fewest faults that still cause it, with the last
    /// requests, the difference in state and a command that replays it.
    pub async fn check(&self, plane: &ControlPlane) -> Result<Report> {
        Box::pin(self.run_schedules(plane)).await
    }

    async fn run_schedules(&self, plane: &ControlPlane) -> Result<Report> {
        if self.steps.is_empty() {
            return Err(Error::new("the scenario has no step"));
        }
        let plan = match std::env::var(SCHEDULES_VARIABLE) {
            Ok(words) => Plan::parse(&words, usize::MAX, plane.is_shared())?,
            Err(_) => Plan::parse(&self.schedules, self.sample, plane.is_shared())?,
        };
        let undisturbed = Schedule::default();
        let reference = Trial::run(self, plane, &undisturbed, None).await?;
        let reference = reference.map_err(|failure| failure.explain(&undisturbed))?;
        let schedules = plan.schedules(&reference.steps)?;

        let mut report = Report::new(&reference, schedules.len());
        let (restarting, others): (Vec<_>, _) = schedules.iter().partition(|it| it.restarts());
        for (batch, at_once) in [(others, self.parallel), (restarting, 1)] {
            let failed = self.run_batch(plane, &reference, batch, at_once, &mut report);
            if let Some((schedule, failure)) = failed.await? {
                return Err(self.shrink(plane, &reference, schedule, failure).await?);
            }
        }
        Ok(report)
    }

    /// After a failure it starts no more runs, but lets those under way clean up.
    async fn run_batch(
        &self,
        plane: &ControlPlane,
        reference: &Record,
        batch: Vec<&Schedule>,
        at_once: usize,
        report: &mut Report,
    ) -> Result<Option<(Schedule, Failure)>> {
        let failed = std::cell::Cell::new(false);
        let runs = batch
            .into_iter()
            .take_while(|_| !failed.get())
            .map(|schedule| {
                Trial::run(self, plane, schedule, Some(reference)).map(move |it| (schedule, it))
            });
        let mut runs = futures::stream::iter(runs).buffer_unordered(at_once);
        let mut first = None;
        while let Some((schedule, outcome)) = runs.next().await {
            match outcome? {
                Ok(record) => report.passed(schedule, &record),
                Err(failure) => {
                    failed.set(true);
                    first.get_or_insert((schedule.clone(), failure));
                }
            }
        }
        Ok(first)
    }

    /// It may end with no fault at all, which shows a field that needs a mask.
    async fn shrink(
        &self,
        plane: &ControlPlane,
        reference: &Record,
        mut schedule: Schedule,
        mut failure: Failure,
    ) -> Result<Error> {
        let mut index = 0;
        while index < schedule.faults.len() {
            let mut smaller = schedule.clone();
            smaller.faults.remove(index);
            match Trial::run(self, plane, &smaller, Some(reference)).await? {
                Ok(_) => index += 1,
                Err(still) => (schedule, failure) = (smaller, still),
            }
        }
        Ok(failure.explain(&schedule))
    }
}

impl Debug for Convergence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let steps: Vec<_> = self.steps.iter().map(|step| &step.name).collect();
        f.debug_struct("Convergence")
            .field("steps", &steps)
            .field("schedules", &self.schedules)
            .finish_non_exhaustive()
    }
}
