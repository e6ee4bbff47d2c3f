//! How a reconcile reads other objects.

use std::{sync::Arc, time::Duration};

use kube::Resource;
use serde::de::DeserializeOwned;
use windlass_cache::{Object, Query};
use windlass_object::{Gvk, Key, ObjectId, Scope, Selector};

use crate::{Context, Wake};

/// Which object to [`get`](Context::get). Text is a name in the reconciled object's namespace, or of
/// a cluster-scoped object, so a user's text cannot reach into another namespace. A [`Key`] can.
#[derive(Clone, Copy, Debug)]
pub enum Name<'a> {
    /// Beside the reconciled object.
    Local(&'a str),
    /// Anywhere.
    Key(&'a Key),
}

impl<'a> From<&'a str> for Name<'a> {
    fn from(name: &'a str) -> Self {
        Self::Local(name)
    }
}

impl<'a> From<&'a String> for Name<'a> {
    fn from(name: &'a String) -> Self {
        Self::Local(name)
    }
}

impl<'a> From<&'a Key> for Name<'a> {
    fn from(key: &'a Key) -> Self {
        Self::Key(key)
    }
}

/// Why another object could not be read.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct ReadError(Problem);

#[derive(Debug, thiserror::Error)]
enum Problem {
    #[error("{0} does not exist")]
    Missing(ObjectId),
    #[error("{0} needs a namespace, and the reconciled object has none")]
    NoNamespace(ObjectId),
    #[error("no list of {0} within {1:?}")]
    TimedOut(Gvk, Duration, #[source] Option<windlass_cache::Error>),
    #[error("cannot read {0}")]
    Cache(Gvk, #[source] windlass_cache::Error),
}

impl ReadError {
    /// Whether the object does not exist.
    pub fn is_missing(&self) -> bool {
        matches!(self.0, Problem::Missing(_))
    }
}

impl Context {
    /// Reads one object. Only that object is watched, and a change to it wakes this key, as does
    /// its arrival if it is missing.
    pub async fn get<K>(&self, name: impl Into<Name<'_>>) -> Result<K, ReadError>
    where
        K: Resource<DynamicType = ()> + DeserializeOwned,
    {
        decode(&self.find(Query::of::<K>(), name.into()).await?)
    }

    /// As [`get`](Self::get), for an object that may be missing.
    pub async fn get_opt<K>(&self, name: impl Into<Name<'_>>) -> Result<Option<K>, ReadError>
    where
        K: Resource<DynamicType = ()> + DeserializeOwned,
    {
        match self.get(name).await {
            Err(error) if error.is_missing() => Ok(None),
            object => object.map(Some),
        }
    }

    /// Reads the objects that `labels` matches, in the reconciled object's namespace if it and they
    /// have one. A change to any of them, or to which they are, wakes this key.
    pub async fn list<K>(&self, labels: &Selector) -> Result<Vec<K>, ReadError>
    where
        K: Resource<DynamicType = ()> + DeserializeOwned,
    {
        let query = Query::of::<K>()
            .namespaces(self.key().namespace())
            .labels(labels.clone());
        self.read(&query).await?.iter().map(decode).collect()
    }

    /// Reads all that `query` selects, ordered by key, once its watch has synced. The watch is shared,
    /// wakes this key, and stops when no reconcile has ended on a read of it.
    pub async fn read(&self, query: &Query) -> Result<Vec<Object>, ReadError> {
        let (shared, kind) = (&self.handle.0, || query.gvk().clone());
        let weak = Arc::downgrade(shared);
        let view = shared
            .readers
            .join(self.cache(), query, self.key(), move |key, event| {
                let wake = Wake::Related(Arc::new(event.object().id()));
                weak.upgrade()
                    .inspect(|shared| shared.wake_by(key, event, wake));
            });
        let limit = shared.settings.sync_timeout;
        match tokio::time::timeout(limit, view.synced()).await {
            Ok(Ok(())) => Ok(view.list(None, &Selector::everything())),
            Ok(Err(error)) => Err(ReadError(Problem::Cache(kind(), error))),
            Err(_) => Err(ReadError(Problem::TimedOut(kind(), limit, view.failure()))),
        }
    }

    async fn find(&self, query: Query, name: Name<'_>) -> Result<Object, ReadError> {
        let scope = self
            .cache()
            .mapper()
            .mapping(query.gvk())
            .await
            .map(|it| it.scope());
        let key = match (name, &scope) {
            (Name::Key(key), _) => key.clone(),
            (Name::Local(name), Ok(Scope::Cluster)) => Key::cluster(name),
            (Name::Local(name), _) => Key::new(self.key().namespace(), name),
        };
        let id = ObjectId::new(query.gvk().clone(), key.clone());
        if matches!(scope, Ok(Scope::Namespaced)) && key.namespace().is_none() {
            return Err(ReadError(Problem::NoNamespace(id)));
        }
        let found = self
            .read(&query.namespaces(key.namespace()).named(key.name()))
            .await?;
        let is_it = |it: &Object| it.key().namespace().is_none() || *it.key() == key;
        found
            .into_iter()
            .find(is_it)
            .ok_or(ReadError(Problem::Missing(id)))
    }
}

fn decode<K: DeserializeOwned>(object: &Object) -> Result<K, ReadError> {
    object
        .decode()
        .map_err(|error| ReadError(Problem::Cache(object.gvk().clone(), error)))
}
