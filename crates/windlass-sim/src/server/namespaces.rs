//! The deletion of namespaces.

use std::sync::Arc;
use std::time::SystemTime;

use http::Method;
use serde_json::{Value, json};

use super::call::Call;
use super::{JSON, Server};
use crate::error::{Error, Result};
use crate::json::{self, items};
use crate::kinds::NAMESPACES;

const FINALIZER: &str = "kubernetes";

pub(super) fn require_deletable(call: &Call<'_>) -> Result<()> {
    let is_needed = matches!(
        &*call.target.name,
        "default" | "kube-public" | "kube-system"
    );
    match is_needed && &*call.resource.collection == NAMESPACES {
        true => Err(Error::forbidden("this namespace may not be deleted")),
        false => Ok(()),
    }
}

/// Marks a namespace that a delete has reached, and says whether it may go.
pub(super) fn terminate(namespace: &mut Value, stored: &Value, now: &str) -> bool {
    json::fill(namespace, "metadata.deletionTimestamp", now);
    json::copy(namespace, stored, "metadata.deletionGracePeriodSeconds");
    json::set(namespace, "status.phase", "Terminating");
    json::is_terminating(stored) && items(&stored["spec"]["finalizers"]).is_empty()
}

impl Server {
    pub(super) fn empty_namespaces(&mut self, now: SystemTime) {
        let is_due = |it: &&Arc<Value>| {
            json::is_terminating(it) && items(&it["spec"]["finalizers"]).contains(&FINALIZER.into())
        };
        let due: Vec<_> = self
            .store
            .list(NAMESPACES)
            .filter(is_due)
            .cloned()
            .collect();
        for namespace in due {
            let name = json::name(&namespace);
            let background = json!({"propagationPolicy": "Background"});
            if self.delete_all(now, &background, |_, it| json::namespace(it) == name) {
                let mut finalizers = items(&namespace["spec"]["finalizers"]).to_vec();
                finalizers.retain(|it| it != FINALIZER);
                let mut emptied = Value::clone(&namespace);
                json::set(&mut emptied, "spec.finalizers", finalizers);
                let path = format!("/api/v1/namespaces/{name}/finalize");
                self.act(now, Method::PUT, &path, JSON, &emptied);
            }
        }
    }

    /// Deletes the objects that `selects` picks by collection and content, and says whether all
    /// are gone.
    pub(super) fn delete_all(
        &mut self,
        now: SystemTime,
        options: &Value,
        selects: impl Fn(&str, &Value) -> bool,
    ) -> bool {
        let selected = self.store.all().filter(|(it, object)| selects(it, object));
        let paths: Vec<_> = selected
            .filter_map(|(collection, object)| self.path_of(collection, object))
            .collect();
        for path in paths {
            self.act(now, Method::DELETE, &path, JSON, options);
        }
        !self.store.all().any(|(it, object)| selects(it, object))
    }

    pub(super) fn path_of(&self, collection: &str, object: &Value) -> Option<String> {
        let resource = self.catalog.of_stored(collection, object)?;
        Some(resource.path(json::namespace(object), json::name(object)))
    }
}
