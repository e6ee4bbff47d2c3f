//! One try at an install or upgrade, and the way back if it fails.

use std::hash::{DefaultHasher, Hash, Hasher};

use anyhow::{Context, Result, bail};
use windlass::{
    actuation::{Severity, Verdict},
    cache::Write,
};

use super::{
    Pass,
    inputs::Inputs,
    render::{Rendering, StillRefused},
    status::{Halt, Operation},
};
use crate::{
    helm::{Action, Deployment, FIELD_MANAGER, Redactor, Slot},
    release::{History, Record, State},
};

impl Pass<'_> {
    pub(super) async fn deploy(&self, inputs: &Inputs) -> Result<(), Halt> {
        // Correcting one of our annotations may be what mends a failure.
        let annotations = self.cx.object().meta().annotations().iter();
        let ours: Vec<_> = annotations
            .filter(|(key, _)| key.starts_with("windlass.dev/"))
            .collect();
        let attempt = fingerprint((&inputs.stamp, self.options.upgrade, ours));
        let last_cause = self.check_wait(attempt)?;
        let slot = self.helm_slot().await?;
        // The wait for a slot can be long.
        let history = self.live_history().await?;
        self.check_claim(&history).await?;
        self.check_idle(&history)?;

        let operation = Operation::from(history.next_action());
        let rendering = Rendering::new(self, &history, last_cause.is_some());
        let Err(error) = self.try_deploy(&slot, inputs, &history, &rendering).await else {
            let note = format!("Deployed revision {}", history.next_revision());
            tracing::info!(
                revision = history.next_revision(),
                ?operation,
                chart_version = inputs.chart.version(),
                "deployed"
            );
            self.subject()
                .event(Severity::Normal, operation.success_reason(), note)
                .await;
            return Ok(());
        };
        let refusal = error
            .downcast_ref::<StillRefused>()
            .map(|refusal| rendering.redact(&refusal.to_string()));
        let cause = match refusal {
            // The same refusal in other words would change the status for nothing.
            Some(refusal) => last_cause
                .filter(|cause| cause.contains(&refusal))
                .unwrap_or(refusal),
            None => {
                let undone = self.undo(&slot, &history, &rendering).await;
                let undone = undone
                    .err()
                    .map(|error| format!("; the rollback failed too: {error:#}"));
                rendering.redact(&format!("{error:#}{}", undone.unwrap_or_default()))
            }
        };
        Err(self.fail(attempt, operation, cause).await)
    }

    /// Halts while the wait after a failure of this attempt lasts. Then gives that failure's cause.
    pub(super) fn check_wait(&self, attempt: u64) -> Result<Option<String>, Halt> {
        match self.operator.memory.failure(self.cx.key(), attempt) {
            Some(failure) if !failure.remaining_wait().is_zero() => Err(Halt::Waiting(failure)),
            failure => Ok(failure.map(|failure| failure.cause)),
        }
    }

    pub(super) async fn fail(&self, attempt: u64, operation: Operation, cause: String) -> Halt {
        self.subject()
            .event(Severity::Warning, operation.error_reason(), &cause)
            .await;
        Halt::Failed(
            self.operator
                .memory
                .note_failure(self.cx.key(), attempt, operation, cause),
        )
    }

    /// Waits for a turn to run Helm, and leaves the worker to other resources from here on.
    pub(super) async fn helm_slot(&self) -> Result<Slot, Halt> {
        self.cx.release_worker();
        let slot = tokio::select! {
            biased;
            () = self.cx.stopping().cancelled() => return Err(Halt::Yield),
            slot = self.operator.helm.slot(self.cx.fence().clone()) => slot?,
        };
        let then = self.cx.object().meta();
        let now = self
            .cx
            .cache()
            .watch(self.operator.watch.query())
            .get(self.cx.key());
        let is_unchanged = now.is_some_and(|now| {
            let now = now.meta();
            (now.uid(), now.generation()) == (then.uid(), then.generation())
                && now.annotations().iter().eq(then.annotations().iter())
        });
        match self.subject().verdict().await? {
            Verdict::Run { .. } | Verdict::Delete(_) if is_unchanged => Ok(slot),
            _ => Err(Halt::Yield),
        }
    }

    /// Knows the override values, unless they may be shown.
    pub(super) fn redactor(&self) -> Redactor {
        let mut redactor = Redactor::default();
        if self.operator.settings.suppress_override_values {
            self.operator
                .watch
                .overrides
                .iter()
                .for_each(|(_, value)| redactor.hide(value));
        }
        redactor
    }

    async fn try_deploy(
        &self,
        slot: &Slot,
        inputs: &Inputs,
        history: &History,
        rendering: &Rendering<'_>,
    ) -> Result<()> {
        let (action, revision) = (history.next_action(), history.next_revision());
        self.install_crds(inputs).await.context("crds/")?;
        self.clear_the_way(history).await?;
        if action == Action::Upgrade
            && let Some(base) = self.live_history().await?.base()
        {
            self.prepare_base(base).await?;
        }
        self.announce_overrides().await;
        let deployment = Deployment {
            action,
            method: self.options.upgrade,
            release: &self.release,
            chart: &inputs.chart,
            values: &inputs.values,
            labels: inputs
                .stamp
                .labels(action, revision, history.deployed().map(Record::revision)),
        };
        let warnings = slot
            .deploy(deployment, |stream| rendering.post_render(stream))
            .await
            .map_err(explain)?;
        // Helm reports success for an install that it could not record.
        if !self.live_history().await?.is_current(&inputs.stamp) {
            bail!("Helm could not store revision {revision} as deployed: {warnings}");
        }
        Ok(())
    }

    async fn announce_overrides(&self) {
        for (path, value) in self.operator.watch.overrides.iter() {
            let value = if self.operator.settings.suppress_override_values {
                "****"
            } else {
                value
            };
            let note =
                format!("Chart value {path:?} overridden to {value:?} by operator's watches.yaml");
            self.subject()
                .event(Severity::Warning, "OverrideValuesInUse", note)
                .await;
        }
    }

    /// Goes back to the deployed revision, if the failed try got as far as recording its own.
    /// Where there is none, nothing is removed: those objects may have been working for years.
    async fn undo(&self, slot: &Slot, before: &History, rendering: &Rendering<'_>) -> Result<()> {
        let history = self.live_history().await?;
        let is_this_try =
            |record: &&Record| record.revision() == before.next_revision() && record.is_ours();
        let failed = history
            .latest()
            .filter(is_this_try)
            .filter(|record| record.state() == State::Failed);
        let Some((_, deployed)) = failed.zip(history.deployed()) else {
            return Ok(());
        };
        let stored = self.manifest(deployed).await?.objects()?;
        rendering.hide_secrets(&stored);
        let mut objects = stored.clone();
        let held = self.children(&stored)?.held_fields().await?;
        objects.iter_mut().for_each(|object| held.overlay(object));
        if objects == stored
            && !self.options.will_abandon
            && deployed.digest().is_some()
            && deployed.owner() == Some(self.owner.uid())
        {
            return slot
                .roll_back(&self.release, deployed.revision(), self.options.rollback)
                .await;
        }
        // A rollback has no post-renderer, so it would reset ignored fields, or strip ownership
        // that the stored manifest lacks.
        for object in objects {
            self.cx
                .writer()
                .write(Write::apply(object).field_manager(FIELD_MANAGER))
                .await?;
        }
        Ok(())
    }
}

pub(super) fn fingerprint(attempt: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    attempt.hash(&mut hasher);
    hasher.finish()
}

/// Says in plain words what Helm's own leave to guessing.
fn explain(error: anyhow::Error) -> anyhow::Error {
    let text = error.to_string();
    let has = |part| text.contains(part);
    if has("create: failed to create") && (has("Too long") || has("too large")) {
        error.context("the release is too large to store: Helm keeps the chart, values and manifest in one Secret of at most 1 MiB")
    } else if has("context deadline exceeded") {
        error.context("timed out (see --helm-timeout)")
    } else {
        error
    }
}
