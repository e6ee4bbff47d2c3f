//! The objects that no stage has looked at: they are pruned, spared, or kept from harm.

use windlass_object::ObjectId;
use windlass_ownership::{Provenance, Tie, is_kept, marks};

use crate::{
    Action, Command, Decision, Goal, Hold, Identity, Live, Question, State,
    decision::Next,
    deletion::{Objection, Purpose, Staying, Target, allow, tie_for},
    job::{self, Run},
    kinds::is_foundation,
    observed::Facts,
    relink::Change,
    situation::{Right, Situation},
    stages::Progress,
};

/// Looking into one takes dozens of lists. In batches, a run that times out has still done something.
const FOUNDATIONS_AT_ONCE: usize = 32;

/// What becomes of an object that needs no question and no write.
enum Fate<O> {
    Stays(Option<State<O>>),
    /// It is being deleted, or the garbage collector will do that.
    Goes(Option<State<O>>),
}

pub(crate) fn sweep<'a, O: Live>(
    situation: &Situation<'a, '_, O>,
    progress: &Progress,
    decision: &mut Decision<'a, O>,
) {
    let (desired, objects) = (situation.desired, &situation.observed.objects);
    let is_unknown = |identity| {
        objects
            .get(identity)
            .is_none_or(|it| !it.is_found && it.failure.is_none())
    };
    let unknown = desired
        .retired
        .iter()
        .filter(|(it, _)| progress.is_complete && is_unknown(*it));
    decision
        .questions
        .extend(unknown.map(|(_, id)| Question::Find(id.clone())));
    for (identity, id) in &desired.retired {
        let unread = objects.get(identity).filter(|it| it.live.is_none());
        let failure = unread.and_then(|it| it.failure.clone());
        decision
            .states
            .extend(failure.map(|why| State::new(id, Action::Refuse, why)));
    }
    let is_seen = |identity| {
        let is_reached = desired
            .positions
            .get(identity)
            .is_some_and(|it| *it < progress.reached);
        is_reached && !(progress.is_complete && desired.retired.contains_key(identity))
    };
    let others = objects.iter().filter(|(identity, _)| !is_seen(*identity));
    let others = others.filter_map(|(identity, facts)| {
        Some(Leftover {
            situation,
            identity,
            facts,
            live: facts.live.as_ref()?,
        })
    });
    let (foundations, rest): (Vec<_>, Vec<_>) = others.partition(|it| is_foundation(it.live.gvk()));

    let mut staying = Staying::default();
    if !foundations.is_empty() {
        let owner = situation.claimant.owner();
        staying.add(&ObjectId::new(owner.gvk().clone(), owner.key().clone()));
        desired
            .wanted()
            .filter(|id| desired.wants(&(*id).into()))
            .for_each(|id| staying.add(id));
    }
    // A Namespace or definition can be judged only when the fate of its contents is known.
    for (group, batch) in [(rest, usize::MAX), (foundations, FOUNDATIONS_AT_ONCE)] {
        if !decision.is_final() {
            return;
        }
        for leftover in group {
            if decision.questions.len() + decision.commands.len() >= batch {
                return;
            }
            match leftover.fate(progress, &staying, &mut decision.runs) {
                Err(next) => decision.add(next),
                Ok(Fate::Goes(state)) => decision.states.extend(state),
                Ok(Fate::Stays(state)) => {
                    staying.add(&leftover.live.id());
                    decision.states.extend(state);
                }
            }
        }
    }
}

struct Leftover<'a, 's, O> {
    situation: &'s Situation<'a, 's, O>,
    identity: &'s Identity,
    facts: &'s Facts<O>,
    live: &'s O,
}

