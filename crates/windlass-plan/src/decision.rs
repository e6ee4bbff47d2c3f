use std::{borrow::Cow, fmt, time::Duration};

use serde_json::Value;
use windlass_object::{ObjectId, Propagation};
use windlass_status::Readiness;

use crate::{Child, Draft, FieldChange, Hold, Place, Relink, job::Run};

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
    /// It differs, and is not repaired: by the drift policy, or for now, in a fight.
    Drifted,
    /// Its turn has not come: it is being deleted, or an earlier stage is not ready.
    Wait,
    /// It is no longer desired, and is deleted.
    Prune,
    /// It cannot be brought to its desired form.
    Refuse,
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// Something that the plan has to know. The answers go into [`Observed`](crate::Observed).
#[derive(Debug)]
pub enum Question<'a, O> {
    /// Which objects here bear one of the owner's UIDs? A cache may answer.
    List(Place),
    /// The same, and the server must answer.
    Recheck(Place),
    /// What has this name? A cache may give an object, and only the server may say that there is none.
    Find(ObjectId),
    /// Is the owner on the server still the one that the set was made from? If not, the run ends.
    ConfirmOwner,
    /// Are the other objects that the set was made from still so on the server? If not, the run ends.
    ConfirmInputs,
    /// What would applying the draft change in this object?
    Drift(Draft<'a, O>, O),
    /// Would the server create the draft, if its name were free?
    Creatable(Draft<'a, O>),
    /// Did this controller's field manager apply the object's marks?
    Authored(O),
    /// What would go with this object?
    Contents(O),
    /// Has a container of this Job run?
    HasRun(O),
    /// Are the kinds of this definition served? The answer may take a while.
    Served(O),
}

/// A write. Each is for the version that it names, and fails if there is another.
#[derive(Debug)]
pub enum Command<'a, O> {
    /// Merge this into the owner's `metadata`.
    Record(Value),
    /// Create a child, or apply it to the object that is there.
    Write {
        /// What to send.
        draft: Draft<'a, O>,
        /// What is there.
        live: Option<O>,
        /// Why, for people.
        reason: &'static str,
        /// Whether the desired form is as it was, so that this undoes someone's change.
        is_repair: bool,
        /// What to [note](crate::Fights::note) if the child was as desired before.
        undoes: Vec<String>,
    },
    /// Change an object's marks.
    Relink(Relink<O>),
    /// Delete an object.
    Delete {
        /// The object.
        live: O,
        /// What becomes of those that it owns.
        propagation: Propagation,
        /// [`Action::Prune`] or [`Action::Recreate`].
        action: Action,
        /// Why, for people.
        reason: &'static str,
    },
}

/// Where an object stands that needs no write now.
#[derive(Debug)]
#[non_exhaustive]
pub struct State<O> {
    /// The object.
    pub id: ObjectId,
    /// `Keep`, `Drifted`, `Wait` or `Refuse`.
    pub action: Action,
    /// Why, for people.
    pub reason: Cow<'static, str>,
    /// The live object of a desired child.
    pub live: Option<O>,
    /// The fields that have drifted.
    pub drift: Vec<FieldChange>,
    /// Its readiness, where a stage depends on it or the object alone does not tell.
    pub readiness: Option<Readiness>,
    /// Whether the set is unfinished until it is ready.
    pub is_awaited: bool,
    /// Whether it waits only for an earlier stage.
    pub is_unreached: bool,
    /// Whether it is refused as someone else's.
    pub is_anothers: bool,
    /// If another writer fights over it, when to plan again.
    pub fight: Option<Duration>,
}

impl<O> State<O> {
    pub(crate) fn new(id: &ObjectId, action: Action, reason: impl Into<Cow<'static, str>>) -> Self {
        Self {
            id: id.clone(),
            action,
            reason: reason.into(),
            live: None,
            drift: Vec::new(),
            readiness: None,
            is_awaited: false,
            is_unreached: false,
            is_anothers: false,
            fight: None,
        }
    }

    pub(crate) fn of(
        child: &Child,
        action: Action,
        reason: impl Into<Cow<'static, str>>,
        live: Option<O>,
    ) -> Self {
        Self {
            live,
            ..Self::new(&child.id, action, reason)
        }
    }
}

/// What [`plan`](crate::plan) decided.
#[derive(Debug)]
#[non_exhaustive]
pub struct Decision<'a, O> {
    /// To be answered first. While there are any, the commands are not to be carried out.
    pub questions: Vec<Question<'a, O>>,
    /// To be carried out in this order.
    pub commands: Vec<Command<'a, O>>,
    /// The desired children in their order, and then others. It is whole once the decision is final.
    pub states: Vec<State<O>>,
    /// What keeps the children, including an orphan deletion that only they bear witness to.
    pub hold: Option<Hold>,
    /// What has finished and is to be recorded.
    pub(crate) runs: Vec<Run>,
}

/// The next thing for one object. Any of the first two ends the thinking about it.
pub(crate) enum Next<'a, O> {
    Ask(Question<'a, O>),
    Do(Command<'a, O>),
    Rest(State<O>),
}

impl<'a, O> From<Question<'a, O>> for Next<'a, O> {
    fn from(question: Question<'a, O>) -> Self {
        Self::Ask(question)
    }
}

impl<'a, O> Decision<'a, O> {
    /// Whether there is nothing left to ask or to do.
    pub fn is_final(&self) -> bool {
        self.questions.is_empty() && self.commands.is_empty()
    }

    pub(crate) fn add(&mut self, next: Next<'a, O>) {
        match next {
            Next::Ask(question) => self.questions.push(question),
            Next::Do(command) => self.commands.push(command),
            Next::Rest(state) => self.states.push(state),
        }
    }
}

impl<O> Default for Decision<'_, O> {
    fn default() -> Self {
        Self {
            questions: Vec::new(),
            commands: Vec::new(),
            states: Vec::new(),
            hold: None,
            runs: Vec::new(),
        }
    }
}
