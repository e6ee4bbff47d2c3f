//! What a Job's status may hold, and how it may change.
//!
//! Most rules apply only when a field that they relate changes, so that a status which is stored
//! inconsistent can still be written.

use std::collections::HashSet;

use serde_json::Value;

use super::indexes::Indexes;
use super::spec::is_indexed;
use crate::built_in::kind::Write;
use crate::field::Field;
use crate::{json, schema};

const COMPLETE: &str = "Complete";
const FAILED: &str = "Failed";
const WILL_COMPLETE: &str = "SuccessCriteriaMet";
const WILL_FAIL: &str = "FailureTarget";

/// A status, and the one that it replaces.
struct Transition<'a> {
    spec: Field<'a>,
    status: Field<'a>,
    old: &'a Value,
}

pub(super) fn validate(object: &Field<'_>, write: &Write<'_>) {
    let transition = Transition {
        spec: object.get("spec"),
        status: object.get("status"),
        old: &write.stored()["status"],
    };
    transition.validate_counts();
    transition.validate_conditions();
    transition.validate_times();
    transition.validate_indexes();
}

impl Transition<'_> {
    fn validate_counts(&self) {
        let Self { spec, status, old } = self;
        for count in status.find_all(&["active", "succeeded", "failed", "ready", "terminating"]) {
            count.not_negative();
        }
        // Scaling down such a Job forgets the successes at the indexes that go.
        let is_elastic =
            is_indexed(spec) && spec.value()["completions"] == spec.value()["parallelism"];
        let rising: &[_] = if is_elastic {
            &["failed"]
        } else {
            &["failed", "succeeded"]
        };
        for &name in rising {
            if status.get(name).int() < old[name].as_i64().unwrap_or_default() {
                status.get(name).invalid("cannot be decremented");
            }
        }
        if status.has("ready") && self.changes(&["ready", "active"]) {
            status.get("ready").not_above(&status.get("active"));
        }
        for name in ["active", "terminating"] {
            if status.get(name).int() > 0 && self.is_finished_and_changes(name) {
                status.get(name).invalid("must be 0 in a finished Job");
            }
        }

        let uncounted = status.get("uncountedTerminatedPods");
        let mut seen = HashSet::new();
        for uid in uncounted.each("succeeded").chain(uncounted.each("failed")) {
            if uid.text().is_empty() {
                uid.invalid("must not be empty");
            } else if !seen.insert(uid.text()) {
                uid.duplicate();
            }
        }
        if (uncounted.has("succeeded") || uncounted.has("failed"))
            && self.is_finished_and_changes("uncountedTerminatedPods")
        {
            uncounted.invalid("must be empty in a finished Job");
        }
    }

    fn validate_conditions(&self) {
        let conditions = self.status.get("conditions");
        for condition in [COMPLETE, FAILED, WILL_COMPLETE, WILL_FAIL] {
            if holds(self.old, condition) && !self.is(condition) {
                conditions.invalid(format!("{condition} must stay true"));
            }
        }
        for failure in [FAILED, WILL_FAIL]
            .into_iter()
            .filter(|failure| self.is(failure))
        {
            if self.is(WILL_COMPLETE)
                || self.is(COMPLETE) && (self.flips(COMPLETE) || self.flips(failure))
            {
                conditions.invalid(format!("{failure} excludes {COMPLETE} and {WILL_COMPLETE}"));
            }
        }
        if self.is(FAILED)
            && !self.is(WILL_FAIL)
            && (self.flips(FAILED) || self.changes(&["failedIndexes"]))
        {
            conditions.invalid(format!("{FAILED} needs {WILL_FAIL}"));
        }
        if self.is(COMPLETE)
            && !self.is(WILL_COMPLETE)
            && (self.flips(COMPLETE) || self.spec.has("successPolicy"))
        {
            conditions.invalid(format!("{COMPLETE} needs {WILL_COMPLETE}"));
        }
        if holds(self.old, COMPLETE) && self.flips(WILL_COMPLETE) {
            conditions.invalid(format!("{WILL_COMPLETE} cannot follow {COMPLETE}"));
        }
    }

    fn validate_times(&self) {
        let (start, end) = (
            self.status.get("startTime"),
            self.status.get("completionTime"),
        );
        if self.flips(COMPLETE) || self.changes(&["completionTime"]) {
            match (self.is(COMPLETE), end.is_set()) {
                (true, false) => end.required("a complete Job needs it"),
                (false, true) => end.invalid("is only for a complete Job"),
                _ => {}
            }
        }
        let [began, ended] = [&start, &end].map(|time| schema::parse_time(time.text()));
        if ended.is_some() && ended < began && self.changes(&["startTime", "completionTime"]) {
            end.invalid("must not be before startTime");
        }
        if end.is_set()
            && !self.old["completionTime"].is_null()
            && self.changes(&["completionTime"])
        {
            end.invalid("must stay as it is");
        }
        let is_suspended = self.spec.get("suspend").is_true();
        let needs_no_start = is_suspended && self.spec.value()["completions"] == 0;
        if !start.is_set() && self.is_finished_and_changes("startTime") && !needs_no_start {
            start.required("a finished Job needs it");
        }
        let resumes = holds(self.old, "Suspended")
            && has_condition(self.status.value(), "Suspended", "False");
        if !self.old["startTime"].is_null()
            && self.changes(&["startTime"])
            && !is_suspended
            && !resumes
        {
            start.required("must stay as it is unless the Job is suspended");
        }
    }

    fn validate_indexes(&self) {
        let (completed, failed) = (
            self.status.get("completedIndexes"),
            self.status.get("failedIndexes"),
        );
        let completions = self.spec.value()["completions"].as_i64();
        let allowed = [
            (
                "completedIndexes",
                is_indexed(&self.spec),
                "needs the completionMode Indexed",
            ),
            (
                "failedIndexes",
                self.spec.has("backoffLimitPerIndex"),
                "needs backoffLimitPerIndex",
            ),
        ];
        for (name, is_allowed, need) in allowed {
            let Some(list) = self.status.find(name).filter(|_| self.changes(&[name])) else {
                continue;
            };
            if !is_allowed {
                list.invalid(need);
            } else if let Some(completions) = completions {
                Indexes::validate(&list, completions);
            }
        }
        let parse = |list: &Field<'_>| Indexes::parse(list.text(), completions?);
        if self.changes(&["completedIndexes", "failedIndexes"])
            && parse(&completed)
                .zip(parse(&failed))
                .is_some_and(|(completed, failed)| completed.overlaps(&failed))
        {
            failed.invalid("must not overlap with completedIndexes");
        }
    }

    fn is(&self, condition: &str) -> bool {
        holds(self.status.value(), condition)
    }

    fn flips(&self, condition: &str) -> bool {
        self.is(condition) != holds(self.old, condition)
    }

    fn changes(&self, names: &[&str]) -> bool {
        names
            .iter()
            .any(|name| self.status.value()[name] != self.old[name])
    }

    /// Whether the Job is finished, and either has just become so or has the field `name` changed.
    fn is_finished_and_changes(&self, name: &str) -> bool {
        let is_finished = |status| holds(status, COMPLETE) || holds(status, FAILED);
        is_finished(self.status.value()) && (!is_finished(self.old) || self.changes(&[name]))
    }
}

fn holds(status: &Value, condition: &str) -> bool {
    has_condition(status, condition, "True")
}

fn has_condition(status: &Value, condition: &str, state: &str) -> bool {
    json::items(&status["conditions"])
        .iter()
        .any(|it| it["type"] == condition && it["status"] == state)
}
