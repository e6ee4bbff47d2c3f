//! The next thing that one desired child needs.

use windlass_ownership::{Provenance, Relation, Tie, marks};
use windlass_status::Readiness;

use crate::{
    Action, Child, Command, Draft, Drift, Goal, Live, Question, State,
    decision::Next,
    deletion::{Objection, Purpose, Target, allow, tie_for},
    draft::Stamp,
    job::{self, Ending, Run},
    kinds::{is_definition, is_job},
    observed::Facts,
    relink::Change,
    situation::{Right, Situation},
};

/// What a fight can be about, besides fields.
const EXISTENCE: &str = "(existence)";
const MARKS: &str = "(marks)";

/// An error is no failure here, only an early answer.
type Step<'a, O, T = State<O>> = Result<T, Next<'a, O>>;

pub(crate) fn next<'a, O: Live>(
    situation: &Situation<'a, '_, O>,
    child: &'a Child,
    runs: &mut Vec<Run>,
) -> Next<'a, O> {
    if let Some(why) = situation.why_unrecorded(&child.id) {
        return Next::Rest(State::new(&child.id, Action::Refuse, why.to_owned()));
    }
    let unseen = Facts::of(None, false);
    let facts = situation
        .observed
        .objects
        .get(&child.identity)
        .unwrap_or(&unseen);
    let one = One {
        situation,
        child,
        facts,
    };
    // For one that has had its run, the list is enough, so that its absence costs no request.
    if !facts.is_found && facts.failure.is_none() && one.recorded_ending().is_none() {
        return Question::Find(child.id.clone()).into();
    }
    one.next(runs).map_or_else(|next| next, Next::Rest)
}

struct One<'a, 's, O> {
    situation: &'s Situation<'a, 's, O>,
    child: &'a Child,
    facts: &'s Facts<O>,
}

