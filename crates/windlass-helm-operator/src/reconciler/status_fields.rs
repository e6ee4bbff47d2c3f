//! Copies the fields that `statusFields` names from the release's objects.

use anyhow::{Result, bail, ensure};
use serde_json::Value;
use windlass::actuation::{Action, Condition, Plan};
use windlass_helm::Redactor;

use super::{objects::Members, resource::Resource};
use crate::watches::StatusField;

const FIELD_OMITTED: &str = "StatusFieldOmitted";

/// Whether a change to an object's status has to wake the resource.
pub(super) fn follow_status(resource: &Resource<'_>) -> bool {
    resource
        .operator
        .watch
        .status_fields
        .iter()
        .any(|field| field.pointer.starts_with("/status"))
}

/// `repair` is what has just been done to `members`.
pub(super) fn show(
    resource: &Resource<'_>,
    repair: &Plan,
    members: &Members,
    is_confidential: bool,
) -> Result<()> {
    let (fields, status) = (&resource.operator.watch.status_fields, resource.cx.status());
    let mut problems = Vec::new();
    if !fields.is_empty() {
        let secrets = members.secrets(resource, is_confidential)?;
        for field in fields {
            let value = read(field, repair, members, &secrets).unwrap_or_else(|problem| {
                problems.push(format!("{}: {problem}", field.name));
                Value::Null
            });
            status.set_field(&field.name, value);
        }
    }
    match problems.is_empty() {
        true => status.remove_condition(FIELD_OMITTED),
        false => status.set_condition(Condition::new(
            FIELD_OMITTED,
            true,
            "CannotCopy",
            problems.join("; "),
        )),
    }
    Ok(())
}

/// Null while there is no such object or field.
fn read(
    field: &StatusField,
    repair: &Plan,
    members: &Members,
    secrets: &Redactor,
) -> Result<Value> {
    let mut picked = members.ids.iter().filter(|id| field.picks(id));
    let (id, other) = (picked.next(), picked.next());
    if let Some((one, other)) = id.zip(other) {
        bail!("both {one} and {other} match, so the rule needs a name");
    }
    // One that is refused may be someone else's.
    let step = repair
        .steps()
        .iter()
        .find(|step| Some(step.id()) == id && step.action() != Action::Refuse);
    let Some(object) = step.and_then(|step| step.object()) else {
        return Ok(Value::Null);
    };
    let value = object
        .decode::<Value>()?
        .pointer(&field.pointer)
        .cloned()
        .unwrap_or_default();
    ensure!(!secrets.is_in(&value), "it holds a secret value");
    Ok(value)
}
