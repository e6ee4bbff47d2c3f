//! What happens before and after the reconciler: the gate, the finalizer and `Ready`.

use std::{sync::atomic::Ordering::Relaxed, time::Duration};

use crate::{
    Condition, DeletionPolicy, Error, Plan, Severity, Subject, Verdict,
    condition::{READY, UPDATE_FAILED, UPDATING},
    jitter,
};

const DEFAULT_INTERVAL: Duration = Duration::from_secs(600);

/// What a controller does between [`Subject::begin`] and [`Subject::finish`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Course {
    /// It calls the reconciler.
    Reconcile,
    /// It calls the reconciler's clean-up.
    CleanUp,
    /// Nothing.
    Rest,
}

/// How a [`Course`] ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Progress<'a> {
    /// Nothing is left to do.
    Done,
    /// It will be called again to go on.
    Unfinished,
    /// It failed, with this message.
    Failed(&'a str),
}

/// What a reconcile has found out so far.
#[derive(Default)]
pub(crate) struct Findings {
    verdict: Option<Verdict>,
    pub(crate) has_compared: bool,
    pub(crate) has_applied: bool,
    /// The children's plan, and why they are not ready.
    pub(crate) plan: Option<Plan>,
    pub(crate) obstacle: Option<Condition>,
}

impl Subject {
    /// Consults the gate, and adds the finalizer if what follows needs it.
    pub async fn begin(&self) -> Result<Course, Error> {
        let policy = &self.shared.policy;
        if policy.is_manual {
            return Ok(Course::Reconcile);
        }
        let verdict = self.verdict().await?;
        self.findings.lock().verdict = Some(verdict.clone());
        if self.owns_status().await? {
            self.edits.show_verdict(&verdict);
        }
        if self.needs_finalizer(&verdict) {
            self.add_finalizer(&self.shared.marks.finalizer).await?;
        }
        Ok(match verdict {
            Verdict::Run { .. } => Course::Reconcile,
            Verdict::Delete(DeletionPolicy::Delete) if policy.cleans_up && self.is_held() => {
                Course::CleanUp
            }
            _ => Course::Rest,
        })
    }

    /// Writes status, and completes a deletion whose clean-up is done. It returns the jittered time
    /// until the object should be reconciled again.
    pub async fn finish(&self, progress: Progress<'_>) -> Result<Option<Duration>, Error> {
        let verdict = self.findings.lock().verdict.clone();
        if matches!(
            verdict,
            Some(Verdict::Run { .. } | Verdict::Skip | Verdict::Invalid(_))
        ) && self.spares_children()
            && !self.findings.lock().has_applied
        {
            self.shield_children().await?;
        }
        match verdict {
            Some(Verdict::Run { interval }) => {
                self.finish_run(progress).await?;
                let default = self.is_actuated().then_some(DEFAULT_INTERVAL);
                let mean = interval.or(self.shared.policy.interval).or(default);
                return Ok(mean.and_then(jitter));
            }
            Some(Verdict::Delete(policy)) if self.is_held() => {
                self.finish_deletion(policy, progress).await?;
            }
            Some(_) => drop(self.write_status().await?),
            None => {}
        }
        Ok(None)
    }

    /// Deletes or releases the children of a deleted object, and removes the finalizer that held it
    /// for them. Only a [manual](crate::Policy::manual) reconciler needs to call it.
    pub async fn finalize(&self, policy: DeletionPolicy) -> Result<(), Error> {
        self.dispose_of_children(policy).await?;
        self.remove_finalizers(&[&self.shared.marks.finalizer])
            .await
    }

