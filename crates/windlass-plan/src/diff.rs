//! Compares a desired form with a live object, and two live objects with each other.

use std::collections::BTreeSet;
use std::fmt;

use serde_json::Value;
use windlass_object::text::shorten;
use windlass_strategy::FieldPath;

use crate::field::path_to;

/// The part of `metadata` that a writer chooses.
pub(crate) const CHOSEN_METADATA: [&str; 4] =
    ["labels", "annotations", "ownerReferences", "finalizers"];

/// An annotation that changes with every update, and means nothing to a reader.
const BOOKKEEPING: &str = "deprecated.daemonset.template.generation";

const MASK: &str = "(masked)";

/// One field that a step changes. A Secret's values are masked before they get here.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FieldChange {
    path: String,
    before: Option<String>,
    after: Option<String>,
}

impl FieldChange {
    /// The field, as in `spec.ports[0].name`.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// The start of its old value as JSON, if it had one.
    pub fn before(&self) -> Option<&str> {
        self.before.as_deref()
    }

    /// The start of its new value as JSON, if it has one.
    pub fn after(&self) -> Option<&str> {
        self.after.as_deref()
    }
}

/// `path: before -> after`, with long values cut short.
impl fmt::Display for FieldChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [before, after] =
            [&self.before, &self.after].map(|it| it.as_deref().unwrap_or("(none)"));
        write!(f, "{}: {before} -> {after}", self.path)
    }
}

/// The differences between two versions of an object, in the part that a write can change.
pub(crate) fn written_changes(
    before: Value,
    after: Value,
    writes_status: bool,
) -> Vec<FieldChange> {
    let [before, after] = [before, after].map(|it| writable_part(it, writes_status));
    changes(&before, &after)
}

fn writable_part(mut part: Value, writes_status: bool) -> Value {
    if let Some(fields) = part.as_object_mut()
        && !writes_status
    {
        fields.remove("status");
    }
    if let Some(Value::Object(metadata)) = part.get_mut("metadata") {
        metadata.retain(|key, _| CHOSEN_METADATA.contains(&key.as_str()));
    }
    part
}

/// Whether applying `desired` is certain to leave `live` as it is. If not, only the server knows.
///
/// A field that only `live` has is a default or someone's addition, and an apply would remove an
/// addition to an atomic map or list. It is harmless only if nobody has edited the object yet.
pub fn is_surely_met(desired: &Value, live: &Value) -> bool {
    let (Some(wanted), Some(found)) = (desired.as_object(), live.as_object()) else {
        return false;
    };
    let unedited = live["metadata"]["generation"] == 1;
    wanted.iter().all(|(key, value)| match key.as_str() {
        "metadata" => CHOSEN_METADATA
            .iter()
            .all(|part| metadata_is_met(&value[part], &live["metadata"][part])),
        _ => is_met(value, found.get(key).unwrap_or(&Value::Null), unedited),
    })
}

fn metadata_is_met(wanted: &Value, found: &Value) -> bool {
    match (wanted, found) {
        (Value::Null, _) => true,
        (Value::Array(wanted), Value::Array(found)) => wanted.iter().all(|it| found.contains(it)),
        (Value::Object(wanted), _) => wanted.iter().all(|(key, value)| found[key] == *value),
        _ => false,
    }
}

fn is_met(wanted: &Value, found: &Value, allow_extras: bool) -> bool {
    match (wanted, found) {
        (Value::Object(wanted), Value::Object(fields)) => {
            (allow_extras || fields.keys().all(|key| wanted.contains_key(key)))
                && wanted
                    .iter()
                    .all(|(key, value)| is_met(value, &found[key], allow_extras))
        }
        (Value::Array(wanted), Value::Array(found)) => {
            wanted.len() == found.len()
                && std::iter::zip(wanted, found).all(|(a, b)| is_met(a, b, allow_extras))
        }
        _ => wanted == found,
    }
}

