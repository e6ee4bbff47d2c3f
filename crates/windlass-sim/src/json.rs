//! Reads and edits of JSON that cannot panic, whatever its shape.

use std::time::SystemTime;

use jiff::Timestamp;
use serde_json::{Map, Value};

/// The text of a value; empty if it is anything else.
pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The items of a list; none if it is anything else.
pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(crate) fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

pub(crate) fn items_mut<'a>(value: &'a mut Value, pointer: &str) -> &'a mut [Value] {
    let list = value.pointer_mut(pointer).and_then(Value::as_array_mut);
    list.map_or(&mut [], Vec::as_mut_slice)
}

/// The value at a path such as `spec.replicas`, or null.
pub(crate) fn get<'a>(object: &'a Value, path: &str) -> &'a Value {
    path.split('.').fold(object, |parent, name| &parent[name])
}

/// Sets the field at a dotted path, making whatever is on the way into an object.
pub(crate) fn set(object: &mut Value, path: &str, value: impl Into<Value>) {
    *path.split('.').fold(object, |parent, name| {
        if !parent.is_object() {
            *parent = Map::new().into();
        }
        &mut parent[name]
    }) = value.into();
}

/// Sets a field unless it has a value.
pub(crate) fn fill(object: &mut Value, path: &str, value: impl Into<Value>) {
    if get(object, path).is_null() {
        set(object, path, value);
    }
}

pub(crate) fn remove(object: &mut Value, path: &str) -> Option<Value> {
    match path.split_once('.') {
        Some((first, rest)) => remove(object.get_mut(first)?, rest),
        None => object.as_object_mut()?.remove(path),
    }
}

/// Makes a field of `target` what it is in `source`, absent included.
pub(crate) fn copy(target: &mut Value, source: &Value, path: &str) {
    match get(source, path) {
        Value::Null => drop(remove(target, path)),
        value => set(target, path, value.clone()),
    }
}

pub(crate) fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

pub(crate) fn namespace(object: &Value) -> &str {
    text(&object["metadata"]["namespace"])
}

pub(crate) fn uid(object: &Value) -> &str {
    text(&object["metadata"]["uid"])
}

pub(crate) fn is_terminating(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

pub(crate) fn has_finalizer(object: &Value, name: &str) -> bool {
    (items(&object["metadata"]["finalizers"]).iter()).any(|finalizer| finalizer == name)
}

/// The integer that a number is, even if it is written with a fraction of zero.
pub(crate) fn whole_number(value: &Value) -> Option<i64> {
    /// Integers up to here are exact as floats.
    const EXACT: f64 = 9e15;
    let float = || (value.as_f64()).filter(|it| it.fract() == 0.0 && it.abs() < EXACT);
    value.as_i64().or_else(|| Some(float()? as i64))
}

/// Turns `2.0` into `2`, as Go does when it writes JSON.
pub(crate) fn shorten_numbers(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(shorten_numbers),
        Value::Object(entries) => entries.values_mut().for_each(shorten_numbers),
        _ => {
            if let Some(whole) = whole_number(value) {
                *value = whole.into();
            }
        }
    }
}

/// Such as `Pod a/b`.
pub(crate) fn describe(object: &Value) -> String {
    let kind = text(&object["kind"]);
    match namespace(object) {
        "" => format!("{kind} {}", name(object)),
        namespace => format!("{kind} {namespace}/{}", name(object)),
    }
}

/// UTC, in whole seconds.
pub(crate) fn timestamp(time: SystemTime) -> String {
    format!("{:.0}", Timestamp::try_from(time).unwrap_or_default())
}
