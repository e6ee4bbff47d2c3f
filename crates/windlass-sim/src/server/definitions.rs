//! The life of a CustomResourceDefinition, from being established to being emptied.

use std::sync::Arc;
use std::time::SystemTime;

use serde_json::{Value, json};

use super::Server;
use super::draft::Draft;
use crate::error::{Error, Result};
use crate::fields::{FieldSet, Writer};
use crate::json::{self, items, text};
use crate::kinds::{DEFINITIONS, Resource};
use crate::store::Author;

const FINALIZER: &str = "customresourcecleanup.apiextensions.k8s.io";

/// A definition as its first delete leaves it.
pub(super) fn terminate(stored: &Value, now: &str) -> Value {
    let mut definition = stored.clone();
    let mut finalizers = items(&stored["metadata"]["finalizers"]).to_vec();
    finalizers.extend((!json::has_finalizer(stored, FINALIZER)).then(|| FINALIZER.into()));
    json::set(&mut definition, "metadata.finalizers", finalizers);
    json::set(&mut definition, "metadata.deletionTimestamp", now);
    let message =
        "CustomResourceDefinition marked for deletion; CustomResource deletion will begin soon";
    let terminating = ["Terminating", "InstanceDeletionPending", message];
    add_condition(&mut definition, terminating, now);
    definition
}

fn add_condition(definition: &mut Value, [kind, reason, message]: [&str; 3], now: &str) {
    let mut conditions = items(&definition["status"]["conditions"]).to_vec();
    if conditions.iter().all(|it| it["type"] != kind) {
        conditions.push(json!({
            "type": kind, "status": "True", "reason": reason, "message": message,
            "lastTransitionTime": now,
        }));
    }
    json::set(definition, "status.conditions", conditions);
}

impl Server {
    pub(super) fn require_free_names(&self, definition: &Value) -> Result<()> {
        let (spec, name) = (&definition["spec"], json::name(definition));
        let is_rival = |it: &&Arc<Resource>| {
            let is_the_same = *it.collection == *name;
            it.gvk.group() == text(&spec["group"])
                && (is_the_same || it.gvk.kind() == text(&spec["names"]["kind"]))
                && !(is_the_same && it.is_custom())
        };
        self.catalog.all().find(is_rival).map_or(Ok(()), |rival| {
            let what = format!("the clash of {name} with {}", rival.collection);
            Err(Error::not_modelled(what))
        })
    }

    /// Serves a definition that has just been stored. The real server takes a moment longer.
    pub(super) fn establish(&mut self, resource: &Resource, stored: &Value, now: SystemTime) {
        let before = self.store.since(self.store.revision() - 1).next();
        let before = before.and_then(|commit| commit.old.as_ref());
        if before.is_none_or(|old| old["spec"] != stored["spec"]) {
            self.catalog.define(stored);
        }
        let (old, time) = (Draft::of(stored), json::timestamp(now));
        let mut draft = old.clone();
        let names = stored["spec"]["names"].clone();
        json::set(&mut draft.object, "status.acceptedNames", names);
        let accepted = "the initial names have been accepted";
        for condition in [
            ["NamesAccepted", "NoConflicts", "no conflicts found"],
            ["Established", "InitialNamesAccepted", accepted],
        ] {
            add_condition(&mut draft.object, condition, &time);
        }
        if draft.object != old.object {
            let writer = Writer {
                name: "kube-apiserver",
                api_version: &resource.api_version,
                subresource: "status",
                time,
                ty: resource.ty(),
                ignored: FieldSet::default(),
            };
            draft.managers.update(&writer, &old.object, &draft.object);
            let (collection, established) = (&resource.collection, draft.into_object());
            (self.store).put(collection, established, Author::ControlPlane, now);
        }
    }

    pub(super) fn empty_definitions(&mut self, now: SystemTime) {
        let is_due =
            |it: &&Arc<Value>| json::is_terminating(it) && json::has_finalizer(it, FINALIZER);
        let due: Vec<_> = (self.store.list(DEFINITIONS).filter(is_due).cloned()).collect();
        for definition in due {
            let name = json::name(&definition);
            if self.delete_all(now, &json!({}), |collection, _| collection == name) {
                self.drop_finalizer(now, DEFINITIONS, &definition, FINALIZER);
            }
        }
    }
}
