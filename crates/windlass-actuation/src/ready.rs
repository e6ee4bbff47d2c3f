//! The condition `Ready`.

use serde_json::Value;
use windlass_status::{
    Condition, READY,
    reason::{INVALID_ANNOTATION, MANAGEMENT_CONFLICT, UP_TO_DATE, UPDATE_FAILED, UPDATING},
};

use crate::{
    error::Error,
    event_history::Severity,
    events,
    status_writer::{self, own_fields, status_of},
    turn::Turn,
};

const OWN_REASONS: [&str; 5] = [
    UP_TO_DATE,
    UPDATING,
    UPDATE_FAILED,
    MANAGEMENT_CONFLICT,
    INVALID_ANNOTATION,
];

/// Sets `Ready`, unless the reconciler did, and writes the status.
pub(crate) async fn show(turn: &Turn, ready: Condition) -> Result<(), Error> {
    if turn.is_actuated() {
        return set(turn, ready).await.map(drop);
    }
    // A reconciler that leaves the status alone may have had a failure shown for it.
    if is_ours(turn, &[UPDATE_FAILED]).await? == Some(true) {
        turn.edits.remove_condition(READY);
        turn.edits.set_field("observedGeneration", Value::Null);
    }
    status_writer::write(&turn.owner, &turn.edits)
        .await
        .map(drop)
}

/// A reconcile may fail before it shows that it uses children or status. Its failure is then shown
/// only where that takes nothing from another controller.
pub(crate) async fn show_failure(turn: &Turn, reason: &str, message: &str) -> Result<(), Error> {
    let sets_conditions = turn.owner.shared.sets_conditions().await?;
    if !turn.is_actuated()
        && (!sets_conditions || is_ours(turn, &OWN_REASONS).await? == Some(false))
    {
        return status_writer::write(&turn.owner, &turn.edits)
            .await
            .map(drop);
    }
    if set(turn, Condition::not_ready(reason, message)).await? || !sets_conditions {
        events::record(&turn.owner, Severity::Warning, reason, message).await;
    }
    Ok(())
}

async fn set(turn: &Turn, ready: Condition) -> Result<bool, Error> {
    if !turn.edits.sets(READY) && turn.owner.shared.sets_conditions().await? {
        turn.edits.set_condition(ready);
    }
    status_writer::write(&turn.owner, &turn.edits).await
}

/// Whether this controller wrote the stored `Ready`, with one of these reasons. It gives none if
/// the status is empty.
async fn is_ours(turn: &Turn, reasons: &[&str]) -> Result<Option<bool>, Error> {
    let object = turn.owner.object();
    if !object.has_body() || !turn.owner.shared.sets_conditions().await? {
        return Ok(Some(false));
    }
    let status = status_of(&object)?;
    let is_void = |field: &Value| field.as_array().is_some_and(Vec::is_empty);
    if status
        .as_object()
        .into_iter()
        .flatten()
        .all(|(_, field)| is_void(field))
    {
        return Ok(None);
    }
    let mut conditions = status["conditions"].as_array().into_iter().flatten();
    if !conditions
        .any(|it| it["type"] == READY && reasons.iter().any(|reason| it["reason"] == *reason))
    {
        return Ok(Some(false));
    }
    let whole = turn.owner.refresh().await?;
    let fields = whole.map(|it| own_fields(&turn.owner, &it)).transpose()?;
    Ok(Some(
        fields
            .into_iter()
            .flatten()
            .any(|(name, _)| name == "conditions"),
    ))
}
