//! What goals and invariants look at.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;

use crate::json;
use crate::store::{Commit, Store};

/// Every object at one moment, Events and Leases aside.
#[derive(Clone, Debug, Default)]
pub struct State(BTreeMap<(Arc<str>, String), Arc<Value>>);

/// One change to one object.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Change<'a> {
    /// The object before, or null if it is new.
    pub old: &'a Value,
    /// The object after, or null if it is gone.
    pub new: &'a Value,
}

impl State {
    /// The object, or null. It is named as for a [`Cluster`](crate::Cluster).
    pub fn get(&self, kind: &str, name: &str) -> &Value {
        let (namespace, name) = name.split_once('/').unwrap_or(("default", name));
        let is_it =
            |it: &&Value| json::name(it) == name && ["", namespace].contains(&json::namespace(it));
        self.all(kind).find(is_it).unwrap_or(&Value::Null)
    }

    /// The objects of this kind.
    pub fn all<'a>(&'a self, kind: &str) -> impl Iterator<Item = &'a Value> {
        self.objects().filter(move |object| object["kind"] == kind)
    }

    /// Every object.
    pub fn objects(&self) -> impl Iterator<Item = &Value> {
        self.0.values().map(|object| &**object)
    }

    pub(super) fn of(store: &Store) -> Self {
        let objects = store.all().filter(|(collection, _)| counts(collection));
        Self(
            objects
                .map(|(it, object)| (key(it, object), object.clone()))
                .collect(),
        )
    }

    /// Says whether the commit is about an object that counts.
    pub(super) fn advance(&mut self, commit: &Commit) -> bool {
        let key = (commit.collection.clone(), commit.key.clone());
        match &commit.new {
            _ if !counts(&commit.collection) => return false,
            Some(new) => self.0.insert(key, new.clone()),
            None => self.0.remove(&key),
        };
        true
    }
}

impl Change<'_> {
    /// Whether it deletes the object, or marks it for deletion.
    pub fn is_deletion(&self) -> bool {
        let is_live = |it: &Value| !it.is_null() && !json::is_terminating(it);
        is_live(self.old) && !is_live(self.new)
    }
}

fn key(collection: &Arc<str>, object: &Value) -> (Arc<str>, String) {
    let key = crate::store::key(json::namespace(object), json::name(object));
    (collection.clone(), key)
}

fn counts(collection: &str) -> bool {
    !collection.starts_with("events") && collection != "leases.coordination.k8s.io"
}
