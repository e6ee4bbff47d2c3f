//! Whether to act on an object.

mod skip;

use std::fmt;
use std::time::Duration;

use serde_json::{Value, json};
use windlass_object::Meta;

pub use skip::should_skip;

const INTERVAL_KEY: &str = "cnrm.cloud.google.com/reconcile-interval-in-seconds";
const DELETION_POLICY_KEY: &str = "cnrm.cloud.google.com/deletion-policy";
const PAUSE_KEY: &str = "windlass.dev/paused";

/// The reason of a true condition that lets an interval of 0 skip an object.
pub(crate) const UP_TO_DATE: &str = "UpToDate";

/// Decides from an object's annotations and status whether to act on it.
///
/// The interval and deletion policy have Config Connector's annotation keys by default.
#[derive(Clone, Debug)]
#[must_use]
pub struct Gate {
    interval_key: String,
    deletion_policy_key: String,
    pause_key: String,
}

impl Default for Gate {
    fn default() -> Self {
        Self {
            interval_key: INTERVAL_KEY.to_owned(),
            deletion_policy_key: DELETION_POLICY_KEY.to_owned(),
            pause_key: PAUSE_KEY.to_owned(),
        }
    }
}

impl Gate {
    /// Reads the interval, in seconds, from this annotation.
    pub fn interval_key(mut self, key: impl Into<String>) -> Self {
        self.interval_key = key.into();
        self
    }

    /// Reads the deletion policy, `delete` or `abandon`, from this annotation.
    pub fn deletion_policy_key(mut self, key: impl Into<String>) -> Self {
        self.deletion_policy_key = key.into();
        self
    }

    /// Reads the pause, `true` or `false`, from this annotation of an object or its namespace.
    pub fn pause_key(mut self, key: impl Into<String>) -> Self {
        self.pause_key = key.into();
        self
    }

    /// What to do with `object`, given any pause that comes from outside it.
    ///
    /// A pause holds everything, clean-up included. Deletion comes next, so neither a skip nor a
    /// bad interval can stall it.
    pub fn verdict(&self, object: &Value, paused: Option<PausedBy>) -> Verdict {
        self.try_verdict(object, paused)
            .unwrap_or_else(Verdict::Invalid)
    }

    fn try_verdict(&self, object: &Value, paused: Option<PausedBy>) -> Result<Verdict, GateError> {
        if let Some(by) = paused {
            return Ok(Verdict::Paused(by));
        }
        if self.is_paused(annotation(object, &self.pause_key))? {
            return Ok(Verdict::Paused(PausedBy::Object));
        }
        let policy = self.deletion_policy(annotation(object, &self.deletion_policy_key))?;
        if !object["metadata"]["deletionTimestamp"].is_null() {
            return Ok(Verdict::Delete(policy));
        }
        let interval = skip::interval(object, &self.interval_key)?;
        // What is left to fail is a malformed status, which the run will rewrite.
        Ok(match skip::should_skip_by(object, &self.interval_key) {
            Ok(true) => Verdict::Skip,
            Ok(false) | Err(_) => Verdict::Run { interval },
        })
    }

    /// Whether the verdict depends on more than metadata. For most objects nothing need be decoded.
    pub(crate) fn reads_body(&self, object: &Meta) -> bool {
        let interval = object.annotations().get(&self.interval_key);
        interval.is_some_and(|text| text.parse() == Ok(0))
    }

    pub(crate) fn verdict_by_metadata(&self, object: &Meta, paused: Option<PausedBy>) -> Verdict {
        let found = |key| Some((key, object.annotations().get(key)?));
        let annotations: Value = self.keys().into_iter().filter_map(found).collect();
        let deleted = object.is_deleting().then_some(true);
        let metadata = json!({"annotations": annotations, "deletionTimestamp": deleted});
        self.verdict(&json!({"metadata": metadata}), paused)
    }

    pub(crate) fn keys(&self) -> [&str; 3] {
        [
            &self.interval_key,
            &self.deletion_policy_key,
            &self.pause_key,
        ]
    }

    pub(crate) fn deletion_policy_of(&self, object: &Meta) -> Result<DeletionPolicy, GateError> {
        self.deletion_policy(object.annotations().get(&self.deletion_policy_key))
    }

    fn deletion_policy(&self, value: Option<&str>) -> Result<DeletionPolicy, GateError> {
        let key = &self.deletion_policy_key;
        match value {
            None | Some("delete") => Ok(DeletionPolicy::Delete),
            Some("abandon") => Ok(DeletionPolicy::Abandon),
            Some(other) => Err(GateError::annotation(key, other, "delete or abandon")),
        }
    }

    pub(crate) fn pause_annotation(&self) -> &str {
        &self.pause_key
    }

    pub(crate) fn is_paused(&self, value: Option<&str>) -> Result<bool, GateError> {
        value.map_or(Ok(false), |value| {
            value
                .parse()
                .map_err(|_| GateError::annotation(&self.pause_key, value, "true or false"))
        })
    }
}

/// What the [`Gate`] decided.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// Reconcile the object.
    #[non_exhaustive]
    Run {
        /// The mean time to the next run that the object asks for. Zero asks for no timer.
        interval: Option<Duration>,
    },
    /// The interval is 0 and the object is up to date: leave drift alone.
    Skip,
    /// The object is being deleted.
    Delete(DeletionPolicy),
    /// Do nothing until the pause ends.
    Paused(PausedBy),
    /// An annotation makes no sense. Report it and change nothing.
    Invalid(GateError),
}

/// What becomes of the things that an object manages when it is deleted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DeletionPolicy {
    /// They go with it.
    Delete,
    /// They stay, with no owner.
    Abandon,
}

