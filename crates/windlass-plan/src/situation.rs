//! What every part of the plan starts from: the places, listed, and what keeps the children.

use std::{cell::OnceCell, collections::BTreeMap, sync::Arc};

use windlass_object::{GroupKind, Key, Meta, ObjectId};
use windlass_ownership::{Claimant, Provenance, marks};

use crate::{
    Child, Command, Decision, Desired, Goal, Hold, Live, Observed, Place, Question, Relink,
    observed::Facts, places::Places, relink::Change,
};

/// The garbage collector's finalizer, which it drops as soon as it has stripped the references.
const ORPHAN_FINALIZER: &str = "orphan";

/// What the owner may do with an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Right {
    /// Write to it, and delete it.
    Own,
    /// Only write to it.
    Use,
    None,
}

pub(crate) struct Situation<'a, 'o, O> {
    pub(crate) desired: &'a Desired,
    pub(crate) observed: &'o Observed<O>,
    pub(crate) claimant: Arc<Claimant>,
    pub(crate) hold: Option<Hold>,
    /// Those recorded, and those desired that can be read. Any other could never be pruned.
    pub(crate) places: Places,
    /// For each kind, the child that carries the second copy of the places.
    carriers: BTreeMap<&'a GroupKind, &'a Key>,
    copy: OnceCell<Arc<str>>,
}

impl<'a, 'o, O: Live> Situation<'a, 'o, O> {
    /// Gives none while there are questions that come before all else.
    pub(crate) fn survey(
        desired: &'a Desired,
        observed: &'o Observed<O>,
        decision: &mut Decision<'a, O>,
    ) -> Option<Self> {
        let mut situation = Self {
            desired,
            observed,
            claimant: Arc::clone(&observed.claimant),
            hold: desired.hold,
            places: Places::default(),
            carriers: BTreeMap::new(),
            copy: OnceCell::new(),
        };
        if desired.goal == Goal::Verbatim {
            return Some(situation);
        }
        let known: Vec<_> = observed
            .inventory
            .places()
            .chain(situation.recovered_places())
            .collect();
        let asked_for = desired.children.iter().map(|child| Place::of(&child.id));
        let all = Places::of(known.iter().cloned().chain(asked_for), &desired.reach);
        let unseen = all.iter().filter(|place| !observed.listed.contains(place));
        decision.questions.extend(unseen.map(Question::List));
        if decision.is_final() && situation.is_orphaned(decision) {
            situation.hold = Some(Hold::Orphan);
        }
        // The witness of an orphan deletion may be in the place that could not be listed.
        if observed.owner.is_deleting() && observed.unlisted.keys().any(|it| known.contains(it)) {
            situation.hold = situation.hold.or(Some(Hold::Pause));
        }
        let readable = all
            .iter()
            .filter(|place| !observed.unlisted.contains_key(place));
        situation.places = Places::of(known.into_iter().chain(readable), &desired.reach);
        for child in desired.children.iter().filter(|child| !child.has_input) {
            let key = child.id.key();
            let first = situation
                .carriers
                .entry(child.id.gvk().group_kind())
                .or_insert(key);
            *first = key.min(first);
        }
        decision.hold = situation.hold;
        decision.is_final().then_some(situation)
    }

    /// From the children, for an owner that was replaced and has lost its annotations.
    fn recovered_places(&self) -> impl Iterator<Item = Place> {
        let has_lost = !self.observed.is_inventory_stored;
        let copy_of = |live: &O| {
            let places = inventory_copy(live.meta())?;
            (self.provenance(live) == Provenance::Ours).then(|| places.as_slice().to_vec())
        };
        self.objects()
            .take_while(move |_| has_lost)
            .filter_map(move |(live, _)| copy_of(live))
            .flatten()
    }

