//! How a reconcile ends, and the conditions that say so.

use std::time::Duration;

use anyhow::{Result, anyhow};
use windlass::{
    actuation::{Condition, Readiness},
    controller::Outcome,
};

use super::{Pass, memory::Failure};
use crate::helm::Action;

const INITIALIZED: &str = "Initialized";
const DEPLOYED: &str = "Deployed";
const RELEASE_FAILED: &str = "ReleaseFailed";
const IRRECONCILABLE: &str = "Irreconcilable";
const ANNOTATION_IGNORED: &str = "AnnotationIgnored";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Operation {
    Install,
    Upgrade,
    Uninstall,
}

impl Operation {
    pub(super) fn error_reason(self) -> &'static str {
        match self {
            Self::Install => "InstallError",
            Self::Upgrade => "UpgradeError",
            Self::Uninstall => "UninstallError",
        }
    }

    pub(super) fn success_reason(self) -> &'static str {
        match self {
            Self::Install => "InstallSuccessful",
            Self::Upgrade => "UpgradeSuccessful",
            Self::Uninstall => "UninstallSuccessful",
        }
    }
}

impl From<Action> for Operation {
    fn from(action: Action) -> Self {
        match action {
            Action::Install => Self::Install,
            Action::Upgrade => Self::Upgrade,
        }
    }
}

/// Why a reconcile stopped short.
pub(super) enum Halt {
    /// Trying again is useless until someone changes something, or for some time.
    Refused {
        reason: &'static str,
        message: String,
        retry: Option<Duration>,
    },
    /// Helm failed just now.
    Failed(Failure),
    /// Helm failed before, and the wait is not over.
    Waiting(Failure),
    /// The resource has changed or this replica is stopping, so another reconcile follows.
    Yield,
    /// Worth a retry with the queue's backoff.
    Error(anyhow::Error),
}

impl Halt {
    pub(super) fn invalid(error: anyhow::Error) -> Self {
        Self::Refused {
            reason: "InvalidInput",
            message: format!("{error:#}"),
            retry: None,
        }
    }
}

impl<E: Into<anyhow::Error>> From<E> for Halt {
    fn from(error: E) -> Self {
        Self::Error(error.into())
    }
}

impl Pass<'_> {
    /// Writes the status if it changed, and says when to look again.
    pub(super) async fn report(&self, ending: Result<Outcome, Halt>) -> Result<Outcome> {
        let status = self.subject().status();
        let again = |retry: Option<Duration>| {
            let soonest = retry.into_iter().chain(self.options.period()).min();
            soonest.map_or(Outcome::done(), Outcome::again_after)
        };
        let outcome = match ending {
            Ok(outcome) => Ok(outcome),
            Err(Halt::Yield) => return Ok(Outcome::done()),
            Err(Halt::Refused {
                reason,
                message,
                retry,
            }) => {
                status.set_condition(Condition::new(
                    IRRECONCILABLE,
                    true,
                    "ReconcileError",
                    &message,
                ));
                status.set_condition(Condition::not_ready(reason, &message));
                Ok(again(retry))
            }
            // As an error it is logged and counted. The queue's retry then finds the wait.
            Err(Halt::Failed(failure)) => {
                self.show_failure(&failure);
                Err(anyhow!(failure.cause))
            }
            Err(Halt::Waiting(failure)) => {
                self.show_failure(&failure);
                Ok(again(Some(failure.remaining_wait())))
            }
            Err(Halt::Error(error)) => {
                self.show_irreconcilable(Some(&error));
                status.set_condition(Condition::not_ready(
                    self.failure_reason(),
                    format!("{error:#}"),
                ));
                Err(error)
            }
        };
        let written = self.subject().write_status().await;
        let outcome = outcome?;
        written?;
        Ok(outcome)
    }

    pub(super) fn show_initialized(&self) {
        let status = self.subject().status();
        status.set_condition(Condition::new(INITIALIZED, true, "", ""));
        match self.options.ignored.join(", ").as_str() {
            "" => status.remove_condition(ANNOTATION_IGNORED),
            keys => {
                let message = format!("{keys}: expected true or false, so the default applies");
                status.set_condition(Condition::new(
                    ANNOTATION_IGNORED,
                    true,
                    "NotABoolean",
                    message,
                ));
            }
        }
    }

    pub(super) fn show_deployed(&self, operation: Operation, message: &str) {
        let is_deployed = operation != Operation::Uninstall;
        let condition = Condition::new(DEPLOYED, is_deployed, operation.success_reason(), message);
        self.subject().status().set_condition(condition);
    }

    pub(super) fn show_not_deployed(&self) {
        self.subject().status().remove_condition(DEPLOYED);
    }

    pub(super) fn show_no_failure(&self) {
        self.subject().status().remove_condition(RELEASE_FAILED);
    }

    pub(super) fn show_irreconcilable(&self, error: Option<&anyhow::Error>) {
        let status = self.subject().status();
        match error {
            Some(error) => status.set_condition(Condition::new(
                IRRECONCILABLE,
                true,
                "ReconcileError",
                format!("{error:#}"),
            )),
            None => status.remove_condition(IRRECONCILABLE),
        }
    }

    pub(super) fn show_readiness(&self, readiness: &Readiness) {
        self.subject().status().set_condition(match readiness {
            Readiness::Waiting(what) => Condition::not_ready("DependencyNotReady", what),
            Readiness::Failed(what) => Condition::not_ready("UpdateFailed", what),
            _ => Condition::up_to_date(),
        });
    }

    fn show_failure(
        &self,
        Failure {
            operation, cause, ..
        }: &Failure,
    ) {
        let status = self.subject().status();
        status.set_condition(Condition::new(
            RELEASE_FAILED,
            true,
            operation.error_reason(),
            cause,
        ));
        status.set_condition(Condition::not_ready(self.failure_reason(), cause));
    }

    fn failure_reason(&self) -> &'static str {
        match self.cx.object().meta().is_deleting() {
            true => "DeleteFailed",
            false => "UpdateFailed",
        }
    }
}
