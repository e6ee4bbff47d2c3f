//! From values to sets of fields.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::FieldSet;
use crate::types::{List, Type, UNTYPED};

/// The parts of a value that can have owners of their own, by step. A step has several values only
/// if a list repeats a key.
type Parts<'a> = BTreeMap<String, (&'a Type, Vec<&'a Value>)>;

/// None if the value is owned as a whole.
fn parts<'a>(ty: &'a Type, value: &'a Value) -> Option<Parts<'a>> {
    let mut parts = Parts::new();
    match value {
        Value::Object(entries) if !ty.map.as_ref()?.atomic => {
            for (name, entry) in entries {
                let ty = ty.entry(name).unwrap_or(&UNTYPED);
                parts.insert(format!("f:{name}"), (ty, vec![entry]));
            }
        }
        Value::Array(items) => {
            let list = ty.list.as_ref().filter(|list| list.keys.is_some())?;
            for item in items {
                let part = parts.entry(step_to(list, item)?);
                part.or_insert((&list.item, Vec::new())).1.push(item);
            }
        }
        _ => return None,
    }
    Some(parts)
}

/// What identifies an item of a list that is not atomic, if it has that.
pub(super) fn step_to(list: &List, item: &Value) -> Option<String> {
    let keys = list.keys.as_ref()?;
    if keys.is_empty() {
        return (!item.is_null()).then(|| format!("v:{item}"));
    }
    let fields = item.as_object()?;
    let known = keys.iter().filter_map(|key| {
        let default = || list.item.field(key)?.default.as_ref();
        let value = fields.get(key).or_else(default)?;
        Some(format!("{}:{value}", Value::from(key.as_str())))
    });
    let known: Vec<_> = known.collect();
    (!known.is_empty()).then(|| format!("k:{{{}}}", known.join(",")))
}

/// The fields that applying `value` claims.
pub(super) fn fields_of(ty: &Type, value: &Value) -> FieldSet {
    let mut set = FieldSet::default();
    let Some(parts) = parts(ty, value) else {
        set.member = true;
        return set;
    };
    for (step, (inner, values)) in parts {
        let mut branch = FieldSet::default();
        if let [only] = values[..] {
            branch = fields_of(inner, only);
            branch.member |= only.as_object().is_some_and(|entries| entries.is_empty());
        }
        branch.member |= step
            .strip_prefix("f:")
            .and_then(|it| ty.field(it))
            .is_none();
        set.attach(&step, branch);
    }
    set
}

#[derive(Default)]
pub(super) struct Comparison {
    /// What was added or modified.
    pub(super) written: FieldSet,
    pub(super) removed: FieldSet,
}

pub(super) fn compare(ty: &Type, old: Option<&Value>, new: Option<&Value>) -> Comparison {
    let mut found = Comparison::default();
    if old == new {
        return found;
    }
    let [before, after] = [old, new].map(|value| parts(ty, value?));
    let is_whole = |value: Option<&Value>, parts: &Option<Parts<'_>>| {
        parts.is_none() && value.is_some_and(|it| !it.is_null())
    };
    let either_is_whole = is_whole(old, &before) || is_whole(new, &after);
    let [before, after] = [before, after].map(Option::unwrap_or_default);
    let steps: BTreeSet<_> = before.keys().chain(after.keys()).collect();
    found.removed.member = new.is_none();
    found.written.member = new.is_some() && (old.is_none() || either_is_whole || steps.is_empty());

    for step in steps {
        let sides = [&before, &after].map(|parts| parts.get(step));
        let inner = sides[0].or(sides[1]).map_or(ty, |part| part.0);
        let [was, is] = sides.map(|part| part.map_or(&[][..], |part| &part.1));
        let [one_was, one_is] = [was, is].map(|it| it.first().copied().filter(|_| it.len() == 1));
        let mut branch = compare(inner, one_was, one_is);
        // Items that share a key are owned together, as one value.
        branch.written.member |= is.len() > 1 && was != is;
        branch.removed.member |= was.len() > 1 && is.len() <= 1;
        found.written.attach(step, branch.written);
        found.removed.attach(step, branch.removed);
    }
    found
}

/// Why `value` cannot be applied, if it cannot: a field is unknown, has the wrong type, or is a
/// list whose items cannot be told apart.
pub(super) fn misfit(ty: &Type, value: &Value, may_repeat: bool) -> Option<String> {
    match (value, &ty.list) {
        (Value::Null, _) => None,
        (Value::Object(entries), _) if ty.map.is_some() => entries.iter().find_map(|(name, it)| {
            let problem = match ty.entry(name) {
                Some(inner) => misfit(inner, it, may_repeat)?,
                None => ": field not declared in schema".to_owned(),
            };
            Some(format!(".{name}{problem}"))
        }),
        (Value::Array(items), Some(list)) => {
            let mut seen = BTreeSet::new();
            items.iter().enumerate().find_map(|(index, item)| {
                let problem = match step_to(list, item) {
                    None if list.keys.is_some() => ": the item has no key".to_owned(),
                    Some(step) if !may_repeat && !seen.insert(step.clone()) => {
                        format!(": duplicate entries for key {}", &step[2..])
                    }
                    _ => misfit(ty.item(), item, may_repeat)?,
                };
                Some(format!("[{index}]{problem}"))
            })
        }
        _ if ty.scalar.is_some_and(|it| it.has_json_type(value)) => None,
        _ => Some(format!(": expected {}", ty.expectation())),
    }
}
