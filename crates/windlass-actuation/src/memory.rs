//! What is remembered about an owner between reconciles. Losing it costs dry runs, never a write.

use std::{
    collections::HashMap,
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
};

use serde_json::Value;
use windlass_object::{Meta, ObjectId};

use crate::{FieldChange, children::Inventory, events::History, watches::ChildWatch};

#[derive(Default)]
pub(crate) struct Memory {
    uid: String,
    round: u64,
    comparisons: HashMap<ObjectId, Comparison>,
    /// Each with the round that last used it.
    watches: Vec<(Arc<ChildWatch>, u64)>,
    /// Outlives a `kubectl replace` that drops the owner's annotations.
    pub(crate) inventory: Inventory,
    /// Status edits, and the stored status on which they have no effect.
    pub(crate) futile_status: Option<u64>,
    pub(crate) events: Option<Box<History>>,
}

struct Comparison {
    of: u64,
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

    /// Forgets the children and the watches that the last round did not ask about.
    pub(crate) fn next_round(&mut self) {
        (self.comparisons).retain(|_, comparison| comparison.round == self.round);
        self.watches.retain(|(_, round)| *round == self.round);
        self.round += 1;
    }

    pub(crate) fn hold(&mut self, watch: &Arc<ChildWatch>) {
        self.watches.retain(|(held, _)| !Arc::ptr_eq(held, watch));
        self.watches.push((watch.clone(), self.round));
    }

    /// What applying `form` was found to change in this state of the child.
    pub(crate) fn drift(
        &mut self,
        id: &ObjectId,
        form: &Value,
        live: &Meta,
    ) -> Option<Vec<FieldChange>> {
        let of = pair(form, live);
        let known = self.comparisons.get_mut(id).filter(|it| it.of == of)?;
        known.round = self.round;
        Some(known.drift.clone())
    }

    pub(crate) fn note(&mut self, id: &ObjectId, form: &Value, live: &Meta, drift: &[FieldChange]) {
        let comparison = Comparison {
            of: pair(form, live),
            round: self.round,
            drift: drift.to_vec(),
        };
        self.comparisons.insert(id.clone(), comparison);
    }
}

/// Leaves out the child's status, which changes often, unless the form sets it.
fn pair(form: &Value, live: &Meta) -> u64 {
    let content = live.content_digest().filter(|_| form["status"].is_null());
    let owners: Vec<_> = live.owners().map(|it| (it.uid, it.controller)).collect();
    let pairs = [live.labels(), live.annotations()].map(|it| it.iter().collect::<Vec<_>>());
    let finalizers: Vec<_> = live.finalizers().collect();
    let content = content.ok_or(live.resource_version());
    fingerprint((form, live.uid(), content, owners, pairs, finalizers))
}

/// Valid within one process only.
pub(crate) fn fingerprint(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
