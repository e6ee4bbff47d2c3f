//! What an apply does to the live object.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use serde_json::Value;

use super::FieldSet;
use super::walk::{fields_of, step_to};
use crate::json::{entries, items};
use crate::types::{List, Type, UNTYPED};

/// Lays `applied` over `live`. A null leaves the parts of a map or list as they are.
pub(super) fn merge(ty: &Type, live: &Value, applied: &Value) -> Value {
    let has_entries = entries(live).next().is_some() && (applied.is_object() || applied.is_null());
    let has_items = !items(live).is_empty() && (applied.is_array() || applied.is_null());
    match (&ty.map, &ty.list) {
        (Some(map), _) if has_entries && !map.atomic => {
            let untouched = entries(live).filter(|(name, _)| applied.get(name).is_none());
            let untouched = untouched.map(|(name, value)| (name.clone(), value.clone()));
            let merged = entries(applied).map(|(name, value)| {
                let inner = ty.entry(name).unwrap_or(&UNTYPED);
                (name.clone(), merge(inner, &live[name], value))
            });
            Value::Object(untouched.chain(merged).collect())
        }
        (_, Some(list)) if has_items && list.keys.is_some() => {
            merge_items(list, items(live), items(applied)).into()
        }
        _ => applied.clone(),
    }
}

/// Applied items keep their order. The others stay behind the item that they followed.
fn merge_items(list: &List, live: &[Value], applied: &[Value]) -> Vec<Value> {
    let steps = |items: &[Value]| -> Vec<_> { items.iter().map(|it| step_to(list, it)).collect() };
    let (live_steps, applied_steps) = (steps(live), steps(applied));
    let mut by_step = BTreeMap::new();
    for (step, item) in live_steps.iter().zip(live) {
        // Live items that share a key are replaced, not merged.
        let repeated = |it: &mut &Value| *it = &Value::Null;
        by_step.entry(step).and_modify(repeated).or_insert(item);
    }
    let is_applied: BTreeSet<_> = applied_steps.iter().collect();
    let mut waiting: VecDeque<_> = applied_steps.iter().zip(applied).collect();
    let mut shared: VecDeque<_> = (applied_steps.iter())
        .filter(|step| by_step.contains_key(step))
        .collect();
    let combine = |(step, item): (&Option<String>, &Value)| {
        let live = by_step.get(step).copied().unwrap_or(&Value::Null);
        merge(&list.item, live, item)
    };

    let mut merged = Vec::new();
    for (step, item) in live_steps.iter().zip(live) {
        if !is_applied.contains(step) {
            merged.push(item.clone());
        } else if shared.front() == Some(&step) {
            shared.pop_front();
            let due = waiting.iter().position(|(it, _)| *it == step);
            let due = due.map_or(0, |index| index + 1);
            merged.extend(waiting.drain(..due).map(combine));
        }
    }
    merged.extend(waiting.into_iter().map(combine));
    merged
}

/// Removes what the applier owned `before`, unless it is among the fields that are `owned` now.
pub(super) fn prune(ty: &Type, merged: Value, before: FieldSet, owned: FieldSet) -> Value {
    let present = |value: &Value| fields_of(ty, value).with_named_parents(ty);
    let (all, before) = (present(&merged), before.with_named_parents(ty));
    let mut unowned = all.clone();
    unowned.subtract(&present(&without(ty, merged.clone(), &before)));
    unowned.subtract(&owned.with_named_parents(ty));
    let mut dropped = all;
    dropped.subtract(&present(&without(ty, merged.clone(), &unowned)));
    without(ty, merged, &dropped.intersection(&before))
}

/// A map or list that loses all its parts becomes null.
fn without(ty: &Type, mut value: Value, fields: &FieldSet) -> Value {
    if fields.below.is_empty() {
        return value;
    }
    let stays = |step: Option<String>, ty: &Type, part: &mut Value| {
        match step.and_then(|step| fields.below.get(&step)) {
            Some(branch) if branch.member => return false,
            Some(branch) => *part = without(ty, part.take(), branch),
            None => {}
        }
        true
    };
    let is_emptied = match (&mut value, &ty.list) {
        (Value::Object(entries), _) => {
            entries.retain(|name, entry| {
                let inner = ty.entry(name).unwrap_or(&UNTYPED);
                stays(Some(format!("f:{name}")), inner, entry)
            });
            entries.is_empty()
        }
        (Value::Array(items), Some(list)) => {
            items.retain_mut(|item| stays(step_to(list, item), &list.item, item));
            items.is_empty()
        }
        _ => false,
    };
    if is_emptied { Value::Null } else { value }
}
