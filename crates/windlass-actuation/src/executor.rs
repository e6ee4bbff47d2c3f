//! Carries out the plan's commands.

use parking_lot::Mutex;
use serde_json::Value;
use windlass_cache::{Delete, Deleted, Object, Propagation};
use windlass_plan::{Action, Answer, Child, Command, Desired, Draft, Live, Observed, Relink};
use windlass_strategy::GarbageCollection;

use crate::{
    clash,
    error::Error,
    finder::Seen,
    journal::{self, Journal},
    memory::{Memory, fingerprint},
    observer::Report,
    owner::ATTEMPTS,
    report::Step,
    sender::Sender,
    turn::Turn,
};

/// A child needs at most four writes. The rest are for conflicts.
pub(crate) const MOST_TRIES: usize = ATTEMPTS + 4;

pub(crate) struct Executor<'a> {
    pub(crate) turn: &'a Turn,
    pub(crate) desired: &'a Desired,
    pub(crate) memory: &'a Mutex<Memory>,
    pub(crate) sender: &'a Sender<'a>,
    pub(crate) journal: Journal,
    pub(crate) records: usize,
}

impl Executor<'_> {
    /// It fails only if the owner cannot be written, or has changed.
    pub(crate) async fn carry_out(
        &mut self,
        command: Command<'_, Seen>,
        observed: &mut Observed<Seen>,
    ) -> Result<Option<Report>, Error> {
        let id = match &command {
            Command::Record(patch) => {
                return self.record(observed, patch.clone()).await.map(|()| None);
            }
            Command::Write { draft, .. } => draft.child.id().clone(),
            Command::Relink(relink) => relink.live.id(),
            Command::Delete { live, .. } => live.id(),
        };
        observed.doubt_owner();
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
                    .write(observed, &draft, live.map(|it| it.0), reason, is_repair)
                    .await;
                if matches!(written, Ok(Some(Answer::Drift(_)))) && (is_known || is_repair) {
                    observed.fights.note(draft.child, undoes, observed.now);
                }
                written
            }
            Command::Relink(relink) => self.relink(observed, relink).await,
            Command::Delete {
                live,
                propagation,
                action,
                reason,
            } => {
                self.delete(observed, live, propagation, action, reason)
                    .await
            }
            Command::Record(_) => Ok(None),
        };
        Ok(Some((id, done)))
    }

    async fn relink(
        &mut self,
        observed: &mut Observed<Seen>,
        relink: Relink<Seen>,
    ) -> Result<Option<Answer>, Error> {
        let (id, meta) = (relink.live.id(), relink.live.meta());
        let question = fingerprint(("relink", meta.uid(), meta.resource_version()));
        if let Some(known) = self
            .memory
            .lock()
            .excuse(question)
            .filter(|_| relink.is_optional)
        {
            return Ok(Some(known));
        }
        let patched = match self.sender.relink(&relink).await {
            Err(error) if relink.is_optional && (error.is_invalid() || error.is_forbidden()) => {
                tracing::warn!(child = %id, "the server refuses some of a child's marks");
                self.memory.lock().note_excuse(question, Answer::Unmarkable);
                return Ok(Some(Answer::Unmarkable));
            }
            patched => patched?,
        };
        let child = self
            .desired
            .child(&id)
            .filter(|it| self.memory.lock().knows(it));
        if let Some(child) = child.filter(|_| !relink.undoes.is_empty()) {
            observed.fights.note(child, relink.undoes, observed.now);
        }
        self.journal
            .spared
            .extend(relink.spared.map(|why| format!("{id} stays: {why}")));
        observed.find(&id, patched.map(Seen));
        Ok(None)
    }

    async fn record(&mut self, observed: &mut Observed<Seen>, patch: Value) -> Result<(), Error> {
        // Each child may add a record of its run. More than that means that something undoes them.
        self.records += 1;
        if self.records > MOST_TRIES + 2 * self.desired.children().len() {
            return Err(Error::other(
                "the owner does not keep its inventory and finalizer",
            ));
        }
        let owner = &self.turn.owner;
        // The patch was made for the version that the plan has seen.
        match owner.patch_once(&owner.object(), patch).await {
            Ok(written) => {
                owner.check(written.meta(), false)?;
                Ok(observed.recorded(written.meta())?)
            }
            Err(error)
                if error.is_conflict() || error.request().is_some_and(|it| it.is_not_found()) =>
            {
                Ok(observed.confirm_owner(owner.confirm(false).await?.meta())?)
            }
            Err(error) => Err(error),
        }
    }

    async fn write(
        &mut self,
        observed: &mut Observed<Seen>,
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
        Ok(Some(self.after_write(
            observed,
            child,
            written,
            live.is_none(),
        )))
    }

    fn after_write(
        &mut self,
        observed: &mut Observed<Seen>,
        child: &Child,
        written: Option<Object>,
        is_new: bool,
    ) -> Answer {
        let Some(written) = written.filter(|_| !self.desired.is_dry) else {
            self.journal.pretend(child, is_new);
            return Answer::Assumed;
        };
        self.memory.lock().note(child, written.meta(), &[]);
        observed.find(child.id(), Some(Seen(written)));
        Answer::Drift(Vec::new())
    }

    /// The version precondition covers the marks and the keep policy, which were judged on it.
    async fn delete(
        &mut self,
        observed: &mut Observed<Seen>,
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
            Deleted::Terminating(object) => observed.find(&id, Some(Seen(object))),
            _ => observed.remove(live),
        }
        Ok(None)
    }
}
