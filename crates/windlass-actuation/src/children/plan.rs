use std::{
    fmt,
    sync::{Arc, LazyLock},
};

use serde_json::Value;
use windlass_cache::Object;
use windlass_object::ObjectId;
use windlass_strategy::Effect;

use super::FieldChange;
use crate::{Error, Readiness, condition::UPDATE_FAILED, text::first_few};

/// What was done, or would be done, to each child. It prints with Secret values masked.
#[derive(Clone, Debug)]
pub struct Plan(Arc<[Step]>);

/// What happens to one child.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Action {
    /// It is made.
    Create,
    /// It is changed in place.
    Update,
    /// It is deleted and made again.
    Recreate,
    /// It stays as it is.
    Keep,
    /// It differs, and the drift policy only reports that.
    Drifted,
    /// It is being deleted, and is made again once it is gone.
    Wait,
    /// It is no longer desired, and is deleted.
    Prune,
    /// It cannot be brought to its desired form.
    Refuse,
}

/// One child's part of a [`Plan`].
#[derive(Clone)]
pub struct Step {
    id: ObjectId,
    action: Action,
    reason: String,
    changes: Option<Arc<Changes>>,
    pub(super) effect: Option<Effect>,
    pub(super) object: Option<Object>,
    pub(super) is_repair: bool,
    pub(super) is_anothers: bool,
}

/// Most steps are never asked what they change, so that is worked out on demand.
type Changes = LazyLock<Vec<FieldChange>, Box<dyn FnOnce() -> Vec<FieldChange> + Send>>;

impl Step {
    pub(super) fn new(id: &ObjectId, action: Action, reason: impl fmt::Display) -> Self {
        Self {
            id: id.clone(),
            action,
            reason: reason.to_string(),
            changes: None,
            effect: None,
            object: None,
            is_repair: false,
            is_anothers: false,
        }
    }

    pub(super) fn leaving(mut self, object: Object) -> Self {
        self.object = Some(object);
        self
    }

    pub(super) fn changing(
        mut self,
        changes: impl FnOnce() -> Vec<FieldChange> + Send + 'static,
    ) -> Self {
        self.changes = Some(Arc::new(LazyLock::new(Box::new(changes))));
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
        self.effect.as_ref()
    }

    /// A desired child as the step leaves it, with its status.
    pub fn object(&self) -> Option<&Object> {
        self.object.as_ref()
    }

    pub(super) fn writes(&self) -> bool {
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
        match (self.action, &self.object) {
            (Action::Refuse, _) => Readiness::Failed(self.reason.clone()),
            (Action::Wait, _) => Readiness::Waiting(self.reason.clone()),
            (_, Some(object)) if reads_status => match object.decode::<Value>() {
                Ok(object) => Readiness::of(&object),
                Err(error) => Readiness::Failed(format!("{error:#}")),
            },
            (Action::Drifted, None) if reads_status => Readiness::Waiting(self.reason.clone()),
            _ => Readiness::Ready,
        }
    }
}

impl Plan {
    pub(super) fn new(steps: Vec<Step>) -> Self {
        Self(steps.into())
    }

    pub(super) fn into_result(self) -> Result<Self, Error> {
        let is_refused = self.having(Action::Refuse).next().is_some();
        match is_refused {
            true => Err(Error::children(self)),
            false => Ok(self),
        }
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

    pub(super) fn roll_up(&self, reads_status: bool) -> Readiness {
        let (mut waiting, mut failed) = (Vec::new(), Vec::new());
        for step in self.steps() {
            match step.readiness(reads_status) {
                Readiness::Ready => {}
                Readiness::Waiting(why) => waiting.push(format!("{}: {why}", step.id)),
                Readiness::Failed(why) => failed.push(format!("{}: {why}", step.id)),
            }
        }
        match (failed.is_empty(), waiting.is_empty()) {
            (false, _) => Readiness::Failed(first_few(failed, "; ")),
            (true, false) => Readiness::Waiting(first_few(waiting, "; ")),
            (true, true) => Readiness::Ready,
        }
    }

    /// The reason and note of an Event for each sort of write that the owner's spec does not show.
    pub(super) fn events(&self) -> Vec<(&'static str, String)> {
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

    pub(crate) fn drift(&self) -> Option<String> {
        let drifted = self.having(Action::Drifted).map(Step::with_paths);
        Some(first_few(drifted, "; ")).filter(|text| !text.is_empty())
    }

    pub(crate) fn refusals(&self) -> String {
        first_few(self.having(Action::Refuse).map(Step::with_reason), "; ")
    }

    pub(crate) fn failure_reason(&self) -> &'static str {
        match self.0.iter().any(|step| step.is_anothers) {
            true => "ManagementConflict",
            false => UPDATE_FAILED,
        }
    }

    fn having(&self, action: Action) -> impl Iterator<Item = &Step> {
        self.0.iter().filter(move |step| step.action == action)
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}: {}", self.action, self.id, self.reason)?;
        if matches!(self.effect, Some(Effect::Rollout(_))) {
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
