//! Creates, updates and patches.

use std::sync::Arc;

use serde_json::Value;
use windlass_strategy::{FieldError, Outcome, Rejection, Request};

use super::call::{Call, Verb};
use super::draft::Draft;
use super::{Answer, Origin, Server};
use crate::error::{Error, Result};
use crate::json::{self, items, text};
use crate::kinds::{DEFINITIONS, NAMESPACES, Resource, TRAFFIC_POLICY};

impl Server {
    pub(super) fn write(&mut self, call: &Call<'_>) -> Result<Answer> {
        let (resource, name) = (&call.resource, &call.target.name);
        let stored = self.stored(call);
        let is_whole = call.target.subresource.is_empty();
        let may_create =
            (call.is_apply() && is_whole) || resource.strategy().allow_create_on_update();
        if stored.is_none() && call.verb == Verb::Patch && !(call.is_apply() && may_create) {
            call.body()?;
            return Err(resource.not_found(name));
        }
        let live = (stored.as_deref()).map_or_else(|| Draft::of(&resource.blank()), Draft::of);
        let draft = Draft::revise(call, resource, &live)?;
        if call.verb == Verb::Create {
            return self.create(call, draft);
        }
        if json::name(&draft.object) != name {
            let message = format!("the name of the object does not match {name:?} in the URL");
            return Err(Error::bad_request(message));
        }
        match (stored, json::uid(&draft.object)) {
            (Some(_), _) => self.update(call, draft, &live),
            (None, _) if !may_create => Err(resource.not_found(name)),
            (None, "") => self.create(call, draft),
            (None, uid) => {
                let what = format!("has no object with the UID {uid}");
                Err(resource.error(409, "Conflict", name, &what))
            }
        }
    }

    fn create(&mut self, call: &Call<'_>, mut draft: Draft) -> Result<Answer> {
        let resource = &call.resource;
        self.admit(call, &mut draft.object, None)?;
        let request = self.request(call);
        if &*resource.collection == "persistentvolumeclaims" || lacks_labels_of_job(&draft.object) {
            draft.quirk = Some(Value::Null);
        }
        // Only a `POST` that reaches etcd is refused for having a version.
        let version = (call.verb != Verb::Create || call.is_dry_run())
            .then(|| json::remove(&mut draft.object, "metadata.resourceVersion"));
        let accepted = windlass_strategy::create(resource.strategy(), &request, draft.object)?;
        draft.warnings.extend_from_slice(accepted.warnings());
        draft.object = accepted.into_object();
        self.complete(call, &mut draft.object, None)?;
        let (namespace, name) = (&call.target.namespace, json::name(&draft.object));
        if (self.store.get(&resource.collection, namespace, name)).is_some() {
            return Err(resource.error(409, "AlreadyExists", name, "already exists"));
        }
        if let Some(version) = version.flatten() {
            json::set(&mut draft.object, "metadata.resourceVersion", version);
        }
        Ok(self.answer(call, 201, draft, Outcome::Created))
    }

    pub(super) fn update(
        &mut self,
        call: &Call<'_>,
        mut draft: Draft,
        live: &Draft,
    ) -> Result<Answer> {
        let (resource, old) = (&call.resource, &live.object);
        let (strategy, request) = (resource.strategy(), self.request(call));
        check_identity(call, &mut draft.object, old)?;
        self.admit(call, &mut draft.object, Some(old))?;
        if call.target.subresource == "status" {
            draft.quirk = lacks_labels_of_job(&draft.object).then_some(Value::Null);
        }
        let policy = match call.target.subresource.is_empty() {
            true => json::get(&draft.object, TRAFFIC_POLICY).clone(),
            false => json::get(old, TRAFFIC_POLICY).clone(),
        };
        let sent_finalizers = draft.object["spec"]["finalizers"].clone();
        let accepted = match call.target.subresource.as_str() {
            "status" => windlass_strategy::update_status(strategy, &request, draft.object, old)?,
            _ => windlass_strategy::update(strategy, &request, draft.object, Some(old))?,
        };
        draft.warnings.extend_from_slice(accepted.warnings());
        let mut is_deleted = accepted.outcome() == Outcome::Deleted;
        draft.object = accepted.into_object();
        if resource.is_external_name(&draft.object) && !policy.is_null() {
            json::set(&mut draft.object, TRAFFIC_POLICY, policy);
        }
        if call.target.subresource == "finalize" {
            json::remove(&mut draft.object, "spec.finalizers");
            if !items(&sent_finalizers).is_empty() {
                json::set(&mut draft.object, "spec.finalizers", sent_finalizers);
            }
        }
        if &*resource.collection == NAMESPACES {
            is_deleted &= items(&draft.object["spec"]["finalizers"]).is_empty();
        }
        self.complete(call, &mut draft.object, Some(old))?;
        let is_stored_alike = draft.quirk.as_ref() == self.quirks.get(json::uid(old));
        let is_the_same = is_stored_alike
            && !live.has_twins
            && draft.object == *old
            && draft.managers.to_wire() == live.managers.to_wire();
        let outcome = match is_the_same {
            _ if is_deleted => Outcome::Deleted,
            true => Outcome::Unchanged,
            false => Outcome::Updated,
        };
        Ok(self.answer(call, 200, draft, outcome))
    }

