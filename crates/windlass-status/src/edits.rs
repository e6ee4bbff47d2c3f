use std::time::SystemTime;

use parking_lot::Mutex;
use serde::Serialize;
use serde_json::{Map, Value};
use windlass_gate::{PausedBy, Verdict};

use crate::{
    Condition, READY,
    reason::{
        CONTROLLER_PAUSED, DRIFT_DETECTED, FIGHT_DETECTED, INVALID_ANNOTATION, NAMESPACE_PAUSED,
        OBJECT_PAUSED,
    },
    skipped::{Skipped, skipped_by},
    timestamp,
};

const OWN_REASONS: [&str; 6] = [
    OBJECT_PAUSED,
    NAMESPACE_PAUSED,
    CONTROLLER_PAUSED,
    INVALID_ANNOTATION,
    DRIFT_DETECTED,
    FIGHT_DETECTED,
];

/// The fields that [`Status::set_condition`] keeps.
const STANDARD_FIELDS: [&str; 2] = ["conditions", "observedGeneration"];

/// One reconcile's edits to its object's status. What they do not name stays as it is.
#[derive(Debug, Default)]
pub struct Status(Mutex<Vec<Edit>>);

/// The edits of a [`Status`] at one moment.
#[derive(Clone, Debug, Hash)]
pub struct Edits(Vec<Edit>);

#[derive(Clone, Debug, Hash)]
enum Edit {
    Set(Condition),
    Remove(String),
    /// Removes a condition only if it has a reason of ours: other controllers use its type too.
    Withdraw(&'static str),
    Field(String, Value),
    /// A struct was set that does not say which fields it skipped.
    UnnamedSkips,
    /// Why a value could not be serialized.
    Unwritable(String),
}

impl Status {
    /// Adds or replaces a condition. Setting `Ready` sets `status.observedGeneration` too.
    pub fn set_condition(&self, condition: Condition) {
        self.0.lock().push(Edit::Set(condition));
    }

    /// Removes the condition of this type.
    pub fn remove_condition(&self, kind: &str) {
        self.0.lock().push(Edit::Remove(kind.to_owned()));
    }

    /// Sets one top-level field of the status. Null removes it. A value that cannot be serialized
    /// fails the write.
    pub fn set_field(&self, name: &str, value: impl Serialize) {
        self.0.lock().push(match serde_json::to_value(value) {
            Ok(value) => Edit::Field(name.to_owned(), value),
            Err(error) => Edit::Unwritable(format!("status.{name}: {error}")),
        });
    }

    /// Sets each field that a struct serializes, and removes each that it skips. It leaves
    /// `conditions` and `observedGeneration` to [`set_condition`](Self::set_condition).
    pub fn set_fields(&self, fields: impl Serialize) {
        let skipped = skipped_by(&fields);
        let mut fields = match fields_of(&fields) {
            Ok(fields) => fields,
            Err(unwritable) => return self.0.lock().push(unwritable),
        };
        match skipped {
            Skipped::Named(names) => {
                fields.extend(names.iter().map(|it| (it.to_string(), Value::Null)))
            }
            Skipped::Unnamed => self.0.lock().push(Edit::UnnamedSkips),
        }
        self.set_all(fields);
    }

    /// Changes the status as its own type, starting from the object's `stored` one. Only the fields
    /// that `change` touches are set or removed, so other writers' stay.
    pub fn edit<S: Clone + Default + Serialize>(
        &self,
        stored: Option<&S>,
        change: impl FnOnce(&mut S),
    ) {
        let mut edited = stored.cloned().unwrap_or_default();
        change(&mut edited);
        let (before, mut after) = match (stored.map(fields_of).transpose(), fields_of(&edited)) {
            (Ok(before), Ok(after)) => (before.unwrap_or_default(), after),
            (Err(unwritable), _) | (_, Err(unwritable)) => return self.0.lock().push(unwritable),
        };
        for (name, old) in before {
            if *after.entry(&name).or_insert(Value::Null) == old {
                after.remove(&name);
            }
        }
        self.set_all(after);
    }

