//! Hands the fields that were written client-side to Helm's server-side manager.
//!
//! Otherwise the old manager would go on owning them, and a field dropped from the chart would
//! stay in the live object.

use anyhow::Result;
use serde_json::{Value, json};
use windlass::{cache::Write, object::ObjectId};

use super::Pass;
use crate::helm::FIELD_MANAGER;

/// operator-sdk writes under its program's name.
const MANAGERS: [&str; 2] = ["helm-operator", FIELD_MANAGER];
const TRIES: usize = 5;

impl Pass<'_> {
    pub(super) async fn migrate_fields(&self, id: &ObjectId) -> Result<()> {
        let mut tries = 1..TRIES;
        loop {
            let Some(live) = self.cx.cache().read_live(id).await? else {
                return Ok(());
            };
            let Some(entries) = migrated(&live.decode()?) else {
                return Ok(());
            };
            let patch =
                Write::merge_patch(id.clone(), json!({"metadata": {"managedFields": entries}}));
            match self
                .cx
                .writer()
                .write(patch.if_version(live.meta().resource_version()))
                .await
            {
                Err(error) if error.is_conflict() && tries.next().is_some() => {}
                written => return Ok(written.map(drop)?),
            }
        }
    }
}

/// The object's `managedFields` with all of Helm's entries as one apply, if that is a change.
fn migrated(object: &Value) -> Option<Vec<Value>> {
    let is_helms = |entry: &Value| {
        MANAGERS.iter().any(|name| entry["manager"] == *name) && entry["subresource"].is_null()
    };
    let entries = object["metadata"]["managedFields"]
        .as_array()?
        .iter()
        .cloned();
    let (helms, mut entries): (Vec<_>, Vec<_>) = entries.partition(is_helms);
    let first = helms.iter().find(|entry| entry["operation"] == "Update")?;
    let mut fields = json!({});
    // Paths mean something only within one API version.
    for entry in helms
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
            |entries: &[Value]| migrated(&json!({"metadata": {"managedFields": entries}}));
        assert_eq!(migrate(&before).unwrap(), after);
        assert_eq!(migrate(&after), None);
    }
}
