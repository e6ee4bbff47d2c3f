//! An update that the server calls invalid: a field is immutable, or someone else's is in the way.

use serde_json::{Value, json};
use windlass_cache::{Object, Write, Writer};
use windlass_plan::{Merged, drop_abandoned};
use windlass_strategy::FieldPath;

use crate::error::Error;

/// How the server words it. There is no reason code for an immutable field.
const IMMUTABLE: [&str; 6] = [
    "immutable",
    "may not change",
    "may not be changed",
    "cannot change",
    "updates to statefulset spec for fields other than",
    "are forbidden",
];

/// How many times the search for a clash widens.
const ROUNDS: usize = 6;
/// How many dry runs may go into making the removal smaller.
const REFINEMENTS: usize = 24;

const REPAIR_MANAGER: &str = "windlass-repair";

pub(crate) fn is_about_immutable_field(error: &Error) -> bool {
    let complaints = complaints(error);
    IMMUTABLE
        .into_iter()
        .any(|words| complaints.iter().any(|(_, text)| text.contains(words)))
}

/// Whether all that is wrong with a new object is that the old one still has its address or ports.
pub(crate) fn is_about_allocation(error: &Error) -> bool {
    let complaints = complaints(error);
    !complaints.is_empty()
        && complaints
            .iter()
            .all(|(_, text)| text.contains("already allocated"))
}

/// The write that takes from `live` what made the server refuse `form`, if there is such a thing.
pub(crate) async fn clearing(
    writer: &Writer,
    manager: &str,
    live: &Object,
    form: &Value,
    refusal: &Error,
) -> Result<Option<Write>, Error> {
    // The cached object may be stripped, and a replace would store it so.
    let Some(whole) = writer.cache().read_live(&live.id()).await? else {
        return Ok(None);
    };
    let mut before: Value = whole.decode()?;
    before["metadata"]["resourceVersion"] = live.meta().resource_version().into();
    drop_abandoned(&mut before, form, manager);
    let merged = Merged::new(&before, &without_metadata(form));
    let clashing = find_clash(writer, &merged, refusal).await?;
    Ok(clashing.map(|it| Write::replace(merged.without(&it)).field_manager(REPAIR_MANAGER)))
}

/// The least of other people's fields without which the server accepts the desired form.
async fn find_clash(
    writer: &Writer,
    merged: &Merged,
    error: &Error,
) -> Result<Option<Vec<FieldPath>>, Error> {
    let mut rejected = rejected_fields(error);
    let mut removed = Vec::new();
    for _ in 0..ROUNDS {
        let suspects = merged.suspects(&rejected, &removed);
        if suspects.is_empty() {
            break;
        }
        removed.extend(suspects);
        match try_without(writer, merged, &removed).await? {
            None => return refine(writer, merged, removed).await.map(Some),
            Some(still) => rejected = still,
        }
    }
    Ok(None)
}

/// Puts back each field, or all but one part of it, where the server allows.
async fn refine(
    writer: &Writer,
    merged: &Merged,
    mut removed: Vec<FieldPath>,
) -> Result<Vec<FieldPath>, Error> {
    let mut budget = 0..REFINEMENTS;
    for path in removed.clone() {
        let parts = merged.parts_of(&path).into_iter().map(Some);
        for (part, _) in [None].into_iter().chain(parts).zip(&mut budget) {
            let others = removed.iter().filter(|it| **it != path).cloned();
            let fewer: Vec<_> = others.chain(part).collect();
            if try_without(writer, merged, &fewer).await?.is_none() {
                removed = fewer;
                break;
            }
        }
    }
    Ok(removed)
}

/// The fields that the server still rejects, if it does.
async fn try_without(
    writer: &Writer,
    merged: &Merged,
    paths: &[FieldPath],
) -> Result<Option<Vec<String>>, Error> {
    let trial = Write::replace(merged.without(paths)).dry_run();
    match writer.write(trial).await {
        Ok(_) => Ok(None),
        Err(error) if error.is_invalid() => Ok(Some(rejected_fields(&error.into()))),
        Err(error) => Err(error.into()),
    }
}

/// While the replace shares the fields that it set, no apply could remove them.
pub(crate) async fn disown_repair(writer: &Writer, object: Object) -> Result<Object, Error> {
    let value: Value = object.decode()?;
    let managers = value["metadata"]["managedFields"].as_array();
    let is_ours = |entry: &Value| entry["manager"] == REPAIR_MANAGER;
    let Some(at) = managers.and_then(|all| all.iter().position(is_ours)) else {
        return Ok(object);
    };
    let path = format!("/metadata/managedFields/{at}");
    let patch = json!([
        {"op": "test", "path": format!("{path}/manager"), "value": REPAIR_MANAGER},
        {"op": "remove", "path": path},
    ]);
    let write = Write::json_patch(object.id(), patch);
    Ok(writer.write(write).await?)
}

/// Metadata is left to the apply that follows, which knows how its lists merge.
fn without_metadata(form: &Value) -> Value {
    let fields = form.as_object().into_iter().flatten();
    let rest = fields.filter(|(name, _)| *name != "metadata");
    rest.map(|(name, value)| (name, value.clone())).collect()
}

/// Each field that the server rejected, and what it said.
fn complaints(error: &Error) -> Vec<(String, String)> {
    let status = error.request().and_then(|error| error.status());
    let causes = status
        .iter()
        .flat_map(|it| &it.details)
        .flat_map(|it| &it.causes);
    (causes.map(|cause| (cause.field.clone(), cause.message.clone()))).collect()
}

fn rejected_fields(error: &Error) -> Vec<String> {
    (complaints(error).into_iter().map(|(field, _)| field)).collect()
}
