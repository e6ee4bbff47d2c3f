//! The rules of one version of a custom resource.

use serde_json::Value;
use windlass_object::{Gvk, Scope};
use windlass_strategy::{CustomResource, FieldError, FieldPath, Request, StatusStrategy, Strategy};

use super::definition::schema_of;
use super::rules::unmet;
use super::validation::Validator;
use super::{ScalePaths, schema};
use crate::json::{self, items, text};
use crate::types::Type;

pub(super) struct Custom {
    pub(super) ty: Type,
    /// Whether an object may have been stored under another version or schema.
    pub(super) may_differ_from_stored: bool,
    /// The entry of `spec.versions`.
    version: Value,
    common: CustomResource,
    validator: Validator,
}

impl Custom {
    pub(super) fn new(definition: &Value, version: &Value) -> Self {
        let spec = &definition["spec"];
        let (group, kind) = (text(&spec["group"]), text(&spec["names"]["kind"]));
        let scope = match text(&spec["scope"]) {
            "Namespaced" => Scope::Namespaced,
            _ => Scope::Cluster,
        };
        let common = CustomResource::new(Gvk::new(group, text(&version["name"]), kind), scope);
        let schema = schema_of(version);
        Self {
            ty: Type::of_resource(schema),
            may_differ_from_stored: definition["metadata"]["generation"] != 1
                || items(&spec["versions"]).len() > 1
                || schema["properties"]["status"].get("default").is_some(),
            version: version.clone(),
            common: match version["subresources"]["status"].is_object() {
                true => common.with_status(),
                false => common,
            },
            validator: Validator::new(schema),
        }
    }

    pub(super) fn decode(
        &self,
        object: &mut Value,
        keeps_nulls: bool,
    ) -> Result<Vec<String>, String> {
        schema::decode(schema_of(&self.version), object, keeps_nulls)
    }

    /// Prunes and defaults a stored object, as the server does when it reads one.
    pub(super) fn refresh(&self, object: &mut Value) {
        // Only metadata can fail to decode, and this has been decoded before.
        let _ = self.decode(object, false);
    }

    pub(super) fn scale_paths(&self) -> ScalePaths<'_> {
        let path =
            |name| text(&self.version["subresources"]["scale"][name]).trim_start_matches('.');
        ScalePaths {
            wanted: path("specReplicasPath"),
            actual: path("statusReplicasPath"),
            selector: path("labelSelectorPath"),
        }
    }

    pub(super) fn is_stored_as_is(&self) -> bool {
        self.version["storage"] == true
    }

    pub(super) fn selects_by(&self, key: &str) -> bool {
        let mut fields = items(&self.version["selectableFields"]).iter();
        fields.any(|it| text(&it["jsonPath"]).strip_prefix('.') == Some(key))
    }

    fn check(&self, object: &Value, old: Option<&Value>) -> Vec<FieldError> {
        let ScalePaths { wanted, actual, .. } = self.scale_paths();
        let mut errors = unmet([wanted, actual].map(|path| {
            let count = json::get(object, path);
            let fits =
                json::whole_number(count).is_some_and(|it| (0..=i32::MAX.into()).contains(&it));
            (path, "must be a count of replicas", count.is_null() || fits)
        }));
        errors.extend((self.validator).validate(schema_of(&self.version), object, old));
        errors
    }
}

impl Strategy for Custom {
    fn gvk(&self) -> Gvk {
        self.common.gvk()
    }

    fn scope(&self) -> Scope {
        self.common.scope()
    }

    fn validate(&self, request: &Request, object: &Value) -> Vec<FieldError> {
        let mut errors = self.common.validate(request, object);
        errors.extend(self.check(object, None));
        errors
    }

    fn validate_update(&self, _: &Request, object: &Value, old: &Value) -> Vec<FieldError> {
        self.check(object, Some(old))
    }

    fn status(&self) -> Option<&dyn StatusStrategy> {
        self.common.status().and(Some(self))
    }
}

impl StatusStrategy for Custom {
    /// A status write cannot change the metadata either, but its writer is still counted as owner.
    fn reset_fields(&self) -> Vec<FieldPath> {
        vec!["spec".into()]
    }

    fn validate_update(&self, _: &Request, object: &Value, old: &Value) -> Vec<FieldError> {
        self.check(object, Some(old))
    }
}