impl<'a, O: Live> Leftover<'a, '_, O> {
    fn fate(
        &self,
        progress: &Progress,
        staying: &Staying,
        runs: &mut Vec<Run>,
    ) -> Result<Fate<O>, Next<'a, O>> {
        let (situation, desired, id) = (self.situation, self.situation.desired, self.live.id());
        if let Some(why) = &self.facts.failure {
            return Ok(Fate::Stays(Some(State::new(
                &id,
                Action::Refuse,
                why.clone(),
            ))));
        }
        self.settle_job(runs)?;
        let is_left =
            (desired.rules.leaves.as_ref()).is_some_and(|leaves| leaves(self.live.meta()));
        let is_retired = !is_left && desired.retired.contains_key(self.identity);
        let is_dropped = desired.goal != Goal::Partial && !desired.wants(self.identity);
        let is_unwanted = is_retired || (is_dropped && !is_left);
        if self.live.meta().is_deleting() {
            let action = if is_retired {
                Action::Wait
            } else {
                Action::Keep
            };
            return Ok(Fate::Goes(
                is_unwanted.then(|| State::new(&id, action, "it is already being deleted")),
            ));
        }
        let is_due = is_unwanted && progress.is_complete;
        let Some(right) = self.right(is_retired, is_due)? else {
            return Ok(Fate::Stays(None));
        };
        let target = Target {
            id: &id,
            facts: self.facts,
            right,
            child: desired.child(&id),
        };
        match (desired.goal, situation.hold) {
            (_, Some(Hold::Orphan)) => return Ok(Fate::Stays(None)),
            (Goal::Finalize, _) if right == Right::None => {}
            (Goal::Finalize, Some(Hold::Abandon)) => {
                self.write(Change::Release, None)?;
                return Ok(Fate::Stays(None));
            }
            (Goal::Finalize, _) if tie_for(situation, &target)? == Tie::Reference => {
                return Ok(Fate::Goes(None));
            }
            _ => {}
        }
        if !is_unwanted {
            return self.protect(&target).map(|()| Fate::Stays(None));
        }
        let purpose = Purpose::Remove {
            is_set_whole: progress.is_complete,
            spares_work: is_retired,
            staying,
        };
        match allow(situation, &target, purpose) {
            Ok(propagation) => {
                let reason = "it is no longer desired";
                let delete = Command::Delete {
                    live: self.live.clone(),
                    propagation,
                    action: Action::Prune,
                    reason,
                };
                Err(Next::Do(situation.free_job(self.live).unwrap_or(delete)))
            }
            Err(Objection::Unknown(question)) => Err(question.into()),
            Err(Objection::ForNow(why)) => {
                self.protect(&target)?;
                let action = if is_retired {
                    Action::Wait
                } else {
                    Action::Keep
                };
                Ok(Fate::Stays(is_due.then(|| State::new(&id, action, why))))
            }
            Err(Objection::Lasting(why)) => {
                match right {
                    Right::Own => self.tie(Tie::Spared, Some(why.clone()))?,
                    Right::Use | Right::None => self.protect(&target)?,
                }
                let reason = format!("it is no longer desired, but {why}");
                Ok(Fate::Stays(
                    is_due.then(|| State::new(&id, Action::Keep, reason)),
                ))
            }
        }
    }

    /// Gives none for an object that is of no concern, or not worth a request now.
    fn right(&self, is_retired: bool, is_due: bool) -> Result<Option<Right>, Question<'a, O>> {
        let (situation, meta) = (self.situation, self.live.meta());
        let is_at_risk = situation.claimant.is_referred_to_by(meta)
            && (is_kept(meta) || situation.hold.is_some());
        match situation.provenance(self.live) {
            Provenance::Foreign(_) => Ok(is_retired.then_some(Right::None)),
            _ if is_retired && situation.is_claimed(self.live) => Ok(Some(Right::Own)),
            Provenance::Unowned => Ok(is_retired.then_some(Right::None)),
            Provenance::Unproven if !is_due && !is_at_risk => Ok(None),
            _ => situation.right_by_marks(self.live, self.facts).map(Some),
        }
    }

    /// Records how a held Job ended, and lets it go once nothing more can be learnt from it.
    fn settle_job(&self, runs: &mut Vec<Run>) -> Result<(), Next<'a, O>> {
        let (situation, meta) = (self.situation, self.live.meta());
        if !job::is_held(meta) {
            return Ok(());
        }
        let ending = job::ending(self.live);
        if let (Some(ending), Some(digest)) = (ending, meta.labels().get(marks::DIGEST))
            && matches!(
                situation.provenance(self.live),
                Provenance::Ours | Provenance::Borrowed
            )
        {
            runs.push(Run::new(&situation.claimant, self.identity, digest, ending));
        }
        let is_over =
            ending.is_some() || meta.is_deleting() || situation.desired.goal == Goal::Finalize;
        let is_anothers = matches!(situation.provenance(self.live), Provenance::Foreign(_));
        let free = situation
            .free_job(self.live)
            .filter(|_| is_over && !is_anothers);
        free.map_or(Ok(()), |command| Err(Next::Do(command)))
    }

    /// Gives a child that stays the tie that it would get if it were applied now.
    fn protect(&self, target: &Target<'_, O>) -> Result<(), Next<'a, O>> {
        match (target.right, Tie::of(self.live.meta())) {
            (Right::None, _) => Ok(()),
            (Right::Own, Some(Tie::Spared)) => self.tie(Tie::Spared, None),
            _ => self.tie(tie_for(self.situation, target)?, None),
        }
    }

    fn tie(&self, tie: Tie, spared: Option<String>) -> Result<(), Next<'a, O>> {
        match self
            .situation
            .claimant
            .has_marked(&self.identity.0, self.live.meta(), tie)
        {
            true => Ok(()),
            false => self.write(Change::Tie(tie), spared),
        }
    }

    fn write(&self, change: Change, spared: Option<String>) -> Result<(), Next<'a, O>> {
        self.situation
            .relink(self.live, change)
            .map_or(Ok(()), |mut relink| {
                relink.spared = spared;
                Err(Next::Do(Command::Relink(relink)))
            })
    }
}
