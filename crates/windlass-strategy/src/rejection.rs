//! A refused write, and the `Status` that the server would answer with.

use std::collections::HashSet;
use std::fmt;

use serde_json::{Value, json};
use windlass_object::{GroupKind, Gvk};

use crate::FieldError;

/// Why the server would refuse a write.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rejection(Box<Refusal>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Refusal {
    class: Class,
    kind: GroupKind,
    name: String,
    errors: Vec<FieldError>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    BadRequest,
    NotFound,
    Conflict,
    Invalid,
    /// The server's answer to a create that carries a resource version.
    Internal,
}

impl Rejection {
    /// An object that failed validation (422). Repeated errors are kept once.
    pub fn invalid(gvk: &Gvk, name: &str, errors: Vec<FieldError>) -> Self {
        Self::new(Class::Invalid, gvk, name, errors)
    }

    pub(crate) fn new(class: Class, gvk: &Gvk, name: &str, mut errors: Vec<FieldError>) -> Self {
        let mut seen = HashSet::new();
        errors.retain(|error| seen.insert(error.clone()));
        Self(Box::new(Refusal {
            class,
            kind: gvk.group_kind().clone(),
            name: name.to_owned(),
            errors,
        }))
    }

    /// The HTTP status: 400 if the object does not decode, 404, 409 for a failed precondition, 422
    /// if it is invalid, and 500 for a create that carries a resource version.
    pub fn code(&self) -> u16 {
        self.0.class.code_and_reason().0
    }

    /// The fields at fault. Only a 404 has none.
    pub fn errors(&self) -> &[FieldError] {
        &self.0.errors
    }

    /// Whether every error is a change to an immutable field, so that recreating would succeed.
    pub fn is_immutable(&self) -> bool {
        self.0.class == Class::Invalid && self.0.errors.iter().all(FieldError::is_immutable)
    }

    /// The `meta/v1` `Status` object. As on the server, only a 422 lists causes; the others name
    /// their fields in the message.
    pub fn to_status(&self) -> Value {
        let Refusal {
            class,
            kind,
            name,
            errors,
        } = &*self.0;
        let mut details = json!({"name": name, "group": kind.group(), "kind": kind.kind()});
        if *class == Class::Invalid {
            let cause = |error: &FieldError| {
                json!({
                    "reason": error.reason().as_str(),
                    "message": error.message(),
                    "field": error.path().to_string(),
                })
            };
            details["causes"] = errors.iter().map(cause).collect();
        }
        let (code, reason) = class.code_and_reason();
        json!({
            "apiVersion": "v1",
            "kind": "Status",
            "metadata": {},
            "status": "Failure",
            "message": self.to_string(),
            "reason": reason,
            "details": details,
            "code": code,
        })
    }
}

impl fmt::Display for Rejection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Refusal {
            class,
            kind,
            name,
            errors,
        } = &*self.0;
        let verdict = match class {
            Class::BadRequest => "cannot be read",
            Class::NotFound => "not found",
            Class::Conflict => "is not the object that the request expects",
            Class::Invalid => "is invalid",
            Class::Internal => "cannot be created",
        };
        write!(f, "{kind} {name:?} {verdict}")?;
        let errors: Vec<_> = errors.iter().map(FieldError::to_string).collect();
        match errors.as_slice() {
            [] => Ok(()),
            [only] => write!(f, ": {only}"),
            many => write!(f, ": [{}]", many.join(", ")),
        }
    }
}

impl std::error::Error for Rejection {}

impl Class {
    fn code_and_reason(self) -> (u16, &'static str) {
        match self {
            Self::BadRequest => (400, "BadRequest"),
            Self::NotFound => (404, "NotFound"),
            Self::Conflict => (409, "Conflict"),
            Self::Invalid => (422, "Invalid"),
            Self::Internal => (500, "InternalError"),
        }
    }
}