    pub(super) fn request(&mut self, call: &Call<'_>) -> Request {
        let request = Request::new()
            .with_time(call.origin.now)
            .with_seed(self.random.u64(..));
        match call.resource.namespaced {
            true => request.with_namespace(&call.target.namespace),
            false => request,
        }
    }

    fn answer(&mut self, call: &Call<'_>, code: u16, mut draft: Draft, outcome: Outcome) -> Answer {
        let (resource, warnings) = (&call.resource, std::mem::take(&mut draft.warnings));
        let (quirk, object) = (draft.quirk.take(), draft.into_object());
        let body = match outcome {
            _ if call.is_dry_run() => Arc::new(object),
            Outcome::Unchanged => Arc::new(object),
            Outcome::Deleted => {
                self.remove(resource, &object, call.origin);
                Arc::new(object)
            }
            _ => {
                let stored = self.put(resource, object, call.origin);
                (self.quirks).extend(quirk.map(|it| (json::uid(&stored).to_owned(), it)));
                resource.show(&stored)
            }
        };
        Answer {
            code,
            body,
            warnings,
        }
    }

    pub(super) fn put(&mut self, resource: &Resource, object: Value, by: Origin) -> Arc<Value> {
        self.quirks.remove(json::uid(&object));
        let stored = (self.store).put(&resource.collection, object, by.author, by.now);
        if &*resource.collection == DEFINITIONS {
            self.establish(resource, &stored, by.now);
        }
        stored
    }

    pub(super) fn remove(&mut self, resource: &Resource, object: &Value, by: Origin) {
        self.quirks.remove(json::uid(object));
        (self.store).remove(&resource.collection, object, by.author, by.now);
        if &*resource.collection == DEFINITIONS {
            self.catalog.undefine(json::name(object));
        }
    }
}

/// Such a Job gets its template's labels when it is read, as a new claim gets its phase.
fn lacks_labels_of_job(object: &Value) -> bool {
    object["apiVersion"] == "batch/v1"
        && object["kind"] == "Job"
        && object["metadata"]["labels"].is_null()
        && object["spec"]["template"]["metadata"]["labels"].is_null()
}

/// A UID is a precondition in a `PUT`, but only a field that cannot change in a patch.
fn check_identity(call: &Call<'_>, object: &mut Value, old: &Value) -> Result<()> {
    let (resource, name) = (&call.resource, json::name(old));
    let version = text(&object["metadata"]["resourceVersion"]);
    if !matches!(version, "" | "0") && old["metadata"]["resourceVersion"] != version {
        let what = "cannot be written: the object has been modified; \
            please apply your changes to the latest version and try again";
        return Err(resource.error(409, "Conflict", name, what));
    }
    let keeps_metadata = resource.is_custom() && call.target.subresource == "status";
    let is_another = ![json::uid(old), ""].contains(&json::uid(object));
    if call.verb == Verb::Patch && keeps_metadata {
        json::copy(object, old, "metadata.uid");
    } else if call.verb == Verb::Patch && is_another {
        let errors = vec![FieldError::immutable("metadata.uid")];
        return Err(Rejection::invalid(&resource.gvk, name, errors).into());
    }
    Ok(())
}
