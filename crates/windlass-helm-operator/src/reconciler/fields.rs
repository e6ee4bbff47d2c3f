//! Hands fields to our field manager, so that an apply which leaves them out removes them.

use anyhow::Result;
use serde_json::{Value, json};
use windlass::{
    cache::Write,
    object::ObjectId,
    ownership::{KEEP_ANNOTATION, marks},
};
use windlass_helm::Release;

use super::{crds, objects::Members, resource::Resource};
use crate::names::FIELD_MANAGER;

/// operator-sdk writes under its program's name.
const HELMS: [&str; 2] = ["helm-operator", FIELD_MANAGER];
const TRIES: usize = 5;

/// Takes the fields that operator-sdk or plain Helm wrote client-side. Otherwise the old manager
/// would go on owning them, and a field dropped from the chart would stay.
pub(super) async fn take_from_client_side(
    resource: &Resource<'_>,
    release: &Release,
) -> Result<()> {
    let members = Members::of(resource, release).await?;
    for id in &members.ids {
        // A definition is kept by default, and that must not wait for a repair that may be off.
        let is_kept = crds::is_definition_kind(id.gvk()) && !members.removable.contains(id);
        let patch = |live: &Value| {
            let mut metadata = Value::Null;
            if let Some(entries) = from_client_side(live) {
                metadata["managedFields"] = entries.into();
            }
            if is_kept && live["metadata"]["annotations"][KEEP_ANNOTATION].is_null() {
                metadata["annotations"][KEEP_ANNOTATION] = "keep".into();
            }
            Some(metadata).filter(Value::is_object)
        };
        patch_metadata(resource, id, patch).await?;
    }
    Ok(())
}

/// Takes everyone's fields, so that the next apply does what a replacement would.
pub(super) async fn take_all(resource: &Resource<'_>, ids: &[ObjectId]) -> Result<()> {
    // Without its digest, the object is applied even if its desired form has not changed.
    let patch = |live: &Value| {
        Some(json!({"managedFields": from_everyone(live)?, "labels": {marks::DIGEST: null}}))
    };
    for id in ids {
        patch_metadata(resource, id, patch).await?;
    }
    Ok(())
}

async fn patch_metadata(
    resource: &Resource<'_>,
    id: &ObjectId,
    patch: impl Fn(&Value) -> Option<Value>,
) -> Result<()> {
    let mut tries = 1..TRIES;
    while !id.key().name().is_empty()
        && let Some(live) = resource.cx.cache().read_live(id).await?
        && windlass_helm::is_member(live.meta(), &resource.release)
        && let Some(metadata) = patch(&live.decode()?)
    {
        let write = Write::merge_patch(id.clone(), json!({"metadata": metadata}));
        match resource
            .writer()
            .write(write.if_version(live.meta().resource_version()))
            .await
        {
            Err(error) if error.is_conflict() && tries.next().is_some() => {}
            // A policy that refuses the object as it is must not hold up the release.
            Err(error) if !error.is_invalid() && !error.is_forbidden() => return Err(error.into()),
            _ => break,
        }
    }
    Ok(())
}

fn from_client_side(object: &Value) -> Option<Vec<Value>> {
    as_one_apply(object, |entry| {
        HELMS.iter().any(|name| entry["manager"] == *name)
    })
}

/// Finalizers and references are other controllers' business, and are left with no manager.
fn from_everyone(object: &Value) -> Option<Vec<Value>> {
    let mut entries = as_one_apply(object, |_| true)?;
    if let Some(Value::Object(metadata)) = entries.last_mut()?["fieldsV1"].get_mut("f:metadata") {
        metadata.retain(|field, _| ["f:labels", "f:annotations"].contains(&field.as_str()));
    }
    Some(entries)
}

/// The object's `managedFields` with the chosen entries as one apply of ours, if that is a change.
fn as_one_apply(object: &Value, chooses: impl Fn(&Value) -> bool) -> Option<Vec<Value>> {
    let is_chosen = |entry: &Value| chooses(entry) && entry["subresource"].is_null();
    let entries = object["metadata"]["managedFields"]
        .as_array()?
        .iter()
        .cloned();
    let (chosen, mut entries): (Vec<_>, Vec<_>) = entries.partition(is_chosen);
    let first = chosen
        .iter()
        .find(|entry| entry["operation"] == "Update" || entry["manager"] != FIELD_MANAGER)?;
    let mut fields = json!({});
    // Paths mean something only within one API version.
    for entry in chosen
        .iter()
        .filter(|entry| entry["apiVersion"] == first["apiVersion"])
    {
        unite(&mut fields, &entry["fieldsV1"]);
    }
    entries.push(json!({
        "manager": FIELD_MANAGER,
        "operation": "Apply",
        "apiVersion": first["apiVersion"],
        "time": first["time"],
        "fieldsType": "FieldsV1",
        "fieldsV1": fields,
    }));
    Some(entries)
}

/// In a field set, an empty map is a member, and so is one with the key `.`.
fn unite(set: &mut Value, other: &Value) {
    let (Some(set), Some(other)) = (set.as_object_mut(), other.as_object()) else {
        return;
    };
    for (key, theirs) in other {
        let Some(ours) = set.get_mut(key) else {
            set.insert(key.clone(), theirs.clone());
            continue;
        };
        if (*ours == json!({})) != (*theirs == json!({})) {
            unite(ours, &json!({".": {}}));
        }
        unite(ours, theirs);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn helms_entries_become_one_and_the_others_stay() {
        let entry = |manager, operation, fields| json!({"manager": manager, "operation": operation, "apiVersion": "v1", "time": "now", "fieldsType": "FieldsV1", "fieldsV1": fields});
        let other = entry("kubectl", "Update", json!({"f:x": {}}));
        let before = [
            entry("helm-operator", "Update", json!({"f:data": {}, "f:a": {}})),
            other.clone(),
            entry("helm", "Apply", json!({"f:data": {"f:b": {}}, "f:a": {}})),
        ];
        let after = [
            other,
            entry(
                "helm",
                "Apply",
                json!({"f:data": {".": {}, "f:b": {}}, "f:a": {}}),
            ),
        ];
        let migrate =
            |entries: &[Value]| from_client_side(&json!({"metadata": {"managedFields": entries}}));
        assert_eq!(migrate(&before).unwrap(), after);
        assert_eq!(migrate(&after), None);
    }
}
