//! The set of objects that an owner should have.

mod autoscalers;
mod child;
mod clash;
mod converge;
mod definitions;
mod diff;
mod field;
mod ignore;
mod inventory;
mod managed;
mod obstacle;
mod plan;
mod prune;
mod release;
mod run;

use std::fmt;

use serde::Serialize;
use serde_json::Value;
use windlass_object::{ObjectId, Selector};

pub use diff::FieldChange;
pub use ignore::{HeldFields, Ignore, IgnoreError};
pub(crate) use inventory::Inventory;
pub use plan::{Action, Plan, Step};

use crate::{
    Condition, Error, Readiness, Severity, Subject,
    condition::{UPDATE_FAILED, UPDATING},
};
use run::Run;

/// What to do when someone else changes a field that the desired form sets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Drift {
    /// Change it back.
    #[default]
    Repair,
    /// Leave it, and name it in the plan and the `Drifted` condition.
    Report,
    /// Do not look.
    Off,
}

/// Every object that a [`Subject`] should own. Whatever it owned before and is not here is pruned.
#[must_use = "nothing happens until `apply`"]
pub struct Children<'a> {
    subject: &'a Subject,
    desired: Vec<serde_json::Result<Value>>,
    options: Options,
}

type Choice = Box<dyn Fn(&ObjectId) -> bool + Send + Sync>;

#[derive(Default)]
struct Options {
    verbatim: Option<Selector>,
    field_manager: Option<String>,
    drift: Drift,
    ignored: Vec<Ignore>,
    /// Unlike the reconciler's own rules, these come and go without a change of the digest.
    ignored_by_annotation: Vec<Ignore>,
    recreates: Option<Choice>,
    adopts: bool,
    is_partial: bool,
    is_unwatched: bool,
    respects_autoscalers: bool,
    awaits_readiness: bool,
}

impl<'a> Children<'a> {
    pub(crate) fn new(subject: &'a Subject) -> Self {
        Self {
            subject,
            desired: Vec::new(),
            options: Options::default(),
        }
    }

    /// Adds an API type or a `serde_json::Value`. Its namespace defaults to the owner's.
    pub fn with(mut self, child: impl Serialize) -> Self {
        self.desired.push(serde_json::to_value(child));
        self
    }

    /// Adds several children, or an optional one.
    pub fn with_all(self, children: impl IntoIterator<Item: Serialize>) -> Self {
        children.into_iter().fold(self, Self::with)
    }

    /// Says that these are only some of the children, as in an early stage. Nothing is pruned, and
    /// the owner is not `Ready` yet.
    pub fn partial(mut self) -> Self {
        self.options.is_partial = true;
        self
    }

    /// Sets the drift policy. The owner's annotation `windlass.dev/drift-policy` overrides it.
    pub fn drift(mut self, policy: Drift) -> Self {
        self.options.drift = policy;
        self
    }

    /// Leaves a field to others once it is created. The owner's annotation
    /// `windlass.dev/ignore-fields` adds more rules.
    pub fn ignore(mut self, rule: Ignore) -> Self {
        self.options.ignored.push(rule);
        self
    }

    /// Ignores `spec.replicas` of any child that a HorizontalPodAutoscaler scales.
    pub fn respect_autoscalers(mut self) -> Self {
        self.options.respects_autoscalers = true;
        self
    }

    /// Makes the owner `Ready` only when its children are, and wakes it when their status changes.
    pub fn await_readiness(mut self) -> Self {
        self.options.awaits_readiness = true;
        self
    }

    /// Takes over an existing object that has no owner. Another owner's is still refused.
    pub fn adopt(mut self) -> Self {
        self.options.adopts = true;
        self
    }

    /// Deletes and creates again a child that `allows` picks, if an immutable field must change.
    /// A child with the keep policy is never deleted.
    pub fn recreate_if(
        mut self,
        allows: impl Fn(&ObjectId) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.options.recreates = Some(Box::new(allows));
        self
    }

    /// Applies as this field manager instead of the writer's.
    pub fn field_manager(mut self, name: impl Into<String>) -> Self {
        self.options.field_manager = Some(name.into());
        self
    }

    /// Starts no watch: children are read from the server, and their changes wake nobody.
    pub fn unwatched(mut self) -> Self {
        self.options.is_unwatched = true;
        self
    }

    /// Only repairs objects that another program installs and removes, such as Helm. They are
    /// watched by `selector`, and must already name their owner.
    ///
    /// Nothing is injected, recorded or pruned, no condition is set, and every difference is drift.
    pub fn verbatim(mut self, selector: Selector) -> Self {
        self.options.verbatim = Some(selector);
        self.adopt()
    }

    /// What [`apply`](Self::apply) would do, found by dry runs. A refused child is a step, not an
    /// error.
    pub async fn plan(self) -> Result<Plan, Error> {
        let run = Run::new(self.subject, self.options, true)?;
        run.carry_out(self.desired).await
    }

    /// Makes the cluster match, and returns what it did.
    ///
    /// # Errors
    /// A refused child does not stop the others, but nothing is pruned and the result is an error
    /// with the [plan](Error::plan). Two children with one identity stop everything. So does a
    /// second call in one reconcile, which would prune the children of the first.
    pub async fn apply(self) -> Result<Plan, Error> {
        let subject = self.subject;
        let is_managed = self.options.verbatim.is_none();
        let (awaits_readiness, is_partial) =
            (self.options.awaits_readiness, self.options.is_partial);
        if is_managed && std::mem::replace(&mut subject.findings.lock().has_applied, true) {
            let problem = "children are applied once in a reconcile, all in one set";
            return Err(Error::other(problem));
        }
        let result = async {
            let run = Run::new(subject, self.options, false)?;
            run.carry_out(self.desired).await?.into_result()
        };
        let result = result.await;
        if is_managed {
            let readiness = |plan: &Plan| match plan.roll_up(awaits_readiness) {
                Readiness::Ready if is_partial => Readiness::Waiting("More children follow".into()),
                readiness => readiness,
            };
            report(subject, &result, readiness).await;
        }
        result
    }

    /// The live values of ignored fields, for the program that installs [verbatim](Self::verbatim)
    /// children.
    pub async fn held_fields(self) -> Result<HeldFields, Error> {
        let run = Run::new(self.subject, self.options, true)?;
        run.held_fields(self.desired).await
    }
}

async fn report(
    subject: &Subject,
    result: &Result<Plan, Error>,
    readiness: impl Fn(&Plan) -> Readiness,
) {
    let obstacle = match result {
        Err(error) => Some(Condition::not_ready(error.reason(), error.to_string())),
        Ok(plan) => match readiness(plan) {
            Readiness::Ready => None,
            Readiness::Waiting(why) => Some(Condition::not_ready(UPDATING, why)),
            Readiness::Failed(why) => Some(Condition::not_ready(UPDATE_FAILED, why)),
        },
    };
    let plan = result.as_ref().map_or_else(Error::plan, Some);
    {
        let mut findings = subject.findings.lock();
        findings.obstacle = obstacle;
        findings.plan = plan.cloned();
    }
    for step in plan
        .iter()
        .flat_map(|it| it.steps())
        .filter(|it| it.writes())
    {
        tracing::info!(child = %step.id(), action = %step.action(), reason = step.reason());
    }
    for (reason, note) in plan.map(Plan::events).unwrap_or_default() {
        subject.event(Severity::Normal, reason, note).await;
    }
}

/// Shows no content: a child may be a Secret.
impl fmt::Debug for Children<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Children({} of {:?})", self.desired.len(), self.subject)
    }
}
