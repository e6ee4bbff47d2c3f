//! Keeps the owner's inventory and finalizer: ahead of any write, and no longer than they are needed.

use std::collections::BTreeSet;

use serde_json::Value;
use windlass_object::{Meta, ObjectId};
use windlass_ownership::{Provenance, Tie, is_kept, marks};

use crate::{
    Child, Command, Decision, Goal, Hold, Inventory, Live, Place, Question, deletion::has_contents,
    job, observed::Facts, places::Places, situation::Situation, stages::Progress,
};

pub(crate) fn update<'a, O: Live>(
    situation: &Situation<'a, '_, O>,
    progress: &Progress,
    decision: &mut Decision<'a, O>,
) {
    let (desired, observed) = (situation.desired, situation.observed);
    // The reply to a record confirms the owner too.
    let has_questions = decision
        .questions
        .iter()
        .any(|it| !matches!(it, Question::ConfirmOwner));
    if has_questions || desired.is_dry || matches!(desired.goal, Goal::Verbatim | Goal::Finalize) {
        return;
    }
    let mut inventory = observed.inventory.clone();
    if inventory.places.as_slice().is_empty() {
        inventory.unwatched = desired.is_unwatched;
    }
    inventory.places = situation.places.clone();
    decision
        .runs
        .iter()
        .for_each(|run| run.enter(&mut inventory));
    let is_held = situation.claimant.signature().holds(&observed.owner);
    inventory.orphaned |= is_held && situation.hold == Some(Hold::Orphan);
    let mut patch = patch_for(
        situation,
        &inventory,
        is_held || needs_finalizer(situation, &inventory, false),
    );

    let is_done = decision.is_final() && progress.is_complete && desired.goal == Goal::Whole;
    if patch.is_null() && is_done && !observed.owner.is_deleting() {
        let narrow = narrowed(situation, inventory);
        let holds = is_held && needs_finalizer(situation, &narrow, true);
        // Only the server can say that a place is empty, or has nothing left to hold the owner for.
        let is_in_doubt =
            |place: &Place| holds != is_held || !narrow.places.covers(place, &desired.reach);
        let doubtful = situation
            .places
            .iter()
            .filter(|it| is_in_doubt(it) && !observed.rechecked.contains(it));
        decision.questions.extend(
            doubtful
                .filter(|it| !observed.unlisted.contains_key(it))
                .map(Question::Recheck),
        );
        if decision.is_final() {
            patch = patch_for(situation, &narrow, holds);
        }
    }
    if !patch.is_null() {
        decision.questions.clear();
        decision.commands = vec![Command::Record(patch)];
    }
}

fn patch_for<O>(situation: &Situation<'_, '_, O>, inventory: &Inventory, holds: bool) -> Value {
    let (owner, signature) = (&situation.observed.owner, situation.claimant.signature());
    let (mut patch, key, text) = (
        signature.hold(owner, holds),
        signature.inventory_key(),
        inventory.to_text(),
    );
    if owner.annotations().get(key) != text.as_deref() {
        patch["annotations"][key] = text.into();
    }
    for (former, _) in signature.inventories(owner).filter(|(it, _)| *it != key) {
        patch["annotations"][former] = Value::Null;
    }
    patch
}

/// The inventory of just what is wanted, or is still there.
fn narrowed<O: Live>(situation: &Situation<'_, '_, O>, mut inventory: Inventory) -> Inventory {
    let (desired, reach) = (situation.desired, &situation.desired.reach);
    let remaining = remaining(situation, true).map(|live| live.id());
    let used = desired
        .wanted()
        .cloned()
        .chain(remaining)
        .map(|id| Place::of(&id));
    let unlisted = situation.observed.unlisted.keys().cloned();
    let places = used
        .chain(unlisted)
        .filter(|it| situation.places.covers(it, reach) || is_at_other_version(situation, it));
    inventory.places = Places::of(places, reach);
    inventory.unwatched = desired.is_unwatched;
    if !inventory.completed.is_empty() || !inventory.failed.is_empty() {
        let wanted = desired
            .wanted()
            .map(|id| job::token_of(&situation.claimant, &id.into()));
        let wanted: BTreeSet<_> = wanted.collect();
        inventory
            .completed
            .retain(|token, _| wanted.contains(token));
        inventory.failed.retain(|token, _| wanted.contains(token));
    }
    inventory
}

/// A recorded version that is no longer served is listed at another, which then takes its place.
fn is_at_other_version<O: Live>(situation: &Situation<'_, '_, O>, place: &Place) -> bool {
    let is_same_but_version =
        |it: &Place| it.kind.group_kind() == place.kind.group_kind() && it.kind != place.kind;
    !situation.observed.unlisted.contains_key(place)
        && situation.places.as_slice().iter().any(is_same_but_version)
}

/// The owner's objects that are not among the desired children and are not going.
fn remaining<'o, O: Live>(
    situation: &Situation<'_, 'o, O>,
    counts_doubtful: bool,
) -> impl Iterator<Item = &'o O> {
    let is_owners = move |live: &O, facts: &Facts<O>| match situation.provenance(live) {
        Provenance::Ours | Provenance::Borrowed => is_listed(situation, live.meta()),
        Provenance::Unproven => facts.is_authored.unwrap_or(counts_doubtful),
        Provenance::Foreign(_) | Provenance::Unowned => false,
    };
    let others = situation
        .observed
        .objects
        .iter()
        .filter(|(it, _)| !situation.desired.positions.contains_key(it));
    others.filter_map(move |(_, facts)| {
        facts
            .live
            .as_ref()
            .filter(|it| !it.meta().is_deleting() && is_owners(it, facts))
    })
}

fn is_listed<O>(situation: &Situation<'_, '_, O>, object: &Meta) -> bool {
    let label = object.labels().get(marks::OWNER_LABEL);
    situation.claimant.uids().any(|uid| Some(uid) == label)
}

/// It goes by the lists alone. Were a later answer to change it, each run would add the finalizer
/// and then remove it. Doubt is a reason to keep the finalizer, and none to add it.
fn needs_finalizer<O: Live>(
    situation: &Situation<'_, '_, O>,
    inventory: &Inventory,
    counts_doubtful: bool,
) -> bool {
    let (desired, claimant) = (situation.desired, &situation.claimant);
    let needs_it = |id: &ObjectId, child: Option<&Child>, live: Option<&O>| {
        let is_collected =
            claimant.reaches(id.key().namespace()) && !has_contents(id.gvk(), child, live);
        let (is_wanted, live) = (child.is_some(), live.map(O::meta));
        let stays = |it: &Meta| {
            is_kept(it)
                || Tie::of(it) == Some(Tie::Borrowed)
                || (!is_wanted && Tie::of(it) == Some(Tie::Spared))
        };
        live.is_some_and(job::is_held) || !(is_collected || live.is_some_and(stays))
    };
    let child_needs_it = |child: &Child| {
        let live = situation
            .observed
            .objects
            .get(&child.identity)
            .and_then(|it| it.live.as_ref());
        let live = live.filter(|it| is_listed(situation, it.meta()));
        let is_running = child.expires()
            && job::recorded(inventory, claimant, &child.identity, &child.digest).is_none();
        is_running || (!child.is_kept && !child.is_spared && needs_it(&child.id, Some(child), live))
    };
    desired.has_cleanup
        || (situation.hold.is_some() && !inventory.places.as_slice().is_empty())
        || (counts_doubtful && !situation.observed.unlisted.is_empty())
        || desired.children.iter().any(child_needs_it)
        || remaining(situation, counts_doubtful).any(|it| needs_it(&it.id(), None, Some(it)))
}