    fn set_all(&self, mut fields: Map<String, Value>) {
        fields.retain(|name, _| !STANDARD_FIELDS.contains(&name.as_str()));
        (self.0.lock()).extend(fields.into_iter().map(|(name, it)| Edit::Field(name, it)));
    }

    /// Sets or removes the conditions `Paused` and `Stalled`.
    pub fn show_verdict(&self, verdict: &Verdict) {
        let paused = match verdict {
            Verdict::Paused(PausedBy::Object) => Some((OBJECT_PAUSED, "The resource is paused")),
            Verdict::Paused(PausedBy::Namespace) => {
                Some((NAMESPACE_PAUSED, "The namespace is paused"))
            }
            Verdict::Paused(PausedBy::Controller) => {
                Some((CONTROLLER_PAUSED, "The controller is paused"))
            }
            _ => None,
        };
        self.show("Paused", paused);
        let stalled = match verdict {
            Verdict::Invalid(error) => Some((INVALID_ANNOTATION, error.to_string())),
            _ => None,
        };
        self.show("Stalled", stalled);
    }

    /// Sets the condition `Drifted` to this reason and message, or removes it.
    pub fn show_drift(&self, drift: Option<(&str, String)>) {
        self.show("Drifted", drift);
    }

    fn show(&self, kind: &'static str, cause: Option<(&str, impl AsRef<str>)>) {
        match cause {
            Some((reason, message)) => {
                self.set_condition(Condition::new(kind, true, reason, message))
            }
            None => self.0.lock().push(Edit::Withdraw(kind)),
        }
    }

    /// Drops every edit.
    pub fn clear(&self) {
        self.0.lock().clear();
    }

    /// Whether an edit sets the condition of this type.
    pub fn sets(&self, kind: &str) -> bool {
        let sets = |edit: &Edit| matches!(edit, Edit::Set(condition) if condition.kind() == kind);
        self.0.lock().iter().any(sets)
    }

    /// The edits so far, or why one of them cannot be written.
    pub fn edits(&self) -> Result<Edits, String> {
        let edits = self.0.lock().clone();
        let unwritable = edits.iter().find_map(|edit| match edit {
            Edit::Unwritable(why) => Some(why.clone()),
            _ => None,
        });
        unwritable.map_or(Ok(Edits(edits)), Err)
    }
}

fn fields_of(status: &impl Serialize) -> Result<Map<String, Value>, Edit> {
    let fields = serde_json::to_value(status).and_then(serde_json::from_value);
    fields.map_err(|error| Edit::Unwritable(format!("status: {error}")))
}

impl Edits {
    /// Whether there is none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether they only take back conditions that may never have been shown.
    pub fn only_withdraw(&self) -> bool {
        self.0.iter().all(|edit| matches!(edit, Edit::Withdraw(_)))
    }

    /// The stored fields that a struct may have skipped. One with a flattened field does not name
    /// them, so those that this writer set are to be [removed](Self::remove_field).
    pub fn possibly_skipped<'a>(&self, stored: &'a Value) -> Vec<&'a str> {
        let has_skips = self.0.iter().any(|edit| matches!(edit, Edit::UnnamedSkips));
        let is_set =
            |name| (self.0.iter()).any(|it| matches!(it, Edit::Field(set, _) if set == name));
        let fields = stored
            .as_object()
            .filter(|_| has_skips)
            .into_iter()
            .flatten();
        fields
            .map(|(name, _)| name.as_str())
            .filter(|name| !STANDARD_FIELDS.contains(name) && !is_set(*name))
            .collect()
    }

    /// Whether they would bring back a field's value from the status that was `read`, although the
    /// `stored` one has moved on since.
    pub fn would_revert(&self, read: &Value, stored: &Value) -> bool {
        let fields = || {
            self.0.iter().filter_map(|edit| match edit {
                Edit::Field(name, value) => Some((name, value)),
                _ => None,
            })
        };
        let only_repeats =
            |name: &String| fields().all(|(it, value)| it != name || *value == read[name]);
        fields().any(|(name, _)| stored[name] != read[name] && only_repeats(name))
    }

    /// Adds the removal of a top-level field.
    pub fn remove_field(&mut self, name: &str) {
        self.0.push(Edit::Field(name.to_owned(), Value::Null));
    }

    /// The status that results from `stored`. A condition's `lastTransitionTime` moves to `now`
    /// only when it flips.
    pub fn applied_to(&self, stored: &Value, generation: Option<i64>, now: SystemTime) -> Value {
        edited(stored, &self.0, generation, &timestamp(now))
    }
}

