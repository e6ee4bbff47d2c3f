//! What null and empty mean in a form. Null is unset. Empty is a value like any other, except in a
//! field that the cluster is there to fill.

use serde_json::Value;
use windlass_object::Gvk;

use crate::kinds::is_kind;

/// The groups with a dot that the API server has built in. Others under `k8s.io` have definitions.
const BUILT_IN: &str = "admissionregistration apiextensions apiregistration certificates coordination \
    discovery events flowcontrol.apiserver networking node rbac.authorization resource scheduling storage";

/// The maps of strings in built-in kinds. The server reads a null in one as an empty string.
const STRING_MAPS: [&str; 5] = [
    "annotations",
    "labels",
    "matchLabels",
    "nodeSelector",
    "volumeAttributes",
];
const TOP_LEVEL_STRING_MAPS: [&str; 4] = ["binaryData", "data", "parameters", "stringData"];

/// Other fields of built-in kinds that are stored alike whether they are empty or absent.
const SAME_IF_ABSENT: [&str; 6] = [
    "data",
    "limits",
    "requests",
    "resources",
    "strategy",
    "updateStrategy",
];

const ADMISSION: &str = "admissionregistration.k8s.io";

/// The group, kind and path of what the server or a controller fills in. `*` is every item.
const FILLED_IN: [(&str, &str, &str); 12] = [
    ("", "PersistentVolume", "spec.claimRef"),
    ("", "PersistentVolumeClaim", "spec.volumeName"),
    ("", "Pod", "spec.nodeName"),
    ("", "Pod", "spec.priorityClassName"),
    ("", "Pod", "spec.serviceAccountName"),
    ("", "Service", "spec.clusterIPs"),
    ("", "Service", "spec.ipFamilies"),
    (
        ADMISSION,
        "MutatingWebhookConfiguration",
        "webhooks.*.clientConfig.caBundle",
    ),
    (
        ADMISSION,
        "ValidatingWebhookConfiguration",
        "webhooks.*.clientConfig.caBundle",
    ),
    (
        "apiextensions.k8s.io",
        "CustomResourceDefinition",
        "spec.conversion.webhook.clientConfig.caBundle",
    ),
    ("apiregistration.k8s.io", "APIService", "spec.caBundle"),
    ("route.openshift.io", "Route", "spec.host"),
];

/// One newline in base64, which kubebuilder's scaffolds have for a bundle that is yet to come.
const BLANK_BUNDLE: &str = "Cg==";

/// Takes out the empty fields that the cluster fills. Applying them would start a fight.
pub(crate) fn drop_placeholders(form: &mut Value, kind: &Gvk) {
    if is_kind(kind, "rbac.authorization.k8s.io", "ClusterRole")
        && form["aggregationRule"].is_object()
        && let Some(fields) = form.as_object_mut()
    {
        fields.remove("rules");
    }
    for (_, _, path) in FILLED_IN
        .iter()
        .filter(|(group, name, _)| is_kind(kind, group, name))
    {
        drop_if_blank(form, path);
    }
}

fn drop_if_blank(value: &mut Value, path: &str) {
    match (value, path.split_once('.')) {
        (Value::Array(items), Some(("*", rest))) => {
            items.iter_mut().for_each(|it| drop_if_blank(it, rest))
        }
        (Value::Object(fields), Some((name, rest))) => {
            fields
                .get_mut(name)
                .into_iter()
                .for_each(|it| drop_if_blank(it, rest));
        }
        (Value::Object(fields), None) => {
            fields.retain(|name, value| name != path || !is_blank(value))
        }
        _ => {}
    }
}

fn is_blank(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.is_empty() || text == BLANK_BUNDLE,
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        _ => false,
    }
}

pub(crate) fn has_null_field(value: &Value) -> bool {
    match value {
        Value::Object(fields) => fields.values().any(|it| it.is_null() || has_null_field(it)),
        Value::Array(items) => items.iter().any(has_null_field),
        _ => false,
    }
}

/// Takes out the null fields of `form`, so that a default or another's value is no drift.
///
/// A custom kind may store a null and give it a meaning, so there one stays unless `live` has a value.
pub(crate) fn drop_nulls(form: &mut Value, kind: &Gvk, live: &Value) {
    if is_custom(kind) {
        drop_all_nulls(&mut form["metadata"]);
        return drop_filled_nulls(form, live);
    }
    for name in TOP_LEVEL_STRING_MAPS {
        form.get_mut(name).into_iter().for_each(fill_string_map);
    }
    drop_all_nulls(form);
}

