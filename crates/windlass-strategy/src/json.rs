//! Reads and edits of JSON that cannot panic, whatever its shape.

use serde_json::{Map, Value};

/// The text of a value; empty if it is absent, as in Go.
pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The items of a list; none if it is absent.
pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The entries of a map or a struct; none if it is absent.
pub(crate) fn entries(value: &Value) -> impl Iterator<Item = (&str, &Value)> {
    value
        .as_object()
        .into_iter()
        .flatten()
        .map(|(key, value)| (key.as_str(), value))
}

/// Calls `visit` on each value at `path`, taking every item of the lists on the way.
pub(crate) fn for_each_mut(value: &mut Value, path: &[&str], visit: &mut dyn FnMut(&mut Value)) {
    match (value, path) {
        (Value::Array(items), _) => items
            .iter_mut()
            .for_each(|item| for_each_mut(item, path, visit)),
        (value, []) => visit(value),
        (value, [name, rest @ ..]) => {
            if let Some(inner) = value.get_mut(name) {
                for_each_mut(inner, rest, visit);
            }
        }
    }
}

/// Removes the field at a dotted `path`, from every item of the lists on the way.
pub(crate) fn remove_all(object: &mut Value, path: &str) {
    if let [parents @ .., name] = &path.split('.').collect::<Vec<_>>()[..] {
        for_each_mut(object, parents, &mut |parent| drop(remove(parent, &[name])));
    }
}

/// Whether there is a field at a dotted `path`, in any item of the lists on the way.
pub(crate) fn has_any(value: &Value, path: &str) -> bool {
    match (value, path.split_once('.')) {
        (Value::Array(items), _) => items.iter().any(|item| has_any(item, path)),
        (_, Some((name, rest))) => has_any(&value[name], rest),
        (_, None) => !value[path].is_null(),
    }
}

/// Sets a field, making whatever is on the way into an object.
pub(crate) fn set(object: &mut Value, path: &[&str], value: impl Into<Value>) {
    *path.iter().fold(object, |parent, name| {
        if !parent.is_object() {
            *parent = Map::new().into();
        }
        &mut parent[name]
    }) = value.into();
}

/// Sets a field unless it has a value.
pub(crate) fn fill(object: &mut Value, path: &[&str], value: impl Into<Value>) {
    if get(object, path).is_none_or(Value::is_null) {
        set(object, path, value);
    }
}

pub(crate) fn remove(object: &mut Value, path: &[&str]) -> Option<Value> {
    let (last, parents) = path.split_last()?;
    let parent = parents
        .iter()
        .try_fold(object, |parent, name| parent.get_mut(name))?;
    parent.as_object_mut()?.remove(*last)
}

/// Makes a field of `target` what it is in `source`, absent included.
pub(crate) fn copy(target: &mut Value, source: &Value, path: &[&str]) {
    match get(source, path) {
        Some(value) => set(target, path, value.clone()),
        None => drop(remove(target, path)),
    }
}

fn get<'a>(object: &'a Value, path: &[&str]) -> Option<&'a Value> {
    path.iter()
        .try_fold(object, |parent, name| parent.get(name))
}

/// Makes in `target` the edits that turn `before` into `after`, and leaves the rest of it alone.
pub(crate) fn replay_edits(target: &mut Value, before: &Value, after: &Value) {
    match (&mut *target, before, after) {
        _ if before == after => {}
        (Value::Object(target), Value::Object(before), Value::Object(after)) => {
            target.retain(|name, _| after.contains_key(name) || !before.contains_key(name));
            for (name, new) in after {
                match before.get(name) {
                    Some(old) if old == new => {}
                    _ if new.is_null() => drop(target.remove(name)),
                    old => replay_edits(
                        target.entry(name).or_insert(Value::Null),
                        old.unwrap_or(&Value::Null),
                        new,
                    ),
                }
            }
        }
        (Value::Array(target), Value::Array(before), Value::Array(after))
            if target.len() == before.len() =>
        {
            let edited = after.iter().enumerate().map(|(index, new)| {
                // An item that only moved keeps its unknown fields; any other is edited in place.
                let unmoved = before.get(index) == Some(new);
                let moved = || before.iter().position(|old| old == new);
                let in_place = || {
                    before
                        .get(index)
                        .filter(|old| !after.contains(old))
                        .map(|_| index)
                };
                let Some(source) = unmoved.then_some(index).or_else(moved).or_else(in_place) else {
                    return new.clone();
                };
                let mut item = target[source].clone();
                replay_edits(&mut item, &before[source], new);
                item
            });
            *target = edited.collect();
        }
        _ => *target = after.clone(),
    }
}

/// Whether lists and objects nest more than `limit` deep. It looks no deeper than that.
pub(crate) fn nests_deeper_than(value: &Value, limit: usize) -> bool {
    let too_deep = |inner| limit == 0 || nests_deeper_than(inner, limit - 1);
    match value {
        Value::Array(items) => items.iter().any(too_deep),
        Value::Object(fields) => fields.values().any(too_deep),
        _ => false,
    }
}
