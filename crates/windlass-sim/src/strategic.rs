//! Strategic merge patches.

use serde_json::{Map, Value};

use crate::error::{Error, Result};
use crate::json::items;
use crate::types::{Field, Type, UNTYPED};

const DIRECTIVE: &str = "$patch";
const RETAIN: &str = "$retainKeys";
const ORDER: &str = "$setElementOrder/";
const DELETE: &str = "$deleteFromPrimitiveList/";

pub(crate) fn patch(ty: &Type, live: &mut Value, patch: &Value) -> Result<()> {
    let (Value::Object(entries), Value::Object(changes)) = (&mut *live, patch) else {
        return Err(Error::bad_request("a strategic patch must be an object"));
    };
    match changes.get(DIRECTIVE) {
        None => return patch_entries(ty, entries, changes),
        Some(directive) if directive == "delete" => entries.clear(),
        Some(directive) if directive == "replace" => {
            entries.clone_from(changes);
            entries.remove(DIRECTIVE);
        }
        Some(other) => return Err(unknown_directive(other)),
    }
    Ok(())
}

fn patch_entries(
    ty: &Type,
    live: &mut Map<String, Value>,
    changes: &Map<String, Value>,
) -> Result<()> {
    if let Some(retained) = changes.get(RETAIN) {
        let is_retained = |name: &String| items(retained).iter().any(|it| it == name);
        let mut set = (changes.iter()).filter(|(name, it)| !it.is_null() && !name.starts_with('$'));
        if !retained.is_array() || !set.all(|(name, _)| is_retained(name)) {
            return Err(Error::bad_request("invalid patch format of retainKeys"));
        }
        live.retain(|name, _| is_retained(name));
    }
    for (name, change) in changes {
        if let Some(list) = name.strip_prefix(DELETE) {
            if let Some(Value::Array(list)) = live.get_mut(list) {
                list.retain(|item| !items(change).contains(item));
            }
        } else if let Some(list) = name.strip_prefix(ORDER) {
            let before = live.get(list).map_or(Vec::new(), |it| items(it).to_vec());
            let mut seen = match changes.get(list) {
                Some(change) => patch_entry(ty, live, list, change)?,
                None => None,
            }
            .unwrap_or(before.clone());
            // The server orders by a list that it has edited in place, and not lengthened.
            seen.truncate(before.len());
            if let (Some(Value::Array(list)), Some(field)) = (live.get_mut(list), ty.field(list)) {
                *list = arrange(std::mem::take(list), items(change), &seen, field);
            }
        } else if name != RETAIN && !changes.contains_key(&format!("{ORDER}{name}")) {
            patch_entry(ty, live, name, change)?;
        }
    }
    Ok(())
}

/// For a list that was merged, it gives the items as they were before they were put in order.
fn patch_entry(
    ty: &Type,
    live: &mut Map<String, Value>,
    name: &str,
    change: &Value,
) -> Result<Option<Vec<Value>>> {
    let field = ty.field(name);
    let has = |strategy| field.filter(|it| it.patch_strategy.contains(strategy));
    match (live.get_mut(name), change, has("merge")) {
        (Some(Value::Array(list)), Value::Array(changes), Some(field)) => {
            return patch_items(field, list, changes).map(Some);
        }
        // A list that does not merge is replaced by the very items, directives and all.
        (Some(Value::Array(list)), Value::Array(changes), None) => list.clone_from(changes),
        (Some(entry @ Value::Object(_)), Value::Object(_), _) if has("replace").is_none() => {
            patch(ty.entry(name).unwrap_or(&UNTYPED), entry, change)?;
        }
        _ => match as_new_value(change) {
            Some(value) => drop(live.insert(name.to_owned(), value)),
            None => drop(live.remove(name)),
        },
    }
    Ok(None)
}

fn patch_items(field: &Field, live: &mut Vec<Value>, changes: &[Value]) -> Result<Vec<Value>> {
    let key = &field.patch_key;
    let lacks_key = |item: &Value| !key.is_empty() && item.get(key).is_none();
    let no_key = || {
        Error::unclassified(format!(
            "an item does not contain declared merge key: {key}"
        ))
    };
    let mut plain = Vec::new();
    let mut replaces = false;
    for change in changes {
        match change.get(DIRECTIVE) {
            Some(directive) if directive == "replace" => replaces = true,
            _ if lacks_key(change) => return Err(no_key()),
            Some(directive) if directive == "delete" => live.retain(|it| it[key] != change[key]),
            Some(other) => return Err(unknown_directive(other)),
            None => plain.push(change.clone()),
        }
    }
    if replaces {
        *live = plain;
        return Ok(live.clone());
    }
    if live.iter().any(lacks_key) {
        return Err(no_key());
    }
    let kept = live.len();
    for change in &plain {
        let is_same = |it: &&mut Value| identity(it, field) == identity(change, field);
        match live.iter_mut().find(is_same) {
            Some(item) if !key.is_empty() => patch(field.ty.item(), item, change)?,
            Some(_) => {}
            None => live.push(change.clone()),
        }
    }
    let merged = std::mem::take(live);
    *live = arrange(merged.clone(), &plain, &merged[..kept], field);
    Ok(merged)
}

fn identity<'a>(item: &'a Value, field: &Field) -> &'a Value {
    match field.patch_key.as_str() {
        "" => item,
        key => &item[key],
    }
}

/// Items that `order` names come in that order. Each of the others goes before the first named
/// item that it preceded in `before`, but after any new one.
fn arrange(list: Vec<Value>, order: &[Value], before: &[Value], field: &Field) -> Vec<Value> {
    let place = |among: &[Value], item: &Value| {
        (among.iter()).position(|it| identity(it, field) == identity(item, field))
    };
    let (mut named, mut others): (Vec<_>, Vec<_>) =
        list.into_iter().partition(|it| place(order, it).is_some());
    named.sort_by_cached_key(|item| place(order, item));
    others.sort_by_cached_key(|item| place(before, item));
    let mut others = others.into_iter().peekable();
    let mut arranged = Vec::new();
    for item in named {
        let limit = place(before, &item);
        let precedes = |other: &Value| place(before, other).zip(limit).is_some_and(|(a, b)| a < b);
        arranged.extend(std::iter::from_fn(|| others.next_if(precedes)));
        arranged.push(item);
    }
    arranged.extend(others);
    arranged
}

/// A part of a patch that meets nothing loses its nulls, and whatever holds a directive.
fn as_new_value(change: &Value) -> Option<Value> {
    match change {
        Value::Null => None,
        Value::Object(entries) if entries.contains_key(DIRECTIVE) => None,
        Value::Object(entries) => {
            let entries = entries.iter();
            let kept = entries.filter_map(|(name, it)| Some((name.clone(), as_new_value(it)?)));
            Some(Value::Object(kept.collect()))
        }
        Value::Array(items) => {
            let items = items.iter().filter(|it| it.get(DIRECTIVE).is_none());
            Some(items.map(as_new_value).collect())
        }
        scalar => Some(scalar.clone()),
    }
}

fn unknown_directive(directive: &Value) -> Error {
    Error::unclassified(format!("unknown patch type: {directive}"))
}
