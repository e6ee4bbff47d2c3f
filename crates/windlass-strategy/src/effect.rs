//! What an update amounts to.

use serde_json::Value;

use crate::pipeline::decode_copy;
use crate::{FieldPath, Rejection, Request, Strategy, json, update};

/// What an update will do, with the fields that it changes.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Effect {
    /// Nothing changes in meaning.
    Nothing,
    /// Only fields that leave the generation alone change.
    Metadata(Vec<FieldPath>),
    /// The generation advances.
    Generation(Vec<FieldPath>),
    /// The generation advances, and Pods are replaced as the workload's update strategy allows.
    Rollout(Vec<FieldPath>),
    /// The server refuses the update.
    Refused(Rejection),
}

impl Effect {
    /// The fields that change, the server's own counters aside.
    pub fn changes(&self) -> &[FieldPath] {
        match self {
            Self::Metadata(paths) | Self::Generation(paths) | Self::Rollout(paths) => paths,
            Self::Nothing | Self::Refused(_) => &[],
        }
    }
}

/// What replacing `stored` by `object` will do. The resource version of `object` is not looked at.
pub fn effect(strategy: &dyn Strategy, object: Value, stored: &Value) -> Effect {
    try_effect(strategy, object, stored).unwrap_or_else(Effect::Refused)
}

fn try_effect(
    strategy: &dyn Strategy,
    mut object: Value,
    stored: &Value,
) -> Result<Effect, Rejection> {
    let old = decode_copy(strategy, stored)?;
    if object["metadata"].is_object() {
        json::copy(&mut object, &old, &["metadata", "resourceVersion"]);
    }
    let new = update(strategy, &Request::new(), object, Some(&old))?.into_object();
    let changes = meaningful_differences(strategy, &old, &new);
    let rolls_out = |field: &FieldPath| changes.iter().any(|change| change.starts_with(field));
    Ok(if changes.is_empty() {
        Effect::Nothing
    } else if new["metadata"]["generation"] == old["metadata"]["generation"] {
        Effect::Metadata(changes)
    } else if strategy.rollout_fields().iter().any(rolls_out) {
        Effect::Rollout(changes)
    } else {
        Effect::Generation(changes)
    })
}

/// The fields in which two objects differ in meaning, after defaulting.
///
/// For a built-in kind, quantities compare by value, times by instant, and an absent list or map
/// equals an empty one. The kind and the metadata that the server maintains (UID, resource version,
/// generation, creation time, managed fields) are left out.
///
/// # Errors
/// One of the objects does not decode.
pub fn differences(
    strategy: &dyn Strategy,
    left: &Value,
    right: &Value,
) -> Result<Vec<FieldPath>, Rejection> {
    Ok(meaningful_differences(
        strategy,
        &decode_copy(strategy, left)?,
        &decode_copy(strategy, right)?,
    ))
}

fn meaningful_differences(strategy: &dyn Strategy, left: &Value, right: &Value) -> Vec<FieldPath> {
    let ignored = [
        "apiVersion",
        "kind",
        "metadata.uid",
        "metadata.resourceVersion",
        "metadata.generation",
        "metadata.creationTimestamp",
        "metadata.managedFields",
    ]
    .map(FieldPath::from);
    let mut paths = strategy.differences(left, right);
    paths.retain(|path| !ignored.iter().any(|prefix| path.starts_with(prefix)));
    paths
}
