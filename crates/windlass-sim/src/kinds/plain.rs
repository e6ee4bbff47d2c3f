//! The strategy of a built-in kind that `windlass-strategy` does not have.

use serde_json::Value;
use windlass_object::{Gvk, Scope};
use windlass_strategy::{
    CustomResource, FieldError, FieldPath, GarbageCollection, Request, StatusStrategy, Strategy,
};

use super::Resource;
use super::rules::{self, Rules};
use crate::json;
use crate::types::Type;

pub(super) struct Plain {
    pub(super) ty: Type,
    /// It has the checks of metadata that nearly all kinds share.
    common: CustomResource,
    rules: Rules,
    has_status: bool,
}

impl Plain {
    pub(super) fn new(resource: &Resource, ty: Type) -> Self {
        let has_status = resource.has_subresource("status");
        let unchecked = Rules {
            counts_generations: ty.field("spec").is_some(),
            ..Rules::USUAL
        };
        Self {
            common: CustomResource::new(resource.gvk.clone(), resource.scope()),
            rules: rules::of(&resource.collection).unwrap_or(unchecked),
            has_status,
            ty,
        }
    }

    pub(super) fn add_nulls(&self, object: &mut Value) {
        (self.rules.nulls.iter()).for_each(|path| json::fill(object, path, Value::Null));
    }
}

impl Strategy for Plain {
    fn gvk(&self) -> Gvk {
        self.common.gvk()
    }

    fn scope(&self) -> Scope {
        self.common.scope()
    }

    fn normalize(&self, object: &mut Value) -> Result<(), Vec<FieldError>> {
        self.ty.round_trip(object, self.rules.keeps_empty_text);
        (self.rules.default)(object);
        self.add_nulls(object);
        Ok(())
    }

    fn prepare_for_create(&self, _: &Request, object: &mut Value) {
        if let Some(status) = self.ty.field("status").filter(|_| self.has_status) {
            json::set(object, "status", status.ty.zero());
        }
        if self.rules.counts_generations {
            json::set(object, "metadata.generation", 1);
        }
        (self.rules.prepare)(object, None);
        self.add_nulls(object);
    }

    fn prepare_for_update(&self, _: &Request, object: &mut Value, old: &Value) {
        if self.has_status {
            json::copy(object, old, "status");
        }
        (self.rules.prepare)(object, Some(old));
        if self.rules.counts_generations && object["spec"] != old["spec"] {
            let generation = old["metadata"]["generation"].as_i64().unwrap_or_default();
            json::set(object, "metadata.generation", generation.saturating_add(1));
        }
    }

    fn validate(&self, request: &Request, object: &Value) -> Vec<FieldError> {
        let mut errors = (self.rules.validate)(object);
        if !self.rules.takes_any_name {
            errors.extend(self.common.validate(request, object));
        }
        errors
    }

    fn validate_update(&self, request: &Request, object: &Value, old: &Value) -> Vec<FieldError> {
        let fixed = self.rules.immutable.iter();
        let changed = fixed.filter(|path| json::get(object, path) != json::get(old, path));
        let mut errors = self.validate(request, object);
        errors.extend(changed.map(|path| FieldError::immutable(*path)));
        errors
    }

    fn allow_create_on_update(&self) -> bool {
        self.rules.update_creates
    }

    fn allow_unconditional_update(&self) -> bool {
        !self.rules.needs_version
    }

    fn garbage_collection(&self) -> GarbageCollection {
        self.rules.garbage_collection
    }

    fn status(&self) -> Option<&dyn StatusStrategy> {
        self.has_status.then_some(self)
    }
}

impl StatusStrategy for Plain {
    fn reset_fields(&self) -> Vec<FieldPath> {
        vec!["spec".into()]
    }

    fn prepare_for_update(&self, _: &Request, object: &mut Value, old: &Value) {
        json::copy(object, old, "spec");
    }
}
