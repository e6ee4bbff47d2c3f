//! The object that a write asks for, before the rules of its kind have seen it.

use json_patch::{AddOperation, PatchOperation, ReplaceOperation};
use serde_json::{Value, json};
use windlass_strategy::FieldPath;

use super::call::{Call, JSON_PATCH, MERGE, STRATEGIC, Verb};
use crate::error::{Error, Result};
use crate::fields::{FieldSet, Managers, Writer};
use crate::json::{self, items};
use crate::kinds::Resource;
use crate::strategic;

const TEMPLATE_GENERATION: &str = "deprecated.daemonset.template.generation";
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// An object, with its managed fields set apart.
#[derive(Clone)]
pub(super) struct Draft {
    pub(super) object: Value,
    pub(super) managers: Managers,
    pub(super) warnings: Vec<String>,
    /// What etcd would hold differently from how it reads back.
    pub(super) quirk: Option<Value>,
    /// Whether it is stored with two entries of one manager, so that any write changes it.
    pub(super) has_twins: bool,
}

impl Draft {
    pub(super) fn of(stored: &Value) -> Self {
        let mut object = stored.clone();
        let wire = json::remove(&mut object, "metadata.managedFields").unwrap_or_default();
        let managers = Managers::parse(&wire).unwrap_or_default();
        Self {
            object,
            has_twins: managers.len() < items(&wire).len(),
            managers,
            warnings: Vec::new(),
            quirk: None,
        }
    }

    pub(super) fn into_object(mut self) -> Value {
        self.managers.write_into(&mut self.object);
        self.object
    }

    /// What `call` makes of `live`, which is a `resource`. If nothing is stored, it is blank.
    pub(super) fn revise(call: &Call<'_>, resource: &Resource, live: &Self) -> Result<Self> {
        let writer = writer(call, resource);
        let mut draft = match call.is_apply() {
            true => Self::apply(call, resource, live, &writer)?,
            false => Self::replace(call, resource, live, &writer)?,
        };
        let is_the_same = draft.object == live.object && draft.quirk.is_none();
        if is_the_same && draft.managers.differs_only_in_times(&live.managers) {
            draft.managers = live.managers.clone();
        }
        Ok(draft)
    }

    fn apply(call: &Call<'_>, resource: &Resource, live: &Self, by: &Writer<'_>) -> Result<Self> {
        let mut applied = call.body()?;
        json::shorten_numbers(&mut applied);
        if applied["apiVersion"] != resource.api_version || applied["kind"] != resource.gvk.kind() {
            let message = format!("the applied object must be a {}", resource.gvk);
            return Err(Error::bad_request(message));
        }
        if !applied["metadata"]["managedFields"].is_null() {
            return Err(Error::bad_request("metadata.managedFields must be nil"));
        }
        if by.name == "kubectl" && live.object["metadata"]["annotations"][LAST_APPLIED].is_string()
        {
            let what = "kubectl's move from client-side to server-side apply";
            return Err(Error::not_modelled(what));
        }
        let mut managers = live.managers.clone();
        if managers.is_empty() {
            let earlier = Writer {
                name: "before-first-apply",
                ..writer(call, resource)
            };
            if let Some(problem) = earlier.cannot_track(&live.object) {
                return Err(Error::unclassified(format!(
                    "the live object has no managers: {problem}"
                )));
            }
            managers.update(&earlier, &resource.blank(), &live.object);
        }
        let mut object = managers.apply(by, &live.object, &applied, call.flag("force"))?;
        // A conversion to the storage version would tidy it.
        let raw = (resource.is_custom_storage_version()).then(|| object["metadata"].clone());
        resource
            .decode(&mut object, true)
            .map_err(Error::unclassified)?;
        let is_odd = |(name, it): &(&String, &Value)| object["metadata"].get(name) != Some(it);
        let odd = raw.iter().flat_map(json::entries).filter(is_odd);
        let odd: Vec<_> = odd.map(|entry| json!(entry)).collect();
        Ok(Self {
            has_twins: false,
            quirk: (!odd.is_empty()).then(|| odd.into()),
            object,
            managers,
            warnings: Vec::new(),
        })
    }

    fn replace(call: &Call<'_>, resource: &Resource, live: &Self, by: &Writer<'_>) -> Result<Self> {
        let (mut object, refuse): (_, fn(String) -> Error) = match call.verb {
            Verb::Patch => (patch(call, resource, live)?, Error::invalid),
            _ => (call.body()?, Error::bad_request),
        };
        let sent_managers = json::remove(&mut object, "metadata.managedFields");
        let kind = resource.gvk.kind();
        let unknown = (resource.decode(&mut object, false))
            .map_err(|cause| refuse(format!("the object cannot be read as a {kind}: {cause}")))?;
        let mut warnings: Vec<_> = (unknown.iter())
            .map(|path| format!("unknown field {path:?}"))
            .collect();
        match call.parameter("fieldValidation") {
            "Strict" if !warnings.is_empty() => {
                let problems = warnings.join(", ");
                return Err(refuse(format!("strict decoding error: {problems}")));
            }
            "Ignore" => warnings.clear(),
            _ => {}
        }
        require_type(call, resource, &mut object)?;
        if &*resource.collection == "daemonsets.apps" {
            // The server's conversion writes this before the fields are counted.
            json::fill(&mut object, "metadata.annotations", json!({}));
            let annotation = &mut object["metadata"]["annotations"][TEMPLATE_GENERATION];
            *annotation = annotation.as_str().unwrap_or("0").into();
        }

        let sent_managers = sent_managers.filter(|_| call.target.subresource.is_empty());
        let mut managers = match sent_managers.filter(Value::is_array) {
            Some(sent) if asks_for_no_managers(&sent) => Managers::default(),
            Some(sent) => Managers::parse(&sent).unwrap_or_else(|| live.managers.clone()),
            None => live.managers.clone(),
        };
        // Once an object has no managers, only an apply starts the bookkeeping again.
        if by.cannot_track(&object).is_some() {
            managers = Managers::default();
        } else if !managers.is_empty() || json::uid(&live.object).is_empty() {
            // The managers take 2.0 for 2. The generation, which is counted later, does not.
            let mut encoded = object.clone();
            resource.encode(&mut encoded);
            if &*resource.collection == "jobs.batch" && object["metadata"]["labels"].is_null() {
                // A default, which the strategy gives later.
                let labels = json::get(&object, "spec.template.metadata.labels");
                if labels.is_object() {
                    json::set(&mut encoded, "metadata.labels", labels.clone());
                }
            }
            managers.update(by, &live.object, &encoded);
        }
        Ok(Self {
            object,
            managers,
            warnings,
            quirk: None,
            has_twins: false,
        })
    }
}

