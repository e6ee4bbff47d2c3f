//! The steps of each write, in the server's order.

mod create;
mod delete;
mod update;

use serde_json::Value;
use windlass_object::Scope;

pub use create::create;
pub use delete::{DeleteOptions, delete};
pub use update::{update, update_status};

use crate::rejection::Class;
use crate::{FieldError, FieldPath, Reason, Rejection, Request, Strategy, json, schema};

/// Twice what `serde_json` parses, and far more than any real object has.
const MAX_NESTING: usize = 256;

/// A write that the server would accept.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Accepted {
    object: Value,
    warnings: Vec<String>,
    outcome: Outcome,
}

/// What an accepted write does to storage.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// A new object is stored.
    Created,
    /// The object changes. After a delete, it stays until its finalizers are gone.
    Updated,
    /// Nothing changes. The resource version stays and no watch sees an event, unless the managed
    /// fields change or the server stores a default for the first time.
    Unchanged,
    /// The object is removed, by a delete or by the update that drops its last finalizer.
    Deleted,
}

impl Accepted {
    /// The object as the server would return it, but for a new resource version and managed fields.
    pub fn object(&self) -> &Value {
        &self.object
    }

    /// Takes the [object](Self::object).
    pub fn into_object(self) -> Value {
        self.object
    }

    /// The warnings that the server would send with its reply.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// What the write does to storage.
    pub fn outcome(&self) -> Outcome {
        self.outcome
    }
}

/// Checks types and fills in defaults, those of the metadata first.
pub(crate) fn decode(strategy: &dyn Strategy, mut object: Value) -> Result<Value, Rejection> {
    check_nesting(strategy, &object)?;
    match schema::ANY_OBJECT
        .decode(&mut object, &FieldPath::root())
        .and_then(|()| strategy.normalize(&mut object))
    {
        Ok(()) => Ok(object),
        Err(errors) => Err(reject(Class::BadRequest, strategy, &object, errors)),
    }
}

/// Decodes a copy. The nesting is checked first, since copying recurses.
pub(crate) fn decode_copy(strategy: &dyn Strategy, object: &Value) -> Result<Value, Rejection> {
    check_nesting(strategy, object)?;
    decode(strategy, object.clone())
}

fn check_nesting(strategy: &dyn Strategy, object: &Value) -> Result<(), Rejection> {
    if json::nests_deeper_than(object, MAX_NESTING) {
        let error = FieldError::new(
            Reason::Invalid,
            FieldPath::root(),
            format!("nested more than {MAX_NESTING} deep"),
        );
        return Err(reject(Class::BadRequest, strategy, object, vec![error]));
    }
    Ok(())
}

/// Decodes a request's body, and holds its kind and namespace to those of the URL.
fn receive(strategy: &dyn Strategy, request: &Request, object: Value) -> Result<Value, Rejection> {
    let mut object = decode(strategy, object)?;
    let gvk = strategy.gvk();
    let api_version = gvk.api_version();
    if strategy.scope() != Scope::Namespaced {
        json::remove(&mut object, &["metadata", "namespace"]);
    }
    if object["apiVersion"].as_str() == request.api_version() {
        json::remove(&mut object, &["apiVersion"]);
    }
    let namespace = request
        .namespace()
        .filter(|_| strategy.scope() == Scope::Namespaced);
    let expected = [
        (&["apiVersion"][..], Some(api_version.as_str())),
        (&["kind"], Some(gvk.kind())),
        (&["metadata", "namespace"], namespace),
    ];
    for (path, expected) in expected {
        if let Some(expected) = expected {
            json::fill(&mut object, path, expected);
            require_match(strategy, &object, path.join(".").into(), expected)?;
        }
    }
    Ok(object)
}

fn require_match(
    strategy: &dyn Strategy,
    object: &Value,
    path: FieldPath,
    expected: &str,
) -> Result<(), Rejection> {
    let sent = path.get(object).map_or("", json::text);
    if sent == expected {
        return Ok(());
    }
    let error = FieldError::invalid(path, sent, format!("the request is for {expected:?}"));
    Err(reject(Class::BadRequest, strategy, object, vec![error]))
}

/// Fails with a conflict unless `stored` has the `expected` UID or resource version.
fn precondition(
    strategy: &dyn Strategy,
    stored: &Value,
    field: &'static str,
    expected: Option<&str>,
) -> Result<(), Rejection> {
    match (expected, stored["metadata"][field].as_str()) {
        (Some(expected), Some(actual)) if expected != actual => {
            let path = FieldPath::from("metadata").child(field);
            let error =
                FieldError::invalid(path, expected, format!("the stored object has {actual:?}"));
            Err(reject(Class::Conflict, strategy, stored, vec![error]))
        }
        _ => Ok(()),
    }
}

fn begin(
    strategy: &dyn Strategy,
    object: &mut Value,
    old: Option<&Value>,
) -> Result<Vec<String>, Rejection> {
    strategy
        .begin(object, old)
        .map_err(|errors| reject(Class::Invalid, strategy, object, errors))
}

fn require_valid(
    strategy: &dyn Strategy,
    object: &Value,
    errors: Vec<FieldError>,
) -> Result<(), Rejection> {
    if errors.is_empty() {
        Ok(())
    } else {
        Err(reject(Class::Invalid, strategy, object, errors))
    }
}

fn reject(
    class: Class,
    strategy: &dyn Strategy,
    object: &Value,
    errors: Vec<FieldError>,
) -> Rejection {
    Rejection::new(
        class,
        &strategy.gvk(),
        json::text(&object["metadata"]["name"]),
        errors,
    )
}

/// The version that a write is conditional on. To the server, zero is none.
fn resource_version(object: &Value) -> Option<&str> {
    object["metadata"]["resourceVersion"]
        .as_str()
        .filter(|version| *version != "0")
}
