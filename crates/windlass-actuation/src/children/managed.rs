//! Reads `metadata.managedFields`, to foresee which fields an apply will remove.

use serde_json::Value;

/// Removes from `live` what only `manager` has applied, and `desired` no longer sets.
pub(super) fn drop_abandoned(live: &mut Value, desired: &Value, manager: &str) {
    let entries = live["metadata"]["managedFields"].as_array().cloned();
    let is_ours = |entry: &&Value| entry["manager"] == manager && entry["operation"] == "Apply";
    let (ours, others): (Vec<_>, Vec<_>) = entries.iter().flatten().partition(is_ours);
    let others: Vec<_> = others.iter().map(|entry| &entry["fieldsV1"]).collect();
    for entry in ours {
        walk(live, desired, &entry["fieldsV1"], &others);
    }
}

/// In a field set, `f:NAME` is a field and `k:JSON` is the list item with those keys.
fn walk(live: &mut Value, desired: &Value, ours: &Value, others: &[&Value]) {
    for (member, ours) in ours.as_object().into_iter().flatten() {
        let others: Vec<_> = others.iter().filter_map(|set| set.get(member)).collect();
        match (member.split_once(':'), &mut *live) {
            (Some(("f", name)), Value::Object(fields)) => {
                if desired[name].is_null() && others.is_empty() {
                    fields.remove(name);
                } else if let Some(field) = fields.get_mut(name) {
                    walk(field, &desired[name], ours, &others);
                }
            }
            (Some(("k", keys)), Value::Array(items)) => {
                let keys = serde_json::from_str(keys).unwrap_or_default();
                let wanted = desired
                    .as_array()
                    .and_then(|all| Some(&all[find(all, &keys)?]));
                match (find(items, &keys), wanted) {
                    (Some(at), None) if others.is_empty() => drop(items.remove(at)),
                    (Some(at), _) => walk(
                        &mut items[at],
                        wanted.unwrap_or(&Value::Null),
                        ours,
                        &others,
                    ),
                    (None, _) => {}
                }
            }
            _ => {}
        }
    }
}

/// A desired item may leave out a key that has a default, such as a port's protocol.
fn find(items: &[Value], keys: &Value) -> Option<usize> {
    let keys = keys.as_object()?;
    let fits =
        |item: &Value| (keys.iter()).all(|(key, value)| item[key] == *value || item[key].is_null());
    items.iter().position(fits)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_nobody_else_owns_and_is_no_longer_desired_goes() {
        let port = |number: u16| format!(r#"k:{{"port":{number},"protocol":"TCP"}}"#);
        let ours = json!({"f:spec": {
            "f:dropped": {}, "f:shared": {}, "f:probe": {"f:get": {}},
            "f:ports": {port(80): {".": {}}, port(81): {".": {}}},
        }});
        let theirs = json!({"f:spec": {"f:shared": {}, "f:probe": {"f:period": {}}}});
        let mut live = json!({
            "metadata": {"managedFields": [
                {"manager": "us", "operation": "Apply", "fieldsV1": ours},
                {"manager": "them", "operation": "Update", "fieldsV1": theirs},
            ]},
            "spec": {
                "dropped": 1, "shared": 1, "defaulted": 1, "probe": {"get": 1, "period": 1},
                "ports": [{"port": 80, "protocol": "TCP"}, {"port": 81, "protocol": "TCP"}],
            },
        });
        drop_abandoned(&mut live, &json!({"spec": {"ports": [{"port": 81}]}}), "us");
        assert_eq!(
            live["spec"],
            json!({
                "shared": 1, "defaulted": 1, "probe": {"period": 1},
                "ports": [{"port": 81, "protocol": "TCP"}],
            })
        );
    }
}
