//! The set of objects that an owner should have.

use std::{fmt, time::Duration};

use futures::future::BoxFuture;
use windlass_object::{Meta, ObjectId, Selector};
use windlass_plan::{Drift, Goal, Ignore, Rules, Wish};
use windlass_status::{
    Condition, Readiness,
    reason::{UPDATE_FAILED, UPDATING},
};

use crate::{
    child::Child,
    driver::{Access, drive},
    error::Error,
    event_history::Severity,
    events,
    prepare::{self, Declared},
    report::Plan,
    turn::{GUESSED, Turn},
};

/// How often a set that waits is looked at, if no watch would tell of a change.
const UNWATCHED_POLL: Duration = Duration::from_secs(5);

/// Every object that a [`Subject`](crate::Subject) should own. Whatever it owned before and is not
/// here is pruned.
#[must_use = "nothing happens until `apply`"]
pub struct Children<'a> {
    turn: &'a Turn,
    declared: Declared,
    rules: Rules,
    stage: usize,
    left: Vec<ObjectId>,
    retired: Vec<ObjectId>,
    verbatim: Option<Selector>,
    field_manager: Option<String>,
    is_unwatched: bool,
    awaits_readiness: bool,
}

impl<'a> Children<'a> {
    pub(crate) fn new(turn: &'a Turn) -> Self {
        turn.findings.lock().has_declared = true;
        Self {
            turn,
            declared: Declared::default(),
            rules: Rules::default(),
            stage: 0,
            left: Vec::new(),
            retired: Vec::new(),
            verbatim: None,
            field_manager: None,
            is_unwatched: false,
            awaits_readiness: false,
        }
    }

    /// Adds an API type, a `serde_json::Value` or a [`Child`] to the present stage. Its namespace
    /// defaults to the owner's.
    pub fn with(mut self, child: impl Into<Child>) -> Self {
        self.declared.wishes.push((child.into().0, self.stage));
        self
    }

    /// Adds several children, or an optional one.
    pub fn with_all(self, children: impl IntoIterator<Item: Into<Child>>) -> Self {
        children.into_iter().fold(self, Self::with)
    }

    /// Adds a child that is created if it is missing, and never changed, such as a password. It is
    /// pruned like any other.
    pub fn once(self, child: impl Into<Child>) -> Self {
        self.with(Child(child.into().0.map(|wish| Wish {
            is_fixed: true,
            ..wish
        })))
    }

    /// Begins a stage, which waits until all that is above it is ready. Meanwhile its children and
    /// later ones are left as they are, and nothing is pruned.
    ///
    /// In a set with stages a Job must complete. It runs once, and again when its form changes.
    pub fn then(self, child: impl Into<Child>) -> Self {
        self.then_all([child])
    }

    /// Begins a stage of several children, or of none.
    pub fn then_all(mut self, children: impl IntoIterator<Item: Into<Child>>) -> Self {
        self.stage += 1;
        self.with_all(children)
    }

    /// Says that these are only some of the children. Nothing is pruned, and the owner is not
    /// `Ready` yet. A later set of the same reconcile [leaves](Self::leave) them alone.
    pub fn partial(mut self) -> Self {
        self.declared.is_partial = true;
        self
    }

    /// Counts an object as one of the set, and neither applies nor prunes it.
    pub fn leave(mut self, id: ObjectId) -> Self {
        self.left.push(id);
        self
    }

    /// Never prunes a child that `stays` picks, even one that is [retired](Self::retire). It still
    /// goes with its owner.
    pub fn leave_if(mut self, stays: impl Fn(&Meta) -> bool + Send + Sync + 'static) -> Self {
        self.rules.leaves = Some(Box::new(stays));
        self
    }

    /// Prunes an object once every stage has passed, even if the set is partial. That needs the
    /// same evidence as any deletion, and waits for a Job or Pod that is running.
    pub fn retire(mut self, id: ObjectId) -> Self {
        self.retired.push(id);
        self
    }

    /// Sets the drift policy. The owner's annotation `windlass.dev/drift-policy` overrides it.
    pub fn drift(mut self, policy: Drift) -> Self {
        self.rules.drift = policy;
        self
    }

    /// Says that these forms have been applied before, perhaps by another program. Every difference
    /// is then drift, and so is a missing child, except a Job that has expired.
    pub fn only_repair(mut self) -> Self {
        self.rules.only_repairs = true;
        self
    }

