use serde_json::{Value, json};
use windlass_object::Meta;

use crate::{
    DeletionPolicy, GateError, PausedBy, Verdict, skip, skip::INTERVAL_KEY, skip::annotation,
};

const OWN_INTERVAL_KEY: &str = "windlass.dev/reconcile-interval-in-seconds";
const DELETION_POLICY_KEY: &str = "cnrm.cloud.google.com/deletion-policy";
const OWN_DELETION_POLICY_KEY: &str = "windlass.dev/deletion-policy";
const PAUSE_KEY: &str = "windlass.dev/paused";

/// Decides from an object's annotations and status whether to act on it.
///
/// By default the interval and the deletion policy each have a key under `windlass.dev/`, and Config
/// Connector's. Of two intervals the first counts. Of two policies `abandon` does, as it loses nothing.
#[derive(Clone, Debug)]
#[must_use]
pub struct Gate {
    interval_keys: [String; 2],
    deletion_policy_keys: [String; 2],
    pause_key: String,
}

impl Default for Gate {
    fn default() -> Self {
        Self {
            interval_keys: [OWN_INTERVAL_KEY, INTERVAL_KEY].map(str::to_owned),
            deletion_policy_keys: [OWN_DELETION_POLICY_KEY, DELETION_POLICY_KEY].map(str::to_owned),
            pause_key: PAUSE_KEY.to_owned(),
        }
    }
}

impl Gate {
    /// Reads the interval, in seconds, from this annotation alone.
    pub fn interval_key(mut self, key: impl Into<String>) -> Self {
        self.interval_keys.fill(key.into());
        self
    }

    /// Reads the deletion policy, `delete` (also spelt `none`) or `abandon`, from this annotation alone.
    pub fn deletion_policy_key(mut self, key: impl Into<String>) -> Self {
        self.deletion_policy_keys.fill(key.into());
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
        let policy = self.deletion_policy(|key| annotation(object, key))?;
        if !object["metadata"]["deletionTimestamp"].is_null() {
            return Ok(Verdict::Delete(policy));
        }
        let interval_key = self.interval_key_in_use(|key| annotation(object, key));
        let interval = skip::interval(object, interval_key)?;
        // What is left to fail is a malformed status, which the run will rewrite.
        Ok(match skip::should_skip_by(object, interval_key) {
            Ok(true) => Verdict::Skip,
            Ok(false) | Err(_) => Verdict::Run { interval },
        })
    }

    /// Whether the verdict depends on more than metadata. For most objects nothing need be decoded.
    pub fn reads_body(&self, object: &Meta) -> bool {
        let find = |key: &str| object.annotations().get(key);
        let interval = find(self.interval_key_in_use(find));
        !object.is_deleting() && interval.is_some_and(|text| text.parse() == Ok(0))
    }

    /// The [`verdict`](Self::verdict), unless it [reads the body](Self::reads_body).
    pub fn verdict_by_metadata(&self, object: &Meta, paused: Option<PausedBy>) -> Verdict {
        let found = |key| Some((key, object.annotations().get(key)?));
        let annotations: Value = self.keys().filter_map(found).collect();
        let deleted = object.is_deleting().then_some(true);
        let metadata = json!({"annotations": annotations, "deletionTimestamp": deleted});
        self.verdict(&json!({"metadata": metadata}), paused)
    }

    /// Whether an object asks for an interval of its own.
    pub fn has_interval(&self, object: &Meta) -> bool {
        (self.interval_keys.iter()).any(|key| object.annotations().get(key).is_some())
    }

    /// The annotations that it reads.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        let keys = self.interval_keys.iter().chain(&self.deletion_policy_keys);
        keys.chain([&self.pause_key]).map(String::as_str)
    }

    /// An object's deletion policy.
    pub fn deletion_policy_of(&self, object: &Meta) -> Result<DeletionPolicy, GateError> {
        self.deletion_policy(|key| object.annotations().get(key))
    }

    fn deletion_policy<'a>(
        &self,
        find: impl Fn(&str) -> Option<&'a str>,
    ) -> Result<DeletionPolicy, GateError> {
        let read = |policy, key: &String| match find(key) {
            None | Some("delete" | "none") => Ok(policy),
            Some("abandon") => Ok(DeletionPolicy::Abandon),
            Some(other) => Err(GateError::annotation(key, other, "delete or abandon")),
        };
        (self.deletion_policy_keys.iter()).try_fold(DeletionPolicy::Delete, read)
    }

    fn interval_key_in_use<'a>(&self, find: impl Fn(&str) -> Option<&'a str>) -> &str {
        let [first, second] = &self.interval_keys;
        if find(first).is_some() { first } else { second }
    }

    /// The key of the annotation that pauses.
    pub fn pause_annotation(&self) -> &str {
        &self.pause_key
    }

    /// Whether this value of the pause annotation pauses.
    pub fn is_paused(&self, value: Option<&str>) -> Result<bool, GateError> {
        value.map_or(Ok(false), |value| {
            value
                .parse()
                .map_err(|_| GateError::annotation(&self.pause_key, value, "true or false"))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::Duration;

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
    fn each_setting_has_a_key_of_our_own() {
        let both = json!({OWN_INTERVAL_KEY: "0", INTERVAL_KEY: "5"});
        assert_eq!(verdict(&up_to_date(both)), Verdict::Skip);
        for (own, theirs) in [("abandon", "delete"), ("none", "abandon")] {
            let both = json!({OWN_DELETION_POLICY_KEY: own, DELETION_POLICY_KEY: theirs});
            assert_eq!(
                verdict(&deleting(both)),
                Verdict::Delete(DeletionPolicy::Abandon)
            );
        }
    }

    #[test]
    fn config_connectors_name_for_the_default_policy_is_known() {
        assert_eq!(
            verdict(&deleting(json!({DELETION_POLICY_KEY: "none"}))),
            Verdict::Delete(DeletionPolicy::Delete)
        );
    }
}
