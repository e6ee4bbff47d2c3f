//! The strategies of Kubernetes' own kinds: one [`Kind`] each, and what they all do alike.

mod claim;
mod config;
mod cron_job;
mod daemon_set;
mod deployment;
mod job;
mod kind;
mod pod;
mod replica_set;
mod schedule;
mod service;
mod stateful_set;
mod workload;

use std::fmt;

use serde_json::Value;
use windlass_object::Gvk;

pub use daemon_set::DaemonSet;

use self::kind::{Kind, Write};
use crate::pod_template::Gates;
use crate::{
    FeatureGate, FieldError, FieldPath, GarbageCollection, Request, StatusStrategy, Strategy,
    field, json, metadata,
};

static ALL: [BuiltIn; 11] = [
    BuiltIn::new(&config::CONFIG_MAP),
    BuiltIn::new(&config::SECRET),
    BuiltIn::new(&service::SERVICE),
    BuiltIn::new(&claim::CLAIM),
    BuiltIn::new(&pod::POD),
    BuiltIn::new(&daemon_set::DAEMON_SET),
    BuiltIn::new(&deployment::DEPLOYMENT),
    BuiltIn::new(&replica_set::REPLICA_SET),
    BuiltIn::new(&stateful_set::STATEFUL_SET),
    BuiltIn::new(&job::JOB),
    BuiltIn::new(&cron_job::CRON_JOB),
];

/// The rules of one of Kubernetes' own kinds, and of its status.
///
/// They are ConfigMap, CronJob, DaemonSet, Deployment, Job, PersistentVolumeClaim, Pod, ReplicaSet,
/// Secret, Service and StatefulSet.
#[derive(Clone)]
pub struct BuiltIn(Rules);

/// A kind on a server with certain gates. It is apart from [`BuiltIn`] so that the two strategy
/// traits, which have methods of the same names, are on different types.
#[derive(Clone)]
struct Rules {
    kind: &'static Kind,
    gates: Gates,
}

impl BuiltIn {
    /// The rules of `gvk` with the default feature gates, if it is one of the kinds above.
    pub fn of(gvk: &Gvk) -> Option<Self> {
        Self::find(gvk).cloned()
    }

    /// Switches a feature gate, to match a server that does.
    #[must_use]
    pub fn with_gate(mut self, gate: FeatureGate, enabled: bool) -> Self {
        self.0.gates.set(gate, enabled);
        self
    }

    pub(crate) fn find(gvk: &Gvk) -> Option<&'static Self> {
        ALL.iter().find(|Self(Rules { kind, .. })| {
            (kind.name, kind.group, "v1") == (gvk.kind(), gvk.group(), gvk.version())
        })
    }

    const fn new(kind: &'static Kind) -> Self {
        Self(Rules {
            kind,
            gates: Gates::DEFAULT,
        })
    }
}

impl Rules {
    fn write<'a>(&self, request: &'a Request, old: Option<&'a Value>) -> Write<'a> {
        Write {
            kind: self.kind,
            gates: self.gates,
            request,
            old,
        }
    }

    fn drop_disabled_fields(&self, object: &mut Value, old: Option<&Value>) {
        if let Some(path) = self.kind.pod_spec.map(FieldPath::from)
            && let Some(spec) = path.get_mut(object)
        {
            self.gates
                .drop_disabled_fields(spec, old.and_then(|old| path.get(old)));
        }
        self.drop_alpha_fields(object, old);
    }

    fn drop_alpha_fields(&self, object: &mut Value, old: Option<&Value>) {
        for path in self.kind.alpha_fields {
            if !old.is_some_and(|old| json::has_any(old, path)) {
                json::remove_all(object, path);
            }
        }
    }

    fn validate(&self, request: &Request, object: &Value, old: Option<&Value>) -> Vec<FieldError> {
        field::validate_against(object, old, &FieldPath::root(), |field| {
            metadata::validate_finalizer_names(&field.get("metadata"));
            (self.kind.validate)(field, &self.write(request, old));
        })
    }

    fn warnings(&self, rules: kind::Check, object: &Value, write: &Write<'_>) -> Vec<String> {
        // An unknown field is kept, since a newer server may know it, but it may be a typing mistake.
        let unknown = self.kind.shape.unknown_fields(object).into_iter();
        unknown
            .map(|path| format!("unknown field {:?}", path.to_string()))
            .chain(field::warnings(object, &FieldPath::root(), |field| {
                rules(field, write)
            }))
            .collect()
    }
}

impl Strategy for BuiltIn {
    fn gvk(&self) -> Gvk {
        Gvk::new(self.0.kind.group, "v1", self.0.kind.name)
    }

    fn normalize(&self, object: &mut Value) -> Result<(), Vec<FieldError>> {
        self.0.kind.shape.decode(object, &FieldPath::root())?;
        (self.0.kind.normalize)(object, self.0.gates)
    }

