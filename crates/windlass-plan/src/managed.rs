//! Reads `metadata.managedFields`: who wrote which fields.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde_json::Value;
use windlass_ownership::marks::{CONTROLLER_LABEL, is_mark};

use crate::field::item_name;

/// The field manager that writes what an apply cannot say. With a name of its own, its fields are told from those
/// that a reconciler patches by itself.
pub const PATCH_MANAGER: &str = "windlass-patch";

/// Whether `manager` applied the marks that `object` has. Of a copy, someone else wrote them.
pub fn has_applied(manager: &str, object: &Value) -> bool {
    let label = format!("f:{CONTROLLER_LABEL}");
    applied_by(manager, object).is_some_and(|set| set["f:metadata"]["f:labels"][label].is_object())
}

/// Whether all that a dry-run apply changed is the work of admission, such as a mutating webhook.
///
/// Whoever edits or removes a field takes it from `manager`, so the apply would take it back.
/// Two things leave no such trace: a new order in a list, and a value that `manager` itself sent
/// while the field was ignored.
pub fn is_admissions_work(manager: &str, form: &Value, live: &Value, applied: &Value) -> bool {
    let fields = |object| -> BTreeSet<_> {
        let ours = entries(object).filter(|it| is_written_for(manager, it));
        ours.flat_map(|it| leaves(&it["fieldsV1"], &mut Vec::new()))
            .collect()
    };
    let before = fields(live);
    !before.is_empty()
        && before == fields(applied)
        && !is_reordered(live, applied)
        && !restores(form, live, applied)
}

/// Whether the apply gave some field the very value that `form` has for it.
fn restores(form: &Value, live: &Value, applied: &Value) -> bool {
    match form {
        Value::Object(fields) => (fields.iter())
            .any(|(key, it)| !is_mark(key) && restores(it, &live[key], &applied[key])),
        Value::Array(items) => {
            (items.iter().enumerate()).any(|(at, it)| restores(it, &live[at], &applied[at]))
        }
        _ => applied == form && live != form,
    }
}

/// Whether an entry has the fields of a form that was applied, or patched in place of that.
pub(crate) fn is_written_for(manager: &str, entry: &Value) -> bool {
    let is_applied = entry["manager"] == manager && entry["operation"] == "Apply";
    entry["subresource"].is_null() && (is_applied || entry["manager"] == PATCH_MANAGER)
}

/// Whether `manager` has applied `object`, and nobody else has set a field outside its metadata
/// and subresources.
pub fn is_sole_author(manager: &str, object: &Value) -> bool {
    let is_of_another = |entry: &Value| {
        let mut fields = entry["fieldsV1"].as_object().into_iter().flatten();
        (entry["manager"] != manager || entry["operation"] != "Apply")
            && entry["subresource"].is_null()
            && fields.any(|(field, _)| field != "f:metadata")
    };
    applied_by(manager, object).is_some() && !entries(object).any(is_of_another)
}

/// The top-level fields of the status that `manager` wrote, and whether it alone did.
pub fn status_fields_of<'a>(manager: &str, object: &'a Value) -> BTreeMap<&'a str, bool> {
    let names = |entry: &'a Value| {
        let set = entry["fieldsV1"]["f:status"]
            .as_object()
            .into_iter()
            .flatten();
        set.filter_map(|(member, _)| member.strip_prefix("f:"))
    };
    let (ours, others): (Vec<_>, Vec<_>) = entries(object).partition(|it| it["manager"] == manager);
    let theirs: BTreeSet<_> = others.into_iter().flat_map(names).collect();
    ours.into_iter()
        .flat_map(names)
        .map(|it| (it, !theirs.contains(it)))
        .collect()
}

pub(crate) fn entries(object: &Value) -> impl Iterator<Item = &Value> {
    object["metadata"]["managedFields"]
        .as_array()
        .into_iter()
        .flatten()
}

fn applied_by<'a>(manager: &str, object: &'a Value) -> Option<&'a Value> {
    let entry = entries(object).find(|it| it["manager"] == manager && it["operation"] == "Apply");
    entry.map(|it| &it["fieldsV1"])
}

/// The paths in a field set. Marks are left out, since they are patched too.
fn leaves<'a>(set: &'a Value, path: &mut Vec<&'a str>) -> BTreeSet<Vec<&'a str>> {
    let mut found = BTreeSet::new();
    for (member, inner) in set.as_object().into_iter().flatten() {
        path.push(member);
        match path[..] {
            ["f:metadata", "f:ownerReferences"] => {}
            ["f:metadata", _, key] if key.strip_prefix("f:").is_some_and(is_mark) => {}
            _ if inner.as_object().is_some_and(|it| !it.is_empty()) => {
                found.extend(leaves(inner, path))
            }
            _ => drop(found.insert(path.clone())),
        }
        path.pop();
    }
    found
}

fn is_reordered(before: &Value, after: &Value) -> bool {
    match (before, after) {
        (Value::Object(before), _) => {
            (before.iter()).any(|(key, it)| key != "metadata" && is_reordered(it, &after[key]))
        }
        (Value::Array(before), Value::Array(after)) => {
            let mut pairs = std::iter::zip(before, after);
            match item_name(before) {
                Some(name) => {
                    let names: HashSet<_> = before.iter().map(|it| &it[name]).collect();
                    pairs.any(|(a, b)| match a[name] == b[name] {
                        true => is_reordered(a, b),
                        false => names.contains(&b[name]),
                    })
                }
                None => pairs.any(|(a, b)| is_reordered(a, b)),
            }
        }
        _ => false,
    }
}

/// Removes from `live` what only `manager` has applied, and `desired` no longer sets.
pub fn drop_abandoned(live: &mut Value, desired: &Value, manager: &str) {
    let entries = live["metadata"]["managedFields"].as_array().cloned();
    let is_ours = |entry: &&Value| is_written_for(manager, entry);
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
    fn a_change_is_admissions_work_unless_a_field_changed_hands_or_places() {
        let object = |fields: Value, env: [&str; 2], stamp| {
            let entry =
                json!({"manager": "us", "operation": "Apply", "fieldsV1": {"f:spec": fields}});
            let spec = json!({"env": env.map(|name| json!({"name": name})), "stamp": stamp});
            json!({"metadata": {"managedFields": [entry]}, "spec": spec})
        };
        let both = || json!({"f:env": {}, "f:image": {}});
        let applied = object(both(), ["A", "B"], 2);
        assert!(is_admissions_work(
            "us",
            &Value::Null,
            &object(both(), ["A", "B"], 1),
            &applied
        ));
        assert!(!is_admissions_work(
            "us",
            &Value::Null,
            &object(both(), ["B", "A"], 2),
            &applied
        ));
        assert!(!is_admissions_work(
            "us",
            &Value::Null,
            &object(json!({"f:env": {}}), ["A", "B"], 2),
            &applied
        ));
        let (form, held) = (json!({"spec": {"stamp": 2}}), object(both(), ["A", "B"], 1));
        assert!(!is_admissions_work("us", &form, &held, &applied));
        assert!(!is_admissions_work(
            "them",
            &Value::Null,
            &applied,
            &applied
        ));
    }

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