/// The fields in which two versions of an object differ, bookkeeping aside.
fn changes(before: &Value, after: &Value) -> Vec<FieldChange> {
    let is_secret = after["apiVersion"] == "v1" && after["kind"] == "Secret";
    let show = |value: Option<&Value>| {
        value.map(|value| match is_secret {
            true => MASK.to_owned(),
            false => shorten(&value.to_string(), 120).into_owned(),
        })
    };
    let mut found = Vec::new();
    walk(
        &FieldPath::root(),
        Some(before),
        Some(after),
        &mut |path, before, after| {
            found.push(FieldChange {
                path: path.to_string(),
                before: show(before),
                after: show(after),
            });
        },
    );
    found
}

fn walk(
    path: &FieldPath,
    before: Option<&Value>,
    after: Option<&Value>,
    report: &mut impl FnMut(&FieldPath, Option<&Value>, Option<&Value>),
) {
    if before == after {
        return;
    }
    let maps = [before, after].map(|side| side.and_then(Value::as_object));
    let keys: BTreeSet<_> = maps.iter().flatten().flat_map(|map| map.keys()).collect();
    if !keys.is_empty() && [before, after].iter().flatten().all(|it| it.is_object()) {
        for key in keys.iter().filter(|it| **it != BOOKKEEPING) {
            let [before, after] = maps.map(|map| map.and_then(|map| map.get(*key)));
            walk(&path_to(path, key), before, after, report);
        }
    } else if let (Some(Value::Array(before)), Some(Value::Array(after))) = (before, after) {
        for index in 0..before.len().max(after.len()) {
            walk(
                &path.index(index),
                before.get(index),
                after.get(index),
                report,
            );
        }
    } else {
        report(path, before, after);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn printed(before: Value, after: Value) -> Vec<String> {
        let found = changes(&before, &after);
        found.iter().map(ToString::to_string).collect()
    }

    #[test]
    fn changes_name_the_field_and_both_values() {
        assert_eq!(
            printed(
                json!({"spec": {"args": ["a", "b"], "x": 1}, "data": {"a.conf": "1"}}),
                json!({"spec": {"args": ["c"], "x": 1, "emptyDir": {}}}),
            ),
            [
                "data[a.conf]: \"1\" -> (none)",
                "spec.args[0]: \"a\" -> \"c\"",
                "spec.args[1]: \"b\" -> (none)",
                "spec.emptyDir: (none) -> {}",
            ]
        );
    }

    #[test]
    fn a_secrets_values_are_masked_wherever_they_are() {
        let secret = |value| {
            json!({
                "apiVersion": "v1", "kind": "Secret",
                "metadata": {"annotations": {"copy": value}}, "data": {"key": value},
            })
        };
        assert_eq!(
            printed(secret("old"), secret("new")),
            [
                "data.key: (masked) -> (masked)",
                "metadata.annotations.copy: (masked) -> (masked)"
            ]
        );
    }

    #[test]
    fn extra_fields_are_doubtful_once_the_object_has_been_edited() {
        let desired = json!({"metadata": {"labels": {"a": "1"}}, "spec": {"selector": {"a": "1"}}});
        let mut live = json!({
            "metadata": {"generation": 2, "labels": {"a": "1", "b": "2"}},
            "spec": {"selector": {"a": "1"}},
            "status": {},
        });
        assert!(is_surely_met(&desired, &live));
        live["spec"]["selector"]["b"] = json!("2");
        assert!(!is_surely_met(&desired, &live));
        live["metadata"]["generation"] = json!(1);
        assert!(is_surely_met(&desired, &live));
        live["metadata"]["labels"]["a"] = json!("0");
        assert!(!is_surely_met(&desired, &live));
    }

    #[test]
    fn a_longer_list_is_always_doubtful() {
        let live = json!({"metadata": {"generation": 1}, "rules": [{"verbs": ["get", "*"]}]});
        assert!(!is_surely_met(
            &json!({"rules": [{"verbs": ["get"]}]}),
            &live
        ));
    }
}