    fn begin(
        &self,
        object: &mut Value,
        old: Option<&Value>,
    ) -> Result<Vec<String>, Vec<FieldError>> {
        (self.0.kind.begin)(object, old, self.0.gates)
    }

    fn prepare_for_create(&self, request: &Request, object: &mut Value) {
        let kind = self.0.kind;
        kind.shape.reset(object, "status");
        if !kind.generation_fields.is_empty() {
            json::set(object, &["metadata", "generation"], 1);
        }
        self.0.drop_disabled_fields(object, None);
        (kind.prepare)(object, &self.0.write(request, None));
    }

    fn prepare_for_update(&self, request: &Request, object: &mut Value, old: &Value) {
        let (kind, write) = (self.0.kind, self.0.write(request, Some(old)));
        if kind.status.is_some() {
            json::copy(object, old, &["status"]);
        }
        self.0.drop_disabled_fields(object, Some(old));
        (kind.prepare)(object, &write);
        if kind
            .generation_fields
            .iter()
            .any(|path| write.changes(object, path))
        {
            metadata::advance_generation(object, old);
        }
    }

    fn validate(&self, request: &Request, object: &Value) -> Vec<FieldError> {
        self.0.validate(request, object, None)
    }

    fn validate_update(&self, request: &Request, object: &Value, old: &Value) -> Vec<FieldError> {
        self.0.validate(request, object, Some(old))
    }

    fn warnings_on_create(&self, request: &Request, object: &Value) -> Vec<String> {
        self.0
            .warnings(self.0.kind.warn, object, &self.0.write(request, None))
    }

    fn warnings_on_update(&self, request: &Request, object: &Value, old: &Value) -> Vec<String> {
        self.0
            .warnings(self.0.kind.warn, object, &self.0.write(request, Some(old)))
    }

    fn canonicalize(&self, object: &mut Value) {
        (self.0.kind.canonicalize)(object);
    }

    fn allow_create_on_update(&self) -> bool {
        self.0.kind.creates_on_update
    }

    fn allow_unconditional_update(&self) -> bool {
        true
    }

    fn garbage_collection(&self) -> GarbageCollection {
        self.0.kind.garbage_collection
    }

    fn grace_period(&self, stored: &Value, requested: Option<i64>) -> Option<i64> {
        self.0
            .kind
            .grace_period
            .map(|seconds| seconds(stored, requested))
    }

    fn differences(&self, left: &Value, right: &Value) -> Vec<FieldPath> {
        let mut paths = self
            .0
            .kind
            .shape
            .differences(left, right, FieldPath::root());
        if let Some(counter) = self.0.kind.counter.map(FieldPath::from) {
            paths.retain(|path| *path != counter);
        }
        paths
    }

    fn rollout_fields(&self) -> Vec<FieldPath> {
        Vec::from_iter(self.0.kind.rolls_out.then(|| "spec.template".into()))
    }

    fn status(&self) -> Option<&dyn StatusStrategy> {
        self.0.kind.status.is_some().then_some(&self.0)
    }
}

/// A status write keeps the spec, but unlike a custom resource's may edit the metadata.
impl StatusStrategy for Rules {
    fn reset_fields(&self) -> Vec<FieldPath> {
        let kept = self
            .kind
            .status
            .iter()
            .flat_map(|status| status.kept_metadata);
        let kept = kept.map(|name| FieldPath::from("metadata").child(*name));
        std::iter::once("spec".into()).chain(kept).collect()
    }

    fn prepare_for_update(&self, _request: &Request, object: &mut Value, old: &Value) {
        let Some(status) = &self.kind.status else {
            return;
        };
        (status.prepare)(object, old);
        json::copy(object, old, &["spec"]);
        for name in status.kept_metadata {
            json::copy(object, old, &["metadata", name]);
        }
        self.drop_alpha_fields(object, Some(old));
    }

    fn validate_update(&self, request: &Request, object: &Value, old: &Value) -> Vec<FieldError> {
        let Some(status) = &self.kind.status else {
            return Vec::new();
        };
        field::validate_against(object, Some(old), &FieldPath::root(), |field| {
            if let Some(validate) = status.validate {
                metadata::validate_finalizer_names(&field.get("metadata"));
                validate(field, &self.write(request, Some(old)));
            }
        })
    }

    fn warnings_on_update(&self, request: &Request, object: &Value, old: &Value) -> Vec<String> {
        let write = self.write(request, Some(old));
        let warnings = |status: &kind::Status| self.warnings(status.warn, object, &write);
        self.kind.status.as_ref().map(warnings).unwrap_or_default()
    }
}

impl fmt::Debug for BuiltIn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BuiltIn")
            .field("kind", &self.0.kind.name)
            .field("gates", &self.0.gates)
            .finish()
    }
}
