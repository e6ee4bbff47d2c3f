//! What a custom resource's annotations ask for.

use std::time::Duration;

use anyhow::{Result, anyhow};
use windlass::actuation::Gate;
use windlass::object::Meta;
use windlass_helm::Operation;

use super::sources::{self, Source};
use crate::{duration, names, watches::Watch};

#[derive(Debug)]
pub(super) struct Options {
    forces_upgrade: bool,
    forces_rollback: bool,
    pub(super) wait_for_uninstall: bool,
    pub(super) adopt_release: bool,
    pub(super) track_readiness: bool,
    pub(super) upgrade_request: Option<String>,
    /// The switches whose values are no booleans, and so have their defaults.
    pub(super) ignored: Vec<&'static str>,
    has_interval: bool,
    period: Result<Duration, duration::Error>,
    timeout: Result<Option<Duration>>,
    sources: Result<Vec<Source>>,
}

impl Options {
    pub(super) fn read(meta: &Meta, watch: &Watch) -> Self {
        let annotations = meta.annotations();
        let mut ignored = Vec::new();
        // The spellings of Go's `ParseBool`.
        let mut switch = |key, default| match annotations.get(key) {
            None => default,
            Some("1" | "t" | "T" | "true" | "TRUE" | "True") => true,
            Some("0" | "f" | "F" | "false" | "FALSE" | "False") => false,
            Some(_) => {
                ignored.push(key);
                default
            }
        };
        let period = annotations.get(names::RECONCILE_PERIOD);
        Self {
            forces_upgrade: switch(names::UPGRADE_FORCE, false),
            forces_rollback: switch(names::ROLLBACK_FORCE, false),
            wait_for_uninstall: switch(names::UNINSTALL_WAIT, false),
            adopt_release: switch(names::ADOPT_RELEASE, false),
            track_readiness: switch(names::TRACK_READINESS, watch.track_readiness),
            has_interval: Gate::default().has_interval(meta),
            upgrade_request: annotations.get(names::UPGRADE_REQUEST).map(Into::into),
            ignored,
            period: period.map_or(Ok(watch.reconcile_period), duration::parse),
            timeout: annotations
                .get(names::TIMEOUT)
                .map(duration::parse_positive)
                .transpose(),
            sources: sources::parse_list(annotations.get(names::VALUES_FROM).unwrap_or_default()),
        }
    }

    /// Whether the operation also removes the fields that others have added.
    pub(super) fn forces(&self, operation: Operation) -> bool {
        match operation {
            Operation::Upgrade => self.forces_upgrade,
            Operation::Rollback => self.forces_rollback,
            Operation::Install | Operation::Uninstall => false,
        }
    }

    /// The period of a resource at rest. The gate's interval wins over it, and sets its own timer.
    pub(super) fn resync(&self) -> Option<Duration> {
        self.period().filter(|_| !self.has_interval)
    }

    pub(super) fn check(&self) -> Result<()> {
        let problems = [
            (
                names::RECONCILE_PERIOD,
                self.period.as_ref().err().map(ToString::to_string),
            ),
            (
                names::TIMEOUT,
                self.timeout.as_ref().err().map(ToString::to_string),
            ),
            (
                names::VALUES_FROM,
                self.sources
                    .as_ref()
                    .err()
                    .map(|error| format!("{error:#}")),
            ),
        ];
        let first = problems
            .into_iter()
            .find_map(|(key, problem)| Some(anyhow!("annotation {key}: {}", problem?)));
        first.map_or(Ok(()), Err)
    }

    /// Where values come from besides the `spec`. Call [`check`](Self::check) first.
    pub(super) fn sources(&self) -> &[Source] {
        self.sources.as_deref().unwrap_or_default()
    }

    /// What the resource sets in place of `--helm-timeout`.
    pub(super) fn timeout(&self) -> Option<Duration> {
        self.timeout.as_ref().ok().copied().flatten()
    }

    /// The time to the next check without an event, if there is to be one.
    pub(super) fn period(&self) -> Option<Duration> {
        self.period
            .as_ref()
            .ok()
            .copied()
            .filter(|period| !period.is_zero())
    }
}
