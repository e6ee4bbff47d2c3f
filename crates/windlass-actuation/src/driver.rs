//! Observes, lets the plan decide, and carries that out, until nothing is left to do.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;
use windlass_cache::{Delete, Deleted, Object, Propagation};
use windlass_object::{ObjectId, Selector, text::first_few};
use windlass_plan::{
    Action, Answer, Child, Command, Contents, Desired, Draft, Goal, Hold, Live, Observed, Place,
    Question, State, has_applied, plan,
};
use windlass_strategy::GarbageCollection;

use crate::{
    clash, contents, definition,
    error::Error,
    event_history::Severity,
    events,
    finder::{Finder, Seen},
    journal::{self, Journal},
    memory::{Memory, fingerprint},
    owner::ATTEMPTS,
    report::{Plan, Step},
    sender::Sender,
    turn::Turn,
};

/// A child needs at most four writes. The rest are for conflicts.
const MOST_TRIES: usize = ATTEMPTS + 4;

/// How to reach the children.
#[derive(Default)]
pub(crate) struct Access {
    /// What the watches select, or none to read from the server.
    pub(crate) selector: Option<Selector>,
    pub(crate) field_manager: Option<String>,
    pub(crate) follows_status: bool,
}

pub(crate) struct Driven {
    pub(crate) plan: Plan,
    pub(crate) hold: Option<Hold>,
}

pub(crate) async fn drive(turn: &Turn, desired: &Desired, access: Access) -> Result<Driven, Error> {
    let (owner, memory) = (&turn.owner, turn.owner.memory());
    let (object, remembered) = (owner.object(), memory.lock().inventory.clone());
    let mut observed = Observed::new(
        owner.as_owner()?,
        object.meta(),
        &owner.shared.signature,
        remembered,
    )?;
    observed.fights = memory.lock().fights.clone();
    let manager = access
        .field_manager
        .as_deref()
        .unwrap_or(owner.writer.field_manager());
    let mut driver = Driver {
        turn,
        desired,
        memory: memory.clone(),
        observed,
        finder: Finder::new(
            &owner.shared,
            object.key().clone(),
            access.selector,
            access.follows_status,
        ),
        sender: Sender {
            writer: &owner.writer,
            manager,
            is_dry: desired.is_dry,
        },
        journal: Journal::default(),
        contents: Vec::new(),
        unlisted: None,
    };
    let result = driver.settle().await;
    driver.remember(result.as_ref().map_or(&[], |(states, _)| states));
    if !driver.journal.spared.is_empty() {
        events::record(
            owner,
            Severity::Normal,
            "Spared",
            &first_few(&driver.journal.spared, "; "),
        )
        .await;
    }
    let (states, hold) = turn.heed(result)?;
    let plan = driver.journal.into_plan(states);
    match driver.unlisted {
        // A child in that place says the same, and more.
        Some(error) if !plan.has_refusals() => Err(error),
        _ => Ok(Driven { plan, hold }),
    }
}

struct Driver<'a> {
    turn: &'a Turn,
    desired: &'a Desired,
    memory: Arc<Mutex<Memory>>,
    observed: Observed<Seen>,
    finder: Finder<'a>,
    sender: Sender<'a>,
    journal: Journal,
    contents: Vec<(Object, Contents)>,
    /// Why a place could not be listed.
    unlisted: Option<Error>,
}

