//! `POST`.

use serde_json::Value;

use super::{Accepted, Outcome, begin, receive, reject, require_valid, resource_version};
use crate::rejection::Class;
use crate::{FieldError, Rejection, Request, Strategy, field, json, metadata, schema};

/// What the server does with a create. Whether the name is taken is not known offline.
///
/// # Errors
/// The refusal that the server would send.
pub fn create(
    strategy: &dyn Strategy,
    request: &Request,
    object: Value,
) -> Result<Accepted, Rejection> {
    let accepted = store_new(strategy, request, receive(strategy, request, object)?)?;
    if resource_version(&accepted.object).is_some_and(|version| version.parse::<u64>().is_ok()) {
        let error = FieldError::forbidden("metadata.resourceVersion", "a new object has none");
        return Err(reject(
            Class::Internal,
            strategy,
            &accepted.object,
            vec![error],
        ));
    }
    Ok(accepted)
}

pub(super) fn store_new(
    strategy: &dyn Strategy,
    request: &Request,
    mut object: Value,
) -> Result<Accepted, Rejection> {
    for name in [
        "deletionTimestamp",
        "deletionGracePeriodSeconds",
        "selfLink",
    ] {
        json::remove(&mut object, &["metadata", name]);
    }
    let mut warnings = Vec::from_iter(metadata::deduplicate_owners(&mut object));
    json::set(&mut object, &["metadata", "uid"], uid(request.seed()));
    json::set(
        &mut object,
        &["metadata", "creationTimestamp"],
        schema::format_time(request.timestamp()),
    );
    if let Some(prefix) = object["metadata"]["generateName"].as_str() {
        let name = strategy.generate_name(prefix, request.seed());
        json::fill(&mut object, &["metadata", "name"], name);
    }

    warnings.extend(begin(strategy, &mut object, None)?);
    strategy.prepare_for_create(request, &mut object);
    require_valid(strategy, &object, strategy.validate(request, &object))?;
    let errors = field::validate(&object["metadata"], "metadata".into(), |field| {
        metadata::validate(field, strategy.scope(), metadata::ANY_NAME);
    });
    require_valid(strategy, &object, errors)?;
    warnings.extend(strategy.warnings_on_create(request, &object));
    strategy.canonicalize(&mut object);
    Ok(Accepted {
        object,
        warnings,
        outcome: Outcome::Created,
    })
}

/// A version 4 UUID.
fn uid(seed: u64) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    let digit = |place| match place {
        'x' => random.digit(16),
        other => other,
    };
    "xxxxxxxx-xxxx-4xxx-8xxx-xxxxxxxxxxxx"
        .chars()
        .map(digit)
        .collect()
}
