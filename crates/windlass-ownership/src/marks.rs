//! The names that a controller stores on its children. Later releases must go on reading them.
//!
//! What changes with a child is a label, because `kubectl rollout undo` brings old annotations back.

use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::{OWNER_ANNOTATION, OWNER_KIND_ANNOTATION};

/// The controller that manages it. Watches select by this label.
pub const CONTROLLER_LABEL: &str = "windlass.dev/controller";
/// The program that runs that controller.
pub const PROGRAM_LABEL: &str = "windlass.dev/program";
/// Its owner's UID.
pub const OWNER_LABEL: &str = "windlass.dev/owner-uid";
/// A digest of its owner's kind and key and its own. It fits no copy, and survives a restore.
pub const IDENTITY_LABEL: &str = "windlass.dev/identity";
/// Its [`Tie`](crate::Tie).
pub const TIE_LABEL: &str = "windlass.dev/link";
/// The digest of the desired form that was last applied. Format 1 has it as an annotation.
pub const DIGEST: &str = "windlass.dev/digest";
/// It is written by a three-way patch, since an apply could not say one of its forms.
pub const PATCHED_LABEL: &str = "windlass.dev/patched";
/// An annotation with the places of its siblings, for an owner that has lost its own.
pub const INVENTORY_COPY: &str = "windlass.dev/inventory";
/// Keeps a Job from expiring before its outcome is recorded.
pub const JOB_FINALIZER: &str = "windlass.dev/job-outcome";

pub(crate) const LABELS: [&str; 7] = [
    CONTROLLER_LABEL,
    PROGRAM_LABEL,
    OWNER_LABEL,
    IDENTITY_LABEL,
    TIE_LABEL,
    PATCHED_LABEL,
    DIGEST,
];
pub(crate) const ANNOTATIONS: [&str; 4] = [
    OWNER_ANNOTATION,
    OWNER_KIND_ANNOTATION,
    DIGEST,
    INVENTORY_COPY,
];

/// The first 128 bits of SHA-256, in hex.
pub fn digest(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..16])
}

/// Whether a label or annotation of this key is a mark.
pub fn is_mark(key: &str) -> bool {
    LABELS.contains(&key) || ANNOTATIONS.contains(&key)
}

/// Whether a label or annotation of this key is one that some controller records on an owner.
pub fn is_record(key: &str) -> bool {
    key.starts_with("inventory.windlass.dev/") || key.starts_with("selector.windlass.dev/")
}

/// Takes the marking labels and annotations out of an object, and a map that they leave empty.
pub fn strip(object: &mut Value) {
    let Some(Value::Object(metadata)) = object.get_mut("metadata") else {
        return;
    };
    for field in ["labels", "annotations"] {
        if let Some(Value::Object(pairs)) = metadata.get_mut(field)
            && !pairs.is_empty()
        {
            pairs.retain(|key, _| !is_mark(key));
            if pairs.is_empty() {
                metadata.remove(field);
            }
        }
    }
}
