//! The rules of a pod template, which every workload kind shares.

pub(crate) mod affinity;
pub(crate) mod annotations;
pub(crate) mod claim_template;
pub(crate) mod containers;
mod downward_api;
mod env;
mod gates;
mod handlers;
mod mounts;
pub(crate) mod network;
mod overlaps;
mod projected;
pub(crate) mod resources;
pub(crate) mod scheduling;
mod security;
mod storage_drivers;
mod volumes;
pub(crate) mod warnings;
mod windows;

use std::collections::HashSet;

use serde_json::Value;

pub use gates::FeatureGate;
pub(crate) use gates::Gates;

use crate::field::{self, Field};
use crate::schema::pod::POD_TEMPLATE;
use crate::{FieldError, FieldPath, metadata, syntax};

pub(crate) const CONTAINER_LISTS: [&str; 3] =
    ["initContainers", "containers", "ephemeralContainers"];

/// The rules of a pod template, for the [`Strategy`](crate::Strategy) of any kind that holds one.
///
/// Each method takes whole objects, and does nothing if they have no template. All but
/// [`normalize`](Self::normalize) expect normalized ones. Privileged containers are taken to be
/// allowed, as they are in nearly every cluster.
#[derive(Clone, Debug)]
pub struct PodTemplate {
    path: FieldPath,
    gates: Gates,
}

impl PodTemplate {
    /// The rules for the template at `path`, such as `spec.template`, with the default gates.
    pub fn at(path: impl Into<FieldPath>) -> Self {
        Self {
            path: path.into(),
            gates: Gates::default(),
        }
    }

    /// Switches a feature gate, to match a server that does.
    #[must_use]
    pub fn with_gate(mut self, gate: FeatureGate, enabled: bool) -> Self {
        self.gates.set(gate, enabled);
        self
    }

    /// Where the template lies.
    pub fn path(&self) -> &FieldPath {
        &self.path
    }

    /// Checks types, fills in defaults and drops the zero values that the server does not store.
    ///
    /// # Errors
    /// The fields that cannot be read.
    pub fn normalize(&self, object: &mut Value) -> Result<(), Vec<FieldError>> {
        let template = self
            .path
            .get_mut(object)
            .filter(|template| !template.is_null());
        template.map_or(Ok(()), |template| POD_TEMPLATE.decode(template, &self.path))
    }

    /// Removes the fields whose gate is off, unless the template of `old` uses that feature.
    pub fn drop_disabled_fields(&self, object: &mut Value, old: Option<&Value>) {
        let path = self.path.child("spec");
        if let Some(spec) = path.get_mut(object) {
            self.gates
                .drop_disabled_fields(spec, old.and_then(|old| path.get(old)));
        }
    }

    /// Checks the template. As on the server, an update may break a few of the newer rules if the
    /// template of `old` does too.
    pub fn validate(&self, object: &Value, old: Option<&Value>) -> Vec<FieldError> {
        let old = old.and_then(|old| self.find(old));
        let check = |template| {
            field::validate_against(template, old, &self.path, |field| {
                validate_template(field, self.gates)
            })
        };
        self.find(object).map(check).unwrap_or_default()
    }

    /// What the server warns about in a valid template.
    pub fn warnings(&self, object: &Value) -> Vec<String> {
        let warn = |template| field::warnings(template, &self.path, warnings::warn);
        self.find(object).map(warn).unwrap_or_default()
    }

    /// The fields in which the templates of two objects differ in meaning.
    pub fn differences(&self, left: &Value, right: &Value) -> Vec<FieldPath> {
        let [left, right] = [left, right].map(|object| self.find(object).unwrap_or(&Value::Null));
        POD_TEMPLATE.differences(left, right, self.path.clone())
    }

    fn find<'a>(&self, object: &'a Value) -> Option<&'a Value> {
        self.path.get(object).filter(|template| !template.is_null())
    }
}

pub(crate) fn validate_template(template: &Field<'_>, gates: Gates) {
    validate_metadata(template, gates);
    let spec = template.get("spec");
    annotations::validate_agreement_with_fields(
        &template.value()["metadata"]["annotations"],
        &spec,
    );
    validate_spec(&spec, gates);
    if let Some(ephemeral) = spec.find("ephemeralContainers") {
        ephemeral.forbidden("a template cannot have ephemeral containers");
    }
}

pub(crate) fn validate_metadata(template: &Field<'_>, gates: Gates) {
    // The server leaves `metadata` out of these paths.
    let in_metadata = |name| template.get("metadata").get(name).at(&template.get(name));
    let annotations = in_metadata("annotations");
    metadata::validate_labels(&in_metadata("labels"));
    metadata::validate_annotations(&annotations);
    annotations::validate(&annotations, &template.get("spec"), gates);
}

/// The rules that hold for the spec of a template and of a Pod alike.
pub(crate) fn validate_spec(spec: &Field<'_>, gates: Gates) {
    let pod = Pod {
        volumes: volumes::validate(spec),
        claims: resources::validate_pod_claims(spec),
        spec: spec.clone(),
    };
    containers::validate(&pod);
    env::validate_file_volumes(&pod.spec);
    resources::validate_pod(&pod, gates);
    pod.spec
        .get("restartPolicy")
        .one_of(&["Always", "OnFailure", "Never"]);
    pod.spec
        .get("activeDeadlineSeconds")
        .within(1..=i32::MAX.into());
    for name in pod.spec.find_all(&[
        "serviceAccountName",
        "nodeName",
        "priorityClassName",
        "runtimeClassName",
    ]) {
        name.matches(syntax::DNS_SUBDOMAIN);
    }
    for gate in pod.spec.each("readinessGates") {
        gate.get("conditionType").matches(syntax::QUALIFIED_NAME);
    }
    network::validate(&pod.spec, gates);
    scheduling::validate(&pod.spec, gates);
    affinity::validate(&pod.spec.get("affinity"));
    security::validate_pod(&pod.spec, gates);
    windows::validate_pod(&pod.spec);
}

/// What the rules of a container need to know of its Pod.
struct Pod<'a> {
    spec: Field<'a>,
    volumes: volumes::Valid<'a>,
    claims: HashSet<&'a str>,
}

pub(crate) fn all_containers<'a>(spec: &Field<'a>) -> impl Iterator<Item = Field<'a>> + use<'a> {
    CONTAINER_LISTS
        .map(|list| spec.each(list))
        .into_iter()
        .flatten()
}

fn is_windows(spec: &Field<'_>) -> bool {
    spec.value()["os"]["name"] == "windows"
}
