//! Deletes.

use std::sync::Arc;

use serde_json::{Value, json};
use windlass_object::Propagation;
use windlass_strategy::{DeleteOptions, Outcome};

use super::call::Call;
use super::read::{Filter, list_of};
use super::{Answer, Server, definitions, namespaces};
use crate::error::{Error, Result};
use crate::json::{self, items, text};
use crate::kinds::{DEFINITIONS, NAMESPACES};

/// A delete of these answers with the object. For the others it answers with a `Status`.
const ANSWERED_WITH_OBJECT: [&str; 6] = [
    DEFINITIONS,
    NAMESPACES,
    "persistentvolumeclaims",
    "pods",
    "serviceaccounts",
    "services",
];

impl Server {
    pub(super) fn delete(&mut self, call: &Call<'_>) -> Result<Answer> {
        let (resource, name) = (&call.resource, &call.target.name);
        let (options, is_dry_run) = options(call)?;
        namespaces::require_deletable(call)?;
        let stored = self.stored(call).ok_or_else(|| resource.not_found(name))?;
        let (object, is_gone) = self.delete_one(call, &stored, &options, is_dry_run)?;
        if !is_gone || ANSWERED_WITH_OBJECT.contains(&&*resource.collection) {
            return Ok(Answer::new(200, object));
        }
        let mut details = json!({"name": name, "kind": resource.plural, "uid": json::uid(&object)});
        if !resource.gvk.group().is_empty() {
            details["group"] = resource.gvk.group().into();
        }
        let status = json!({
            "apiVersion": "v1", "kind": "Status", "metadata": {},
            "status": "Success", "details": details,
        });
        Ok(Answer::new(200, status))
    }

    pub(super) fn delete_collection(&mut self, call: &Call<'_>) -> Result<Answer> {
        let (resource, filter) = (&call.resource, Filter::of(call)?);
        let (options, is_dry_run) = options(call)?;
        let metadata = json!({"resourceVersion": self.store.revision().to_string()});
        let objects = (self.store.list(&resource.collection)).map(|it| resource.show(it));
        let selected: Vec<_> = objects.filter(|it| filter.selects(it)).collect();
        for object in &selected {
            self.delete_one(call, object, &options, is_dry_run)?;
        }
        let objects = selected.iter().map(|it| &**it);
        let list = list_of(resource, call.wants_metadata, metadata, objects);
        Ok(Answer::new(200, list))
    }

    /// Gives the object's last form, and says whether it is gone.
    fn delete_one(
        &mut self,
        call: &Call<'_>,
        stored: &Arc<Value>,
        options: &DeleteOptions,
        is_dry_run: bool,
    ) -> Result<(Arc<Value>, bool)> {
        let (resource, request) = (&call.resource, self.request(call));
        let accepted = windlass_strategy::delete(resource.strategy(), &request, stored, options)?;
        let mut is_gone = accepted.outcome() == Outcome::Deleted;
        let mut object = accepted.into_object();
        resource.encode(&mut object);
        let now = json::timestamp(call.origin.now);
        match &*resource.collection {
            NAMESPACES => is_gone &= namespaces::terminate(&mut object, stored, &now),
            DEFINITIONS if !json::is_terminating(stored) => {
                (object, is_gone) = (definitions::terminate(stored, &now), false);
            }
            // Even a Pod that has no grace period is marked before it goes.
            "pods" if is_gone && object["metadata"]["deletionGracePeriodSeconds"] != 0 => {
                if let Some(generation) = object["metadata"]["generation"].as_i64()
                    && !json::is_terminating(&object)
                {
                    json::set(&mut object, "metadata.generation", generation + 1);
                }
                json::set(&mut object, "metadata.deletionTimestamp", now);
                json::set(&mut object, "metadata.deletionGracePeriodSeconds", 0);
                if !is_dry_run {
                    self.put(resource, object.clone(), call.origin);
                }
            }
            _ => {}
        }
        if is_gone && !is_dry_run {
            self.remove(resource, &object, call.origin);
            let version = self.store.revision().to_string();
            json::set(&mut object, "metadata.resourceVersion", version);
        }
        match is_gone || is_dry_run || object == **stored {
            true => Ok((Arc::new(object), is_gone)),
            false => Ok((self.put(resource, object, call.origin), false)),
        }
    }
}

/// The options, and whether it is a dry run. The URL's count only if there is no body.
fn options(call: &Call<'_>) -> Result<(DeleteOptions, bool)> {
    let mut sent = call.body()?;
    if sent.is_null() {
        sent = json!({
            "propagationPolicy": call.parameter("propagationPolicy"),
            "gracePeriodSeconds": call.number("gracePeriodSeconds")?,
            "dryRun": Vec::from_iter(call.is_dry_run().then_some("All")),
        });
    }
    if !sent["orphanDependents"].is_null() || !call.parameter("orphanDependents").is_empty() {
        return Err(Error::not_modelled("orphanDependents"));
    }
    let mut options = DeleteOptions::new();
    options = match text(&sent["propagationPolicy"]) {
        "" => options,
        "Background" => options.propagation(Propagation::Background),
        "Foreground" => options.propagation(Propagation::Foreground),
        "Orphan" => options.propagation(Propagation::Orphan),
        other => return Err(Error::invalid(format!("no propagationPolicy is {other:?}"))),
    };
    if let Some(seconds) = sent["gracePeriodSeconds"].as_i64() {
        options = options.grace_period(seconds);
    }
    if let Some(uid) = sent["preconditions"]["uid"].as_str() {
        options = options.if_uid(uid);
    }
    if let Some(version) = sent["preconditions"]["resourceVersion"].as_str() {
        options = options.if_version(version);
    }
    Ok((options, !items(&sent["dryRun"]).is_empty()))
}