impl<'a, O: Live> One<'a, '_, O> {
    fn next(&self, runs: &mut Vec<Run>) -> Step<'a, O> {
        if let Some(why) = &self.facts.failure {
            return Ok(self.bare_state(Action::Refuse, why.clone()));
        }
        if self.facts.is_assumed {
            let readiness = Some(Readiness::of(&self.child.form));
            return Ok(State {
                readiness,
                is_awaited: self.is_awaited(),
                ..self.state(Action::Keep, "it is as desired")
            });
        }
        let recorded = self.recorded_ending();
        let Some(live) = &self.facts.live else {
            return recorded
                .map_or_else(|| self.create(), |ending| Ok(self.run_state(Some(ending))));
        };
        let right = match (self.right(live), recorded) {
            (Ok(right), _) => right,
            (Err(_), Some(ending)) => {
                return Ok(State {
                    live: None,
                    ..self.run_state(Some(ending))
                });
            }
            (Err(why), None) => {
                return Ok(State {
                    is_anothers: true,
                    ..self.bare_state(Action::Refuse, why)
                });
            }
        };
        let is_current = self
            .child
            .was_applied_to(live.meta(), &self.situation.claimant);
        let ending =
            recorded.or_else(|| (is_current && self.runs_once()).then(|| job::ending(live))?);
        // A failure that stays in sight is not recorded, so that deleting the Job tries it again.
        if let Some(ending) = ending
            .filter(|it| recorded.is_none() && (*it == Ending::Completed || self.child.expires()))
        {
            runs.push(Run::new(
                &self.situation.claimant,
                &self.child.identity,
                &self.child.digest,
                ending,
            ));
        }
        if ending.is_some() || live.meta().is_deleting() {
            self.situation
                .free_job(live)
                .map_or(Ok(()), |it| Err(Next::Do(it)))?;
        }
        if live.meta().is_deleting() {
            return Ok(
                match ending.filter(|it| *it == Ending::Completed || self.child.expires()) {
                    Some(_) => self.run_state(ending),
                    None => self.bare_state(Action::Wait, "it is being deleted"),
                },
            );
        }
        let target = self.target(right);
        let draft = self.draft(&target)?;
        self.relink(live, &draft, is_current)?;
        if ending.is_some() || (is_current && self.child.has_input) {
            return Ok(self.run_state(ending));
        }
        self.update(live, &target, draft, is_current)
    }

    /// The right to the object that has the child's name, or why there is none.
    fn right(&self, live: &O) -> Result<Right, String> {
        let takes_over = || self.situation.desired.rules.adopts || self.situation.is_claimed(live);
        if self.is_verbatim() {
            return match self.situation.claimant.owner().relation(live.meta()) {
                Relation::Foreign(other) => Err(format!("it belongs to {other}")),
                Relation::Owned(_) | Relation::Unowned => Ok(Right::Own),
            };
        }
        match self.situation.provenance(live) {
            Provenance::Foreign(why) => Err(why),
            Provenance::Unowned if !takes_over() => {
                Err("it exists with no owner, and adoption is off".into())
            }
            Provenance::Borrowed if !takes_over() => Ok(Right::Use),
            _ => Ok(self.right_to_own_work()),
        }
    }

    fn right_to_own_work(&self) -> Right {
        if self.child.is_spared {
            Right::Use
        } else {
            Right::Own
        }
    }

    fn create(&self) -> Step<'a, O> {
        let rules = &self.situation.desired.rules;
        match rules.drift {
            _ if !rules.only_repairs || self.facts.former.is_some() => {}
            _ if self.child.expires() => {
                return Ok(self.state(Action::Keep, "it is meant to go once it has finished"));
            }
            Drift::Off => return Ok(self.state(Action::Keep, "drift repair is off")),
            Drift::Report => return Ok(self.state(Action::Drifted, "it does not exist")),
            Drift::Repair => {}
        }
        let undoes = vec![EXISTENCE.to_owned()];
        self.yield_in_fight(&undoes, "someone keeps deleting it")?;
        let draft = self.draft(&self.target(self.right_to_own_work()))?;
        // Nothing would collect it if its owner were already gone.
        let is_uncollected = draft
            .stamp
            .as_ref()
            .is_some_and(|it| it.tie != Tie::Reference);
        if is_uncollected
            && !self.situation.observed.is_owner_confirmed
            && !self.situation.desired.is_dry
        {
            return Err(Question::ConfirmOwner.into());
        }
        Err(Next::Do(Command::Write {
            draft,
            live: None,
            reason: "it does not exist",
            is_repair: false,
            undoes,
        }))
    }

    /// Marks come first and apart, so that neither a drift policy nor a refused update holds them up.
    fn relink(&self, live: &O, draft: &Draft<'a, O>, is_current: bool) -> Step<'a, O, ()> {
        let (situation, meta) = (self.situation, live.meta());
        let Some(stamp) = &draft.stamp else {
            return Ok(());
        };
        let is_tied = situation
            .claimant
            .has_marked(&self.child.identity.0, meta, stamp.tie);
        let lacks_digest = is_current && meta.labels().get(marks::DIGEST).is_none();
        let is_rewritten = !is_current && !situation.desired.rules.only_repairs;
        let lacks_copy = !is_rewritten
            && (stamp.inventory_copy.as_ref()).is_some_and(|it| !situation.has_copy(meta, it));
        // An adoption that the server refuses must leave no mark.
        let is_adopted = !is_tied
            && is_rewritten
            && situation.provenance(live) == Provenance::Unowned
            && !situation.is_claimed(live);
        let relink = situation.relink(live, Change::Tie(stamp.tie));
        let Some(mut relink) =
            relink.filter(|_| (!is_tied || lacks_digest || lacks_copy) && !is_adopted)
        else {
            return Ok(());
        };
        let undoes = vec![MARKS.to_owned()];
        if stamp.tie == Tie::Reference || !situation.claimant.is_referred_to_by(meta) {
            // A policy that came after an unchanged object refuses every write to it.
            relink.is_optional = is_tied || situation.desired.rules.only_repairs;
            if relink.is_optional && self.facts.is_unmarkable {
                return Ok(());
            }
            self.yield_in_fight(&undoes, "someone keeps changing its marks")?;
        }
        let is_newly_borrowed = stamp.tie == Tie::Borrowed
            && Tie::of(meta) != Some(Tie::Borrowed)
            && !self.child.is_spared;
        relink.spared = is_newly_borrowed
            .then(|| "an earlier owner left it, so this one uses it and will not delete it".into());
        relink.digest = is_current.then(|| self.child.digest.clone());
        relink.inventory_copy.clone_from(&stamp.inventory_copy);
        relink.undoes = undoes;
        Err(Next::Do(Command::Relink(relink)))
    }

    fn update(
        &self,
        live: &O,
        target: &Target<'_, O>,
        draft: Draft<'a, O>,
        is_current: bool,
    ) -> Step<'a, O> {
        let rules = &self.situation.desired.rules;
        let is_staged_job = is_job(self.child.id.gvk()) && self.situation.desired.last_stage > 0;
        if let Some(refusal) = &self.facts.immutable {
            if !is_staged_job
                && !self.child.has_input
                && !rules
                    .recreates
                    .as_ref()
                    .is_some_and(|it| it(&self.child.id))
            {
                return Ok(self.bare_state(Action::Refuse, refusal.clone()));
            }
            let why = self.replace(live, target, "an immutable field changed")?;
            return Ok(self.bare_state(
                Action::Refuse,
                format!("{refusal}; it is not made again, as {why}"),
            ));
        }
        let has_run_otherwise = || {
            !is_current
                && live.meta().labels().get(marks::DIGEST).is_some()
                && job::ending(live).is_some()
        };
        if self.child.has_input || (is_staged_job && has_run_otherwise()) {
            // One that may not be replaced is applied in place.
            self.replace(live, target, "its input changed")?;
        }
        let is_repair = is_current || (rules.only_repairs && !self.child.has_input);
        let (reason, undoes) = match (is_repair, &self.facts.drift) {
            (false, _) if self.situation.provenance(live) == Provenance::Unowned => {
                ("it is adopted", vec![MARKS.to_owned()])
            }
            (false, _) => ("its desired form changed", vec![MARKS.to_owned()]),
            (true, _) if self.child.is_fixed => return self.rest(live, "it is made once"),
            (true, _) if rules.drift == Drift::Off => {
                return self.rest(live, "drift repair is off");
            }
            (true, None) => return Err(Question::Drift(draft, live.clone()).into()),
            (true, Some(drift)) if drift.is_empty() => return self.rest(live, "it is as desired"),
            (true, Some(_)) if rules.drift == Drift::Report => {
                return Ok(self.drifted("someone changed it"));
            }
            (true, Some(drift)) => (
                "someone changed it",
                drift.iter().map(|it| it.path().to_owned()).collect(),
            ),
        };
        self.yield_in_fight(&undoes, "another writer keeps changing it")?;
        Err(Next::Do(Command::Write {
            draft,
            live: Some(live.clone()),
            reason,
            is_repair,
            undoes,
        }))
    }

    /// Deletes the object so that it is made again, or gives the lasting reason against that.
    fn replace(
        &self,
        live: &O,
        target: &Target<'_, O>,
        reason: &'static str,
    ) -> Step<'a, O, String> {
        match allow(self.situation, target, Purpose::Replace) {
            Err(Objection::Lasting(why)) => Ok(why),
            Err(Objection::ForNow(why)) => Err(Next::Rest(self.bare_state(Action::Wait, why))),
            _ if !self.facts.is_creatable => Err(Question::Creatable(self.draft(target)?).into()),
            Err(Objection::Unknown(question)) => Err(question.into()),
            Ok(propagation) => {
                let delete = Command::Delete {
                    live: live.clone(),
                    propagation,
                    action: Action::Recreate,
                    reason,
                };
                Err(Next::Do(self.situation.free_job(live).unwrap_or(delete)))
            }
        }
    }

    fn rest(&self, live: &O, reason: &'static str) -> Step<'a, O> {
        if is_definition(self.child.id.gvk())
            && !self.facts.is_served
            && !self.situation.desired.is_dry
        {
            return Err(Question::Served(live.clone()).into());
        }
        let observed = self.situation.observed;
        let state = match self.runs_once() {
            true => self.run_state(None),
            false => self.state(Action::Keep, reason),
        };
        Ok(State {
            fight: observed.fights.remainder(self.child, observed.now),
            ..state
        })
    }

    fn yield_in_fight(&self, undoes: &[String], reason: &'static str) -> Step<'a, O, ()> {
        let observed = self.situation.observed;
        let fight = observed.fights.pause(self.child, undoes, observed.now);
        fight.map_or(Ok(()), |_| {
            Err(Next::Rest(State {
                fight,
                ..self.drifted(reason)
            }))
        })
    }

    fn draft(&self, target: &Target<'_, O>) -> Step<'a, O, Draft<'a, O>> {
        let stamp = match self.is_verbatim() {
            true => None,
            false => Some(Stamp {
                claimant: self.situation.claimant.clone(),
                tie: tie_for(self.situation, target)?,
                inventory_copy: self.situation.copy_for(self.child),
                holds_job: self.facts.meta().map_or(self.child.expires(), job::is_held),
            }),
        };
        let base = self
            .facts
            .live
            .clone()
            .or_else(|| self.facts.former.clone());
        Ok(Draft {
            child: self.child,
            base,
            stamp,
        })
    }

    fn target(&self, right: Right) -> Target<'_, O> {
        Target {
            id: &self.child.id,
            facts: self.facts,
            right,
            child: Some(self.child),
        }
    }

    fn is_verbatim(&self) -> bool {
        self.situation.desired.goal == Goal::Verbatim
    }

    fn is_awaited(&self) -> bool {
        self.child.has_input
            || (is_job(self.child.id.gvk()) && self.situation.desired.last_stage > 0)
    }

    fn runs_once(&self) -> bool {
        !self.is_verbatim() && (self.is_awaited() || self.child.expires())
    }

    fn recorded_ending(&self) -> Option<Ending> {
        let (inventory, claimant) = (&self.situation.observed.inventory, &self.situation.claimant);
        self.runs_once().then(|| {
            job::recorded(
                inventory,
                claimant,
                &self.child.identity,
                &self.child.digest,
            )
        })?
    }

    fn run_state(&self, ending: Option<Ending>) -> State<O> {
        let reason = if ending.is_some() {
            "it has had its run"
        } else {
            "it is as desired"
        };
        let readiness = Some(job::readiness(ending, self.facts));
        State {
            readiness,
            is_awaited: self.is_awaited(),
            ..self.state(Action::Keep, reason)
        }
    }

    fn drifted(&self, reason: &'static str) -> State<O> {
        let drift = self.facts.drift.clone().unwrap_or_default();
        State {
            drift,
            is_awaited: self.is_awaited(),
            ..self.state(Action::Drifted, reason)
        }
    }

    fn state(&self, action: Action, reason: &'static str) -> State<O> {
        State::of(self.child, action, reason, self.facts.live.clone())
    }

    fn bare_state(
        &self,
        action: Action,
        reason: impl Into<std::borrow::Cow<'static, str>>,
    ) -> State<O> {
        State {
            is_awaited: self.is_awaited(),
            ..State::new(&self.child.id, action, reason)
        }
    }
}
