//! The one function that allows a deletion.

use std::collections::BTreeSet;

use serde_json::Value;
use windlass_object::{GroupKind, Gvk, ObjectId, Propagation};
use windlass_ownership::{Tie, is_kept};

use crate::{
    Child, Contents, Hold, Live, Question, job,
    kinds::{holds_data, is_foundation, is_namespace, is_stateful_set, may_own_claims},
    observed::Facts,
    situation::{Right, Situation},
};

/// An object that is to go, now or with its owner. It need not exist yet.
pub(crate) struct Target<'t, O> {
    pub(crate) id: &'t ObjectId,
    pub(crate) facts: &'t Facts<O>,
    pub(crate) right: Right,
    pub(crate) child: Option<&'t Child>,
}

#[derive(Clone, Copy)]
pub(crate) enum Purpose<'p> {
    /// It gets an owner reference, so that the garbage collector deletes it with its owner.
    Collect,
    /// It makes room for its own new form.
    Replace,
    /// It is not wanted, as far as the set shows.
    Remove {
        is_set_whole: bool,
        spares_work: bool,
        staying: &'p Staying,
    },
}

/// Why a deletion is not allowed.
pub(crate) enum Objection<'a, O> {
    Unknown(Question<'a, O>),
    /// It will pass by itself.
    ForNow(&'static str),
    Lasting(String),
}

use Objection::{ForNow, Lasting, Unknown};

/// The namespaces and kinds of the objects that stay.
#[derive(Default)]
pub(crate) struct Staying {
    namespaces: BTreeSet<String>,
    kinds: BTreeSet<GroupKind>,
}

impl Staying {
    pub(crate) fn add(&mut self, id: &ObjectId) {
        self.namespaces
            .extend(id.key().namespace().map(str::to_owned));
        self.kinds.insert(id.gvk().group_kind().clone());
    }
}

/// Weighs the five kinds of evidence, and says how the object may be deleted.
pub(crate) fn allow<'a, O: Live>(
    situation: &Situation<'a, '_, O>,
    target: &Target<'_, O>,
    purpose: Purpose<'_>,
) -> Result<Propagation, Objection<'a, O>> {
    is_ours(target)?;
    set_is_whole(situation, purpose)?;
    nothing_keeps_it(situation, target, purpose)?;
    let propagation = takes_nothing_with_it(target, purpose)?;
    wish_is_current(situation, target, purpose)?;
    Ok(propagation)
}

/// How a child that stays is to hang on its owner.
pub(crate) fn tie_for<'a, O: Live>(
    situation: &Situation<'a, '_, O>,
    target: &Target<'_, O>,
) -> Result<Tie, Question<'a, O>> {
    if target.right == Right::Use {
        return Ok(Tie::Borrowed);
    }
    // A foreground deletion would collect at once what a clean-up has just made.
    let is_too_late = situation.observed.owner.is_deleting() && !has_reference(situation, target);
    if is_too_late || !situation.claimant.reaches(target.id.key().namespace()) {
        return Ok(Tie::Annotations);
    }
    match allow(situation, target, Purpose::Collect) {
        Ok(_) => Ok(Tie::Reference),
        Err(Unknown(question)) => Err(question),
        Err(ForNow(_) | Lasting(_)) => Ok(Tie::Annotations),
    }
}

fn is_ours<'a, O>(target: &Target<'_, O>) -> Result<(), Objection<'a, O>> {
    match target.right {
        Right::Own => Ok(()),
        Right::Use => Err(Lasting("it is only borrowed by this owner".into())),
        Right::None => Err(Lasting(
            "nothing shows that this controller made it for this owner".into(),
        )),
    }
}

fn set_is_whole<'a, O>(
    situation: &Situation<'a, '_, O>,
    purpose: Purpose<'_>,
) -> Result<(), Objection<'a, O>> {
    match purpose {
        Purpose::Remove { is_set_whole, .. } if !is_set_whole || situation.desired.is_guess => {
            Err(ForNow("the desired set is not whole"))
        }
        _ => Ok(()),
    }
}

fn nothing_keeps_it<'a, O: Live>(
    situation: &Situation<'a, '_, O>,
    target: &Target<'_, O>,
    purpose: Purpose<'_>,
) -> Result<(), Objection<'a, O>> {
    if target.child.is_some_and(|it| it.is_kept) || target.facts.meta().is_some_and(is_kept) {
        return Err(Lasting("it has the keep policy".into()));
    }
    let goes_with_owner =
        matches!(purpose, Purpose::Collect) || situation.observed.owner.is_deleting();
    match situation.hold {
        Some(Hold::Pause) => Err(ForNow("its owner is paused")),
        Some(Hold::Orphan) => Err(ForNow("its owner's deletion orphans it")),
        Some(Hold::Abandon) if goes_with_owner => Err(ForNow("its owner abandons it")),
        Some(Hold::Abandon) | None => Ok(()),
    }
}

