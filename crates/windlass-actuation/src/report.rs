use std::{
    fmt,
    sync::{Arc, LazyLock},
    time::Duration,
};

use serde_json::Value;
use windlass_cache::Object;
use windlass_object::{ObjectId, text::first_few};
use windlass_plan::{Action, FieldChange};
use windlass_status::{
    Readiness,
    reason::{DRIFT_DETECTED, FIGHT_DETECTED, MANAGEMENT_CONFLICT, UPDATE_FAILED},
};
use windlass_strategy::Effect;

/// What was done, or would be done, to each child. It prints with Secret values masked.
#[derive(Clone, Debug)]
pub struct Plan(Arc<[Step]>);

/// One child's part of a [`Plan`].
#[derive(Clone)]
pub struct Step {
    id: ObjectId,
    action: Action,
    reason: String,
    changes: OnDemand<Vec<FieldChange>>,
    effect: OnDemand<Option<Effect>>,
    pub(crate) object: Option<Object>,
    pub(crate) error: Option<windlass_cache::Error>,
    /// Where the object alone does not tell.
    pub(crate) readiness: Option<Readiness>,
    pub(crate) is_awaited: bool,
    pub(crate) is_unreached: bool,
    pub(crate) is_repair: bool,
    pub(crate) is_anothers: bool,
    pub(crate) fight: Option<Duration>,
}

/// Most steps are never asked what they change, or what that means.
type OnDemand<T> = Option<Arc<LazyLock<T, Box<dyn FnOnce() -> T + Send>>>>;

impl Step {
    pub(crate) fn new(id: &ObjectId, action: Action, reason: impl Into<String>) -> Self {
        Self {
            id: id.clone(),
            action,
            reason: reason.into(),
            changes: None,
            effect: None,
            object: None,
            error: None,
            readiness: None,
            is_awaited: false,
            is_unreached: false,
            is_repair: false,
            is_anothers: false,
            fight: None,
        }
    }

    pub(crate) fn changing(
        mut self,
        changes: impl FnOnce() -> Vec<FieldChange> + Send + 'static,
    ) -> Self {
        self.changes = Some(Arc::new(LazyLock::new(Box::new(changes))));
        self
    }

    pub(crate) fn meaning(
        mut self,
        effect: impl FnOnce() -> Option<Effect> + Send + 'static,
    ) -> Self {
        self.effect = Some(Arc::new(LazyLock::new(Box::new(effect))));
        self
    }

    /// The child.
    pub fn id(&self) -> &ObjectId {
        &self.id
    }

    /// What happens to it.
    pub fn action(&self) -> Action {
        self.action
    }

    /// Why, in words for people.
    pub fn reason(&self) -> &str {
        &self.reason
    }

    /// The fields that an update changes, or that have drifted.
    pub fn changes(&self) -> &[FieldChange] {
        self.changes
            .as_ref()
            .map_or(&[], |changes| changes.as_slice())
    }

    /// What an update means, if the kind has a strategy.
    pub fn effect(&self) -> Option<&Effect> {
        self.effect.as_deref().and_then(|effect| effect.as_ref())
    }

    /// The request that failed, for a child that is refused.
    pub fn error(&self) -> Option<&windlass_cache::Error> {
        self.error.as_ref()
    }

    /// Whether a child is refused only because a request failed in a way that may pass.
    pub fn is_transient(&self) -> bool {
        self.error()
            .is_some_and(windlass_cache::Error::is_transient)
    }

    /// A desired child as the step leaves it, with its status.
    pub fn object(&self) -> Option<&Object> {
        self.object.as_ref()
    }

    pub(crate) fn writes(&self) -> bool {
        use Action::{Create, Prune, Recreate, Update};
        matches!(self.action, Create | Update | Recreate | Prune)
    }

    fn with_paths(&self) -> String {
        match first_few(self.changes().iter().map(FieldChange::path), ", ").as_str() {
            "" => self.id.to_string(),
            paths => format!("{} ({paths})", self.id),
        }
    }

    /// A cache error names the child already.
    fn with_reason(&self) -> String {
        match self.reason.contains(&self.id.to_string()) {
            true => self.reason.clone(),
            false => format!("{}: {}", self.id, self.reason),
        }
    }

    fn readiness(&self, reads_status: bool) -> Readiness {
        if let Some(known) = self
            .readiness
            .as_ref()
            .filter(|_| reads_status || self.is_awaited)
        {
            return known.clone();
        }
        match (self.action, &self.object) {
            (Action::Refuse, _) => Readiness::Failed(self.reason.clone()),
            (Action::Wait, _) => Readiness::Waiting(self.reason.clone()),
            (_, Some(object)) if reads_status => match object.decode::<Value>() {
                Ok(object) => Readiness::of(&object),
                Err(error) => Readiness::Failed(format!("{error:#}")),
            },
            (Action::Drifted, None) if reads_status || self.fight.is_some() => {
                Readiness::Waiting(self.reason.clone())
            }
            _ => Readiness::Ready,
        }
    }
}

