//! `DELETE`.

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;
use windlass_object::Propagation;

use super::{Accepted, Outcome, decode_copy, precondition, require_valid};
use crate::metadata::{self, FOREGROUND, ORPHAN};
use crate::{FieldError, Reason, Rejection, Request, Strategy, json, schema};

/// What the server does with a delete of `stored`.
///
/// The [`Outcome`] is `Deleted`, unless finalizers or a grace period keep the object as a
/// terminating one.
///
/// # Errors
/// A failed precondition, or options that contradict each other.
pub fn delete(
    strategy: &dyn Strategy,
    request: &Request,
    stored: &Value,
    options: &DeleteOptions,
) -> Result<Accepted, Rejection> {
    let old = decode_copy(strategy, stored)?;
    if options.propagation.is_some() && options.orphan_dependents.is_some() {
        let error = FieldError::new(
            Reason::Invalid,
            "propagationPolicy",
            "cannot be set together with orphanDependents",
        );
        require_valid(strategy, &old, vec![error])?;
    }
    precondition(strategy, &old, "uid", options.uid.as_deref())?;
    precondition(
        strategy,
        &old,
        "resourceVersion",
        options.resource_version.as_deref(),
    )?;

    let mut object = old.clone();
    if let Some((deadline, grace)) = deadline(strategy, request, &old, options) {
        let finalizers = finalizers_after(strategy, &old["metadata"], options);
        if finalizers.is_empty() && grace == 0 {
            return Ok(Accepted {
                object,
                warnings: Vec::new(),
                outcome: Outcome::Deleted,
            });
        }
        json::remove(&mut object, &["metadata", "finalizers"]);
        if !finalizers.is_empty() {
            json::set(&mut object, &["metadata", "finalizers"], finalizers);
        }
        if old["metadata"]["deletionTimestamp"].is_null()
            && !old["metadata"]["generation"].is_null()
        {
            metadata::advance_generation(&mut object, &old);
        }
        json::set(
            &mut object,
            &["metadata", "deletionTimestamp"],
            schema::format_time(deadline),
        );
        json::set(
            &mut object,
            &["metadata", "deletionGracePeriodSeconds"],
            grace,
        );
    }
    let outcome = if object == old {
        Outcome::Unchanged
    } else {
        Outcome::Updated
    };
    Ok(Accepted {
        object,
        warnings: Vec::new(),
        outcome,
    })
}

/// When the object is to be gone, and the grace period that ends then. A grace period that has
/// begun can only be shortened: for any other delete of that object, this is `None`.
fn deadline(
    strategy: &dyn Strategy,
    request: &Request,
    old: &Value,
    options: &DeleteOptions,
) -> Option<(Timestamp, i64)> {
    let now = request.timestamp();
    let after = |time: Timestamp, seconds| {
        time.saturating_add(SignedDuration::from_secs(seconds))
            .unwrap_or(time)
    };
    let requested = options
        .grace_period
        .map(|seconds| if seconds < 0 { 1 } else { seconds });
    let grace = strategy.grace_period(old, requested);
    let Some(due) = schema::parse_time(json::text(&old["metadata"]["deletionTimestamp"])) else {
        let grace = grace.unwrap_or_default();
        return Some((after(now, grace), grace));
    };
    let running = old["metadata"]["deletionGracePeriodSeconds"]
        .as_i64()
        .unwrap_or_default();
    if grace.is_none() || running <= 0 {
        return Some((due, 0));
    }
    let shorter = requested.filter(|seconds| *seconds < running)?;
    Some(match after(due, shorter - running) {
        due if due < now => (now, shorter.min(1)),
        due => (due, shorter),
    })
}

fn finalizers_after<'a>(
    strategy: &dyn Strategy,
    stored: &'a Value,
    options: &DeleteOptions,
) -> Vec<&'a str> {
    let mut finalizers: Vec<_> = metadata::finalizers(stored).collect();
    let legacy = options.orphan_dependents.map(|orphan| {
        if orphan {
            Propagation::Orphan
        } else {
            Propagation::Background
        }
    });
    let marked = finalizers.iter().find_map(|name| {
        [Propagation::Orphan, Propagation::Foreground]
            .into_iter()
            .find(|policy| finalizer_of(*policy) == Some(name))
    });
    let default = strategy.garbage_collection().propagation();
    let wanted = default.and_then(|default| {
        finalizer_of(legacy.or(options.propagation).or(marked).unwrap_or(default))
    });
    finalizers.retain(|name| Some(*name) == wanted || ![ORPHAN, FOREGROUND].contains(name));
    let missing = wanted.filter(|name| !finalizers.contains(name));
    finalizers.extend(missing);
    finalizers
}

/// The options of a [`delete`].
#[derive(Clone, Debug, Default)]
pub struct DeleteOptions {
    propagation: Option<Propagation>,
    orphan_dependents: Option<bool>,
    grace_period: Option<i64>,
    uid: Option<String>,
    resource_version: Option<String>,
}

impl DeleteOptions {
    /// No preconditions, and the kind's own propagation.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets `propagationPolicy`.
    #[must_use]
    pub fn propagation(self, propagation: Propagation) -> Self {
        Self {
            propagation: Some(propagation),
            ..self
        }
    }

    /// Sets the deprecated `orphanDependents`.
    #[must_use]
    pub fn orphan_dependents(self, orphan: bool) -> Self {
        Self {
            orphan_dependents: Some(orphan),
            ..self
        }
    }

    /// Sets `gracePeriodSeconds`, which only a Pod heeds.
    #[must_use]
    pub fn grace_period(self, seconds: i64) -> Self {
        Self {
            grace_period: Some(seconds),
            ..self
        }
    }

    /// Deletes only the object with this UID.
    #[must_use]
    pub fn if_uid(self, uid: impl Into<String>) -> Self {
        Self {
            uid: Some(uid.into()),
            ..self
        }
    }

    /// Deletes only this version of the object.
    #[must_use]
    pub fn if_version(self, resource_version: impl Into<String>) -> Self {
        Self {
            resource_version: Some(resource_version.into()),
            ..self
        }
    }
}

fn finalizer_of(policy: Propagation) -> Option<&'static str> {
    match policy {
        Propagation::Foreground => Some(FOREGROUND),
        Propagation::Orphan => Some(ORPHAN),
        _ => None,
    }
}