fn takes_nothing_with_it<'a, O: Live>(
    target: &Target<'_, O>,
    purpose: Purpose<'_>,
) -> Result<Propagation, Objection<'a, O>> {
    let kind = target.id.gvk();
    if matches!(purpose, Purpose::Collect)
        && has_contents(kind, target.child, target.facts.live.as_ref())
    {
        return Err(ForNow(
            "the garbage collector would not look at what goes with it",
        ));
    }
    let Some(live) = &target.facts.live else {
        return Ok(Propagation::Background);
    };
    let contents = || {
        (target.facts.contents.as_ref()).ok_or_else(|| Unknown(Question::Contents(live.clone())))
    };
    let has_nothing_kept = |contents: &Contents| match &contents.kept {
        Some(kept) => Err(Lasting(format!("{kept} would go with it, and is kept"))),
        None if contents.is_unseen => Err(Lasting("what would go with it cannot be listed".into())),
        None => Ok(Propagation::Background),
    };
    match purpose {
        Purpose::Replace if holds_data(kind) => {
            Err(Lasting("making it again would lose what it holds".into()))
        }
        Purpose::Replace if may_own_claims(kind) && contents()?.owns_claims => {
            Ok(Propagation::Orphan)
        }
        Purpose::Replace
        | Purpose::Remove {
            spares_work: true, ..
        } if job::runs(kind) => {
            match job::is_under_way(live).or(target.facts.has_run) {
                // A Pod of a plain set is meant to run for ever.
                _ if !crate::is_job(kind) && target.child.is_some_and(|it| !it.has_input) => {
                    Ok(Propagation::Background)
                }
                None => Err(Unknown(Question::HasRun(live.clone()))),
                Some(true) => Err(ForNow(
                    "its earlier run has not finished; delete it to stop that",
                )),
                Some(false) => Ok(Propagation::Background),
            }
        }
        Purpose::Remove { staying, .. } if is_foundation(kind) => {
            let shelters = match is_namespace(kind) {
                true => staying.namespaces.contains(target.id.key().name()),
                false => contents()?
                    .defined
                    .as_ref()
                    .is_some_and(|it| staying.kinds.contains(it)),
            };
            if shelters {
                return Err(Lasting("an object that stays would go with it".into()));
            }
            has_nothing_kept(contents()?)
        }
        Purpose::Remove { .. } if may_own_claims(kind) => has_nothing_kept(contents()?),
        _ => Ok(Propagation::Background),
    }
}

/// Whether other objects go with it, of which one may come to be kept at any time.
pub(crate) fn has_contents(kind: &Gvk, child: Option<&Child>, live: Option<&impl Live>) -> bool {
    let deletes_claims = |set: &Value| {
        set["spec"]["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] == "Delete"
    };
    match child {
        _ if !is_stateful_set(kind) => is_foundation(kind),
        Some(child) => deletes_claims(&child.form),
        None => live
            .and_then(|it| it.body().ok())
            .is_some_and(|it| deletes_claims(&it)),
    }
}

fn wish_is_current<'a, O: Live>(
    situation: &Situation<'a, '_, O>,
    target: &Target<'_, O>,
    purpose: Purpose<'_>,
) -> Result<(), Objection<'a, O>> {
    // A new object has nothing to lose, and an old reference is no new risk.
    let risks_nothing = matches!(purpose, Purpose::Collect)
        && (target.facts.live.is_none() || has_reference(situation, target));
    let (desired, observed) = (situation.desired, situation.observed);
    let rests_on_inputs = desired.has_inputs && !matches!(purpose, Purpose::Collect);
    if risks_nothing || desired.is_dry {
        Ok(())
    } else if rests_on_inputs && !observed.are_inputs_confirmed {
        Err(Unknown(Question::ConfirmInputs))
    } else if !observed.is_owner_confirmed {
        Err(Unknown(Question::ConfirmOwner))
    } else {
        Ok(())
    }
}

fn has_reference<O: Live>(situation: &Situation<'_, '_, O>, target: &Target<'_, O>) -> bool {
    (target.facts.meta()).is_some_and(|it| situation.claimant.is_referred_to_by(it))
}
