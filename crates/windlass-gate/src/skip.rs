use std::time::Duration;

use serde_json::Value;

use crate::GateError;

pub(crate) const INTERVAL_KEY: &str = "cnrm.cloud.google.com/reconcile-interval-in-seconds";

/// The reason of a true condition that lets an interval of 0 skip an object.
pub const UP_TO_DATE: &str = "UpToDate";

/// Whether drift repair is off for `object`: its reconcile interval is 0, its generation has been
/// observed, and some condition is true with reason `UpToDate`.
///
/// This is Config Connector's rule, which knows nothing of deletion or pauses. Controllers want
/// [`Gate::verdict`](crate::Gate::verdict).
///
/// # Errors
/// A field or annotation that the rule reached is malformed.
pub fn should_skip(object: &Value) -> Result<bool, GateError> {
    should_skip_by(object, INTERVAL_KEY)
}

pub(crate) fn should_skip_by(object: &Value, interval_key: &str) -> Result<bool, GateError> {
    let Some(generation) = integer(object, ["metadata", "generation"])? else {
        return Ok(false);
    };
    if integer(object, ["status", "observedGeneration"])? != Some(generation)
        || interval(object, interval_key)? != Some(Duration::ZERO)
    {
        return Ok(false);
    }
    let path = ["status", "conditions"];
    let Some(conditions) = field(object, path)? else {
        return Ok(false);
    };
    let malformed = || GateError::field(&path, "a list of objects");
    for condition in conditions.as_array().ok_or_else(malformed)? {
        if !condition.is_object() {
            return Err(malformed());
        }
        if condition["status"] == "True" && condition["reason"] == UP_TO_DATE {
            return Ok(true);
        }
    }
    Ok(false)
}

pub(crate) fn interval(object: &Value, key: &str) -> Result<Option<Duration>, GateError> {
    let parse = |text: &str| {
        let seconds = text.parse::<i32>().ok().and_then(|n| n.try_into().ok());
        seconds.map(Duration::from_secs).ok_or_else(|| {
            GateError::annotation(key, text, "a whole number of seconds from 0 to 2147483647")
        })
    };
    annotation(object, key).map(parse).transpose()
}

pub(crate) fn annotation<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object["metadata"]["annotations"][key].as_str()
}

fn integer(object: &Value, path: [&str; 2]) -> Result<Option<i64>, GateError> {
    let malformed = || GateError::field(&path, "an integer");
    field(object, path)?
        .map(|value| value.as_i64().ok_or_else(malformed))
        .transpose()
}

fn field<'a>(object: &'a Value, [parent, name]: [&str; 2]) -> Result<Option<&'a Value>, GateError> {
    match &object[parent] {
        Value::Null => Ok(None),
        Value::Object(fields) => Ok(fields.get(name)),
        _ => Err(GateError::field(&[parent], "an object")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    const RUN: Result<bool, &str> = Ok(false);
    const SKIP: Result<bool, &str> = Ok(true);

    fn ready() -> Value {
        json!({"type": "Ready", "status": "True", "reason": "UpToDate"})
    }

    /// Edits an object that is skipped: `None` removes the field. An error is matched by a part of
    /// its text.
    #[track_caller]
    fn check(edits: &[(&str, Option<Value>)], expected: Result<bool, &str>) {
        let mut object = json!({
            "metadata": {"generation": 2, "annotations": {INTERVAL_KEY: "0"}},
            "status": {"observedGeneration": 2, "conditions": [ready()]},
        });
        for (pointer, value) in edits {
            let (parent, name) = pointer.rsplit_once('/').unwrap();
            let parent = object.pointer_mut(parent).unwrap().as_object_mut().unwrap();
            match value {
                Some(value) => parent.insert(name.to_owned(), value.clone()),
                None => parent.remove(name),
            };
        }
        match (should_skip(&object), expected) {
            (Err(error), Err(part)) => assert!(error.to_string().contains(part), "{error}"),
            (found, _) => assert_eq!(found.map_err(drop), expected.map_err(drop), "{object}"),
        }
    }

    fn interval_of(text: &str) -> (&'static str, Option<Value>) {
        ("/metadata/annotations", Some(json!({INTERVAL_KEY: text})))
    }

    fn conditions(list: Value) -> (&'static str, Option<Value>) {
        ("/status/conditions", Some(list))
    }

    #[test]
    fn a_generation_that_is_no_integer_is_an_error() {
        for bad in [json!("2"), json!(2.5), json!(null), json!([2])] {
            let bad = Some(bad);
            check(
                &[("/metadata/generation", bad.clone()), ("/status", None)],
                Err("metadata.generation"),
            );
            check(
                &[("/status/observedGeneration", bad)],
                Err("status.observedGeneration"),
            );
        }
        check(&[("/status", Some(json!("fine")))], Err("status"));
    }

    #[test]
    fn an_absent_generation_runs() {
        let unread = ("/status/observedGeneration", Some(json!("x")));
        check(&[("/metadata/generation", None), unread], RUN);
        check(&[("/status/observedGeneration", None)], RUN);
        check(&[("/status", None)], RUN);
        check(&[("/status", Some(json!(null)))], RUN);
    }

    #[test]
    fn a_new_generation_runs_without_parsing_the_interval() {
        for observed in [1, 3] {
            let observed = ("/status/observedGeneration", Some(json!(observed)));
            check(&[observed, interval_of("soon")], RUN);
        }
    }

    #[test]
    fn an_absent_or_positive_interval_runs() {
        let unread = conditions(json!("none"));
        check(&[("/metadata/annotations", None), unread.clone()], RUN);
        for text in ["1", "+5", "007", "2147483647"] {
            check(&[interval_of(text), unread.clone()], RUN);
        }
    }

    #[test]
    fn an_invalid_interval_is_an_error() {
        for text in ["", " ", " 0", "5s", "0.0", "-1", "2147483648", "0x0", "1_0"] {
            check(&[interval_of(text)], Err(INTERVAL_KEY));
        }
    }

    #[test]
    fn absent_conditions_run_and_a_non_list_is_an_error() {
        check(&[("/status/conditions", None)], RUN);
        for bad in [ready(), json!("none"), json!(null)] {
            check(&[conditions(bad)], Err("status.conditions"));
        }
    }

    #[test]
    fn a_non_object_condition_is_an_error_only_before_a_match() {
        check(&[conditions(json!([7, ready()]))], Err("status.conditions"));
        check(&[conditions(json!([ready(), 7]))], SKIP);
    }

    #[test]
    fn any_true_up_to_date_condition_skips_at_interval_zero() {
        for zero in ["0", "+0", "-0", "00"] {
            check(&[interval_of(zero)], SKIP);
        }
        let other = json!({"type": "Synced", "status": "True", "reason": "UpToDate"});
        check(&[conditions(json!([{}, other]))], SKIP);
    }

    #[test]
    fn other_conditions_run() {
        for list in [
            json!([]),
            json!([{"status": "False", "reason": "UpToDate"}]),
            json!([{"status": true, "reason": "UpToDate"}]),
            json!([{"status": "True", "reason": "Updating"}, {"reason": "UpToDate"}]),
        ] {
            check(&[conditions(list)], RUN);
        }
    }
}
