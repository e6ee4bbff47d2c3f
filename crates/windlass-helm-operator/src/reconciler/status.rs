//! How a reconcile ends, and the status that says so.

use std::time::Duration;

use anyhow::{Result, anyhow};
use serde_json::{Value, json};
use windlass::{
    actuation::{self, Condition, Readiness},
    controller::Outcome,
    object::{Gvk, Key, ObjectId},
};
use windlass_helm::{Operation, Record, with_missing_rules};

use super::{memory::Failure, repair::Manifest, resource::Resource};
use crate::names::{DEPLOYED_RELEASE, PENDING_OBJECTS};

const INITIALIZED: &str = "Initialized";
const DEPLOYED: &str = "Deployed";
const RELEASE_FAILED: &str = "ReleaseFailed";
const IRRECONCILABLE: &str = "Irreconcilable";
const ANNOTATION_IGNORED: &str = "AnnotationIgnored";

/// Between looks at what no watch reports.
const POLL: Duration = Duration::from_secs(2);

/// Why a reconcile stopped short.
pub(super) enum Halt {
    /// Trying again is useless until someone changes something, or for some time.
    Refused {
        reason: &'static str,
        message: String,
        retry: Option<Duration>,
    },
    /// An operation waits for this, for at most so long.
    Waiting(String, Duration),
    /// An operation failed just now.
    Failed(Failure),
    /// It failed before, and the time for the next try has not come.
    BackingOff(Failure),
    /// This replica is stopping, or handing the resource over.
    Stopping,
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

    pub(super) fn busy(resource: &Resource<'_>, record: &Record, left: Duration) -> Self {
        Self::Refused {
            reason: "OperationInProgress",
            message: format!(
                "another Helm client is working on revision {}; it counts as failed after {} s without progress",
                record.revision(),
                resource.operator.settings.patience().as_secs()
            ),
            retry: Some(left),
        }
    }
}

impl<E: Into<anyhow::Error>> From<E> for Halt {
    fn from(error: E) -> Self {
        Self::Error(error.into())
    }
}

/// Shows how it ended, and says when to look again.
pub(super) fn report(resource: &Resource<'_>, ending: Result<Outcome, Halt>) -> Result<Outcome> {
    let status = resource.cx.status();
    let is_deleting = resource.cx.object().meta().is_deleting();
    let again = |retry: Option<Duration>| {
        let soonest = retry.into_iter().chain(resource.options.period()).min();
        Ok(soonest.map_or(Outcome::done(), Outcome::again_after))
    };
    match ending {
        Ok(outcome) => Ok(outcome),
        Err(Halt::Stopping) => again(Some(POLL)),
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
            again(retry)
        }
        Err(Halt::Waiting(what, left)) => {
            show_irreconcilable(resource, None);
            status.set_condition(Condition::not_ready(
                if is_deleting { "Deleting" } else { "Updating" },
                what,
            ));
            again(Some(if resource.is_watched() {
                left
            } else {
                left.min(POLL)
            }))
        }
        // As an error it is logged and counted. The queue's retry then finds the wait.
        Err(Halt::Failed(failure)) => {
            show_failure(resource, &failure);
            Err(anyhow!(failure.cause))
        }
        Err(Halt::BackingOff(failure)) => {
            show_failure(resource, &failure);
            again(Some(failure.remaining_wait()))
        }
        Err(Halt::Error(error)) => {
            show_irreconcilable(resource, Some(&error));
            let of_actuation = error
                .downcast_ref()
                .map(actuation::Error::reason)
                .filter(|_| !is_deleting);
            let reason = of_actuation.unwrap_or(failure_reason(resource));
            status.set_condition(Condition::not_ready(
                reason,
                with_missing_rules(&format!("{error:#}")),
            ));
            Err(error)
        }
    }
}

pub(super) fn error_reason(operation: Operation) -> &'static str {
    match operation {
        Operation::Install => "InstallError",
        Operation::Upgrade | Operation::Rollback => "UpgradeError",
        Operation::Uninstall => "UninstallError",
    }
}

pub(super) fn success_reason(operation: Operation) -> &'static str {
    match operation {
        Operation::Install => "InstallSuccessful",
        Operation::Upgrade | Operation::Rollback => "UpgradeSuccessful",
        Operation::Uninstall => "UninstallSuccessful",
    }
}

