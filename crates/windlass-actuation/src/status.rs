//! Edits to an object's status, and writing them only when they change something.

use parking_lot::Mutex;
use serde::Serialize;
use serde_json::{Map, Value};
use windlass_cache::{Object, Write};

use crate::{
    Condition, Error, PausedBy, Plan, Subject, Verdict,
    condition::{INVALID_ANNOTATION, READY, now},
    memory::fingerprint,
};

const OBJECT_PAUSED: &str = "ObjectPaused";
const NAMESPACE_PAUSED: &str = "NamespacePaused";
const CONTROLLER_PAUSED: &str = "ControllerPaused";
const DRIFT_DETECTED: &str = "DriftDetected";
const OWN_REASONS: [&str; 5] = [
    OBJECT_PAUSED,
    NAMESPACE_PAUSED,
    CONTROLLER_PAUSED,
    INVALID_ANNOTATION,
    DRIFT_DETECTED,
];

/// One reconcile's edits to its object's status. What they do not name stays as it is.
#[derive(Debug, Default)]
pub struct Status(Mutex<Vec<Edit>>);

#[derive(Clone, Debug, Hash)]
enum Edit {
    Set(Condition),
    Remove(String),
    /// Removes a condition only if it has a reason of ours: other controllers use its type too.
    Withdraw(&'static str),
    Field(String, Value),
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

    /// Sets each field that a struct serializes, as [`set_field`](Self::set_field) does. It leaves
    /// `conditions` and `observedGeneration` to [`set_condition`](Self::set_condition).
    pub fn set_fields(&self, fields: impl Serialize) {
        let fields = serde_json::to_value(fields).and_then(serde_json::from_value::<Map<_, _>>);
        let mut edits = self.0.lock();
        match fields {
            Ok(mut fields) => {
                fields.retain(|name, _| name != "conditions" && name != "observedGeneration");
                edits.extend(fields.into_iter().map(|(name, it)| Edit::Field(name, it)));
            }
            Err(error) => edits.push(Edit::Unwritable(format!("status: {error}"))),
        }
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

    /// Sets or removes the condition `Drifted`, which names objects and fields but no values.
    pub fn show_drift(&self, plan: &Plan) {
        self.show("Drifted", plan.drift().map(|it| (DRIFT_DETECTED, it)));
    }

    fn show(&self, kind: &'static str, cause: Option<(&str, impl AsRef<str>)>) {
        match cause {
            Some((reason, message)) => {
                self.set_condition(Condition::new(kind, true, reason, message))
            }
            None => self.0.lock().push(Edit::Withdraw(kind)),
        }
    }

    pub(crate) fn clear(&self) {
        self.0.lock().clear();
    }

    pub(crate) fn sets(&self, kind: &str) -> bool {
        let sets = |edit: &Edit| matches!(edit, Edit::Set(condition) if condition.kind == kind);
        self.0.lock().iter().any(sets)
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
                let is_it = |entry: &Value| entry["type"] == *condition.kind;
                let entry = condition.after(old.iter().find(|it| is_it(it)), generation, now);
                match conditions.iter().position(is_it) {
                    Some(at) => conditions[at] = entry,
                    None => conditions.push(entry),
                }
                if let Some(generation) = generation.filter(|_| condition.kind == READY) {
                    status.insert("observedGeneration".into(), generation.into());
                }
            }
            Edit::Remove(kind) => conditions.retain(|entry| entry["type"] != **kind),
            Edit::Withdraw(kind) => conditions.retain(|entry| {
                entry["type"] != *kind || OWN_REASONS.iter().all(|it| entry["reason"] != *it)
            }),
            Edit::Field(name, Value::Null) => drop(status.remove(name)),
            Edit::Field(name, value) => drop(status.insert(name.clone(), value.clone())),
            Edit::Unwritable(_) => {}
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

/// What the server has been seen to do with the status that we send for this kind.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Schema {
    #[default]
    Unknown,
    Keeps,
    /// It drops or defaults fields, so a difference does not prove that a write would change anything.
    Alters,
}

fn status_of(object: &Object) -> Result<Value, Error> {
    #[derive(serde::Deserialize)]
    struct Part {
        #[serde(default)]
        status: Value,
    }
    Ok(object.decode::<Part>()?.status)
}

impl Subject {
    /// Writes the edits so far, if they change what the server has, and says whether they did.
    ///
    /// A condition's `lastTransitionTime` moves only when it flips. An object that is gone is no error.
    pub async fn write_status(&self) -> Result<bool, Error> {
        let edits = self.edits.0.lock().clone();
        if edits.is_empty() {
            return Ok(false);
        }
        let unwritable = edits.iter().find_map(|edit| match edit {
            Edit::Unwritable(why) => Some(why),
            _ => None,
        });
        if let Some(why) = unwritable {
            return Err(Error::unwritable_status(why));
        }
        let has_subresource = self.has_status_subresource().await?;
        let edits = &edits;
        let attempt = |object: Object| async move {
            // Without the subresource, each write of the generation would advance it.
            let generation = self.generation().filter(|_| has_subresource);
            self.try_write_status(&object, edits, generation).await
        };
        Ok(self.update(attempt).await? == Some(true))
    }

    async fn try_write_status(
        &self,
        object: &Object,
        edits: &[Edit],
        generation: Option<i64>,
    ) -> Result<Option<Object>, Error> {
        let stored = status_of(object)?;
        let wanted = edited(&stored, edits, generation, &now());
        if wanted == stored {
            return Ok(None);
        }
        let futile = |stored: &Value| Some(fingerprint((edits, generation, stored)));
        let memory = self.memory();
        if memory.lock().futile_status == futile(&stored) {
            return Ok(None);
        }
        let write = Write::status(object, &wanted);
        if *self.shared.schema.lock() != Schema::Keeps {
            let result = self.writer.write(write.clone().dry_run()).await?;
            if status_of(&result)? == stored {
                memory.lock().futile_status = futile(&stored);
                return Ok(None);
            }
        }
        let written = self.writer.write(write).await?;
        let kept = status_of(&written)?;
        memory.lock().futile_status = futile(&kept);
        let mut schema = self.shared.schema.lock();
        let mut fields = wanted.as_object().into_iter().flat_map(Map::keys);
        if *schema != Schema::Alters
            && let Some(field) = fields.find(|field| kept[field].is_null())
        {
            tracing::warn!(kind = %self.shared.kind, "the schema drops status.{field}");
        }
        *schema = match kept == wanted && *schema != Schema::Alters {
            true => Schema::Keeps,
            false => Schema::Alters,
        };
        Ok(Some(written))
    }

    pub(crate) async fn has_status_subresource(&self) -> Result<bool, Error> {
        let mapping = self
            .shared
            .cache
            .mapper()
            .mapping(&self.shared.kind)
            .await?;
        Ok(mapping.has_subresource("status"))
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
                "type": "Ready", "status": "False", "reason": "A",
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
    fn a_malformed_status_is_rewritten() {
        for stored in [json!("text"), json!({"conditions": 3})] {
            let status = after(&stored, "1", |s| s.set_condition(Condition::up_to_date()));
            assert_eq!(status["conditions"][0]["reason"], "UpToDate");
        }
    }
}
