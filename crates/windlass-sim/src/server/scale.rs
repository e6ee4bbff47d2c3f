//! The `/scale` subresource.

use serde_json::{Value, json};
use windlass_object::Selector;

use super::call::{Call, Verb};
use super::draft::Draft;
use super::{Answer, Server};
use crate::error::{Error, Result};
use crate::fields::FieldSet;
use crate::json;
use crate::kinds::{Resource, SCALE};

/// What the server puts in the `Scale` of a custom object that has no count.
const UNSET: i64 = i32::MIN as i64;

impl Server {
    pub(super) fn scale(&mut self, call: &Call<'_>) -> Result<Answer> {
        let (resource, name) = (&call.resource, &call.target.name);
        let stored = self.stored(call).ok_or_else(|| resource.not_found(name))?;
        let path = resource.scale_paths().wanted;
        let is_unset = json::get(&stored, path).is_null();
        let lack = |what| format!("the spec replicas field \".{path}\" {what}");
        match call.verb {
            Verb::Get if is_unset => {
                return Err(Error::new(500, "InternalError", lack("does not exist")));
            }
            Verb::Get => return Ok(Answer::new(200, scale_of(resource, &stored))),
            _ => {}
        }

        let (field, in_scale) = (FieldSet::of([path]), FieldSet::of(["spec.replicas"]));
        let parent = Draft::of(&stored);
        let mut live = Draft::of(&scale_of(resource, &stored));
        if is_unset {
            json::set(&mut live.object, "spec.replicas", UNSET);
        }
        live.managers = (parent.managers).project(&field, &in_scale, &SCALE.api_version);
        let needs_conversion =
            live.managers.is_empty() || live.managers.has_applied(call.manager(), "scale");
        if call.is_apply() && resource.is_custom() && needs_conversion {
            // A fault of the real server's.
            return Err(Error::unclassified(
                "cannot convert a Scale to autoscaling/v1",
            ));
        }
        let scale = Draft::revise(call, &SCALE, &live)?;
        if json::name(&scale.object) != name {
            return Err(Error::bad_request("the name does not match the URL's"));
        }
        let replicas = scale.object["spec"]["replicas"].as_i64().unwrap_or(0);
        if replicas == UNSET {
            return Err(Error::bad_request(lack("cannot be empty")));
        }

        let mut draft = parent.clone();
        json::set(&mut draft.object, path, replicas);
        for precondition in ["metadata.resourceVersion", "metadata.uid"] {
            if !json::get(&scale.object, precondition).is_null() {
                json::copy(&mut draft.object, &scale.object, precondition);
            }
        }
        let owners = (scale.managers).project(&in_scale, &field, &SCALE.api_version);
        (draft.managers).reassign(&field, &owners, &resource.api_version);
        let written = self.update(call, draft, &parent)?;
        Ok(Answer::new(200, scale_of(resource, &written.body)))
    }
}

fn scale_of(resource: &Resource, object: &Value) -> Value {
    let paths = resource.scale_paths();
    let mut scale = SCALE.blank();
    for field in "name namespace uid resourceVersion creationTimestamp".split(' ') {
        json::copy(&mut scale, object, &format!("metadata.{field}"));
    }
    let count = |path| json::get(object, path).as_i64().unwrap_or(0);
    scale["status"] = json!({"replicas": count(paths.actual)});
    scale["spec"] = match count(paths.wanted) {
        0 => json!({}),
        replicas => json!({"replicas": replicas}),
    };
    let selector = match json::get(object, paths.selector) {
        structured @ Value::Object(_) => serde_json::from_value::<Selector>(structured.clone())
            .map(|selector| selector.to_string())
            .unwrap_or_default(),
        other => json::text(other).to_owned(),
    };
    if !selector.is_empty() {
        scale["status"]["selector"] = selector.into();
    }
    scale
}