    fn is_orphaned(&self, decision: &mut Decision<'a, O>) -> bool {
        let owner = &self.observed.owner;
        if !owner.is_deleting() {
            return false;
        }
        if self.observed.inventory.orphaned || owner.finalizers().any(|it| it == ORPHAN_FINALIZER) {
            return true;
        }
        let mut witnesses = self
            .objects()
            .filter(|(live, _)| self.claimant.has_lost_reference(live.meta()));
        witnesses.any(|(live, facts)| match self.right_by_marks(live, facts) {
            Ok(right) => right == Right::Own,
            // What cannot be looked into may be a witness.
            Err(_) if facts.failure.is_some() => true,
            Err(question) => {
                decision.questions.push(question);
                false
            }
        })
    }

    /// Every object that is known to exist.
    pub(crate) fn objects(&self) -> impl Iterator<Item = (&'o O, &'o Facts<O>)> + use<'o, O> {
        (self.observed.objects.values()).filter_map(|facts| Some((facts.live.as_ref()?, facts)))
    }

    pub(crate) fn provenance(&self, live: &O) -> Provenance {
        self.claimant
            .provenance(live.gvk().group_kind(), live.meta())
    }

    /// The right to an object that the reconciler does not name, so that only its marks speak.
    pub(crate) fn right_by_marks(
        &self,
        live: &O,
        facts: &Facts<O>,
    ) -> Result<Right, Question<'a, O>> {
        Ok(match (self.provenance(live), facts.is_authored) {
            (Provenance::Ours, _) | (Provenance::Unproven, Some(true)) => Right::Own,
            (Provenance::Unproven, None) => return Err(Question::Authored(live.clone())),
            (Provenance::Borrowed, _) => Right::Use,
            _ => Right::None,
        })
    }

    /// Whether the reconciler vouches for an object that it names.
    pub(crate) fn is_claimed(&self, live: &O) -> bool {
        (self.desired.rules.claims.as_ref()).is_some_and(|claims| claims(live.meta()))
    }

    /// Why the place of `id` cannot be listed, if it is not recorded either.
    pub(crate) fn why_unrecorded(&self, id: &ObjectId) -> Option<&'o str> {
        let (place, reach) = (Place::of(id), &self.desired.reach);
        let unlisted = &self.observed.unlisted;
        let why = unlisted
            .get(&place)
            .or_else(|| unlisted.get(&place.widest(reach)?))?;
        (!self.places.covers(&place, reach)).then_some(why)
    }

    /// The second copy of the places, if this child is to carry it.
    pub(crate) fn copy_for(&self, child: &Child) -> Option<Arc<str>> {
        let carrier = self.carriers.get(child.id.gvk().group_kind())?;
        let text = || {
            serde_json::to_string(&self.places)
                .unwrap_or_default()
                .into()
        };
        (*carrier == child.id.key()).then(|| self.copy.get_or_init(text).clone())
    }

    /// A copy that names too many places does no harm, and is not worth a write.
    pub(crate) fn has_copy(&self, live: &Meta, wanted: &str) -> bool {
        let covers_all = |copy: Places| {
            self.places
                .as_slice()
                .iter()
                .all(|it| copy.covers(it, &self.desired.reach))
        };
        live.annotations().get(marks::INVENTORY_COPY) == Some(wanted)
            || inventory_copy(live).is_some_and(covers_all)
    }

    /// Gives none in a dry run, where marks do not matter.
    pub(crate) fn relink(&self, live: &O, change: Change) -> Option<Relink<O>> {
        (!self.desired.is_dry).then(|| Relink::new(live, &self.claimant, change))
    }

    /// The write that lets a Job go, if our finalizer holds it.
    pub(crate) fn free_job(&self, live: &O) -> Option<Command<'a, O>> {
        let is_held = crate::job::is_held(live.meta());
        is_held
            .then(|| self.relink(live, Change::FreeJob))?
            .map(Command::Relink)
    }
}

fn inventory_copy(child: &Meta) -> Option<Places> {
    serde_json::from_str(child.annotations().get(marks::INVENTORY_COPY)?).ok()
}