/// A built-in object may leave out its `apiVersion` and `kind`, but may not have others.
fn require_type(call: &Call<'_>, resource: &Resource, object: &mut Value) -> Result<()> {
    let is_patch = call.verb == Verb::Patch;
    for (field, own) in [
        ("apiVersion", &*resource.api_version),
        ("kind", resource.gvk.kind()),
    ] {
        let message = || format!("{field} must be {own}");
        match (&object[field], field) {
            (Value::Null, "apiVersion") if is_patch && resource.is_custom() => {
                return Err(Error::unclassified(message()));
            }
            (Value::Null, _) if is_patch && resource.is_custom() => {
                return Err(Error::invalid(message()));
            }
            (Value::Null, "apiVersion") if is_patch && call.content_type != STRATEGIC => {
                return Err(match call.parameter("fieldValidation") {
                    "Strict" => Error::invalid(message()),
                    _ => Error::bad_request(message()),
                });
            }
            (Value::Null, _) if !resource.is_custom() => object[field] = own.into(),
            (sent, _) if sent != own => return Err(Error::bad_request(message())),
            _ => {}
        }
    }
    Ok(())
}

/// `[]` does, and so does one entry that is empty once its unknown fields are dropped.
fn asks_for_no_managers(sent: &Value) -> bool {
    const FIELDS: [&str; 7] = [
        "apiVersion",
        "fieldsType",
        "fieldsV1",
        "manager",
        "operation",
        "subresource",
        "time",
    ];
    match items(sent) {
        [] => true,
        [Value::Object(entry)] => !FIELDS.iter().any(|field| entry.contains_key(*field)),
        _ => false,
    }
}

fn patch(call: &Call<'_>, resource: &Resource, live: &Draft) -> Result<Value> {
    let (mut patch, mut object) = (call.body()?, live.object.clone());
    // Writing the managed fields out and reading them back is much of the cost of a patch.
    if call.content_type == JSON_PATCH || patch["metadata"].get("managedFields").is_some() {
        live.managers.write_into(&mut object);
    }
    match call.content_type {
        JSON_PATCH => {
            let steps: json_patch::Patch =
                serde_json::from_value(patch).map_err(Error::bad_request)?;
            for step in steps.0 {
                let path = step.path();
                let is_missing_field = object.pointer(path.as_str()).is_none()
                    && (path.parent().and_then(|it| object.pointer(it.as_str())))
                        .is_some_and(Value::is_object);
                // Unlike the standard, the server lets `replace` add a field, and takes one that is
                // missing for null.
                let step = match step {
                    PatchOperation::Replace(ReplaceOperation { path, value })
                        if is_missing_field =>
                    {
                        PatchOperation::Add(AddOperation { path, value })
                    }
                    PatchOperation::Test(test) if is_missing_field && test.value.is_null() => {
                        continue;
                    }
                    step => step,
                };
                json_patch::patch(&mut object, &[step]).map_err(Error::invalid)?;
            }
        }
        MERGE if !patch.is_object() => {
            return Err(Error::bad_request("a merge patch must be an object"));
        }
        MERGE => {
            drop_nulls_in_lists(&mut patch, false);
            json_patch::merge(&mut object, &patch);
        }
        _ => strategic::patch(resource.ty(), &mut object, &patch)?,
    }
    Ok(object)
}

/// Unlike the standard, the server's merge patch also drops the null fields of a list's items.
fn drop_nulls_in_lists(patch: &mut Value, is_in_list: bool) {
    match patch {
        Value::Array(items) => (items.iter_mut()).for_each(|it| drop_nulls_in_lists(it, true)),
        Value::Object(fields) => fields.retain(|_, it| {
            drop_nulls_in_lists(it, is_in_list);
            !(is_in_list && it.is_null())
        }),
        _ => {}
    }
}

fn writer<'a>(call: &'a Call<'_>, resource: &'a Resource) -> Writer<'a> {
    let (strategy, subresource) = (resource.strategy(), call.target.subresource.as_str());
    let ignored = match (subresource, strategy.status()) {
        ("status", Some(status)) => status.reset_fields(),
        _ => strategy.reset_fields(),
    };
    Writer {
        name: call.manager(),
        api_version: &resource.api_version,
        subresource,
        time: json::timestamp(call.origin.now),
        ty: resource.ty(),
        ignored: FieldSet::of(ignored.iter().map(FieldPath::to_string)),
    }
}
