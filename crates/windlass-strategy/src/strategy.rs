//! The hooks that the pipelines call.

use serde_json::Value;
use windlass_object::{Gvk, Scope};

use crate::{FieldError, FieldPath, Propagation, Request, json, metadata, schema};

/// The server's rules for one kind.
///
/// Only [`gvk`](Self::gvk) is required: the defaults are those of a namespaced custom resource.
/// To add defaults or checks to a custom resource, [`CustomResource`](crate::CustomResource) is
/// shorter still.
///
/// Hooks are listed in the order in which they run. All but the first get normalized objects.
pub trait Strategy: Send + Sync {
    /// The kind that these rules are for.
    fn gvk(&self) -> Gvk;

    /// Whether objects live in a namespace.
    fn scope(&self) -> Scope {
        Scope::Namespaced
    }

    /// Checks types and fills in defaults, as decoding does. It must be idempotent.
    ///
    /// # Errors
    /// The fields that cannot be read. The pipelines answer 400.
    fn normalize(&self, _object: &mut Value) -> Result<(), Vec<FieldError>> {
        Ok(())
    }

    /// Makes a name from `metadata.generateName`: at most 58 bytes of it and five more characters.
    fn generate_name(&self, prefix: &str, seed: u64) -> String {
        const ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
        let mut random = fastrand::Rng::with_seed(seed);
        let suffix = (0..5)
            .filter_map(|_| random.choice(ALPHABET))
            .map(|&byte| char::from(byte));
        prefix[..prefix.floor_char_boundary(58)]
            .chars()
            .chain(suffix)
            .collect()
    }

    /// Completes a create or an update before the other hooks see it, and gives warnings. It is
    /// where a Service gets its IP families. A webhook does not run it.
    ///
    /// # Errors
    /// The fields at fault. The pipelines answer 422, and check nothing more.
    fn begin(
        &self,
        _object: &mut Value,
        _old: Option<&Value>,
    ) -> Result<Vec<String>, Vec<FieldError>> {
        Ok(Vec::new())
    }

    /// Clears what a client may not set on create. The default removes the
    /// [reset fields](Self::reset_fields) and sets the generation to 1.
    fn prepare_for_create(&self, _request: &Request, object: &mut Value) {
        for path in self.reset_fields() {
            path.remove(object);
        }
        json::set(object, &["metadata", "generation"], 1);
    }

    /// Restores what a client may not change. The default keeps the old status if there is a
    /// [status subresource](Self::status), and advances the generation on any change outside
    /// `metadata`.
    fn prepare_for_update(&self, _request: &Request, object: &mut Value, old: &Value) {
        if self.status().is_some() {
            json::copy(object, old, &["status"]);
        }
        let metadata = FieldPath::from("metadata");
        if self
            .differences(old, object)
            .iter()
            .any(|path| !path.starts_with(&metadata))
        {
            metadata::advance_generation(object, old);
        }
    }

    /// Checks a new object. The pipeline checks its metadata afterwards.
    fn validate(&self, _request: &Request, _object: &Value) -> Vec<FieldError> {
        Vec::new()
    }

    /// Checks an updated object, whole. The default is [`validate`](Self::validate).
    fn validate_update(&self, request: &Request, object: &Value, _old: &Value) -> Vec<FieldError> {
        self.validate(request, object)
    }

    /// Warnings for a valid new object, each as `path: text`.
    fn warnings_on_create(&self, _request: &Request, _object: &Value) -> Vec<String> {
        Vec::new()
    }

    /// Warnings for a valid update.
    fn warnings_on_update(&self, _request: &Request, _object: &Value, _old: &Value) -> Vec<String> {
        Vec::new()
    }

    /// Puts a valid object into its stored form.
    fn canonicalize(&self, _object: &mut Value) {}

    /// The fields that a write to the object cannot set, and that an apply therefore does not own.
    fn reset_fields(&self) -> Vec<FieldPath> {
        self.status().map(|_| "status".into()).into_iter().collect()
    }

    /// Whether an update of a missing object creates it.
    fn allow_create_on_update(&self) -> bool {
        false
    }

    /// Whether an update may leave out the resource version.
    fn allow_unconditional_update(&self) -> bool {
        false
    }

    /// What happens to dependents when a delete does not say.
    fn garbage_collection(&self) -> GarbageCollection {
        GarbageCollection::DeleteDependents
    }

    /// The seconds that a deleted object is given to end, when the delete asks for `requested`.
    /// It is `None` for every kind but Pod.
    fn grace_period(&self, _stored: &Value, _requested: Option<i64>) -> Option<i64> {
        None
    }

    /// The fields in which two objects differ in meaning. The default compares the JSON.
    fn differences(&self, left: &Value, right: &Value) -> Vec<FieldPath> {
        schema::ANY_OBJECT.differences(left, right, FieldPath::root())
    }

    /// The fields whose change makes the kind's controller replace Pods.
    fn rollout_fields(&self) -> Vec<FieldPath> {
        Vec::new()
    }

    /// The rules of the `/status` subresource, if the kind has one.
    fn status(&self) -> Option<&dyn StatusStrategy> {
        None
    }
}

/// The hooks that replace a [`Strategy`]'s own on a write to `/status`.
///
/// The defaults are those of a custom resource.
pub trait StatusStrategy: Send + Sync {
    /// The fields that a status write cannot set.
    fn reset_fields(&self) -> Vec<FieldPath> {
        vec!["metadata".into(), "spec".into()]
    }

    /// Restores what a status write may not change: by default all but the status and the managed
    /// fields.
    fn prepare_for_update(&self, _request: &Request, object: &mut Value, old: &Value) {
        let sent = std::mem::replace(object, old.clone());
        json::copy(object, &sent, &["status"]);
        json::copy(object, &sent, &["metadata", "managedFields"]);
    }

    /// Checks the new status.
    fn validate_update(
        &self,
        _request: &Request,
        _object: &Value,
        _old: &Value,
    ) -> Vec<FieldError> {
        Vec::new()
    }

    /// Warnings for a valid status write.
    fn warnings_on_update(&self, _request: &Request, _object: &Value, _old: &Value) -> Vec<String> {
        Vec::new()
    }
}

/// A kind's default treatment of the dependents of a deleted object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum GarbageCollection {
    /// They are deleted in the background.
    DeleteDependents,
    /// They stay, and lose their owner reference.
    OrphanDependents,
    /// The kind takes no part in garbage collection.
    Unsupported,
}

impl GarbageCollection {
    /// The propagation policy that asks for the same.
    pub fn propagation(self) -> Option<Propagation> {
        match self {
            Self::DeleteDependents => Some(Propagation::Background),
            Self::OrphanDependents => Some(Propagation::Orphan),
            Self::Unsupported => None,
        }
    }
}
