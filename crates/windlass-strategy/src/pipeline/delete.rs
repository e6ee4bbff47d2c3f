//! `DELETE`.

use serde_json::Value;
use windlass_object::Propagation;

use super::{Accepted, Outcome, decode_copy, precondition, require_valid};
use crate::metadata::{self, FOREGROUND, ORPHAN};
use crate::{FieldError, Reason, Rejection, Request, Strategy, json, schema};

/// What the server does with a delete of `stored`, for a kind without a grace period.
///
/// The [`Outcome`] is `Deleted`, unless finalizers keep the object as a terminating one.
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

    let finalizers = finalizers_after(strategy, &old["metadata"], options);
    let mut object = old.clone();
    let outcome = if finalizers.is_empty() {
        Outcome::Deleted
    } else {
        json::set(&mut object, &["metadata", "finalizers"], finalizers);
        if old["metadata"]["deletionTimestamp"].is_null()
            && !old["metadata"]["generation"].is_null()
        {
            metadata::advance_generation(&mut object, &old);
        }
        json::fill(
            &mut object,
            &["metadata", "deletionTimestamp"],
            schema::format_time(request.timestamp()),
        );
        json::set(&mut object, &["metadata", "deletionGracePeriodSeconds"], 0);
        if object == old {
            Outcome::Unchanged
        } else {
            Outcome::Updated
        }
    };
    Ok(Accepted {
        object,
        warnings: Vec::new(),
        outcome,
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
