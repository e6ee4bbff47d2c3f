//! Finds the fields that others set and that make the desired form invalid.

use serde_json::Value;
use windlass_strategy::{FieldPath, Segment};

use crate::field::{item_name, path_to};

/// How far above a rejected field the clash may lie: `resources.requests[cpu]` is rejected for
/// what `resources.limits` holds.
const REACH: usize = 2;

/// The desired form laid over the live object.
pub struct Merged {
    object: Value,
    /// The topmost fields and items that only the live object has.
    foreign: Vec<FieldPath>,
}

impl Merged {
    /// Lays `desired` over `live`, much as an apply would.
    pub fn new(live: &Value, desired: &Value) -> Self {
        let (mut object, mut foreign) = (live.clone(), Vec::new());
        merge(&FieldPath::root(), &mut object, desired, &mut foreign);
        foreign.retain(|path| {
            !matches!(path.segments(), [Segment::Field(top), ..] if top == "metadata" || top == "status")
        });
        Self { object, foreign }
    }

    /// The object without these fields.
    pub fn without(&self, removed: &[FieldPath]) -> Value {
        let mut object = self.object.clone();
        let mut removed: Vec<_> = removed.iter().collect();
        // Last first, so that no removal shifts the index of another.
        removed.sort_unstable_by(|a, b| b.cmp(a));
        for path in removed {
            path.remove(&mut object);
        }
        object
    }

    /// The foreign fields, not yet removed, that are nearest to one that the server rejected.
    pub fn suspects(&self, rejected: &[String], removed: &[FieldPath]) -> Vec<FieldPath> {
        let candidates = self.foreign.iter().filter(|path| !removed.contains(path));
        let ranked: Vec<_> = candidates
            .filter_map(|path| {
                let distances = rejected.iter().filter_map(|field| distance(path, field));
                Some((distances.min()?, path))
            })
            .collect();
        let nearest = ranked.iter().map(|(distance, _)| *distance).min();
        let ranked = ranked.into_iter();
        ranked
            .filter(|(distance, _)| Some(*distance) == nearest)
            .map(|(_, path)| path.clone())
            .collect()
    }

    /// The fields of the map at `path`, if removing just one of them might do.
    pub fn parts_of(&self, path: &FieldPath) -> Vec<FieldPath> {
        match (path.segments().last(), path.get(&self.object)) {
            (Some(Segment::Field(_) | Segment::Key(_)), Some(Value::Object(fields)))
                if fields.len() > 1 =>
            {
                fields.keys().map(|key| path_to(path, key)).collect()
            }
            _ => Vec::new(),
        }
    }
}

/// Shows no content: it may be a Secret's.
impl std::fmt::Debug for Merged {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Merged").field(&self.foreign).finish()
    }
}

fn merge(path: &FieldPath, live: &mut Value, desired: &Value, foreign: &mut Vec<FieldPath>) {
    match (live, desired) {
        (Value::Object(live), Value::Object(desired)) => {
            let others = live.keys().filter(|key| !desired.contains_key(*key));
            foreign.extend(others.map(|key| path_to(path, key)));
            for (key, value) in desired {
                let slot = live.entry(key).or_insert(Value::Null);
                merge(&path_to(path, key), slot, value, foreign);
            }
        }
        (Value::Array(live), Value::Array(desired)) => merge_items(path, live, desired, foreign),
        (live, desired) => *live = desired.clone(),
    }
}

fn merge_items(
    path: &FieldPath,
    live: &mut Vec<Value>,
    desired: &[Value],
    foreign: &mut Vec<FieldPath>,
) {
    let Some(name) = item_name(desired).filter(|_| !desired.is_empty()) else {
        *live = desired.to_vec();
        return;
    };
    let mut missing: Vec<_> = desired.iter().collect();
    for (index, item) in live.iter_mut().enumerate() {
        match missing.iter().position(|it| it[name] == item[name]) {
            Some(at) => merge(&path.index(index), item, missing.remove(at), foreign),
            None => foreign.push(path.index(index)),
        }
    }
    live.extend(missing.into_iter().cloned());
}

/// How many steps up from `rejected`, as the server spells it, one meets the way to `path`.
fn distance(path: &FieldPath, rejected: &str) -> Option<usize> {
    let steps: Vec<_> = rejected
        .split(['.', '[', ']'])
        .filter(|step| !step.is_empty())
        .collect();
    let shared = std::iter::zip(path.segments(), &steps)
        .take_while(|(segment, step)| match segment {
            Segment::Field(name) => name == *step,
            Segment::Index(index) => step.parse() == Ok(*index),
            // Its name has a dot, at which the steps are split.
            _ => false,
        })
        .count();
    if shared == path.segments().len() {
        return Some(0);
    }
    Some(steps.len() - shared).filter(|distance| shared > 0 && *distance <= REACH)
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn merged() -> Merged {
        Merged::new(
            &json!({
                "metadata": {"uid": "1"},
                "spec": {"paused": true, "env": [
                    {"name": "THEIRS", "value": "1"},
                    {"name": "OURS", "valueFrom": {"fieldRef": {}}},
                ]},
            }),
            &json!({"metadata": {}, "spec": {"env": [{"name": "OURS", "value": "2"}, {"name": "NEW"}]}}),
        )
    }

    fn suspects(rejected: &str, removed: &[FieldPath]) -> Vec<FieldPath> {
        merged().suspects(&[rejected.to_owned()], removed)
    }

    fn names(paths: &[FieldPath]) -> Vec<String> {
        paths.iter().map(ToString::to_string).collect()
    }

    #[test]
    fn removing_the_nearest_suspect_keeps_every_other_foreign_field() {
        let removed = suspects("spec.env[1].value", &[]);
        assert_eq!(names(&removed), ["spec.env[1].valueFrom"]);
        assert_eq!(
            merged().without(&removed),
            json!({
                "metadata": {"uid": "1"},
                "spec": {"paused": true, "env": [
                    {"name": "THEIRS", "value": "1"}, {"name": "OURS", "value": "2"}, {"name": "NEW"},
                ]},
            })
        );
    }

    #[test]
    fn the_search_widens_but_stays_near_the_rejected_field() {
        let mut removed = suspects("spec.env[1].value", &[]);
        let next = suspects("spec.env[1].value", &removed);
        assert_eq!(names(&next), ["spec.env[0]"]);
        removed.extend(next);
        assert_eq!(suspects("spec.env[1].value", &removed), []);
    }

    #[test]
    fn metadata_is_never_a_suspect() {
        assert_eq!(suspects("metadata.uid", &[]), []);
    }
}