    /// Leaves a field to others once it is created. The owner's annotation
    /// `windlass.dev/ignore-fields` adds more rules.
    pub fn ignore(mut self, rule: Ignore) -> Self {
        self.declared.ignored.push(rule);
        self
    }

    /// Ignores `spec.replicas` of any child that a HorizontalPodAutoscaler scales.
    pub fn respect_autoscalers(mut self) -> Self {
        self.declared.respects_autoscalers = true;
        self
    }

    /// Makes the owner `Ready` only when its children are, and wakes it when their status changes.
    pub fn await_readiness(mut self) -> Self {
        self.awaits_readiness = true;
        self
    }

    /// Takes over an existing object that has no owner, or that an earlier owner of this name left.
    /// Another owner's is still refused.
    pub fn adopt(mut self) -> Self {
        self.rules.adopts = true;
        self
    }

    /// As [`adopt`](Self::adopt), for just the desired and retired objects that `is_ours` vouches for.
    pub fn claim_if(mut self, is_ours: impl Fn(&Meta) -> bool + Send + Sync + 'static) -> Self {
        self.rules.claims = Some(Box::new(is_ours));
        self
    }

    /// Deletes and creates again a child that `allows` picks, if an immutable field must change.
    /// That is never done to one that is kept, nor to a claim, volume, Namespace or definition.
    pub fn recreate_if(
        mut self,
        allows: impl Fn(&ObjectId) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.rules.recreates = Some(Box::new(allows));
        self
    }

    /// Applies as this field manager instead of the writer's.
    pub fn field_manager(mut self, name: impl Into<String>) -> Self {
        self.field_manager = Some(name.into());
        self
    }

    /// Starts no watch: children are read from the server, and their changes wake nobody.
    pub fn unwatched(mut self) -> Self {
        self.is_unwatched = true;
        self
    }

    /// [Only repairs](Self::only_repair) objects that another program installs and removes. They
    /// are watched by `selector`, and must already name their owner.
    ///
    /// Nothing is marked, recorded or pruned, and no condition is set.
    pub fn verbatim(mut self, selector: Selector) -> Self {
        (self.verbatim, self.declared.is_verbatim) = (Some(selector), true);
        self.only_repair()
    }

    /// What [`apply`](Self::apply) would do, found by dry runs. A refused child is a step, not an
    /// error. A child is not tried if it needs a Namespace or definition that is yet to be written.
    pub async fn plan(self) -> Result<Plan, Error> {
        self.run(true).await
    }

    /// Makes the cluster match as far as the stages allow, and returns what it did.
    ///
    /// # Errors
    /// A refused child does not stop the others of its stage, but the result is an error with the
    /// [plan](Error::plan). Nothing is pruned then, unless the child was only someone else's.
    ///
    /// Two children with one identity stop everything. So does a call after one that was not
    /// [partial](Self::partial), an owner that has changed since it was read, a view that was
    /// read before its first list, and a deletion that rests on a view that is behind the server.
    pub async fn apply(self) -> Result<Plan, Error> {
        let (turn, is_partial, is_unwatched) =
            (self.turn, self.declared.is_partial, self.is_unwatched);
        let (is_verbatim, awaits_readiness) = (self.verbatim.is_some(), self.awaits_readiness);
        if !is_verbatim {
            let mut findings = turn.findings.lock();
            if findings.has_applied_all {
                return Err(Error::other(
                    "the whole set of children is applied once in a reconcile, after any partial ones",
                ));
            }
            (findings.has_applied, findings.has_applied_all) = (true, !is_partial);
        }
        let result = self.run(false).await;
        let result = result.and_then(|plan| {
            if plan.has_refusals() {
                Err(Error::children(plan))
            } else {
                Ok(plan)
            }
        });
        let plan = result.as_ref().map_or_else(Error::plan, Some);
        let is_waiting =
            plan.is_some_and(|it| is_unwatched && matches!(it.progress(), Readiness::Waiting(_)));
        turn.findings
            .lock()
            .run_again_within(plan.and_then(Plan::next_round));
        turn.findings
            .lock()
            .run_again_within(is_waiting.then_some(UNWATCHED_POLL));
        if !is_verbatim {
            let obstacle = obstacle(&result, awaits_readiness, is_partial);
            report(turn, plan, obstacle).await;
        }
        result
    }

