//! What etcd holds: the objects, and the changes that led to them.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::SystemTime;

use serde_json::Value;

use crate::json;

/// The number of changes that are kept. A watch or a page from before them gets a 410.
const HISTORY: usize = 20_000;

/// Objects by `namespace/name`, which is the order of a list.
pub(crate) type Collection = BTreeMap<String, Arc<Value>>;

#[derive(Clone, Default)]
pub(crate) struct Store {
    collections: BTreeMap<Arc<str>, Collection>,
    /// One for each revision after `compacted`.
    history: VecDeque<Commit>,
    compacted: u64,
}

#[derive(Clone)]
pub(crate) struct Commit {
    pub(crate) revision: u64,
    pub(crate) collection: Arc<str>,
    pub(crate) key: String,
    pub(crate) old: Option<Arc<Value>>,
    pub(crate) new: Option<Arc<Value>>,
    pub(crate) author: Author,
    pub(crate) time: SystemTime,
}

/// Who sent a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Author {
    /// The test, playing the user.
    Test,
    /// The controller under test.
    Client,
    /// The garbage collector, or another of the control plane's own controllers.
    ControlPlane,
}

pub(crate) fn key(namespace: &str, name: &str) -> String {
    format!("{namespace}/{name}")
}

impl Store {
    pub(crate) fn revision(&self) -> u64 {
        self.compacted + self.history.len() as u64
    }

    /// The oldest revision that can still be read.
    pub(crate) fn compacted(&self) -> u64 {
        self.compacted
    }

    /// Forgets the history, and goes on from `revision` if that is later.
    pub(crate) fn compact(&mut self, revision: u64) {
        self.compacted = self.revision().max(revision);
        self.history.clear();
    }

    pub(crate) fn get(&self, collection: &str, namespace: &str, name: &str) -> Option<&Arc<Value>> {
        self.collections.get(collection)?.get(&key(namespace, name))
    }

    pub(crate) fn list(&self, collection: &str) -> impl Iterator<Item = &Arc<Value>> + use<'_> {
        let objects = self.collections.get(collection).into_iter();
        objects.flat_map(BTreeMap::values)
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = (&Arc<str>, &Arc<Value>)> {
        (self.collections.iter()).flat_map(|(name, all)| all.values().map(move |it| (name, it)))
    }

    pub(crate) fn at(&self, collection: &str, revision: u64) -> Collection {
        let mut objects = (self.collections.get(collection).cloned()).unwrap_or_default();
        let later = self.since(revision).rev();
        for commit in later.filter(|commit| *commit.collection == *collection) {
            match &commit.old {
                Some(old) => objects.insert(commit.key.clone(), old.clone()),
                None => objects.remove(&commit.key),
            };
        }
        objects
    }

    pub(crate) fn since(&self, revision: u64) -> impl DoubleEndedIterator<Item = &Commit> {
        let skipped = usize::try_from(revision.saturating_sub(self.compacted));
        let skipped = skipped.unwrap_or(usize::MAX).min(self.history.len());
        self.history.range(skipped..)
    }

    pub(crate) fn revision_at(&self, time: SystemTime) -> u64 {
        self.compacted + self.history.partition_point(|it| it.time <= time) as u64
    }

    /// Stores `object` under the next revision.
    pub(crate) fn put(
        &mut self,
        collection: &Arc<str>,
        mut object: Value,
        author: Author,
        time: SystemTime,
    ) -> Arc<Value> {
        let version = (self.revision() + 1).to_string();
        json::set(&mut object, "metadata.resourceVersion", version);
        let object = Arc::new(object);
        self.commit(collection, &object, Some(object.clone()), author, time);
        object
    }

    pub(crate) fn remove(
        &mut self,
        collection: &Arc<str>,
        object: &Value,
        author: Author,
        time: SystemTime,
    ) {
        self.commit(collection, object, None, author, time);
    }

    fn commit(
        &mut self,
        collection: &Arc<str>,
        named: &Value,
        new: Option<Arc<Value>>,
        author: Author,
        time: SystemTime,
    ) {
        let key = key(json::namespace(named), json::name(named));
        let objects = self.collections.entry(collection.clone()).or_default();
        let old = match &new {
            Some(new) => objects.insert(key.clone(), new.clone()),
            None => objects.remove(&key),
        };
        self.history.push_back(Commit {
            revision: self.revision() + 1,
            collection: collection.clone(),
            key,
            old,
            new,
            author,
            time,
        });
        if self.history.len() > HISTORY {
            self.history.pop_front();
            self.compacted += 1;
        }
    }
}
