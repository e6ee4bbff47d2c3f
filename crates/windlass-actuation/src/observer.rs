//! Answers the plan's questions, from memory and the cache where it can.

use std::collections::BTreeSet;

use parking_lot::Mutex;
use serde_json::Value;
use windlass_cache::{Freshness, Object, Reads};
use windlass_object::ObjectId;
use windlass_plan::{
    Action, Answer, Contents, Desired, Draft, Goal, Live, Observed, Place, Question, State,
    has_applied,
};

use crate::{
    contents, definition,
    error::Error,
    finder::{Finder, Seen},
    memory::{Memory, fingerprint},
    sender::Sender,
    turn::Turn,
};

/// What became of a request about one object: anything more to note, or the failure.
pub(crate) type Report = (ObjectId, Result<Option<Answer>, Error>);

pub(crate) struct Observer<'a> {
    pub(crate) turn: &'a Turn,
    pub(crate) desired: &'a Desired,
    pub(crate) memory: &'a Mutex<Memory>,
    pub(crate) sender: &'a Sender<'a>,
    pub(crate) finder: Finder<'a>,
    pub(crate) inputs: Reads,
    pub(crate) contents: Vec<(Object, Contents)>,
    pub(crate) claims: contents::Claims,
    /// Why places could not be listed.
    pub(crate) unlisted: Vec<Error>,
}

impl Observer<'_> {
    /// It fails only if the owner or the inputs cannot be confirmed.
    pub(crate) async fn answer(
        &mut self,
        question: Question<'_, Seen>,
        observed: &mut Observed<Seen>,
    ) -> Result<Option<Report>, Error> {
        let owner = &self.turn.owner;
        match question {
            Question::ConfirmOwner => {
                let live = owner.confirm(self.desired.goal == Goal::Finalize).await?;
                observed.confirm_owner(live.meta())?;
            }
            Question::ConfirmInputs => {
                self.confirm_inputs().await?;
                observed.confirm_inputs();
            }
            Question::List(place) => {
                let listed = self.finder.list(&place, observed.claimant()).await;
                self.listed(observed, place, listed);
            }
            Question::Recheck(place) => {
                let listed = self.finder.list_live(&place, observed.claimant()).await;
                self.listed(observed, place, listed.map(|objects| (objects, true)));
            }
            question => return Ok(self.ask_about_object(question, observed).await),
        }
        Ok(None)
    }

    /// A view that changes all the time would never be confirmed. So a change is let pass in the
    /// repeat, which has read all that the server had at the first try.
    async fn confirm_inputs(&self) -> Result<(), Error> {
        let freshness = self.inputs.freshness().await;
        let is_repeat = std::mem::replace(
            &mut self.memory.lock().had_changed_inputs,
            freshness == Freshness::Changed,
        );
        match freshness {
            Freshness::Current => Ok(()),
            Freshness::Changed if is_repeat => Ok(()),
            _ => Err(Error::outdated(
                "objects that the reconcile read have changed since",
            )),
        }
    }

    async fn ask_about_object(
        &mut self,
        question: Question<'_, Seen>,
        observed: &mut Observed<Seen>,
    ) -> Option<Report> {
        Some(match question {
            Question::Find(id) => (id.clone(), self.find(observed, &id).await),
            Question::Drift(draft, live) => (live.id(), self.drift(&draft, &live.0).await),
            Question::Creatable(draft) => (draft.child.id().clone(), self.try_create(&draft).await),
            Question::Authored(live) => (live.id(), self.authorship(observed, &live.0).await),
            Question::Contents(live) => (live.id(), self.contents_of(&live.0).await),
            Question::HasRun(job) => {
                let has_run = contents::has_job_run(&self.turn.owner.shared.cache, &job.0).await;
                (job.id(), has_run.map(|it| Some(Answer::HasRun(it))))
            }
            Question::Served(live) => (live.id(), self.await_served(observed, live.0).await),
            Question::ConfirmOwner
            | Question::ConfirmInputs
            | Question::List(_)
            | Question::Recheck(_) => return None,
        })
    }

    /// Keeps the watches running, and the answers that spared an object, so that rest costs no request.
    pub(crate) fn remember(&self, states: &[State<Seen>]) {
        let mut memory = self.memory.lock();
        memory.hold(self.finder.watches());
        let stays = states
            .iter()
            .filter(|it| !self.contents.is_empty() && it.action == Action::Keep);
        let staying: BTreeSet<_> = stays.map(|it| &it.id).collect();
        for (live, found) in &self.contents {
            let id = live.id();
            if self.desired.child(&id).is_none() && staying.contains(&id) {
                let found = Contents {
                    kept: found.kept.clone().or(Some(id)),
                    ..found.clone()
                };
                memory.note_excuse(self.contents_question(live), Answer::Contents(found));
            }
        }
    }

    fn listed(
        &mut self,
        observed: &mut Observed<Seen>,
        place: Place,
        listed: Result<(Vec<Object>, bool), Error>,
    ) {
        match listed {
            Ok((objects, is_live)) => {
                observed.list(place, Ok(objects.into_iter().map(Seen).collect()), is_live)
            }
            Err(error) => {
                observed.list(place, Err(error.to_string()), true);
                self.unlisted.push(error);
            }
        }
    }

    async fn find(
        &mut self,
        observed: &mut Observed<Seen>,
        id: &ObjectId,
    ) -> Result<Option<Answer>, Error> {
        let trusts_cache = !self.turn.findings.lock().written.contains(&id.into());
        let live = self.finder.find(id, trusts_cache).await?;
        let pair = self.desired.child(id).zip(live.as_ref());
        let drift = pair.and_then(|(child, live)| self.memory.lock().drift(child, live.meta()));
        observed.find(id, live.map(Seen));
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

    async fn authorship(
        &mut self,
        observed: &mut Observed<Seen>,
        live: &Object,
    ) -> Result<Option<Answer>, Error> {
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
        observed.find(&live.id(), whole.map(Seen));
        Ok(Some(Answer::Authored(is_authored)))
    }

    async fn contents_of(&mut self, live: &Object) -> Result<Option<Answer>, Error> {
        if let Some(known) = self.memory.lock().excuse(self.contents_question(live)) {
            return Ok(Some(known));
        }
        let contents = contents::of(&self.turn.owner.shared.cache, live, &mut self.claims).await?;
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

    async fn await_served(
        &mut self,
        observed: &mut Observed<Seen>,
        definition: Object,
    ) -> Result<Option<Answer>, Error> {
        let version = definition.meta().resource_version().to_owned();
        let served = definition::await_served(&self.turn.owner.shared.cache, definition).await?;
        if served.meta().resource_version() != version {
            observed.find(&served.id(), Some(Seen(served)));
        }
        Ok(Some(Answer::Served))
    }
}