/// Each condition's last edit is compared with the stored one, so passing states leave no trace.
fn edited(stored: &Value, edits: &[Edit], generation: Option<i64>, now: &str) -> Value {
    let mut status = stored.as_object().cloned().unwrap_or_else(Map::new);
    let old = stored["conditions"]
        .as_array()
        .map_or(&[][..], Vec::as_slice);
    let mut conditions = old.to_vec();
    for edit in edits {
        match edit {
            Edit::Set(condition) => {
                let is_it = |entry: &Value| entry["type"] == condition.kind();
                let entry = condition.after(old.iter().find(|it| is_it(it)), generation, now);
                match conditions.iter().position(is_it) {
                    Some(at) => conditions[at] = entry,
                    None => conditions.push(entry),
                }
                if let Some(generation) = generation.filter(|_| condition.kind() == READY) {
                    status.insert("observedGeneration".into(), generation.into());
                }
            }
            Edit::Remove(kind) => conditions.retain(|entry| entry["type"] != **kind),
            Edit::Withdraw(kind) => conditions.retain(|entry| {
                entry["type"] != *kind || OWN_REASONS.iter().all(|it| entry["reason"] != *it)
            }),
            Edit::Field(name, Value::Null) => drop(status.remove(name)),
            Edit::Field(name, value) => drop(status.insert(name.clone(), value.clone())),
            Edit::UnnamedSkips | Edit::Unwritable(_) => {}
        }
    }
    conditions.sort_by_key(|entry| {
        let place = old.iter().position(|it| it["type"] == entry["type"]);
        place.unwrap_or(old.len())
    });
    if conditions != old {
        status.insert("conditions".into(), conditions.into());
    }
    match status.is_empty() && stored.is_null() {
        true => Value::Null,
        false => status.into(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn after(stored: &Value, now: &str, edit: impl Fn(&Status)) -> Value {
        let status = Status::default();
        edit(&status);
        edited(stored, &status.0.lock(), Some(2), now)
    }

    #[test]
    fn the_transition_time_moves_only_on_a_flip() {
        let waiting = after(&Value::Null, "1", |s| {
            s.set_condition(Condition::not_ready("A", ""))
        });
        assert_eq!(
            waiting,
            json!({"observedGeneration": 2, "conditions": [{
                "type": "Ready", "status": "False", "reason": "A", "message": "",
                "lastTransitionTime": "1", "observedGeneration": 2,
            }]})
        );
        let failed = after(&waiting, "2", |s| {
            s.set_condition(Condition::not_ready("B", "b"))
        });
        assert_eq!(failed["conditions"][0]["lastTransitionTime"], "1");
        let ready = after(&failed, "3", |s| s.set_condition(Condition::up_to_date()));
        assert_eq!(ready["conditions"][0]["lastTransitionTime"], "3");
    }

    #[test]
    fn only_an_edit_that_repeats_an_outdated_read_would_revert() {
        let would_revert = |written: &[u8], stored: u8| {
            let set = |value: &u8| Edit::Field("count".into(), json!(value));
            let edits = Edits(written.iter().map(set).collect());
            edits.would_revert(&json!({"count": 1}), &json!({"count": stored, "other": 9}))
        };
        assert!(would_revert(&[1], 2));
        assert!(!would_revert(&[1], 1));
        assert!(!would_revert(&[3], 2));
        assert!(!would_revert(&[1, 3], 2));
        assert!(!would_revert(&[], 2));
    }

    #[test]
    fn edits_that_cancel_out_change_nothing() {
        let stored = after(&json!({"theirs": 1}), "1", |status| {
            status.set_condition(Condition::up_to_date());
            status.set_condition(Condition::new("Other", true, "", ""));
        });
        let again = after(&stored, "2", |status| {
            status.set_condition(Condition::not_ready("Updating", ""));
            status.remove_condition("Ready");
            status.set_condition(Condition::up_to_date());
        });
        assert_eq!(again, stored);
        assert_eq!(again["theirs"], 1);
    }

    #[test]
    fn removing_what_is_absent_makes_no_status() {
        let status = after(&Value::Null, "1", |status| {
            status.show_verdict(&Verdict::Skip);
            status.set_field("gone", Value::Null);
        });
        assert_eq!(status, Value::Null);
    }

    #[test]
    fn another_controllers_pause_is_left_alone() {
        let stored =
            json!({"conditions": [{"type": "Paused", "status": "False", "reason": "NotPaused"}]});
        assert_eq!(
            after(&stored, "1", |s| s.show_verdict(&Verdict::Skip)),
            stored
        );
    }

    #[test]
    fn a_struct_sets_its_fields_and_leaves_the_conditions() {
        let stored = json!({"conditions": [{"type": "Theirs"}], "url": "old", "other": 1});
        let status = after(&stored, "1", |status| {
            let fields = json!({"conditions": [], "replicas": 3, "url": null});
            status.set_fields(fields);
        });
        assert_eq!(
            status,
            json!({"conditions": [{"type": "Theirs"}], "replicas": 3, "other": 1})
        );
    }

    #[test]
    fn a_field_that_a_struct_skips_leaves_the_status() {
        #[derive(Serialize, Default)]
        struct Shown {
            #[serde(skip_serializing_if = "Vec::is_empty")]
            active: Vec<String>,
            count: u32,
        }
        let stored = json!({"active": ["job"], "count": 1, "theirs": 1});
        let status = after(&stored, "1", |s| s.set_fields(Some(&Shown::default())));
        assert_eq!(status, json!({"count": 0, "theirs": 1}));
    }

    #[test]
    fn a_flattened_struct_puts_the_fields_that_it_does_not_name_in_doubt() {
        #[derive(Serialize, Default)]
        struct Shown {
            #[serde(flatten)]
            standard: crate::StandardStatus,
            #[serde(skip_serializing_if = "Option::is_none")]
            url: Option<String>,
            count: u32,
        }
        let stored = json!({"conditions": [], "url": "old", "count": 1, "named": 1});
        let status = Status::default();
        status.set_field("named", 2);
        status.set_fields(json!({"count": 0}));
        assert!(status.edits().unwrap().possibly_skipped(&stored).is_empty());
        status.set_fields(Shown::default());
        assert_eq!(status.edits().unwrap().possibly_skipped(&stored), ["url"]);
    }

    #[test]
    fn a_typed_edit_touches_only_what_it_changes() {
        #[derive(Clone, Default, Serialize)]
        struct Shown {
            #[serde(skip_serializing_if = "Option::is_none")]
            url: Option<&'static str>,
            count: u32,
            theirs: u32,
        }
        let read = Shown {
            url: Some("old"),
            count: 1,
            theirs: 1,
        };
        let status = after(
            &json!({"url": "old", "count": 1, "theirs": 2}),
            "1",
            |status| {
                status.edit(Some(&read), |it| it.url = None);
                status.edit(Some(&read), |it| it.count += 1);
            },
        );
        assert_eq!(status, json!({"count": 2, "theirs": 2}));
    }

    #[test]
    fn a_condition_that_turns_unknown_has_flipped() {
        let known = after(&Value::Null, "1", |s| {
            s.set_condition(Condition::new("Synced", false, "A", ""))
        });
        let unknown = after(&known, "2", |s| {
            s.set_condition(Condition::unknown("Synced", "B", ""))
        });
        assert_eq!(unknown["conditions"][0]["status"], "Unknown");
        assert_eq!(unknown["conditions"][0]["lastTransitionTime"], "2");
    }

    #[test]
    fn a_malformed_status_is_rewritten() {
        for stored in [json!("text"), json!({"conditions": 3})] {
            let status = after(&stored, "1", |s| s.set_condition(Condition::up_to_date()));
            assert_eq!(status["conditions"][0]["reason"], "UpToDate");
        }
    }
}
