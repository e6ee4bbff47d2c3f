//! From what the reconciler gave to what can be sent.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value};
use windlass_ownership::marks::is_record;

use crate::{Kind, diff::CHOSEN_METADATA};

pub(crate) fn drop_unwritable(form: &mut Value, kind: &Kind<'_>) {
    for path in kind.strategy.iter().flat_map(|it| it.reset_fields()) {
        path.remove(form);
    }
    if let Some(metadata) = form["metadata"].as_object_mut() {
        metadata.retain(|key, value| {
            let is_chosen = CHOSEN_METADATA.contains(&key.as_str()) || key == "generateName";
            key == "name" || key == "namespace" || (is_chosen && !value.is_null())
        });
    }
    if kind.has_status_subresource {
        remove(form, "status");
    }
}

/// A child that copies its owner's labels or annotations would change with each record made of it.
pub(crate) fn drop_owners_records(form: &mut Value) {
    match form {
        Value::Object(fields) => {
            fields.retain(|key, _| !is_record(key));
            fields.values_mut().for_each(drop_owners_records);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_owners_records),
        _ => {}
    }
}

/// The server copies `stringData` into `data`, where an apply would never remove a dropped key.
pub(crate) fn fold_string_data(secret: &mut Value) {
    let encode = |(key, text): (&String, &Value)| {
        let text = text.as_str().or(text.is_null().then_some(""))?;
        Some((key.clone(), BASE64_STANDARD.encode(text).into()))
    };
    let texts = secret["stringData"].as_object();
    let encoded: Option<Map<_, _>> = texts.and_then(|it| it.iter().map(encode).collect());
    // What has the wrong type is left for the server to refuse.
    if let Some(encoded) = encoded
        && (secret["data"].is_null() || secret["data"].is_object())
    {
        remove(secret, "stringData");
        for (key, value) in encoded {
            secret["data"][key] = value;
        }
    }
}

fn remove(object: &mut Value, field: &str) {
    if let Some(fields) = object.as_object_mut() {
        fields.remove(field);
    }
}
