//! What goals and invariants look at.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::rest::text;

/// The objects of a run at one moment, Events and Leases aside.
///
/// They are those of every resource that the run has written to: all in its namespace, and
/// elsewhere those that it wrote or that mention its namespace.
#[derive(Clone, Debug)]
pub struct State {
    namespace: String,
    by_uid: BTreeMap<String, Value>,
}

impl State {
    pub(super) fn new(namespace: &str) -> Self {
        Self {
            namespace: namespace.to_owned(),
            by_uid: BTreeMap::new(),
        }
    }

    /// The run's namespace, for the names that include it.
    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    /// The object of this kind and name, or null.
    pub fn get(&self, kind: &str, name: &str) -> &Value {
        let named = |object: &&Value| object["metadata"]["name"] == name;
        self.all(kind).find(named).unwrap_or(&Value::Null)
    }

    /// The objects of this kind.
    pub fn all<'a>(&'a self, kind: &str) -> impl Iterator<Item = &'a Value> {
        self.objects().filter(move |object| object["kind"] == kind)
    }

    /// Every object.
    pub fn objects(&self) -> impl Iterator<Item = &Value> {
        self.by_uid.values()
    }

    /// Returns the object's earlier form.
    pub(super) fn insert(&mut self, object: Value) -> Option<Value> {
        self.by_uid.insert(uid(&object).to_owned(), object)
    }

    pub(super) fn remove(&mut self, object: &Value) -> Option<Value> {
        self.by_uid.remove(uid(object))
    }
}

/// One change to one object.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Change<'a> {
    /// The object before, or null if it is new.
    pub old: &'a Value,
    /// The object after, or null if it is gone.
    pub new: &'a Value,
}

impl Change<'_> {
    /// Whether it deletes an object of this kind, or marks one for deletion.
    pub fn deletes(&self, kind: &str) -> bool {
        let is_live = |it: &Value| !it.is_null() && it["metadata"]["deletionTimestamp"].is_null();
        self.old["kind"] == kind && is_live(self.old) && !is_live(self.new)
    }
}

pub(super) fn uid(object: &Value) -> &str {
    text(&object["metadata"]["uid"])
}

/// Such as `Pod a/b`.
pub(super) fn describe(object: &Value) -> String {
    let (kind, name) = (text(&object["kind"]), text(&object["metadata"]["name"]));
    match object["metadata"]["namespace"].as_str() {
        Some(namespace) => format!("{kind} {namespace}/{name}"),
        None => format!("{kind} {name}"),
    }
}
