use http::Method;
use serde::Deserialize;
use serde_json::json;
use windlass_object::{ObjectId, Propagation};
use windlass_restmapper::Mapping;

use crate::{
    Object,
    request::{JSON, Request},
};

/// A deletion, to give to a [`Writer`](crate::Writer).
#[derive(Clone, Debug)]
#[must_use]
pub struct Delete {
    pub(crate) id: ObjectId,
    pub(crate) uid: Option<String>,
    version: Option<String>,
    propagation: Propagation,
}

/// What a deletion did.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Deleted {
    /// The object was removed.
    Gone,
    /// The object stays until its finalizers or its grace period end.
    Terminating(Object),
    /// There was no such object.
    Absent,
}

impl Delete {
    /// Deletes the object of this kind and key.
    pub fn new(id: ObjectId) -> Self {
        Self {
            id,
            uid: None,
            version: None,
            propagation: Propagation::default(),
        }
    }

    /// Fails with a conflict if another object has taken the name.
    pub fn if_uid(mut self, uid: impl Into<String>) -> Self {
        self.uid = Some(uid.into());
        self
    }

    /// Fails with a conflict unless the object is at this resource version.
    pub fn if_version(mut self, resource_version: impl Into<String>) -> Self {
        self.version = Some(resource_version.into());
        self
    }

    /// What happens to the objects that it owns. The default is `Background` for every kind, though
    /// the server's own would orphan a Job's Pods.
    pub fn propagation(mut self, propagation: Propagation) -> Self {
        self.propagation = propagation;
        self
    }

    pub(crate) fn request(&self, mapping: &Mapping) -> Request {
        let options = json!({
            "preconditions": {"uid": self.uid, "resourceVersion": self.version},
            "propagationPolicy": self.propagation,
        });
        let key = self.id.key();
        let path = mapping.path(key.namespace(), Some(key.name()));
        Request::new(Method::DELETE, path).body(JSON, options.to_string())
    }
}

/// Whether the server, in returning this terminating object, has also removed it.
pub(crate) fn was_removed(object: &Object) -> bool {
    #[derive(Deserialize)]
    struct Reply {
        metadata: Metadata,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Metadata {
        deletion_grace_period_seconds: Option<i64>,
    }
    let meta = object.meta();
    meta.is_deleting()
        && meta.finalizers().next().is_none()
        && (object.decode::<Reply>())
            .is_ok_and(|reply| reply.metadata.deletion_grace_period_seconds == Some(0))
}
