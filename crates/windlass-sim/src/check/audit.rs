//! Judges every change: the invariants, and that nothing wanted, kept or foreign is deleted.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use serde_json::Value;

use super::snapshot::{Aliases, Snapshot};
use super::{Change, Check, State};
use crate::json::{self, describe, items};
use crate::store::{Author, Commit, Store};

/// No controller can check the spec and delete in one request. So for this long after a step that
/// came early, it may still delete what the step before did not want.
const GRACE: Duration = Duration::from_secs(10);

#[derive(Clone, Default)]
pub(super) struct Audit<'a> {
    pub(super) state: State,
    pub(super) aliases: Aliases,
    revision: u64,
    foreign: BTreeSet<String>,
    /// The namespaces and definitions that the user has deleted, with all that is in them.
    condemned: BTreeSet<String>,
    /// The goals that the controller may be working towards, and when each was replaced.
    goals: Vec<(&'a Goal, Option<SystemTime>)>,
    /// What has been deleted since the latest step.
    pub(super) deleted: BTreeSet<String>,
}

/// What a step led to in the undisturbed run.
#[derive(Default)]
pub(super) struct Goal {
    pub(super) snapshot: Snapshot,
    /// If the snapshot has one of these, it was made again.
    pub(super) deleted: BTreeSet<String>,
}

impl<'a> Audit<'a> {
    /// The user has taken a step, which may have come early.
    pub(super) fn aim_at(&mut self, goal: Option<&'a Goal>, is_early: bool, now: SystemTime) {
        if !is_early {
            self.goals.clear();
        }
        for (_, replaced) in &mut self.goals {
            replaced.get_or_insert(now);
        }
        self.goals.extend(goal.map(|goal| (goal, None)));
        self.deleted.clear();
    }

    /// Goes on from a store that has been restored.
    pub(super) fn resume(&mut self, store: &Store) {
        (self.state, self.revision) = (State::of(store), store.revision());
        self.state.objects().for_each(|it| self.aliases.learn(it));
    }

    /// Reads the new commits, and says whether the state changed.
    pub(super) fn follow(&mut self, check: &Check, store: &Store) -> Result<bool, String> {
        if self.revision < store.compacted() {
            return Err("the changes come too fast to be followed".to_owned());
        }
        let mut changed = false;
        for commit in store.since(self.revision) {
            self.revision = commit.revision;
            if self.state.advance(commit) {
                self.judge(check, commit)?;
                changed = true;
            }
        }
        Ok(changed)
    }

    fn judge(&mut self, check: &Check, commit: &Commit) -> Result<(), String> {
        let [old, new] = [&commit.old, &commit.new].map(|it| it.as_deref().unwrap_or(&Value::Null));
        let (change, object) = (Change { old, new }, if new.is_null() { old } else { new });
        let name = describe(object);
        if old.is_null() {
            self.aliases.learn(new);
            self.condemned.remove(&name);
            match commit.author == Author::Test
                && items(&new["metadata"]["ownerReferences"]).is_empty()
            {
                true => self.foreign.insert(name.clone()),
                false => self.foreign.remove(&name),
            };
        }
        if change.is_deletion() {
            self.judge_deletion(check, commit, old, &name)?;
            self.deleted.insert(name.clone());
        }
        let mut invariants = check.invariants.iter();
        match invariants.find(|(_, holds)| !holds(&self.state, &change)) {
            Some((rule, _)) => Err(format!(
                "the invariant {rule:?} is broken by a change to {name}"
            )),
            None => Ok(()),
        }
    }

    fn judge_deletion(
        &mut self,
        check: &Check,
        commit: &Commit,
        object: &Value,
        name: &str,
    ) -> Result<(), String> {
        let around = [
            format!("Namespace {}", json::namespace(object)),
            format!("CustomResourceDefinition {}", commit.collection),
        ];
        let culprit = match commit.author {
            Author::Test => {
                self.condemned.insert(name.to_owned());
                return Ok(());
            }
            _ if around.iter().any(|it| self.condemned.contains(it)) => return Ok(()),
            Author::Client => "the controller",
            Author::ControlPlane => "the control plane",
        };
        let excuses = |(goal, replaced): &(&Goal, Option<SystemTime>)| match goal.snapshot.has(name)
        {
            true => goal.deleted.contains(name),
            false => replaced.is_none_or(|it| commit.time <= it + GRACE),
        };
        let why = if (check.keeps)(object) {
            "kept"
        } else if (check.may_delete)(object) {
            return Ok(());
        } else if self.foreign.contains(name) {
            "foreign"
        } else if !self.goals.is_empty() && !self.goals.iter().any(excuses) {
            "wanted"
        } else {
            return Ok(());
        };
        Err(format!("{culprit} deleted {name}, which is {why}"))
    }
}
