//! Undoes what a trip through Rust's types does to an object, and compares two objects.

use serde_json::Value;

/// A `None` becomes a null, which the server would store where the source had no field.
pub(super) fn drop_new_nulls(object: &mut Value, source: &Value) {
    match object {
        Value::Object(fields) => fields.retain(|name, value| {
            drop_new_nulls(value, &source[name]);
            !value.is_null() || source.get(name) == Some(&Value::Null)
        }),
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                drop_new_nulls(item, &source[index]);
            }
        }
        _ => {}
    }
}

/// Copies the fields that `source` has and its type has not `seen`, where `object` has room for them.
pub(super) fn carry_unknown(object: &mut Value, source: &Value, seen: &Value) {
    match (object, source, seen) {
        (Value::Object(object), Value::Object(source), Value::Object(seen)) => {
            for (name, value) in source {
                match (object.get_mut(name), seen.get(name)) {
                    (Some(inner), Some(seen)) => carry_unknown(inner, value, seen),
                    (None, None) if !value.is_null() => {
                        object.insert(name.clone(), value.clone());
                    }
                    _ => {}
                }
            }
        }
        (Value::Array(object), Value::Array(source), Value::Array(seen))
            if object.len() == source.len() =>
        {
            for ((item, source), seen) in object.iter_mut().zip(source).zip(seen) {
                carry_unknown(item, source, seen);
            }
        }
        _ => {}
    }
}

/// The source's metadata, with the converted labels and annotations. A conversion that left out even
/// the name did not mean to remove those.
pub(super) fn metadata(converted: &Value, source: &Value) -> Value {
    let mut metadata = source.as_object().cloned().unwrap_or_default();
    if converted.as_object().is_some_and(|it| !it.is_empty()) {
        for field in ["labels", "annotations"] {
            match converted.get(field) {
                Some(value) => metadata.insert(field.to_owned(), value.clone()),
                None => metadata.remove(field),
            };
        }
    }
    metadata.into()
}

/// JSON pointers to where two objects differ. A null is the same as no field.
pub(super) fn differences(one: &Value, other: &Value) -> Vec<String> {
    let [one, other] = [one, other].map(|object| {
        let mut object = object.clone();
        drop_new_nulls(&mut object, &Value::Null);
        object
    });
    let patch = json_patch::diff(&one, &other);
    patch.iter().map(|edit| edit.path().to_string()).collect()
}