impl Plan {
    pub(crate) fn new(steps: Vec<Step>) -> Self {
        Self(steps.into())
    }

    pub(crate) fn has_refusals(&self) -> bool {
        self.having(Action::Refuse).next().is_some()
    }

    /// The steps, in the order in which they are taken.
    pub fn steps(&self) -> &[Step] {
        &self.0
    }

    /// Whether any step creates, updates or deletes.
    pub fn changes_anything(&self) -> bool {
        self.0.iter().any(Step::writes)
    }

    /// One line on the first few writes. It names fields but no values, so it suits an Event.
    pub fn summary(&self) -> String {
        let writes = self.0.iter().filter(|step| step.writes());
        first_few(
            writes.map(|step| format!("{} {}", step.action, step.with_paths())),
            "; ",
        )
    }

    /// The readiness of all children together. A failure outranks a wait.
    pub fn readiness(&self) -> Readiness {
        self.roll_up(true)
    }

    /// Whether every child has had its turn: each stage has passed, each Job in a stage has
    /// completed, and what was retired is gone. Unlike [`readiness`](Self::readiness), it does not
    /// wait for the workloads of the last stage.
    pub fn progress(&self) -> Readiness {
        self.roll_up(false)
    }

    fn roll_up(&self, reads_status: bool) -> Readiness {
        let (mut waiting, mut failed) = (Vec::new(), Vec::new());
        // What waits for an earlier stage would only hide what that stage waits for.
        for step in self.steps().iter().filter(|it| !it.is_unreached) {
            match step.readiness(reads_status) {
                Readiness::Waiting(why) => waiting.push(format!("{}: {why}", step.id)),
                Readiness::Failed(why) => failed.push(format!("{}: {why}", step.id)),
                _ => {}
            }
        }
        match (failed.is_empty(), waiting.is_empty()) {
            (false, _) => Readiness::Failed(first_few(failed, "; ")),
            (true, false) => Readiness::Waiting(first_few(waiting, "; ")),
            (true, true) => Readiness::Ready,
        }
    }

    /// The reason and note of an Event for each sort of write that the owner's spec does not show.
    pub(crate) fn events(&self) -> Vec<(&'static str, String)> {
        let reason_of = |step: &Step| match step.action {
            Action::Update if step.is_repair => "DriftRepaired",
            Action::Recreate => "Recreated",
            Action::Prune => "Pruned",
            _ => "",
        };
        let event = |reason| {
            let steps = self.0.iter().filter(|step| reason_of(step) == reason);
            let note = first_few(steps.map(Step::with_paths), "; ");
            (!note.is_empty()).then_some((reason, note))
        };
        let reasons = ["DriftRepaired", "Recreated", "Pruned"];
        reasons.into_iter().filter_map(event).collect()
    }

    /// The reason and message of the condition `Drifted`, if it holds. It names no values.
    pub fn drift(&self) -> Option<(&'static str, String)> {
        let fought = self.0.iter().filter(|step| step.fight.is_some());
        let drifted = self.having(Action::Drifted).map(Step::with_paths);
        match first_few(fought.map(|step| step.id()), "; ") {
            fought if fought.is_empty() => {
                Some((DRIFT_DETECTED, first_few(drifted, "; "))).filter(|it| !it.1.is_empty())
            }
            fought => Some((
                FIGHT_DETECTED,
                format!("Another writer keeps changing {fought}, so repairs are slowed"),
            )),
        }
    }

    /// When a repair that was put off is due.
    pub(crate) fn next_round(&self) -> Option<Duration> {
        self.0.iter().filter_map(|step| step.fight).min()
    }

    pub(crate) fn refusals(&self) -> String {
        first_few(self.having(Action::Refuse).map(Step::with_reason), "; ")
    }

    pub(crate) fn failure_reason(&self) -> &'static str {
        match self.0.iter().any(|step| step.is_anothers) {
            true => MANAGEMENT_CONFLICT,
            false => UPDATE_FAILED,
        }
    }

    fn having(&self, action: Action) -> impl Iterator<Item = &Step> {
        self.0.iter().filter(move |step| step.action == action)
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}: {}", self.action, self.id, self.reason)?;
        if matches!(self.effect(), Some(Effect::Rollout(_))) {
            f.write_str(", and its Pods are replaced")?;
        }
        (self.changes().iter()).try_for_each(|change| write!(f, "\n  {change}"))
    }
}

impl fmt::Debug for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Step({self})")
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|step| writeln!(f, "{step}"))
    }
}