/// Where a pause was asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PausedBy {
    /// An annotation on the object.
    Object,
    /// An annotation on its namespace.
    Namespace,
    /// The controller's [`Pause`](crate::Pause) switch.
    Controller,
}

/// A field or annotation that cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct GateError(String);

impl GateError {
    pub(crate) fn annotation(key: &str, value: &str, expected: impl fmt::Display) -> Self {
        Self(format!(
            "annotation {key} is {value:?}, expected {expected}",
            value = crate::text::shorten(value, 80)
        ))
    }

    pub(crate) fn in_annotation(key: &str, problem: impl fmt::Display) -> Self {
        Self(format!("annotation {key}: {problem}"))
    }

    pub(crate) fn in_namespace(self, namespace: &str) -> Self {
        Self(format!("namespace {namespace}: {self}"))
    }

    fn field(path: &[&str], expected: &str) -> Self {
        Self(format!("{} is not {expected}", path.join(".")))
    }
}

/// A delay that is uniform on `[mean / 2, mean * 3 / 2)`, so that objects made together do not
/// run together for ever. A mean of zero gives none.
pub fn jitter(mean: Duration) -> Option<Duration> {
    jitter_by(mean, fastrand::f64())
}

fn jitter_by(mean: Duration, unit: f64) -> Option<Duration> {
    let seconds = mean.as_secs_f64() * (0.5 + unit);
    (!mean.is_zero()).then(|| Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
}

pub(crate) fn annotation<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object["metadata"]["annotations"][key].as_str()
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn up_to_date(annotations: Value) -> Value {
        json!({
            "metadata": {"generation": 1, "annotations": annotations},
            "status": {
                "observedGeneration": 1,
                "conditions": [{"status": "True", "reason": "UpToDate"}],
            },
        })
    }

    fn deleting(annotations: Value) -> Value {
        let mut object = up_to_date(annotations);
        object["metadata"]["deletionTimestamp"] = json!("2026-01-01T00:00:00Z");
        object
    }

    fn verdict(object: &Value) -> Verdict {
        Gate::default().verdict(object, None)
    }

    fn complaint(object: &Value) -> String {
        match verdict(object) {
            Verdict::Invalid(error) => error.to_string(),
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn neither_a_skip_nor_a_bad_interval_stalls_a_deletion() {
        for interval in ["0", "soon"] {
            assert_eq!(
                verdict(&deleting(json!({INTERVAL_KEY: interval}))),
                Verdict::Delete(DeletionPolicy::Delete)
            );
        }
    }

    #[test]
    fn only_the_exact_policies_are_known() {
        assert_eq!(
            verdict(&deleting(json!({DELETION_POLICY_KEY: "abandon"}))),
            Verdict::Delete(DeletionPolicy::Abandon)
        );
        for object in [up_to_date, deleting] {
            assert_eq!(
                complaint(&object(json!({DELETION_POLICY_KEY: "Abandon"}))),
                format!(
                    "annotation {DELETION_POLICY_KEY} is \"Abandon\", expected delete or abandon"
                )
            );
        }
    }

    #[test]
    fn a_bad_interval_is_reported_on_a_new_generation_too() {
        let mut object = up_to_date(json!({INTERVAL_KEY: "5s"}));
        object["metadata"]["generation"] = json!(2);
        assert!(complaint(&object).contains("\"5s\""));
    }

    #[test]
    fn a_pause_holds_runs_skips_and_deletions() {
        for object in [up_to_date, deleting] {
            let paused = object(json!({PAUSE_KEY: "true", INTERVAL_KEY: "0"}));
            assert_eq!(verdict(&paused), Verdict::Paused(PausedBy::Object));
            assert_eq!(
                Gate::default().verdict(
                    &object(json!({PAUSE_KEY: "false"})),
                    Some(PausedBy::Namespace)
                ),
                Verdict::Paused(PausedBy::Namespace)
            );
        }
        assert!(complaint(&up_to_date(json!({PAUSE_KEY: "yes"}))).contains("true or false"));
    }

    #[test]
    fn a_malformed_status_is_run_over() {
        let mut object = up_to_date(json!({INTERVAL_KEY: "0"}));
        object["status"]["conditions"] = json!("none");
        let interval = Some(Duration::ZERO);
        assert_eq!(verdict(&object), Verdict::Run { interval });
    }

    #[test]
    fn a_controller_may_name_its_own_keys() {
        let gate = Gate::default()
            .interval_key("x/every")
            .deletion_policy_key("x/policy")
            .pause_key("x/hold");
        let check = |object: Value| gate.verdict(&object, None);
        assert_eq!(check(up_to_date(json!({"x/every": "0"}))), Verdict::Skip);
        assert_eq!(
            check(up_to_date(json!({INTERVAL_KEY: "0", PAUSE_KEY: "true"}))),
            Verdict::Run { interval: None }
        );
        assert_eq!(
            check(deleting(json!({"x/policy": "abandon"}))),
            Verdict::Delete(DeletionPolicy::Abandon)
        );
        assert_eq!(
            check(up_to_date(json!({"x/hold": "true"}))),
            Verdict::Paused(PausedBy::Object)
        );
    }

    #[test]
    fn jitter_spans_half_to_one_and_a_half_means() {
        let seconds = Duration::from_secs;
        assert_eq!(jitter_by(seconds(600), 0.0), Some(seconds(300)));
        assert_eq!(jitter_by(seconds(600), 1.0), Some(seconds(900)));
        assert_eq!(jitter_by(Duration::ZERO, 0.5), None);
        assert_eq!(jitter_by(Duration::MAX, 0.9), Some(Duration::MAX));
    }
}
