//! The steps of an operation, in Helm's order, and how far they have got.

use std::{fmt, str::FromStr};

use crate::{
    Error, Hook, Release, State,
    hook::{ON_FAILURE, ON_SUCCESS},
};

/// What is done to a release.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operation {
    /// Makes a release that has never worked.
    Install,
    /// Changes it.
    Upgrade,
    /// Brings back the deployed revision after an upgrade has failed.
    Rollback,
    /// Removes it.
    Uninstall,
}

/// One thing to do. Each may be repeated without harm until the next has begun.
#[derive(Clone, Debug)]
pub enum Step {
    /// Make this hook, and wait for it.
    Hook(Hook),
    /// Delete these hooks, whose event has succeeded.
    Discard(Vec<Hook>),
    /// Apply the release's objects, or in an uninstall, delete them.
    Objects,
}

/// How far an operation has got. It is kept in a label of the record, so a restart resumes there.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    done: usize,
    /// Of the hooks before the objects, and of those after them. Zero is a run that has yet to begin.
    runs: [u64; 2],
}

impl Operation {
    /// Its steps: the hooks before, the objects, and the hooks after.
    pub fn steps(self, release: &Release, progress: Progress) -> Result<Vec<Step>, Error> {
        let events = match self {
            Self::Install => ["pre-install", "post-install"],
            Self::Upgrade => ["pre-upgrade", "post-upgrade"],
            Self::Rollback => ["pre-rollback", "post-rollback"],
            Self::Uninstall => ["pre-delete", "post-delete"],
        };
        let stored = release.stored_hooks()?;
        let steps_of = |phase: usize| {
            let hooks = Hook::at(events[phase], progress.runs[phase], &stored)?;
            let spent: Vec<_> = hooks
                .iter()
                .rev()
                .filter(|it| it.is_deleted(ON_SUCCESS))
                .cloned()
                .collect();
            let discard = (!spent.is_empty()).then_some(Step::Discard(spent));
            Ok::<Vec<_>, Error>(hooks.into_iter().map(Step::Hook).chain(discard).collect())
        };
        Ok([steps_of(0)?, vec![Step::Objects], steps_of(1)?].concat())
    }

    /// The state of a record while this is under way.
    pub fn state(self) -> State {
        match self {
            Self::Install => State::PendingInstall,
            Self::Upgrade => State::PendingUpgrade,
            Self::Rollback => State::PendingRollback,
            Self::Uninstall => State::Uninstalling,
        }
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Install => "install",
            Self::Upgrade => "upgrade",
            Self::Rollback => "rollback",
            Self::Uninstall => "uninstall",
        }
    }
}

impl Progress {
    /// Gives each run that has yet to begin a number from `random`.
    pub fn begin(mut self, mut random: impl FnMut() -> u64) -> Self {
        for run in self.runs.iter_mut().filter(|run| **run == 0) {
            *run = random().max(1);
        }
        self
    }

    /// The number of steps that are done, and so the index of the one in hand.
    pub fn done(self) -> usize {
        self.done
    }

    /// With one more step done.
    pub fn advance(mut self) -> Self {
        self.done += 1;
        self
    }

    /// Where the next try starts, after the step in hand has failed: every hook runs anew.
    ///
    /// After a timeout the hooks of that event keep their run, so that a Job which is still
    /// working is waited for again and not replaced.
    pub fn after_failure(self, steps: &[Step], is_timeout: bool) -> Self {
        let mut runs = [0; 2];
        if is_timeout {
            let phase = usize::from(self.is_past_objects(steps));
            runs[phase] = self.runs[phase];
        }
        Self { done: 0, runs }
    }

    /// Skips the hooks before the objects.
    pub fn skip_to_objects(mut self, steps: &[Step]) -> Self {
        self.done = self.done.max(objects_in(steps));
        self
    }

    /// Whether the objects' step is done.
    pub fn is_past_objects(self, steps: &[Step]) -> bool {
        self.done > objects_in(steps)
    }

    /// The hooks whose policies ask for their deletion, if the one in hand has failed.
    pub fn discarded_on_failure(self, steps: &[Step]) -> Vec<Hook> {
        let reached = steps.iter().take(self.done + 1).rev();
        let hooks = reached.map_while(|step| match step {
            Step::Hook(hook) => Some(hook),
            _ => None,
        });
        let policies = std::iter::once(ON_FAILURE).chain(std::iter::repeat(ON_SUCCESS));
        let spent = hooks
            .zip(policies)
            .filter(|(hook, policy)| hook.is_deleted(policy));
        spent.map(|(hook, _)| hook.clone()).collect()
    }
}

fn objects_in(steps: &[Step]) -> usize {
    steps
        .iter()
        .take_while(|step| !matches!(step, Step::Objects))
        .count()
}

impl fmt::Display for Progress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{:x}.{:x}", self.done, self.runs[0], self.runs[1])
    }
}

impl FromStr for Progress {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let read = || {
            let (done, runs) = text.split_once('.')?;
            let (before, after) = runs.split_once('.')?;
            let run = |digits| u64::from_str_radix(digits, 16).ok();
            let done = done.parse::<u32>().ok()? as usize;
            Some(Self {
                done,
                runs: [run(before)?, run(after)?],
            })
        };
        read().ok_or_else(|| Error::new(format!("{text:?} is not an operation's progress")))
    }
}
