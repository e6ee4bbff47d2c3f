//! The rules of a DaemonSet.

use serde_json::Value;
use windlass_object::Gvk;

use super::kind::{self, Checked, Kind, Status, Write};
use super::{BuiltIn, workload};
use crate::field::{Field, Ratchet};
use crate::pod_template::{self, Gates, warnings};
use crate::{
    FeatureGate, FieldError, FieldPath, Reason, Request, StatusStrategy, Strategy, json, metadata,
    schema,
};

/// The annotation in which `apps/v1` carries the number of the template.
const TEMPLATE_GENERATION: [&str; 3] = [
    "metadata",
    "annotations",
    "deprecated.daemonset.template.generation",
];
const TEMPLATE_GENERATION_PATH: &str =
    "metadata.annotations[deprecated.daemonset.template.generation]";

/// The one API through which the selector could ever be changed.
const MUTABLE_SELECTOR_API: &str = "extensions/v1beta1";

pub(super) static DAEMON_SET: Kind = Kind {
    rolls_out: true,
    counter: Some(TEMPLATE_GENERATION_PATH),
    normalize,
    prepare,
    validate,
    warn,
    status: Some(Status {
        prepare: |object, old| json::copy(object, old, &TEMPLATE_GENERATION),
        ..Status::checked_by(workload::validate_counters)
    }),
    ..Kind::workload("apps", "DaemonSet", &schema::apps::DAEMON_SET)
};

fn normalize(object: &mut Value, _gates: Gates) -> Checked<()> {
    let path = FieldPath::from(TEMPLATE_GENERATION_PATH);
    match (DaemonSet::template_generation(object), path.get(object)) {
        (Some(generation), _) => set_template_generation(object, generation),
        (None, Some(text)) => {
            let error = FieldError::new(Reason::TypeInvalid, path, "must be a 64-bit integer");
            return Err(vec![error.with_value(text.clone())]);
        }
        (None, None) => {}
    }
    Ok(())
}

fn prepare(object: &mut Value, write: &Write<'_>) {
    let number = |object| DaemonSet::template_generation(object).unwrap_or_default();
    match write.old {
        None => {
            let sent = DaemonSet::template_generation(object);
            set_template_generation(object, sent.unwrap_or_default().max(1));
        }
        // As on the server, an overflow is left for validation to refuse.
        Some(old) if write.changes(object, "spec.template") => {
            set_template_generation(object, number(old).wrapping_add(1));
        }
        Some(old) => json::copy(object, old, &TEMPLATE_GENERATION),
    }
}

fn set_template_generation(object: &mut Value, generation: i64) {
    json::set(object, &TEMPLATE_GENERATION, generation.to_string());
}

fn validate(object: &Field<'_>, write: &Write<'_>) {
    kind::validate_name(object, metadata::DNS_NAME);
    let spec = object.get("spec");
    workload::validate_selector(&spec, Some(Ratchet::SelectorValues));
    pod_template::validate_template(&spec.get("template"), write.gates);
    workload::validate_long_running(&spec);
    spec.get("minReadySeconds").not_negative();
    let template_generation = DaemonSet::template_generation(object.value()).into();
    spec.get("templateGeneration")
        .holding(&template_generation)
        .not_negative();
    validate_strategy(&spec.get("updateStrategy"));
    spec.get("revisionHistoryLimit").not_negative();
    if write.request.api_version() != Some(MUTABLE_SELECTOR_API) {
        write.require_unchanged(object, &["selector"]);
    }
}

fn validate_strategy(strategy: &Field<'_>) {
    match strategy.text_of("type") {
        "OnDelete" => {}
        "RollingUpdate" => {
            let rolling = strategy.get("rollingUpdate");
            let (unavailable, surge) = (rolling.get("maxUnavailable"), rolling.get("maxSurge"));
            match [&unavailable, &surge].map(|count| workload::validate_pod_count(count, 100)) {
                [0, 0] => unavailable.required("must not be 0 when maxSurge is 0"),
                [0, _] | [_, 0] => {}
                _ => surge.invalid("must be 0 unless maxUnavailable is 0"),
            }
        }
        _ => strategy
            .get("type")
            .at(strategy)
            .not_supported(&["RollingUpdate", "OnDelete"]),
    }
}

fn warn(object: &Field<'_>, write: &Write<'_>) {
    if write.is_create() || write.changes(object.value(), "spec.template") {
        warnings::warn(&object.get("spec").get("template"));
    }
}

/// The [`BuiltIn`] rules of a DaemonSet, and its template generation.
///
/// Any change to the spec advances the generation. One to the template also advances the
/// [template generation](Self::template_generation), and is a rollout.
#[derive(Clone, Debug)]
pub struct DaemonSet(BuiltIn);

impl DaemonSet {
    /// The rules with the default feature gates.
    pub fn new() -> Self {
        Self(BuiltIn::new(&DAEMON_SET))
    }

    /// Switches a feature gate, to match a server that does.
    #[must_use]
    pub fn with_gate(self, gate: FeatureGate, enabled: bool) -> Self {
        Self(self.0.with_gate(gate, enabled))
    }

    /// The number of a DaemonSet's template, from `deprecated.daemonset.template.generation`.
    pub fn template_generation(object: &Value) -> Option<i64> {
        let [metadata, annotations, key] = TEMPLATE_GENERATION;
        object[metadata][annotations][key].as_str()?.parse().ok()
    }
}

impl Default for DaemonSet {
    fn default() -> Self {
        Self::new()
    }
}

impl Strategy for DaemonSet {
    fn gvk(&self) -> Gvk {
        self.0.gvk()
    }

    fn normalize(&self, object: &mut Value) -> Result<(), Vec<FieldError>> {
        self.0.normalize(object)
    }

    fn prepare_for_create(&self, request: &Request, object: &mut Value) {
        self.0.prepare_for_create(request, object);
    }

    fn prepare_for_update(&self, request: &Request, object: &mut Value, old: &Value) {
        self.0.prepare_for_update(request, object, old);
    }

    fn validate(&self, request: &Request, object: &Value) -> Vec<FieldError> {
        self.0.validate(request, object)
    }

    fn validate_update(&self, request: &Request, object: &Value, old: &Value) -> Vec<FieldError> {
        self.0.validate_update(request, object, old)
    }

    fn warnings_on_create(&self, request: &Request, object: &Value) -> Vec<String> {
        self.0.warnings_on_create(request, object)
    }

    fn warnings_on_update(&self, request: &Request, object: &Value, old: &Value) -> Vec<String> {
        self.0.warnings_on_update(request, object, old)
    }

    fn allow_unconditional_update(&self) -> bool {
        self.0.allow_unconditional_update()
    }

    fn differences(&self, left: &Value, right: &Value) -> Vec<FieldPath> {
        self.0.differences(left, right)
    }

    fn rollout_fields(&self) -> Vec<FieldPath> {
        self.0.rollout_fields()
    }

    fn status(&self) -> Option<&dyn StatusStrategy> {
        self.0.status()
    }
}
