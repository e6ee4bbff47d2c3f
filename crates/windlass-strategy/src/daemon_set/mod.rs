//! The strategy of `apps/v1` DaemonSets.

mod validation;

use serde_json::{Value, json};
use windlass_object::Gvk;

use crate::schema::daemon_set::DAEMON_SET;
use crate::{
    FeatureGate, FieldError, FieldPath, PodTemplate, Reason, Request, StatusStrategy, Strategy,
    field, json, metadata,
};

/// The annotation in which `apps/v1` carries the number of the template.
const TEMPLATE_GENERATION: [&str; 3] = [
    "metadata",
    "annotations",
    "deprecated.daemonset.template.generation",
];

/// The one API through which the selector could ever be changed.
const MUTABLE_SELECTOR_API: &str = "extensions/v1beta1";

/// The rules of a DaemonSet and of its status.
///
/// Any change to the spec advances the generation. One to the template also advances the
/// [template generation](Self::template_generation), and is a rollout.
#[derive(Clone, Debug)]
pub struct DaemonSet {
    template: PodTemplate,
}

impl DaemonSet {
    /// The rules with the default feature gates.
    pub fn new() -> Self {
        Self {
            template: PodTemplate::at("spec.template"),
        }
    }

    /// Switches a feature gate, to match a server that does.
    #[must_use]
    pub fn with_gate(self, gate: FeatureGate, enabled: bool) -> Self {
        Self {
            template: self.template.with_gate(gate, enabled),
        }
    }

    /// The number of a DaemonSet's template, from `deprecated.daemonset.template.generation`.
    pub fn template_generation(object: &Value) -> Option<i64> {
        template_generation_path()
            .get(object)?
            .as_str()?
            .parse()
            .ok()
    }

    fn check(&self, object: &Value, old: Option<&Value>) -> Vec<FieldError> {
        field::validate_against(object, old, &FieldPath::root(), |field| {
            validation::validate(field, &self.template)
        })
    }
}

impl Default for DaemonSet {
    fn default() -> Self {
        Self::new()
    }
}

impl Strategy for DaemonSet {
    fn gvk(&self) -> Gvk {
        Gvk::new("apps", "v1", "DaemonSet")
    }

    fn normalize(&self, object: &mut Value) -> Result<(), Vec<FieldError>> {
        DAEMON_SET.decode(object, &FieldPath::root())?;
        let path = template_generation_path();
        match (Self::template_generation(object), path.get(object)) {
            (Some(generation), _) => set_template_generation(object, generation),
            (None, Some(text)) => {
                let error = FieldError::new(Reason::TypeInvalid, path, "must be a 64-bit integer");
                return Err(vec![error.with_value(text.clone())]);
            }
            (None, None) => {}
        }
        Ok(())
    }

    fn prepare_for_create(&self, _request: &Request, object: &mut Value) {
        let status = json!({"currentNumberScheduled": 0, "numberMisscheduled": 0, "desiredNumberScheduled": 0, "numberReady": 0});
        json::set(object, &["status"], status);
        json::set(object, &["metadata", "generation"], 1);
        set_template_generation(
            object,
            Self::template_generation(object).unwrap_or_default().max(1),
        );
        self.template.drop_disabled_fields(object, None);
    }

    fn prepare_for_update(&self, _request: &Request, object: &mut Value, old: &Value) {
        self.template.drop_disabled_fields(object, Some(old));
        json::copy(object, old, &["status"]);
        json::copy(object, old, &TEMPLATE_GENERATION);
        let changes = self.differences(old, object);
        let changed = |path: &FieldPath| changes.iter().any(|change| change.starts_with(path));
        if changed(self.template.path()) {
            // As on the server, an overflow is left for validation to refuse.
            set_template_generation(
                object,
                Self::template_generation(old)
                    .unwrap_or_default()
                    .wrapping_add(1),
            );
        }
        if changed(&"spec".into()) {
            metadata::advance_generation(object, old);
        }
    }

    fn validate(&self, _request: &Request, object: &Value) -> Vec<FieldError> {
        self.check(object, None)
    }

    fn validate_update(&self, request: &Request, object: &Value, old: &Value) -> Vec<FieldError> {
        let mut errors = self.check(object, Some(old));
        if request.api_version() != Some(MUTABLE_SELECTOR_API)
            && object["spec"]["selector"] != old["spec"]["selector"]
        {
            errors.push(FieldError::immutable("spec.selector"));
        }
        errors
    }

    fn warnings_on_create(&self, _request: &Request, object: &Value) -> Vec<String> {
        unknown_field_warnings(object)
            .chain(self.template.warnings(object))
            .collect()
    }

    fn warnings_on_update(&self, request: &Request, object: &Value, old: &Value) -> Vec<String> {
        if Self::template_generation(object) == Self::template_generation(old) {
            return unknown_field_warnings(object).collect();
        }
        self.warnings_on_create(request, object)
    }

    fn allow_unconditional_update(&self) -> bool {
        true
    }

    fn differences(&self, left: &Value, right: &Value) -> Vec<FieldPath> {
        let mut paths = DAEMON_SET.differences(left, right, FieldPath::root());
        let counter = template_generation_path();
        paths.retain(|path| *path != counter);
        paths
    }

    fn rollout_fields(&self) -> Vec<FieldPath> {
        vec![self.template.path().clone()]
    }

    fn status(&self) -> Option<&dyn StatusStrategy> {
        Some(&Status)
    }
}

/// A status write keeps the spec, but unlike a custom resource's may edit the metadata.
struct Status;

impl StatusStrategy for Status {
    fn reset_fields(&self) -> Vec<FieldPath> {
        vec!["spec".into()]
    }

    fn prepare_for_update(&self, _request: &Request, object: &mut Value, old: &Value) {
        json::copy(object, old, &["spec"]);
        json::copy(object, old, &TEMPLATE_GENERATION);
    }

    fn validate_update(&self, _request: &Request, object: &Value, old: &Value) -> Vec<FieldError> {
        field::validate(object, FieldPath::root(), |field| {
            validation::validate_status(field, &old["status"])
        })
    }
}

fn template_generation_path() -> FieldPath {
    let [metadata, annotations, key] = TEMPLATE_GENERATION;
    FieldPath::root()
        .child(metadata)
        .child(annotations)
        .key(key)
}

fn set_template_generation(object: &mut Value, generation: i64) {
    json::set(object, &TEMPLATE_GENERATION, generation.to_string());
}

/// Such a field is kept, since a newer server may know it, but it may as well be a typing mistake.
fn unknown_field_warnings(object: &Value) -> impl Iterator<Item = String> {
    DAEMON_SET
        .unknown_fields(object)
        .into_iter()
        .map(|path| format!("unknown field {:?}", path.to_string()))
}