pub(super) fn show_initialized(resource: &Resource<'_>) {
    let status = resource.cx.status();
    status.set_condition(Condition::new(INITIALIZED, true, "", ""));
    match resource.options.ignored.join(", ").as_str() {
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

pub(super) fn show_release(resource: &Resource<'_>, record: &Record, manifest: &Manifest) {
    let entry = |id: &ObjectId| {
        let mut entry = json!({"apiVersion": id.gvk().api_version(), "kind": id.gvk().kind(), "name": id.key().name()});
        if let Some(namespace) = id.key().namespace() {
            entry["namespace"] = namespace.into();
        }
        entry
    };
    let (chart, version, revision) = (&manifest.chart, &manifest.chart_version, record.revision());
    let mut release = json!({
        "name": resource.release.name(),
        "namespace": resource.namespace(),
        "chart": chart,
        "chartVersion": version,
        "revision": revision,
        "objects": Value::from_iter(manifest.members().ids.iter().map(entry)),
    });
    // With it, a guess at a secret value could be checked.
    if let Some(digest) = record
        .digest()
        .filter(|_| !resource.is_confidential(record))
    {
        release["digest"] = digest.into();
    }
    let status = resource.cx.status();
    status.set_field(DEPLOYED_RELEASE, release);
    status.set_field(PENDING_OBJECTS, Value::Null);
    let message = format!("Chart {chart} {version}, revision {revision}");
    status.set_condition(Condition::new(
        DEPLOYED,
        true,
        success_reason(record.operation()),
        message,
    ));
}

/// The objects that a stored status lists.
pub(super) fn listed_objects(status: &Value) -> Vec<ObjectId> {
    let id = |entry: &Value| {
        let gvk =
            Gvk::from_api_version(entry["apiVersion"].as_str()?, entry["kind"].as_str()?).ok()?;
        Some(ObjectId::new(
            gvk,
            Key::new(entry["namespace"].as_str(), entry["name"].as_str()?),
        ))
    };
    let lists = [
        &status[DEPLOYED_RELEASE]["objects"],
        &status[PENDING_OBJECTS],
    ];
    lists
        .into_iter()
        .filter_map(Value::as_array)
        .flatten()
        .filter_map(id)
        .collect()
}

pub(super) fn show_not_deployed(resource: &Resource<'_>) {
    resource.cx.status().remove_condition(DEPLOYED);
}

pub(super) fn show_removal_awaited(resource: &Resource<'_>) {
    let (reason, message) = (
        success_reason(Operation::Uninstall),
        "Waiting until all resources are deleted.",
    );
    resource
        .cx
        .status()
        .set_condition(Condition::new(DEPLOYED, false, reason, message));
}

pub(super) fn show_uninstalled(resource: &Resource<'_>) {
    show_no_failure(resource);
    show_irreconcilable(resource, None);
    let status = resource.cx.status();
    status.set_condition(Condition::new(
        DEPLOYED,
        false,
        success_reason(Operation::Uninstall),
        "",
    ));
    status.set_condition(Condition::not_ready("Deleted", "Successfully deleted"));
    status.set_field(DEPLOYED_RELEASE, Value::Null);
    status.set_field(PENDING_OBJECTS, Value::Null);
}

pub(super) fn show_failure(
    resource: &Resource<'_>,
    Failure {
        operation, cause, ..
    }: &Failure,
) {
    let status = resource.cx.status();
    status.set_condition(Condition::new(
        RELEASE_FAILED,
        true,
        error_reason(*operation),
        cause,
    ));
    status.set_condition(Condition::not_ready(failure_reason(resource), cause));
}

pub(super) fn show_no_failure(resource: &Resource<'_>) {
    resource.cx.status().remove_condition(RELEASE_FAILED);
}

pub(super) fn show_irreconcilable(resource: &Resource<'_>, error: Option<&anyhow::Error>) {
    let status = resource.cx.status();
    match error {
        Some(error) => status.set_condition(Condition::new(
            IRRECONCILABLE,
            true,
            "ReconcileError",
            with_missing_rules(&format!("{error:#}")),
        )),
        None => status.remove_condition(IRRECONCILABLE),
    }
}

pub(super) fn show_readiness(resource: &Resource<'_>, readiness: &Readiness) {
    resource.cx.status().set_condition(match readiness {
        Readiness::Waiting(what) => Condition::not_ready("DependencyNotReady", what),
        Readiness::Failed(what) => Condition::not_ready("UpdateFailed", what),
        _ => Condition::up_to_date(),
    });
}

fn failure_reason(resource: &Resource<'_>) -> &'static str {
    match resource.cx.object().meta().is_deleting() {
        true => "DeleteFailed",
        false => "UpdateFailed",
    }
}
