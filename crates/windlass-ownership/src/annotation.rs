//! The owner annotations, for links that a reference cannot express.

use windlass_object::{GroupKind, Key, Meta};

use crate::{Error, Owner, error::Problem};

/// Holds the owner's `namespace/name`, or `/name` if it is cluster-scoped.
pub const OWNER_ANNOTATION: &str = "operator-sdk/primary-resource";
/// Holds the owner's `Kind.group`, or `Kind` in the core group.
pub const OWNER_KIND_ANNOTATION: &str = "operator-sdk/primary-resource-type";

/// The owner that an object's annotations name, if it is of this kind.
///
/// The older spellings `name` and `Kind.` are read too. Nothing is trimmed. A blank value names
/// nobody; one with an empty name or a second slash is an error.
pub fn annotated_owner(object: &Meta, kind: &GroupKind) -> Result<Option<Key>, Error> {
    let Some((_, value)) = read(object).filter(|(text, _)| names_kind(text, kind)) else {
        return Ok(None);
    };
    let (namespace, name) = value.split_once('/').unwrap_or(("", value));
    if name.trim().is_empty() || name.contains('/') || value.contains(char::is_control) {
        return Err(
            Problem::Annotation(OWNER_ANNOTATION, value.chars().take(320).collect())
                .of(object.key()),
        );
    }
    Ok(Some(Key::namespaced(namespace, name)))
}

pub(crate) fn naming(owner: &Owner) -> [(&'static str, String); 2] {
    let (namespace, name) = (
        owner.key().namespace().unwrap_or_default(),
        owner.key().name(),
    );
    [
        (OWNER_ANNOTATION, format!("{namespace}/{name}")),
        (OWNER_KIND_ANNOTATION, owner.gvk().group_kind().to_string()),
    ]
}

/// The annotated owner of whatever kind, for a message.
pub(crate) fn describe(object: &Meta) -> Option<String> {
    let (kind, value) = read(object)?;
    Some(format!("{kind} {}", value.trim_start_matches('/')))
}

fn read(object: &Meta) -> Option<(&str, &str)> {
    let annotations = object.annotations();
    let kind = annotations.get(OWNER_KIND_ANNOTATION)?;
    let value = annotations.get(OWNER_ANNOTATION)?;
    (!value.trim().is_empty()).then_some((kind, value))
}

fn names_kind(text: &str, kind: &GroupKind) -> bool {
    text.split_once('.').unwrap_or((text, "")) == (kind.kind(), kind.group())
}
