//! Widens a CustomResourceDefinition, so that installing it erases nothing that is stored.

use kube::core::Version;
use serde_json::Value;
use windlass_object::ObjectId;

const KEEPS_UNKNOWN_FIELDS: &str = "x-kubernetes-preserve-unknown-fields";

pub(super) fn is_definition(id: &ObjectId) -> bool {
    id.gvk().group() == "apiextensions.k8s.io" && id.gvk().kind() == "CustomResourceDefinition"
}

/// Adds to `ours` the fields and versions of `live` that a newer release may have brought.
pub(super) fn keep_what_holds_data(ours: &mut Value, live: &Value) {
    let live_versions = live["spec"]["versions"]
        .as_array()
        .map_or(&[][..], Vec::as_slice);
    let Some(Value::Array(versions)) = ours.pointer_mut("/spec/versions") else {
        return;
    };
    let rank =
        |version: &Value| Version::parse(version["name"].as_str().unwrap_or_default()).priority();
    let our_newest = versions.iter().map(rank).max();
    let is_newer = |version: &Value| Some(rank(version)) > our_newest;
    let stored = live["status"]["storedVersions"].as_array();
    for theirs in live_versions {
        match versions.iter_mut().find(|it| it["name"] == theirs["name"]) {
            Some(version) => widen_at("/schema/openAPIV3Schema", version, theirs),
            None if is_newer(theirs) || stored.is_some_and(|it| it.contains(&theirs["name"])) => {
                versions.push(theirs.clone());
            }
            None => {}
        }
    }

    // An object is stored with only the fields of the storage version.
    let candidates = versions.iter().chain(live_versions);
    let storage = candidates
        .filter(|it| it["storage"] == true)
        .max_by_key(|it| rank(it));
    if let Some(storage) = storage.map(|version| version["name"].clone()) {
        for version in versions.iter_mut().filter_map(Value::as_object_mut) {
            let is_storage = version.get("name") == Some(&storage);
            version.insert("storage".to_owned(), is_storage.into());
        }
    }
    if live_versions.iter().any(is_newer) && ours["spec"]["conversion"].is_null() {
        ours["spec"]["conversion"] = live["spec"]["conversion"].clone();
    }
}

fn widen_at(pointer: &str, ours: &mut Value, live: &Value) {
    if let (Some(ours), Some(live)) = (ours.pointer_mut(pointer), live.pointer(pointer)) {
        widen(ours, live);
    }
}

/// Where the type has changed, or a struct has become a map, our schema stands.
fn widen(ours: &mut Value, live: &Value) {
    if !ours.is_object() || ours["type"] != live["type"] {
        return;
    }
    widen_at("/items", ours, live);
    widen_at("/additionalProperties", ours, live);
    if !ours["additionalProperties"].is_null() {
        return;
    }
    if live[KEEPS_UNKNOWN_FIELDS] == true {
        ours[KEEPS_UNKNOWN_FIELDS] = true.into();
    }
    for (name, theirs) in live["properties"].as_object().into_iter().flatten() {
        match &mut ours["properties"] {
            properties @ (Value::Null | Value::Object(_)) => match &mut properties[name] {
                absent @ Value::Null => *absent = theirs.clone(),
                property => widen(property, theirs),
            },
            _ => return,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn object(properties: Value) -> Value {
        json!({"type": "object", "properties": properties})
    }

    #[test]
    fn fields_stay_at_any_depth_and_our_own_rules_win() {
        let nest = |inner: Value| {
            let map = json!({"type": "object", "additionalProperties": object(inner)});
            object(json!({"list": {"type": "array", "items": map}}))
        };
        let (text, short) = (
            json!({"type": "string"}),
            json!({"type": "string", "maxLength": 3}),
        );
        let mut ours = nest(json!({"size": short, "changed": text, "open": {"type": "object"}}));
        let open = json!({"type": "object", KEEPS_UNKNOWN_FIELDS: true});
        let changed = object(json!({"a": text}));
        widen(
            &mut ours,
            &nest(json!({"size": text, "team": text, "changed": changed, "open": open})),
        );
        assert_eq!(
            ours,
            nest(json!({"size": short, "team": text, "changed": text, "open": open}))
        );
    }

    /// Versions are written as `v1 v2*`, where the star marks the storage version.
    fn merged(ours: &str, live: &str, stored: &[&str]) -> (String, bool) {
        let definition = |versions: &str| {
            let version =
                |it: &str| json!({"name": it.trim_end_matches('*'), "storage": it.ends_with('*')});
            json!({"spec": {"versions": Vec::from_iter(versions.split(' ').map(version))}})
        };
        let (mut ours, mut live) = (definition(ours), definition(live));
        live["status"] = json!({"storedVersions": stored});
        live["spec"]["conversion"] = json!({"strategy": "Webhook"});
        keep_what_holds_data(&mut ours, &live);
        let versions = ours["spec"]["versions"].as_array().unwrap().iter();
        let star = |it: &Value| if it["storage"] == true { "*" } else { "" };
        let names = versions.map(|it| format!("{}{}", it["name"].as_str().unwrap(), star(it)));
        (
            Vec::from_iter(names).join(" "),
            ours["spec"]["conversion"].is_object(),
        )
    }

    #[test]
    fn versions_move_only_forward() {
        for (ours, live, stored, expected, keeps_conversion) in [
            ("v1*", "v1 v2*", &["v1", "v2"][..], "v1 v2*", true),
            ("v1* v2", "v1 v2*", &["v2"], "v1 v2*", false),
            ("v1 v2*", "v1*", &["v1"], "v1 v2*", false),
            ("v1*", "v1beta1*", &["v1beta1"], "v1* v1beta1", false),
            ("v2*", "v1 v2*", &["v2"], "v2*", false),
        ] {
            let expected = (expected.to_owned(), keeps_conversion);
            assert_eq!(merged(ours, live, stored), expected, "{ours} over {live}");
        }
    }
}