fn is_custom(kind: &Gvk) -> bool {
    let is_built_in = |name| BUILT_IN.split(' ').any(|it| it == name);
    kind.group().contains('.')
        && !kind
            .group()
            .strip_suffix(".k8s.io")
            .is_some_and(is_built_in)
}

fn drop_all_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => fields.retain(|name, value| {
            match name.as_str() {
                // Its keys are a custom kind's, and its defaults may hold nulls.
                "openAPIV3Schema" => {}
                name if STRING_MAPS.contains(&name) => fill_string_map(value),
                _ => drop_all_nulls(value),
            }
            !value.is_null()
        }),
        Value::Array(items) => items.iter_mut().for_each(drop_all_nulls),
        _ => {}
    }
}

fn fill_string_map(map: &mut Value) {
    let values = map
        .as_object_mut()
        .into_iter()
        .flat_map(|it| it.values_mut());
    values
        .filter(|it| it.is_null())
        .for_each(|it| *it = "".into());
}

fn drop_filled_nulls(form: &mut Value, live: &Value) {
    match form {
        Value::Object(fields) => fields.retain(|name, value| {
            drop_filled_nulls(value, &live[name]);
            !value.is_null() || live[name].is_null()
        }),
        Value::Array(items) => {
            (items.iter_mut().enumerate()).for_each(|(at, it)| drop_filled_nulls(it, &live[at]));
        }
        _ => {}
    }
}

pub(crate) fn has_empty_map(form: &Value) -> bool {
    match form {
        Value::Object(fields) => fields.is_empty() || fields.values().any(has_empty_map),
        Value::Array(items) => items.iter().any(has_empty_map),
        _ => false,
    }
}

/// Whether `form` has an empty map where `live` has a filled one. An apply that removes the last
/// entry of a map stores null, and not the empty map.
pub(crate) fn empties_a_map(form: &Value, live: &Value, kind: &Gvk) -> bool {
    let is_harmless = |name: &str| {
        name == "metadata"
            || (!is_custom(kind) && (STRING_MAPS.contains(&name) || SAME_IF_ABSENT.contains(&name)))
    };
    match (form, live) {
        (Value::Object(form), Value::Object(live)) if form.is_empty() => !live.is_empty(),
        (Value::Object(form), _) => (form.iter())
            .any(|(name, it)| !is_harmless(name) && empties_a_map(it, &live[name], kind)),
        (Value::Array(form), Value::Array(live)) => {
            std::iter::zip(form, live).any(|(form, live)| empties_a_map(form, live, kind))
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_null_in_a_built_in_kind_is_unset_unless_it_stands_for_a_string() {
        let mut form = json!({
            "metadata": {"labels": {"a": null}, "annotations": null},
            "parameters": {"a": null},
            "spec": {"parameters": {"a": null}, "ports": [{"nodePort": null}], "class": ""},
        });
        drop_nulls(
            &mut form,
            &Gvk::new("storage.k8s.io", "v1", "Any"),
            &Value::Null,
        );
        let expected = json!({
            "metadata": {"labels": {"a": ""}},
            "parameters": {"a": ""},
            "spec": {"parameters": {}, "ports": [{}], "class": ""},
        });
        assert_eq!(form, expected);
    }

    #[test]
    fn a_null_in_a_custom_kind_stays_unless_someone_has_filled_it() {
        let mut form =
            json!({"metadata": {}, "spec": {"labels": {"a": null}, "all": [{"filled": null}]}});
        let live = json!({"spec": {"all": [{"filled": 1}]}});
        drop_nulls(
            &mut form,
            &Gvk::new("gateway.networking.k8s.io", "v1", "Any"),
            &live,
        );
        assert_eq!(form["spec"], json!({"labels": {"a": null}, "all": [{}]}));
    }

    #[test]
    fn only_a_blank_placeholder_goes() {
        let webhooks = |configs: [Value; 3]| json!({"webhooks": configs.map(|it| json!({"clientConfig": it}))});
        let mut form = webhooks(["", "Cg==", "YQ=="].map(|it| json!({"caBundle": it})));
        drop_placeholders(
            &mut form,
            &Gvk::new(ADMISSION, "v1", "MutatingWebhookConfiguration"),
        );
        assert_eq!(
            form,
            webhooks([json!({}), json!({}), json!({"caBundle": "YQ=="})])
        );
    }
}
