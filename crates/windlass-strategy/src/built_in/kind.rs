//! What sets one built-in kind apart from the others, and what its rules know of a write.

use serde_json::Value;
use windlass_object::Scope;

use crate::field::Field;
use crate::metadata::{self, Naming};
use crate::pod_template::Gates;
use crate::schema::Shape;
use crate::{FieldError, FieldPath, GarbageCollection, Request, json, syntax};

/// Reports errors, or warnings, on a whole object.
pub(super) type Check = fn(&Field<'_>, &Write<'_>);
pub(super) type Checked<T> = Result<T, Vec<FieldError>>;
type Begin = fn(&mut Value, Option<&Value>, Gates) -> Checked<Vec<String>>;

/// The hooks are those of [`Strategy`](crate::Strategy), for creates and updates alike.
pub(super) struct Kind {
    pub(super) group: &'static str,
    pub(super) name: &'static str,
    pub(super) shape: &'static Shape,
    /// Where the spec of its Pods lies.
    pub(super) pod_spec: Option<&'static str>,
    /// Fields outside that spec whose gate is off. They are dropped unless they are stored already.
    pub(super) alpha_fields: &'static [&'static str],
    /// The fields whose change advances the generation. With none, the kind has no generation.
    pub(super) generation_fields: &'static [&'static str],
    /// Whether a change to `spec.template` replaces its Pods.
    pub(super) rolls_out: bool,
    /// A field in which the server counts, and whose change therefore means nothing.
    pub(super) counter: Option<&'static str>,
    pub(super) creates_on_update: bool,
    pub(super) garbage_collection: GarbageCollection,
    pub(super) grace_period: Option<fn(&Value, Option<i64>) -> i64>,
    /// What the shape cannot express.
    pub(super) normalize: fn(&mut Value, Gates) -> Checked<()>,
    pub(super) begin: Begin,
    pub(super) prepare: fn(&mut Value, &Write<'_>),
    pub(super) validate: Check,
    pub(super) warn: Check,
    pub(super) canonicalize: fn(&mut Value),
    pub(super) status: Option<Status>,
}

/// The rules of a write to `/status`.
pub(super) struct Status {
    /// The fields of the metadata that it cannot change.
    pub(super) kept_metadata: &'static [&'static str],
    /// It sees the spec as sent, before the stored one replaces it.
    pub(super) prepare: fn(&mut Value, &Value),
    /// With none, the server does not check the names of finalizers either.
    pub(super) validate: Option<Check>,
    pub(super) warn: Check,
}

impl Kind {
    /// A kind with no rules but its shape.
    pub(super) const fn new(
        group: &'static str,
        name: &'static str,
        shape: &'static Shape,
    ) -> Self {
        Self {
            group,
            name,
            shape,
            pod_spec: None,
            alpha_fields: &[],
            generation_fields: &[],
            rolls_out: false,
            counter: None,
            creates_on_update: false,
            garbage_collection: GarbageCollection::DeleteDependents,
            grace_period: None,
            normalize: |_, _| Ok(()),
            begin: |_, _, _| Ok(Vec::new()),
            prepare: |_, _| {},
            validate: |_, _| {},
            warn: |_, _| {},
            canonicalize: |_| {},
            status: None,
        }
    }

    /// A kind with a generation, and a pod template in its spec.
    pub(super) const fn workload(
        group: &'static str,
        name: &'static str,
        shape: &'static Shape,
    ) -> Self {
        Self {
            pod_spec: Some("spec.template.spec"),
            generation_fields: &["spec"],
            ..Self::new(group, name, shape)
        }
    }
}

impl Status {
    pub(super) const UNCHECKED: Self = Self {
        kept_metadata: &[],
        prepare: |_, _| {},
        validate: None,
        warn: |_, _| {},
    };

    pub(super) const fn checked_by(validate: Check) -> Self {
        Self {
            validate: Some(validate),
            ..Self::UNCHECKED
        }
    }
}

/// A create or an update.
pub(super) struct Write<'a> {
    pub(super) kind: &'static Kind,
    pub(super) gates: Gates,
    pub(super) request: &'a Request,
    pub(super) old: Option<&'a Value>,
}

impl<'a> Write<'a> {
    pub(super) fn is_create(&self) -> bool {
        self.old.is_none()
    }

    /// The old object, which for a create is null and so has no fields.
    pub(super) fn stored(&self) -> &'a Value {
        self.old.unwrap_or(&Value::Null)
    }

    /// Whether this is an update that changes the meaning of what lies at `path`.
    pub(super) fn changes(&self, object: &Value, path: &str) -> bool {
        self.old.is_some_and(|old| self.differ(old, object, path))
    }

    /// As [`changes`](Self::changes), but blind to the fields at the dotted paths `mutable`.
    pub(super) fn changes_more_than(&self, object: &Value, path: &str, mutable: &[&str]) -> bool {
        let fixed_part = |object: &Value| {
            let mut object = object.clone();
            if let Some(part) = FieldPath::from(path).get_mut(&mut object) {
                mutable
                    .iter()
                    .for_each(|field| remove_with_holder(part, field));
            }
            object
        };
        self.changes(object, path)
            && self.differ(&fixed_part(self.stored()), &fixed_part(object), path)
    }

    /// Whether this is a create, or an update that advances the generation.
    pub(super) fn starts_generation(&self, object: &Field<'_>) -> bool {
        object.value()["metadata"]["generation"] != self.stored()["metadata"]["generation"]
    }

    /// Reports each of the fields of the spec that an update changes.
    pub(super) fn require_unchanged(&self, object: &Field<'_>, names: &[&'static str]) {
        for name in names {
            if self.changes(object.value(), &format!("spec.{name}")) {
                object.get("spec").get(*name).immutable();
            }
        }
    }

    fn differ(&self, left: &Value, right: &Value, path: &str) -> bool {
        let path = FieldPath::from(path);
        path.get(left) != path.get(right)
            && (self
                .kind
                .shape
                .differences(left, right, FieldPath::root())
                .iter())
            .any(|change| change.starts_with(&path) || path.starts_with(change))
    }
}

/// Removes a field, and the struct that holds it if that leaves it empty.
fn remove_with_holder(part: &mut Value, path: &str) {
    json::remove_all(part, path);
    if let Some((holder, _)) = path.rsplit_once('.') {
        let fields = FieldPath::from(holder).get(part).and_then(Value::as_object);
        if fields.is_some_and(serde_json::Map::is_empty) {
            json::remove_all(part, holder);
        }
    }
}

pub(super) fn validate_name(object: &Field<'_>, naming: Naming) {
    metadata::validate(&object.get("metadata"), Scope::Namespaced, naming);
}

/// For kinds whose name becomes part of a host name.
pub(super) fn warn_of_name(object: &Field<'_>, write: &Write<'_>) {
    let name = object.get("metadata").get("name");
    if write.is_create() && !syntax::DNS_LABEL.allows(name.text()) {
        name.warn("goes into the host names of Pods, so it should be a DNS label");
    }
}
