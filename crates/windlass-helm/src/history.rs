//! A release's records, and what they call for.

use std::time::{Duration, SystemTime};

use windlass_ownership::Owner;

use crate::{Inputs, Operation, Progress, Record, State};

/// A release's records, oldest first.
#[derive(Clone, Debug, Default)]
pub struct History(Vec<Record>);

/// What to do about a release. After each but `Keep` and `Wait`, read the history and ask again.
#[derive(Clone, Copy, Debug)]
pub enum Next<'a> {
    /// The last thing that happened was a deployment of these inputs.
    Keep,
    /// Carry on with this operation of ours.
    Resume(&'a Record),
    /// Another client is at work, and counts as dead after this much more time.
    Wait(&'a Record, Duration),
    /// Mark this unfinished revision as failed: its client is dead, or its inputs are outdated.
    Interrupt(&'a Record),
    /// Our upgrade has failed. Go back to this revision.
    RollBack(&'a Record),
    /// Someone else deployed this. Take it as it stands if it is of these inputs, or else upgrade.
    Compare(&'a Record),
    /// Render and begin an install or an upgrade.
    Deploy(Operation),
}

impl FromIterator<Record> for History {
    fn from_iter<I: IntoIterator<Item = Record>>(records: I) -> Self {
        let mut records = Vec::from_iter(records);
        records.sort_by_key(Record::revision);
        Self(records)
    }
}

impl History {
    /// All of them.
    pub fn records(&self) -> &[Record] {
        &self.0
    }

    /// The newest.
    pub fn latest(&self) -> Option<&Record> {
        self.0.last()
    }

    /// The number of the next revision.
    pub fn next_revision(&self) -> u32 {
        self.latest()
            .map_or(1, |latest| latest.revision().saturating_add(1))
    }

    /// The newest that is marked deployed.
    pub fn deployed(&self) -> Option<&Record> {
        self.0
            .iter()
            .rfind(|record| record.state() == State::Deployed)
    }

    /// The revision that Helm compares an upgrade with.
    pub fn base(&self) -> Option<&Record> {
        self.deployed().or(self.latest())
    }

    /// Adds a record, or replaces the one of its revision.
    pub fn insert(&mut self, record: Record) {
        match self
            .0
            .binary_search_by_key(&record.revision(), Record::revision)
        {
            Ok(index) => self.0[index] = record,
            Err(index) => self.0.insert(index, record),
        }
    }

    /// Forgets a revision.
    pub fn remove(&mut self, revision: u32) {
        self.0.retain(|record| record.revision() != revision);
    }

    /// Whether it was last made for this resource, or for one of its kind and name. None if no
    /// record names an owner.
    pub fn is_for(&self, owner: &Owner) -> Option<bool> {
        let named = self.0.iter().rfind(|record| record.owner_uid().is_some());
        named.map(|record| record.is_for(owner))
    }

    /// Whether any revision has been deployed.
    pub fn has_worked(&self) -> bool {
        self.0
            .iter()
            .any(|record| matches!(record.state(), State::Deployed | State::Superseded))
    }

    /// Decides what follows. Another client gets `patience` between two writes of its record.
    pub fn next(&self, inputs: &Inputs, now: SystemTime, patience: Duration) -> Next<'_> {
        let Some(latest) = self.latest() else {
            return Next::Deploy(Operation::Install);
        };
        if let Some(left) = self.foreign_operation(now, patience) {
            return Next::Wait(latest, left);
        }
        let is_ours = latest.is_stamped();
        match latest.state() {
            State::Deployed if latest.bears(inputs) => Next::Keep,
            State::Deployed if !latest.has_digest() && latest.answers(inputs) => {
                Next::Compare(latest)
            }
            State::Deployed | State::Superseded => Next::Deploy(Operation::Upgrade),
            State::Uninstalled => Next::Deploy(Operation::Install),
            State::PendingRollback if is_ours => Next::Resume(latest),
            State::PendingInstall | State::PendingUpgrade if latest.bears(inputs) => {
                Next::Resume(latest)
            }
            State::Failed => match (latest.operation(), self.deployed()) {
                // One that was interrupted has no progress, and its successor follows at once.
                (Operation::Upgrade, Some(deployed)) if is_ours && latest.progress().is_some() => {
                    Next::RollBack(deployed)
                }
                // So that its install hooks run.
                (Operation::Install, None) => Next::Deploy(Operation::Install),
                _ => Next::Deploy(Operation::Upgrade),
            },
            _ => Next::Interrupt(latest),
        }
    }

    /// If the latest revision is another client's unfinished operation, how much longer it may idle.
    pub fn foreign_operation(&self, now: SystemTime, patience: Duration) -> Option<Duration> {
        let latest = self.latest()?;
        let is_foreign = match latest.state() {
            State::PendingInstall | State::PendingUpgrade | State::PendingRollback => {
                !latest.is_stamped()
            }
            State::Uninstalling => true,
            _ => false,
        };
        patience
            .checked_sub(latest.idle_time(now))
            .filter(|_| is_foreign)
    }

    /// Where an install or upgrade starts: at what the last try left, if that had the same inputs.
    pub fn retry_progress(&self, inputs: &Inputs) -> Progress {
        let last_try = self
            .0
            .iter()
            .rfind(|record| record.operation() != Operation::Rollback);
        let failed =
            last_try.filter(|record| record.state() == State::Failed && record.bears(inputs));
        failed.and_then(Record::progress).unwrap_or_default()
    }

    /// The oldest records beyond `limit`. The deployed one and the latest always stay.
    pub fn excess(&self, limit: usize) -> Vec<Record> {
        let earlier = self.0.split_last().map_or(&[][..], |(_, earlier)| earlier);
        let spare = earlier
            .iter()
            .filter(|record| record.state() != State::Deployed);
        spare
            .take(self.0.len().saturating_sub(limit))
            .cloned()
            .collect()
    }

    /// Those that are marked deployed although a newer one is.
    pub fn overtaken(&self) -> Vec<Record> {
        let deployed = self
            .0
            .iter()
            .filter(|record| record.state() == State::Deployed);
        deployed.rev().skip(1).cloned().collect()
    }
}
