//! What is remembered about an owner between reconciles. Losing it costs requests, never a write.

use std::{
    cmp::Reverse,
    collections::HashMap,
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
};

use windlass_object::{Meta, ObjectId};
use windlass_plan::{Answer, Child, FieldChange, Fights, Inventory};

use crate::{event_history::History, watches::ChildWatch};

#[derive(Default)]
pub(crate) struct Memory {
    uid: String,
    round: u64,
    comparisons: HashMap<ObjectId, Comparison>,
    /// Why objects that are not desired stay, by a fingerprint of the question.
    excuses: HashMap<u64, (Answer, u64)>,
    /// Each with the round that last used it.
    watches: Vec<(Arc<ChildWatch>, u64)>,
    /// Outlives a `kubectl replace` that drops the owner's annotations.
    pub(crate) inventory: Option<Inventory>,
    pub(crate) fights: Fights,
    /// Status edits, and a state of the owner in which they change nothing.
    pub(crate) settled_status: Option<u64>,
    pub(crate) has_written_status: bool,
    pub(crate) events: Option<Box<History>>,
    /// The labels and annotations that the server had when it last contradicted the cache.
    pub(crate) contradiction: Option<u64>,
    /// Whether the last try at a deletion found its inputs changed, with their watches up to date.
    pub(crate) had_changed_inputs: bool,
    pub(crate) outdated_runs: u32,
}

struct Comparison {
    desired: u64,
    live: u64,
    content: Option<u64>,
    round: u64,
    drift: Vec<FieldChange>,
}

impl Memory {
    /// Starts afresh for a new object of the same name.
    pub(crate) fn belongs_to(&mut self, uid: &str) {
        if self.uid != uid {
            *self = Self {
                uid: uid.to_owned(),
                round: self.round,
                watches: std::mem::take(&mut self.watches),
                ..Self::default()
            };
        }
    }

    pub(crate) fn end_repeats(&mut self) {
        (self.outdated_runs, self.contradiction) = (0, None);
        self.had_changed_inputs = false;
    }

    /// Forgets the children and the watches that the last round did not ask about.
    pub(crate) fn next_round(&mut self) {
        (self.comparisons).retain(|_, comparison| comparison.round == self.round);
        self.excuses.retain(|_, (_, round)| *round == self.round);
        self.watches.retain(|(_, round)| *round == self.round);
        self.round += 1;
    }

    pub(crate) fn hold(&mut self, watches: impl Iterator<Item = Arc<ChildWatch>>) {
        self.watches
            .extend(watches.map(|watch| (watch, self.round)));
        self.watches
            .sort_by_key(|(watch, round)| (Arc::as_ptr(watch), Reverse(*round)));
        self.watches.dedup_by_key(|(watch, _)| Arc::as_ptr(watch));
    }

    /// What applying `child` was found to change in this state of its object.
    pub(crate) fn drift(&mut self, child: &Child, live: &Meta) -> Option<Vec<FieldChange>> {
        let of = (fingerprint(child.version()), state_of(child, live));
        let known = self
            .comparisons
            .get_mut(child.id())
            .filter(|it| (it.desired, it.live) == of)?;
        known.round = self.round;
        Some(known.drift.clone())
    }

    /// Whether this very form has been compared or written before.
    pub(crate) fn knows(&self, child: &Child) -> bool {
        (self.comparisons.get(child.id()))
            .is_some_and(|it| it.desired == fingerprint(child.version()))
    }

    /// Whether the object's content is seen to have changed since it was last compared.
    pub(crate) fn saw_edit(&self, child: &Child, live: &Meta) -> bool {
        (self.comparisons.get(child.id())).is_some_and(|it| it.content != live.content_digest())
    }

    /// Keeps what is known of a child whose repair is put off.
    pub(crate) fn retain(&mut self, id: &ObjectId) {
        if let Some(comparison) = self.comparisons.get_mut(id) {
            comparison.round = self.round;
        }
    }

    pub(crate) fn note(&mut self, child: &Child, live: &Meta, drift: &[FieldChange]) {
        let comparison = Comparison {
            desired: fingerprint(child.version()),
            live: state_of(child, live),
            content: live.content_digest(),
            round: self.round,
            drift: drift.to_vec(),
        };
        self.comparisons.insert(child.id().clone(), comparison);
    }

    pub(crate) fn excuse(&mut self, question: u64) -> Option<Answer> {
        let (answer, round) = self.excuses.get_mut(&question)?;
        *round = self.round;
        Some(answer.clone())
    }

    /// Only for an answer that spares an object, so that an old one can do no harm.
    pub(crate) fn note_excuse(&mut self, question: u64, answer: Answer) {
        self.excuses.insert(question, (answer, self.round));
    }
}

/// Leaves out the object's status, which changes often, unless the child sets it.
fn state_of(child: &Child, live: &Meta) -> u64 {
    let content = live.content_digest().filter(|_| !child.writes_status());
    let owners: Vec<_> = live.owners().map(|it| (it.uid, it.controller)).collect();
    let pairs = [live.labels(), live.annotations()].map(|it| it.iter().collect::<Vec<_>>());
    let finalizers: Vec<_> = live.finalizers().collect();
    let content = content.ok_or(live.resource_version());
    fingerprint((live.uid(), content, owners, pairs, finalizers))
}

/// Valid within one process only.
pub(crate) fn fingerprint(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
