//! Putting a cluster back from a copy.

use std::time::SystemTime;

use http::Method;

use super::{JSON, Origin, Server};
use crate::error::Result;
use crate::json;
use crate::kinds::{DEFINITIONS, NAMESPACES};
use crate::store::{Author, Store};

/// What a backup tool leaves out, since the new cluster has its own.
const NOT_RESTORED: [&str; 8] = [
    "metadata.creationTimestamp",
    "metadata.generation",
    "metadata.ownerReferences",
    "metadata.resourceVersion",
    "metadata.uid",
    "spec.clusterIP",
    "spec.clusterIPs",
    "status",
];

impl Server {
    /// Starts again from `snapshot`, at `revision` if that is later than the snapshot's own.
    pub(crate) fn restore_etcd(&mut self, snapshot: Store, revision: u64) {
        self.store = snapshot;
        self.quirks.clear();
        self.store.compact(revision);
        self.catalog.undefine_all();
        for definition in self.store.list(DEFINITIONS) {
            self.catalog.define(definition);
        }
    }

    /// Creates every object again in an empty cluster, as a backup tool does. Events, Leases and
    /// what is terminating are left out.
    pub(crate) fn restore_from_backup(&mut self, now: SystemTime) -> Result<()> {
        let backup = self.store.clone();
        self.restore_etcd(Store::default(), backup.revision());
        let mut objects: Vec<_> = (backup.all())
            .filter(|(it, _)| !matches!(&***it, "events" | "leases.coordination.k8s.io"))
            .filter(|(_, object)| !json::is_terminating(object))
            .collect();
        let first = [DEFINITIONS, NAMESPACES, "priorityclasses.scheduling.k8s.io"];
        objects.sort_by_key(|(collection, _)| !first.contains(&&***collection));
        for (collection, stored) in objects {
            let Some(resource) = self.catalog.of_stored(collection, stored) else {
                continue;
            };
            let mut object = serde_json::Value::clone(&resource.show(stored));
            let is_headless = object["spec"]["clusterIP"] == "None";
            let dropped = NOT_RESTORED.iter();
            for path in dropped.filter(|it| !(is_headless && it.starts_with("spec"))) {
                json::remove(&mut object, path);
            }
            if &**collection == "jobs.batch" && object["spec"]["manualSelector"] != true {
                json::remove(&mut object, "spec.selector");
                for labels in ["/metadata/labels", "/spec/template/metadata/labels"] {
                    if let Some(labels) =
                        object.pointer_mut(labels).and_then(|it| it.as_object_mut())
                    {
                        labels.retain(|key, _| !key.ends_with("controller-uid"));
                    }
                }
            }
            let managers = json::remove(&mut object, "metadata.managedFields");
            let (namespace, name) = (json::namespace(stored), json::name(stored));
            let origin = Origin::of(Author::Test, now);
            self.send(
                origin,
                Method::POST,
                &resource.path(namespace, ""),
                JSON,
                &object,
            )?;
            let patch = serde_json::json!({"metadata": {"managedFields": managers}});
            self.send(
                origin,
                Method::PATCH,
                &resource.path(namespace, name),
                super::MERGE,
                &patch,
            )?;
        }
        Ok(())
    }
}
