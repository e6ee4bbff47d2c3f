//! `PUT` to an object and to its status. A patch is the same, once applied to the stored object.

use serde_json::Value;

use super::create::store_new;
use super::{
    Accepted, Outcome, begin, decode_copy, precondition, receive, reject, require_match,
    require_valid, resource_version,
};
use crate::rejection::Class;
use crate::{
    FieldError, Reason, Rejection, Request, StatusStrategy, Strategy, field, json, metadata,
};

/// What the server does when `object` replaces `stored`, which is `None` if nothing is stored.
///
/// # Errors
/// The refusal that the server would send.
pub fn update(
    strategy: &dyn Strategy,
    request: &Request,
    object: Value,
    stored: Option<&Value>,
) -> Result<Accepted, Rejection> {
    if let Some(stored) = stored {
        return replace(strategy, None, request, object, stored);
    }
    let mut object = receive(strategy, request, object)?;
    if let Some(name) = request.name() {
        require_match(strategy, &object, "metadata.name".into(), name)?;
    }
    if !strategy.allow_create_on_update() {
        return Err(reject(Class::NotFound, strategy, &object, Vec::new()));
    }
    json::remove(&mut object, &["metadata", "resourceVersion"]);
    store_new(strategy, request, object)
}

/// What the server does when `object` is written to the `/status` of `stored`.
///
/// # Errors
/// The refusal that the server would send: 404 if the kind has no status subresource.
pub fn update_status(
    strategy: &dyn Strategy,
    request: &Request,
    object: Value,
    stored: &Value,
) -> Result<Accepted, Rejection> {
    match strategy.status() {
        Some(status) => replace(strategy, Some(status), request, object, stored),
        None => Err(reject(Class::NotFound, strategy, stored, Vec::new())),
    }
}

fn replace(
    strategy: &dyn Strategy,
    status: Option<&dyn StatusStrategy>,
    request: &Request,
    object: Value,
    stored: &Value,
) -> Result<Accepted, Rejection> {
    let mut old = decode_copy(strategy, stored)?;
    let request = &addressed_to(request, &old);
    let mut object = receive(strategy, request, object)?;
    require_match(
        strategy,
        &object,
        "metadata.name".into(),
        request.name().unwrap_or_default(),
    )?;
    // Items of a list come without these two.
    json::copy(&mut old, &object, &["apiVersion"]);
    json::copy(&mut old, &object, &["kind"]);
    let old = &old;
    check_preconditions(strategy, &object, old)?;
    let mut warnings = Vec::from_iter(metadata::deduplicate_owners(&mut object));

    json::copy(&mut object, old, &["metadata", "resourceVersion"]);
    json::copy(&mut object, old, &["metadata", "generation"]);
    match status {
        Some(status) => status.prepare_for_update(request, &mut object, old),
        None => {
            warnings.extend(begin(strategy, &mut object, Some(old))?);
            strategy.prepare_for_update(request, &mut object, old);
        }
    }
    restore_system_fields(&mut object, old);

    let mut errors = field::validate(&object["metadata"], "metadata".into(), |field| {
        metadata::validate(field, strategy.scope(), metadata::ANY_NAME);
        metadata::validate_change(field, &old["metadata"]);
    });
    errors.extend(match status {
        Some(status) => status.validate_update(request, &object, old),
        None => strategy.validate_update(request, &object, old),
    });
    require_valid(strategy, &object, errors)?;
    warnings.extend(match status {
        Some(status) => status.warnings_on_update(request, &object, old),
        None => strategy.warnings_on_update(request, &object, old),
    });
    strategy.canonicalize(&mut object);
    let outcome = outcome(&object, old);
    Ok(Accepted {
        object,
        warnings,
        outcome,
    })
}

/// Completes the URL from the stored object.
fn addressed_to(request: &Request, old: &Value) -> Request {
    let name = request
        .name()
        .unwrap_or(json::text(&old["metadata"]["name"]));
    let named = request.clone().with_name(name);
    match request
        .namespace()
        .or(old["metadata"]["namespace"].as_str())
    {
        Some(namespace) => named.with_namespace(namespace),
        None => named,
    }
}

fn check_preconditions(
    strategy: &dyn Strategy,
    object: &Value,
    old: &Value,
) -> Result<(), Rejection> {
    precondition(strategy, old, "uid", object["metadata"]["uid"].as_str())?;
    let version = resource_version(object);
    // An object that `create` returned has no version to repeat.
    if version.is_none()
        && resource_version(old).is_some()
        && !strategy.allow_unconditional_update()
    {
        let error = FieldError::new(
            Reason::Invalid,
            "metadata.resourceVersion",
            "must be specified for an update",
        );
        return require_valid(strategy, object, vec![error]);
    }
    precondition(strategy, old, "resourceVersion", version)
}

fn restore_system_fields(object: &mut Value, old: &Value) {
    let stored = |name| Some(old["metadata"].get(name)?.clone()).zip(Some(["metadata", name]));
    json::remove(object, &["metadata", "selfLink"]);
    for (value, path) in ["creationTimestamp", "deletionTimestamp"]
        .into_iter()
        .filter_map(stored)
    {
        json::set(object, &path, value);
    }
    for (value, path) in ["uid", "deletionGracePeriodSeconds", "managedFields"]
        .into_iter()
        .filter_map(stored)
    {
        json::fill(object, &path, value);
    }
}

fn outcome(object: &Value, old: &Value) -> Outcome {
    let grace = old["metadata"]["deletionGracePeriodSeconds"]
        .as_i64()
        .unwrap_or_default();
    let due = !old["metadata"]["deletionTimestamp"].is_null() && grace == 0;
    if due && metadata::finalizers(&object["metadata"]).next().is_none() {
        Outcome::Deleted
    } else if object == old {
        Outcome::Unchanged
    } else {
        Outcome::Updated
    }
}
