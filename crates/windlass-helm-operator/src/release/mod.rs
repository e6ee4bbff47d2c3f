//! Helm's storage: one Secret, a record, for each revision of a release.

mod content;
mod record;
#[cfg(test)]
mod tests;

use anyhow::{Context, Result, ensure};
use windlass::{
    cache::{Cache, Detail, Object, Query},
    object::{Gvk, Key, Operator, Selector},
};

pub(crate) use self::record::{CHART_LABEL, NAME_LABEL, OWNER_LABEL, Record, Stamp, State};
use crate::helm::Action;

const LONGEST_NAME: usize = 53;

/// A release's records, oldest first.
#[derive(Debug, Default)]
pub(crate) struct History(Vec<Record>);

/// The metadata of the records that have `label` with this value.
pub(crate) fn records(label: &str, value: &str) -> Result<Query> {
    let selector = Selector::everything()
        .require("owner", Operator::In, ["helm"])?
        .require(label, Operator::In, [value])?;
    let secrets = Query::new(Gvk::new("", "v1", "Secret"));
    Ok(secrets.labels(selector).detail(Detail::Metadata))
}

/// A custom resource's name is a DNS subdomain, so only its length can displease Helm.
pub(crate) fn check_name(name: &str) -> Result<()> {
    ensure!(
        name.len() <= LONGEST_NAME,
        "metadata.name has {} characters, and a Helm release's name may have at most {LONGEST_NAME}",
        name.len()
    );
    Ok(())
}

impl History {
    /// Asks the server. A failed read is an error, never an empty history.
    pub(crate) async fn read(cache: &Cache, release: &Key) -> Result<Self> {
        let query = records(NAME_LABEL, release.name())?.namespaces(release.namespace());
        let secrets = cache.list_live(&query).await;
        Ok(Self::of(
            secrets.context("cannot read the release's history")?,
        ))
    }

    pub(crate) fn of(secrets: impl IntoIterator<Item = Object>) -> Self {
        Self::sorted(
            secrets
                .into_iter()
                .filter_map(|secret| Record::new(secret.meta().clone())),
        )
    }

    fn sorted(records: impl Iterator<Item = Record>) -> Self {
        let mut records: Vec<_> = records.collect();
        records.sort_by_key(Record::revision);
        Self(records)
    }

    pub(crate) fn records(&self) -> &[Record] {
        &self.0
    }

    pub(crate) fn latest(&self) -> Option<&Record> {
        self.0.last()
    }

    pub(crate) fn next_revision(&self) -> u32 {
        self.latest()
            .map_or(1, |latest| latest.revision().saturating_add(1))
    }

    /// The newest revision that is marked deployed.
    pub(crate) fn deployed(&self) -> Option<&Record> {
        self.0
            .iter()
            .rfind(|record| record.state() == State::Deployed)
    }

    /// The revision that Helm compares an upgrade with.
    pub(crate) fn base(&self) -> Option<&Record> {
        self.deployed().or(self.latest())
    }

    /// The UID of the resource that the release was last made for.
    pub(crate) fn owner(&self) -> Option<&str> {
        self.0.iter().rev().find_map(Record::owner)
    }

    /// Whether the last thing that happened was a deployment of exactly these inputs.
    pub(crate) fn is_current(&self, stamp: &Stamp) -> bool {
        self.latest()
            .is_some_and(|latest| latest.state() == State::Deployed && latest.bears(stamp))
    }

    /// The latest revision, if it is an operation that someone else began and has not ended.
    pub(crate) fn foreign_operation(&self) -> Option<&Record> {
        let (latest, earlier) = self.0.split_last()?;
        let failed_for_us = |record: &Record| match record.state() {
            State::Failed => record.is_ours(),
            // A rollback that fails supersedes what it follows, and only then marks itself.
            State::Superseded => record.is_ours() && self.deployed().is_some(),
            _ => false,
        };
        let is_foreign = match latest.state() {
            State::Pending => !latest.is_ours(),
            // A rollback copies an old revision's labels, so only what it follows tells.
            State::RollingBack => !earlier.last().is_some_and(failed_for_us),
            State::Uninstalling => true,
            _ => false,
        };
        is_foreign.then_some(latest)
    }

    /// The latest revision, if it is our operation and lacks only its last write. Helm supersedes
    /// the deployed revision when all else is done, and then marks the new one.
    pub(crate) fn finished_but_pending(&self) -> Option<&Record> {
        let (latest, earlier) = self.0.split_last()?;
        let is_replaced = |record: &Record| {
            Some(record.revision()) == latest.replaces() && record.state() == State::Superseded
        };
        let has_superseded = match latest.state() {
            State::Pending => earlier.iter().any(is_replaced),
            // We roll back only while a revision is deployed.
            State::RollingBack => self.foreign_operation().is_none(),
            _ => false,
        };
        (has_superseded && self.deployed().is_none()).then_some(latest)
    }

    /// A release that has never worked is installed again, so that its install hooks run.
    pub(crate) fn next_action(&self) -> Action {
        let has_worked =
            |record: &Record| matches!(record.state(), State::Deployed | State::Superseded);
        match self.latest() {
            None => Action::Install,
            Some(latest) if latest.state() == State::Uninstalled => Action::Install,
            Some(latest)
                if latest.is_install() && !has_worked(latest) && self.deployed().is_none() =>
            {
                Action::Install
            }
            Some(_) => Action::Upgrade,
        }
    }
}
