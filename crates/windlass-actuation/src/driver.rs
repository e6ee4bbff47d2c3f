//! Observes, lets the plan decide, and carries that out, until nothing is left to do.

use futures::future::BoxFuture;
use windlass_cache::Reads;
use windlass_object::{Selector, text::first_few};
use windlass_plan::{Answer, Desired, Goal, Hold, Observed, Question, State, plan};

use crate::{
    error::Error,
    event_history::Severity,
    events,
    executor::{Executor, MOST_TRIES},
    finder::{Finder, Seen},
    journal::Journal,
    observer::{Observer, Report},
    report::Plan,
    sender::Sender,
    turn::Turn,
};

/// How to reach the children.
#[derive(Default)]
pub(crate) struct Access {
    /// What the watches select, or none to read from the server.
    pub(crate) selector: Option<Selector>,
    pub(crate) field_manager: Option<String>,
    pub(crate) follows_status: bool,
    /// The watches that the reconciler made the set from.
    pub(crate) inputs: Reads,
}

pub(crate) struct Driven {
    pub(crate) plan: Plan,
    pub(crate) hold: Option<Hold>,
}

pub(crate) fn drive<'a>(
    turn: &'a Turn,
    desired: &'a Desired,
    access: Access,
) -> BoxFuture<'a, Result<Driven, Error>> {
    Box::pin(async move {
        let (owner, memory) = (&turn.owner, &*turn.owner.memory());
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
        let as_user =
            (turn.findings.lock().user.as_ref()).map(|user| owner.writer.clone().acting_as(user));
        let sender = &Sender {
            writer: as_user.as_ref().unwrap_or(&owner.writer),
            manager,
            is_dry: desired.is_dry,
        };
        let finder = Finder::new(
            &owner.shared,
            object.key().clone(),
            access.selector,
            access.follows_status,
        );
        let mut driver = Driver {
            observed,
            observer: Observer {
                turn,
                desired,
                memory,
                sender,
                finder,
                inputs: access.inputs,
                contents: Vec::new(),
                claims: Default::default(),
                unlisted: Vec::new(),
            },
            executor: Executor {
                turn,
                desired,
                memory,
                sender,
                journal: Journal::default(),
                records: 0,
            },
        };
        let result = driver.settle(turn, desired).await;
        driver.remember(
            turn,
            desired,
            result.as_ref().map_or(&[], |(states, _)| states),
        );
        let journal = driver.executor.journal;
        if !journal.spared.is_empty() {
            events::record(
                owner,
                Severity::Normal,
                "Spared",
                &first_few(&journal.spared, "; "),
            )
            .await;
        }
        let (states, hold) = turn.heed(result)?;
        let plan = journal.into_plan(states, &driver.observer.unlisted);
        match driver.observer.unlisted.into_iter().next() {
            // A child in that place says the same, and more.
            Some(error) if !plan.has_refusals() => Err(error),
            _ => Ok(Driven { plan, hold }),
        }
    })
}

/// Each is asked once, and the owner's last, so that its answer is as fresh as can be.
fn confirmations_last(mut questions: Vec<Question<'_, Seen>>) -> Vec<Question<'_, Seen>> {
    let rank = |question: &Question<'_, Seen>| match question {
        Question::ConfirmInputs => Some(0),
        Question::ConfirmOwner => Some(1),
        _ => None,
    };
    questions.sort_by_key(rank);
    questions.dedup_by(|one, other| rank(one).is_some() && rank(one) == rank(other));
    questions
}

struct Driver<'a> {
    observed: Observed<Seen>,
    observer: Observer<'a>,
    executor: Executor<'a>,
}

impl Driver<'_> {
    async fn settle(
        &mut self,
        turn: &Turn,
        desired: &Desired,
    ) -> Result<(Vec<State<Seen>>, Option<Hold>), Error> {
        loop {
            self.observed.now = turn.owner.shared.started.elapsed();
            let decision = plan(desired, &self.observed);
            if decision.is_final() {
                return Ok((decision.states, decision.hold));
            }
            if decision.questions.is_empty() {
                for command in decision.commands {
                    let report = self.executor.carry_out(command, &mut self.observed).await?;
                    self.learn(report).await?;
                }
            }
            for question in confirmations_last(decision.questions) {
                let report = self.observer.answer(question, &mut self.observed).await?;
                self.learn(report).await?;
            }
        }
    }

    /// Adds a result to what is observed. Only the loss of the right to write ends the run.
    async fn learn(&mut self, report: Option<Report>) -> Result<(), Error> {
        let journal = &mut self.executor.journal;
        let (id, error) = match report {
            None | Some((_, Ok(None))) => return Ok(()),
            Some((id, Ok(Some(answer)))) => {
                self.observed.answer(&id, answer);
                return Ok(());
            }
            Some((_, Err(error))) if error.request().is_some_and(|it| it.is_fenced()) => {
                return Err(error);
            }
            Some((id, Err(error)))
                if error.is_conflict() && journal.count_try(&id) < MOST_TRIES =>
            {
                match self.observer.finder.read_live(&id).await {
                    Ok(live) => {
                        self.observed.find(&id, live.map(Seen));
                        return Ok(());
                    }
                    Err(error) => (id, error),
                }
            }
            Some((id, Err(error))) => (id, error),
        };
        journal.failed(&id, error.request());
        let answer = if error.is_conflict() {
            Answer::Contended
        } else {
            Answer::Failed
        };
        self.observed.answer(&id, answer(error.to_string()));
        Ok(())
    }

    fn remember(&mut self, turn: &Turn, desired: &Desired, states: &[State<Seen>]) {
        self.observer.remember(states);
        if desired.is_dry {
            return;
        }
        turn.findings
            .lock()
            .written
            .extend(self.executor.journal.touched());
        let mut memory = self.observer.memory.lock();
        states
            .iter()
            .filter(|it| it.fight.is_some())
            .for_each(|it| memory.retain(&it.id));
        self.observed.fights.forget_ended(self.observed.now);
        memory.fights = std::mem::take(&mut self.observed.fights);
        if desired.goal != Goal::Verbatim {
            memory.inventory = Some(self.observed.inventory().clone());
        }
    }
}