impl Driver<'_> {
    async fn settle(&mut self) -> Result<(Vec<State<Seen>>, Option<Hold>), Error> {
        // Each child may add a record of its run. More than that means that something undoes them.
        let mut records = 0..MOST_TRIES + 2 * self.desired.children().len();
        loop {
            self.observed.now = self.turn.owner.shared.started.elapsed();
            let decision = plan(self.desired, &self.observed);
            if decision.is_final() {
                return Ok((decision.states, decision.hold));
            }
            if !decision.questions.is_empty() {
                self.answer_all(decision.questions).await?;
                continue;
            }
            for command in decision.commands {
                if matches!(command, Command::Record(_)) && records.next().is_none() {
                    return Err(Error::other(
                        "the owner does not keep its inventory and finalizer",
                    ));
                }
                self.carry_out(command).await?;
            }
        }
    }

    async fn answer_all(&mut self, questions: Vec<Question<'_, Seen>>) -> Result<(), Error> {
        let mut doubts_owner = false;
        for question in questions {
            let (id, answered) = match question {
                Question::ConfirmOwner => {
                    doubts_owner = true;
                    continue;
                }
                Question::List(place) => {
                    let listed = self.finder.list(&place, self.observed.claimant()).await;
                    self.listed(place, listed);
                    continue;
                }
                Question::Recheck(place) => {
                    let listed = self
                        .finder
                        .list_live(&place, self.observed.claimant())
                        .await;
                    self.listed(place, listed.map(|objects| (objects, true)));
                    continue;
                }
                Question::Find(id) => (id.clone(), self.find(&id).await),
                Question::Drift(draft, live) => (live.id(), self.drift(&draft, &live.0).await),
                Question::Creatable(draft) => {
                    (draft.child.id().clone(), self.try_create(&draft).await)
                }
                Question::Authored(live) => (live.id(), self.authorship(&live.0).await),
                Question::Contents(live) => (live.id(), self.contents_of(&live.0).await),
                Question::HasRun(job) => {
                    let has_run =
                        contents::has_job_run(&self.turn.owner.shared.cache, &job.0).await;
                    (job.id(), has_run.map(|it| Some(Answer::HasRun(it))))
                }
                Question::Served(live) => (live.id(), self.await_served(live.0).await),
            };
            self.learn(&id, answered).await?;
        }
        // Last, so that it is as fresh as can be.
        if doubts_owner {
            let live = self
                .turn
                .owner
                .confirm(self.desired.goal == Goal::Finalize)
                .await?;
            self.observed.confirm_owner(live.meta())?;
        }
        Ok(())
    }

    async fn carry_out(&mut self, command: Command<'_, Seen>) -> Result<(), Error> {
        let id = match &command {
            Command::Record(patch) => return self.record(patch.clone()).await,
            Command::Write { draft, .. } => draft.child.id().clone(),
            Command::Relink(relink) => relink.live.id(),
            Command::Delete { live, .. } => live.id(),
        };
        self.observed.doubt_owner();
        let done = match command {
            _ if self.journal.count_try(&id) > MOST_TRIES => Ok(Some(Answer::Contended(
                "something undoes each write to it".into(),
            ))),
            Command::Write {
                draft,
                live,
                reason,
                is_repair,
                undoes,
            } => {
                let is_known = self.memory.lock().knows(draft.child);
                let written = self
                    .write(&draft, live.map(|it| it.0), reason, is_repair)
                    .await;
                if matches!(written, Ok(Some(Answer::Drift(_)))) && (is_known || is_repair) {
                    self.observed
                        .fights
                        .note(draft.child, undoes, self.observed.now);
                }
                written
            }
            Command::Relink(relink) => self.sender.relink(&relink).await.map(|patched| {
                let child = self
                    .desired
                    .child(&id)
                    .filter(|it| self.memory.lock().knows(it));
                if let Some(child) = child.filter(|_| !relink.undoes.is_empty()) {
                    self.observed
                        .fights
                        .note(child, relink.undoes, self.observed.now);
                }
                self.journal
                    .spared
                    .extend(relink.spared.map(|why| format!("{id} stays: {why}")));
                self.observed.find(&id, patched.map(Seen));
                None
            }),
            Command::Delete {
                live,
                propagation,
                action,
                reason,
            } => self.delete(live, propagation, action, reason).await,
            Command::Record(_) => Ok(None),
        };
        self.learn(&id, done).await
    }

    /// Adds a result to what is observed. Only the loss of the right to write ends the run.
    async fn learn(
        &mut self,
        id: &ObjectId,
        result: Result<Option<Answer>, Error>,
    ) -> Result<(), Error> {
        let error = match result {
            Ok(answer) => {
                answer
                    .into_iter()
                    .for_each(|it| self.observed.answer(id, it));
                return Ok(());
            }
            Err(error) if error.request().is_some_and(|it| it.is_fenced()) => return Err(error),
            Err(error) if error.is_conflict() && self.journal.count_try(id) < MOST_TRIES => {
                match self.finder.read_live(id).await {
                    Ok(live) => {
                        self.observed.find(id, live.map(Seen));
                        return Ok(());
                    }
                    Err(error) => error,
                }
            }
            Err(error) => error,
        };
        self.journal.failed(id, error.request());
        let answer = if error.is_conflict() {
            Answer::Contended
        } else {
            Answer::Failed
        };
        self.observed.answer(id, answer(error.to_string()));
        Ok(())
    }

    fn listed(&mut self, place: Place, listed: Result<(Vec<Object>, bool), Error>) {
        match listed {
            Ok((objects, is_live)) => {
                self.observed
                    .list(place, Ok(objects.into_iter().map(Seen).collect()), is_live)
            }
            Err(error) => {
                self.observed.list(place, Err(error.to_string()), true);
                self.unlisted.get_or_insert(error);
            }
        }
    }

    async fn find(&mut self, id: &ObjectId) -> Result<Option<Answer>, Error> {
        let trusts_cache = !self.turn.findings.lock().written.contains(&id.into());
        let live = self.finder.find(id, trusts_cache).await?;
        let pair = self.desired.child(id).zip(live.as_ref());
        let drift = pair.and_then(|(child, live)| self.memory.lock().drift(child, live.meta()));
        self.observed.find(id, live.map(Seen));
        Ok(drift.map(Answer::Drift))
    }

    async fn drift(&self, draft: &Draft<'_, Seen>, live: &Object) -> Result<Option<Answer>, Error> {
        let may_be_untouched = self.desired.goal != Goal::Verbatim
            && !self.memory.lock().saw_edit(draft.child, live.meta());
        let drift = self.sender.drift(draft, live, may_be_untouched).await?;
        self.memory.lock().note(draft.child, live.meta(), &drift);
        Ok(Some(Answer::Drift(drift)))
    }

    async fn try_create(&self, draft: &Draft<'_, Seen>) -> Result<Option<Answer>, Error> {
        self.sender
            .try_create(&draft.form().map_err(Error::other)?)
            .await?;
        Ok(Some(Answer::Creatable))
    }

    async fn authorship(&mut self, live: &Object) -> Result<Option<Answer>, Error> {
        let question = fingerprint((live.meta().uid(), self.sender.manager));
        if let Some(known) = self.memory.lock().excuse(question) {
            return Ok(Some(known));
        }
        let whole = self.finder.read_live(&live.id()).await?;
        let body = whole.as_ref().map(Object::decode).transpose()?;
        let is_authored = body.is_some_and(|it: Value| has_applied(self.sender.manager, &it));
        if !is_authored {
            self.memory
                .lock()
                .note_excuse(question, Answer::Authored(false));
        }
        self.observed.find(&live.id(), whole.map(Seen));
        Ok(Some(Answer::Authored(is_authored)))
    }

    async fn contents_of(&mut self, live: &Object) -> Result<Option<Answer>, Error> {
        if let Some(known) = self.memory.lock().excuse(self.contents_question(live)) {
            return Ok(Some(known));
        }
        let contents = contents::of(&self.turn.owner.shared.cache, live).await?;
        self.contents.push((live.clone(), contents.clone()));
        Ok(Some(Answer::Contents(contents)))
    }

    /// What was spared for its contents is looked into again when the owner changes.
    fn contents_question(&self, live: &Object) -> u64 {
        fingerprint((
            live.meta().uid(),
            self.turn.owner.generation(),
            self.desired.goal == Goal::Finalize,
        ))
    }

    async fn await_served(&mut self, definition: Object) -> Result<Option<Answer>, Error> {
        let version = definition.meta().resource_version().to_owned();
        let served = definition::await_served(&self.turn.owner.shared.cache, definition).await?;
        if served.meta().resource_version() != version {
            self.observed.find(&served.id(), Some(Seen(served)));
        }
        Ok(Some(Answer::Served))
    }

    async fn record(&mut self, patch: Value) -> Result<(), Error> {
        let owner = &self.turn.owner;
        // The patch was made for the version that the plan has seen.
        match owner.patch_once(&owner.object(), patch).await {
            Ok(written) => {
                owner.check(written.meta(), false)?;
                Ok(self.observed.recorded(written.meta())?)
            }
            Err(error)
                if error.is_conflict() || error.request().is_some_and(|it| it.is_not_found()) =>
            {
                Ok(self
                    .observed
                    .confirm_owner(owner.confirm(false).await?.meta())?)
            }
            Err(error) => Err(error),
        }
    }

    async fn write(
        &mut self,
        draft: &Draft<'_, Seen>,
        live: Option<Object>,
        reason: &str,
        is_repair: bool,
    ) -> Result<Option<Answer>, Error> {
        let (child, form) = (draft.child, draft.form().map_err(Error::other)?);
        let action = if live.is_some() {
            Action::Update
        } else {
            Action::Create
        };
        let written = match &live {
            _ if self.desired.is_dry && self.journal.rests_on_pretence(child.id()) => None,
            Some(live) => match self.sender.apply(&form, live).await {
                Err(error) if error.is_invalid() && clash::is_about_immutable_field(&error) => {
                    self.journal.failed(child.id(), error.request());
                    return Ok(Some(Answer::Immutable(error.to_string())));
                }
                result => Some(result?),
            },
            None => match self.sender.create(&form).await {
                // Admission may look for a sibling, such as a Pod's ServiceAccount.
                Err(error) if self.desired.is_dry && error.to_string().contains("not found") => {
                    None
                }
                result => Some(result?),
            },
        };
        let mut step = match live.as_ref().zip(written.as_ref()) {
            Some((before, after)) => {
                journal::update(&self.turn.owner.shared, child, reason, before, after)
            }
            None => Step::new(child.id(), action, reason),
        };
        (step.is_repair, step.object) = (is_repair, written.clone());
        self.journal.wrote(step);
        Ok(Some(self.after_write(child, written, live.is_none())))
    }

    fn after_write(&mut self, child: &Child, written: Option<Object>, is_new: bool) -> Answer {
        let Some(written) = written.filter(|_| !self.desired.is_dry) else {
            self.journal.pretend(child, is_new);
            return Answer::Assumed;
        };
        self.memory.lock().note(child, written.meta(), &[]);
        self.observed.find(child.id(), Some(Seen(written)));
        Answer::Drift(Vec::new())
    }

    /// The version precondition covers the marks and the keep policy, which were judged on it.
    async fn delete(
        &mut self,
        live: Seen,
        propagation: Propagation,
        action: Action,
        reason: &str,
    ) -> Result<Option<Answer>, Error> {
        let (id, policy) = (live.id(), &self.turn.owner.shared.policy);
        let orphans = policy
            .given_strategy(id.gvk())
            .is_some_and(|it| it.garbage_collection() == GarbageCollection::OrphanDependents);
        let delete = Delete::new(id.clone())
            .if_uid(live.meta().uid())
            .if_version(live.meta().resource_version())
            .propagation(if orphans && action == Action::Prune {
                Propagation::Orphan
            } else {
                propagation
            });
        let deleted = if self.desired.is_dry {
            Deleted::Gone
        } else {
            self.sender.writer.delete(delete).await?
        };
        self.journal.wrote(
            match self
                .desired
                .child(&id)
                .filter(|_| action == Action::Recreate)
            {
                Some(child) => journal::recreation(child, reason, &live.0),
                None => Step::new(&id, action, reason),
            },
        );
        match deleted {
            Deleted::Terminating(object) => self.observed.find(&id, Some(Seen(object))),
            _ => self.observed.remove(live),
        }
        Ok(None)
    }

    fn remember(&mut self, states: &[State<Seen>]) {
        self.turn
            .findings
            .lock()
            .written
            .extend(self.journal.touched().filter(|_| !self.desired.is_dry));
        let spared: Vec<_> = (std::mem::take(&mut self.contents).into_iter())
            .filter(|(live, _)| self.desired.child(&live.id()).is_none())
            .filter(|(live, _)| {
                states
                    .iter()
                    .any(|it| it.action == Action::Keep && it.id == live.id())
            })
            .map(|(live, found)| {
                (
                    self.contents_question(&live),
                    Contents {
                        kept: found.kept.or(Some(live.id())),
                        ..found
                    },
                )
            })
            .collect();
        let mut memory = self.memory.lock();
        spared
            .into_iter()
            .for_each(|(question, found)| memory.note_excuse(question, Answer::Contents(found)));
        states
            .iter()
            .filter(|it| it.fight.is_some())
            .for_each(|it| memory.retain(&it.id));
        memory.hold(self.finder.watches());
        if !self.desired.is_dry {
            self.observed.fights.forget_ended(self.observed.now);
            memory.fights = std::mem::take(&mut self.observed.fights);
        }
        if self.desired.goal != Goal::Verbatim {
            memory.inventory = Some(self.observed.inventory().clone());
        }
    }
}
