//! The rules of a pod template, which every workload kind shares.

mod affinity;
mod annotations;
mod claim_template;
mod containers;
mod downward_api;
mod env;
mod gates;
mod handlers;
mod mounts;
mod network;
mod overlaps;
mod projected;
mod resources;
mod scheduling;
mod security;
mod storage_drivers;
mod volumes;
mod warnings;
mod windows;

use std::collections::HashSet;

use serde_json::Value;

pub use gates::FeatureGate;

use self::gates::Gates;
use crate::field::{self, Field};
use crate::schema::pod::POD_TEMPLATE;
use crate::{FieldError, FieldPath, metadata, syntax};

const CONTAINER_LISTS: [&str; 3] = ["initContainers", "containers", "ephemeralContainers"];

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
            field::validate_against(template, old, &self.path, |field| self.check(field))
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

    pub(crate) fn check(&self, template: &Field<'_>) {
        // The server leaves `metadata` out of these paths.
        let in_metadata = |name| template.get("metadata").get(name).at(&template.get(name));
        let (spec, annotations) = (template.get("spec"), in_metadata("annotations"));
        metadata::validate_labels(&in_metadata("labels"));
        metadata::validate_annotations(&annotations);
        annotations::validate(&annotations, &spec, self.gates);

        let pod = Pod {
            volumes: volumes::validate(&spec),
            claims: resources::validate_pod_claims(&spec),
            spec,
        };
        containers::validate(&pod);
        env::validate_file_volumes(&pod.spec);
        resources::validate_pod(&pod, self.gates);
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
        network::validate(&pod.spec, self.gates);
        scheduling::validate(&pod.spec, self.gates);
        affinity::validate(&pod.spec.get("affinity"));
        security::validate_pod(&pod.spec, self.gates);
        windows::validate_pod(&pod.spec);
    }
}

/// What the rules of a container need to know of its Pod.
struct Pod<'a> {
    spec: Field<'a>,
    volumes: volumes::Valid<'a>,
    claims: HashSet<&'a str>,
}

fn all_containers<'a>(spec: &Field<'a>) -> impl Iterator<Item = Field<'a>> + use<'a> {
    CONTAINER_LISTS
        .map(|list| spec.each(list))
        .into_iter()
        .flatten()
}

fn is_windows(spec: &Field<'_>) -> bool {
    spec.value()["os"]["name"] == "windows"
}