    async fn finish_run(&self, progress: Progress<'_>) -> Result<(), Error> {
        let (plan, obstacle) = {
            let mut findings = self.findings.lock();
            (findings.plan.take(), findings.obstacle.take())
        };
        if let Some(plan) = plan
            && self.owns_status().await?
        {
            self.edits.show_drift(&plan);
        }
        let ready = match (progress, obstacle) {
            (Progress::Failed(message), obstacle) => {
                let reason = obstacle.as_ref().map(|it| it.reason.as_str());
                let reason = reason.filter(|it| *it != UPDATING).unwrap_or(UPDATE_FAILED);
                return self.report_failure(reason, message).await;
            }
            (_, Some(obstacle)) => obstacle,
            (Progress::Unfinished, None) => Condition::not_ready(UPDATING, "Update in progress"),
            (Progress::Done, None) => Condition::up_to_date(),
        };
        match self.report(ready).await {
            // Without the edits that the schema refuses, the status can at least say so.
            Err(error) if error.is_invalid() => {
                self.edits.clear();
                self.report_failure(UPDATE_FAILED, &error.to_string())
                    .await?;
                Err(error)
            }
            result => result.map(drop),
        }
    }

    async fn finish_deletion(
        &self,
        policy: DeletionPolicy,
        progress: Progress<'_>,
    ) -> Result<(), Error> {
        const DELETE_FAILED: &str = "DeleteFailed";
        let deleting = Condition::not_ready("Deleting", "Deletion in progress");
        match progress {
            Progress::Failed(message) => self.report_failure(DELETE_FAILED, message).await,
            Progress::Unfinished => self.report(deleting).await.map(drop),
            Progress::Done => {
                if let Err(error) = self.dispose_of_children(policy).await {
                    self.report_failure(DELETE_FAILED, &error.to_string())
                        .await?;
                    return Err(error);
                }
                let cleaned_up = self.shared.policy.cleans_up && policy == DeletionPolicy::Delete;
                tracing::info!(?policy, cleaned_up, "finalized");
                // Another finalizer may keep the object in sight. Its status must not hold ours.
                if let Err(error) = self.report(deleting).await {
                    tracing::warn!(%error, "the status does not show the deletion");
                }
                (self.remove_finalizers(&[&self.shared.marks.finalizer])).await
            }
        }
    }

    /// Sets `Ready`, unless the reconciler did, and says whether the status changed.
    async fn report(&self, ready: Condition) -> Result<bool, Error> {
        if self.is_actuated() && !self.edits.sets(READY) && self.owns_status().await? {
            self.edits.set_condition(ready);
        }
        self.write_status().await
    }

    async fn report_failure(&self, reason: &str, message: &str) -> Result<(), Error> {
        let changed = self.report(Condition::not_ready(reason, message)).await?;
        if self.is_actuated() && (changed || !self.owns_status().await?) {
            self.event(Severity::Warning, reason, message).await;
        }
        Ok(())
    }

    fn needs_finalizer(&self, verdict: &Verdict) -> bool {
        let will_run = matches!(verdict, Verdict::Run { .. } | Verdict::Skip);
        !self.object().meta().is_deleting()
            && ((self.shared.policy.cleans_up && will_run) || self.spares_children())
    }

    /// Under any policy but `delete`, a misspelt one too, the garbage collector must be held back.
    fn spares_children(&self) -> bool {
        let policy = self
            .shared
            .policy
            .gate
            .deletion_policy_of(self.object().meta());
        policy != Ok(DeletionPolicy::Delete) && self.has_inventory()
    }

    fn is_held(&self) -> bool {
        let ours = &self.shared.marks.finalizer;
        self.object().meta().finalizers().any(|it| it == ours)
    }

    fn has_inventory(&self) -> bool {
        let key = &self.shared.marks.inventory;
        self.object().meta().annotations().get(key).is_some()
    }

    /// A reconciler that uses none of this crate gets no condition and no timer.
    fn is_actuated(&self) -> bool {
        self.shared.policy.cleans_up || self.shared.is_used.load(Relaxed) || self.has_inventory()
    }

    /// The status of Kubernetes' own kinds is left to their own controllers.
    async fn owns_status(&self) -> Result<bool, Error> {
        let group = self.shared.kind.group();
        let is_custom = group.contains('.') && !group.ends_with(".k8s.io");
        Ok(is_custom
            && !self.shared.policy.omits_conditions
            && self.has_status_subresource().await?)
    }
}