    fn run(self, is_dry: bool) -> BoxFuture<'a, Result<Plan, Error>> {
        Box::pin(async move {
            let (turn, shared) = (self.turn, &self.turn.owner.shared);
            if !std::mem::replace(&mut turn.findings.lock().has_compared, true) {
                turn.owner.memory().lock().next_round();
            }
            let (is_guess, inputs) = (turn.outset.has_read_unsynced(), turn.outset.reads());
            let has_runs = self
                .declared
                .wishes
                .iter()
                .any(|(wish, _)| wish.as_ref().is_ok_and(|it| it.once_for.is_some()));
            let drift =
                prepare::drift_policy(turn.owner.object().meta())?.unwrap_or(self.rules.drift);
            let is_partial = self.declared.is_partial;
            let mut desired = prepare::desired(&turn.owner, self.declared).await?;
            turn.complete(&mut desired);
            desired.goal = match (&self.verbatim, is_partial) {
                (Some(_), _) => Goal::Verbatim,
                (None, true) => Goal::Partial,
                (None, false) => Goal::Whole,
            };
            (desired.rules, desired.last_stage) = (
                Rules {
                    drift,
                    ..self.rules
                },
                self.stage,
            );
            (desired.is_guess, desired.is_dry, desired.is_unwatched) =
                (is_guess, is_dry, self.is_unwatched);
            desired.has_inputs = !inputs.is_empty();
            self.retired.into_iter().for_each(|id| desired.retire(id));
            {
                let mut findings = turn.findings.lock();
                (self
                    .left
                    .into_iter()
                    .chain(findings.applied.values().cloned()))
                .for_each(|id| desired.leave(id));
                let applied = desired
                    .children()
                    .iter()
                    .filter(|_| desired.goal == Goal::Partial && !is_dry);
                findings
                    .applied
                    .extend(applied.map(|child| (child.id().into(), child.id().clone())));
            }
            let selector = self
                .verbatim
                .map_or_else(|| shared.children_selector(), Ok)?;
            let access = Access {
                selector: Some(selector).filter(|_| !self.is_unwatched),
                field_manager: self.field_manager,
                follows_status: self.awaits_readiness || self.stage > 0 || has_runs,
                inputs,
            };
            let driven = drive(turn, &desired, access).await?;
            turn.findings.lock().has_planned |= !is_dry && desired.goal != Goal::Verbatim;
            match is_guess {
                true => Err(Error::outdated(GUESSED)),
                false => Ok(driven.plan),
            }
        })
    }
}

/// Why the owner is not ready, if it is not.
fn obstacle(
    result: &Result<Plan, Error>,
    awaits_readiness: bool,
    is_partial: bool,
) -> Option<Condition> {
    let readiness = match result {
        Err(error) => return Some(Condition::not_ready(error.reason(), error.to_string())),
        Ok(plan) if awaits_readiness => plan.readiness(),
        Ok(plan) => plan.progress(),
    };
    match readiness {
        Readiness::Waiting(why) => Some(Condition::not_ready(UPDATING, why)),
        Readiness::Failed(why) => Some(Condition::not_ready(UPDATE_FAILED, why)),
        _ => is_partial.then(|| Condition::not_ready(UPDATING, "More children follow")),
    }
}

async fn report(turn: &Turn, plan: Option<&Plan>, obstacle: Option<Condition>) {
    {
        let mut findings = turn.findings.lock();
        findings.obstacle = obstacle;
        // Drift that an earlier set has found is not undone by a later one.
        if findings.plan.as_ref().is_none_or(|it| it.drift().is_none()) {
            findings.plan = plan.cloned();
        }
    }
    for step in plan
        .iter()
        .flat_map(|it| it.steps())
        .filter(|it| it.writes())
    {
        tracing::info!(child = %step.id(), action = %step.action(), reason = step.reason());
    }
    for (reason, note) in plan.map(Plan::events).unwrap_or_default() {
        events::record(&turn.owner, Severity::Normal, reason, &note).await;
    }
}

/// Shows no content: a child may be a Secret.
impl fmt::Debug for Children<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Children({} of {})",
            self.declared.wishes.len(),
            self.turn.owner.object().id()
        )
    }
}
