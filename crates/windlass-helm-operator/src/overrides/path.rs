//! Paths in the notation of `helm --set`: `a.b`, `a[0].b`, and `\.` for a dot within a key.

use serde_json::{Map, Value};

// Both limits are Helm's.
const MAX_DEPTH: usize = 30;
const MAX_INDEX: usize = 65_536;

enum Step {
    Key(String),
    Index(usize),
}

pub(super) fn insert(
    tree: &mut Map<String, Value>,
    path: &str,
    value: Value,
) -> Result<(), String> {
    let conflict = || "the path conflicts with another override".to_owned();
    let mut root = Value::Object(std::mem::take(tree));
    let mut slot = &mut root;
    for step in parse(path)? {
        if slot.is_null() {
            *slot = match step {
                Step::Key(_) => Value::Object(Map::new()),
                Step::Index(_) => Value::Array(Vec::new()),
            };
        }
        slot = match (step, slot) {
            (Step::Key(key), Value::Object(map)) => map.entry(key).or_insert(Value::Null),
            (Step::Index(index), Value::Array(list)) => {
                list.resize(list.len().max(index + 1), Value::Null);
                &mut list[index]
            }
            _ => return Err(conflict()),
        };
    }
    if !slot.is_null() {
        return Err(conflict());
    }
    *slot = value;
    if let Value::Object(filled) = root {
        *tree = filled;
    }
    Ok(())
}

fn parse(path: &str) -> Result<Vec<Step>, String> {
    let mut steps = Vec::new();
    let mut rest = path;
    loop {
        steps.push(Step::Key(take_key(&mut rest)?));
        while let Some(inside) = rest.strip_prefix('[') {
            let (index, after) = inside
                .split_once(']')
                .and_then(|(digits, after)| Some((digits.parse().ok()?, after)))
                .filter(|(index, _)| *index <= MAX_INDEX)
                .ok_or_else(|| {
                    format!("a list index is a number from 0 to {MAX_INDEX} in brackets")
                })?;
            steps.push(Step::Index(index));
            rest = after;
        }
        if steps.len() > MAX_DEPTH {
            return Err(format!("the path has more than {MAX_DEPTH} levels"));
        }
        if rest.is_empty() {
            return Ok(steps);
        }
        rest = rest
            .strip_prefix('.')
            .ok_or("expected `.` or `[` after a list index")?;
    }
}

fn take_key(rest: &mut &str) -> Result<String, String> {
    let mut key = String::new();
    let mut characters = rest.chars();
    while !characters.as_str().starts_with(['.', '[']) {
        match characters.next() {
            Some('\\') => key.extend(characters.next()),
            Some(character) => key.push(character),
            None => break,
        }
    }
    *rest = characters.as_str();
    if key.is_empty() {
        Err("the path has an empty key".into())
    } else {
        Ok(key)
    }
}
