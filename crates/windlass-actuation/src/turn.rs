//! The state of one reconcile.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use parking_lot::Mutex;
use windlass_cache::Outset;
use windlass_gate::{DeletionPolicy, PausedBy, Verdict};
use windlass_object::ObjectId;
use windlass_plan::{Desired, Hold, Identity};
use windlass_status::{Condition, Status};

use crate::{error::Error, events::Mask, owner::OwnerHandle, report::Plan};

pub(crate) const GUESSED: &str =
    "a view was read before its first list, so it may have seemed empty";

pub(crate) struct Turn {
    pub(crate) owner: OwnerHandle,
    pub(crate) edits: Status,
    pub(crate) findings: Mutex<Findings>,
    pub(crate) outset: Outset,
}

/// What a reconcile has done and found out so far.
#[derive(Default)]
pub(crate) struct Findings {
    pub(crate) verdict: Option<Verdict>,
    /// Whether the owner's namespace is paused, or may be.
    pub(crate) is_namespace_held: bool,
    pub(crate) has_cleanup: bool,
    pub(crate) has_edited_status: bool,
    pub(crate) has_declared: bool,
    pub(crate) has_compared: bool,
    pub(crate) has_applied: bool,
    pub(crate) has_applied_all: bool,
    /// Whether a plan has seen to the children's ties.
    pub(crate) has_planned: bool,
    /// The children of this reconcile's partial sets.
    pub(crate) applied: BTreeMap<Identity, ObjectId>,
    /// What it has written or deleted, which the cache may not show yet.
    pub(crate) written: BTreeSet<Identity>,
    /// The last plan that was applied, and why its children are not ready.
    pub(crate) plan: Option<Plan>,
    pub(crate) obstacle: Option<Condition>,
    /// Whose rights the writes to children have, if not the controller's.
    pub(crate) user: Option<String>,
    pub(crate) warning_mask: Option<Mask>,
    pub(crate) is_outdated: bool,
    pub(crate) next_round: Option<Duration>,
}

impl Findings {
    pub(crate) fn run_again_within(&mut self, delay: Option<Duration>) {
        self.next_round = self.next_round.into_iter().chain(delay).min();
    }
}

impl Turn {
    pub(crate) fn new(owner: OwnerHandle) -> Self {
        let findings = Findings {
            has_cleanup: owner.shared.policy.cleans_up,
            ..Findings::default()
        };
        let outset = Outset::now(&owner.shared.cache);
        Self {
            owner,
            edits: Status::default(),
            findings: Mutex::new(findings),
            outset,
        }
    }

    /// What the gate says, given the pauses of the owner's namespace and of the controller.
    pub(crate) async fn verdict(&self) -> Result<Verdict, Error> {
        let (mut object, shared) = (self.owner.object(), &self.owner.shared);
        let paused = shared.pause_over(object.key().namespace()).await?;
        self.findings.lock().is_namespace_held =
            matches!(paused, Ok(Some(PausedBy::Namespace)) | Err(_));
        let gate = &shared.policy.gate;
        match paused {
            Ok(paused) if gate.reads_body(object.meta()) => {
                if !object.has_body() {
                    object = self
                        .owner
                        .refresh()
                        .await?
                        .ok_or_else(|| self.owner.gone())?;
                }
                let Judged { metadata, status } = object.decode()?;
                Ok(gate.verdict(
                    &serde_json::json!({"metadata": metadata, "status": status}),
                    paused,
                ))
            }
            Ok(paused) => Ok(gate.verdict_by_metadata(object.meta(), paused)),
            Err(error) => Ok(Verdict::Invalid(error)),
        }
    }

    /// What keeps the owner's children. An annotation that makes no sense counts as a pause.
    pub(crate) fn hold(&self) -> Option<Hold> {
        let (object, gate) = (self.owner.object(), &self.owner.shared.policy.gate);
        let is_paused = gate.is_paused(object.meta().annotations().get(gate.pause_annotation()));
        match gate.deletion_policy_of(object.meta()) {
            _ if self.was_orphaned() => Some(Hold::Orphan),
            _ if is_paused != Ok(false) || self.findings.lock().is_namespace_held => {
                Some(Hold::Pause)
            }
            Ok(DeletionPolicy::Delete) => None,
            Ok(_) => Some(Hold::Abandon),
            Err(_) => Some(Hold::Pause),
        }
    }

    pub(crate) fn was_orphaned(&self) -> bool {
        let object = self.owner.object();
        (self.owner.shared.orphaned.get(object.key()))
            .is_some_and(|uid| *uid == object.meta().uid())
    }

    /// Fills in what the owner and this reconcile say of any set of children.
    pub(crate) fn complete(&self, desired: &mut Desired) {
        desired.hold = self.hold();
        desired.has_cleanup =
            self.findings.lock().has_cleanup && !self.owner.object().meta().is_deleting();
        let cache = &self.owner.shared.cache;
        desired.reach = match cache.namespace_selector() {
            // No watch is sure to cover a namespace tomorrow, so the inventory must name each one.
            // An empty reach would mean all, and no namespace has an empty name.
            Some(_) => [String::new()].into(),
            None => cache.namespaces().map(str::to_owned).collect(),
        };
    }

    pub(crate) fn has_inventory(&self) -> bool {
        let object = self.owner.object();
        self.owner
            .shared
            .signature
            .inventories(object.meta())
            .next()
            .is_some()
            || (self.owner.memory().lock().inventory.as_ref())
                .is_some_and(|it| it.places().next().is_some())
    }

    /// An object whose reconciler uses none of this crate for it gets no condition and no timer.
    pub(crate) fn is_actuated(&self) -> bool {
        let findings = self.findings.lock();
        let is_used = findings.has_cleanup || findings.has_declared || findings.has_edited_status;
        drop(findings);
        is_used || self.has_inventory()
    }

    /// Notes a result that shows the reconcile to have read what is no longer so.
    pub(crate) fn heed<T>(&self, result: Result<T, Error>) -> Result<T, Error> {
        result.inspect_err(|error| self.findings.lock().is_outdated |= error.is_outdated())
    }
}

/// All that the gate reads. A spec that cannot be decoded is not in its way.
#[derive(serde::Deserialize)]
struct Judged {
    metadata: serde_json::Value,
    #[serde(default)]
    status: serde_json::Value,
}
