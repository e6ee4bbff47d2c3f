//! The objects of one watch, their indexes, and the events that each change makes.

use std::{
    any::TypeId,
    collections::{BTreeMap, BTreeSet},
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use windlass_object::{Event, Key, Origin};

use crate::Object;

pub(crate) type Extract = Arc<dyn Fn(&Object) -> Vec<String> + Send + Sync>;
/// With the function's type, so that strangers who share a watch and pick one name do not clash.
pub(crate) type IndexId = (Arc<str>, TypeId);

#[derive(Default)]
pub(crate) struct Store {
    objects: BTreeMap<Key, Object>,
    indexes: BTreeMap<IndexId, Entries>,
    body_bytes: usize,
    changes: u64,
}

struct Entries {
    extract: Extract,
    keys: BTreeSet<(String, Key)>,
}

impl Store {
    pub(crate) fn get(&self, key: &Key) -> Option<&Object> {
        self.objects.get(key)
    }

    /// The object at `key` or else the one before it, which is likely a sibling.
    pub(crate) fn nearest(&self, key: &Key) -> Option<&Object> {
        let (_, object) = self.objects.range(..=key).next_back()?;
        Some(object)
    }

    pub(crate) fn all(&self) -> impl ExactSizeIterator<Item = &Object> {
        self.objects.values()
    }

    pub(crate) fn in_namespace(&self, namespace: &str) -> impl Iterator<Item = &Object> {
        let from = self.objects.range(Key::namespaced(namespace, "")..);
        from.take_while(move |(key, _)| key.namespace().unwrap_or_default() == namespace)
            .map(|(_, object)| object)
    }

    pub(crate) fn body_bytes(&self) -> usize {
        self.body_bytes
    }

    /// A number that rises with each change.
    pub(crate) fn changes(&self) -> u64 {
        self.changes
    }

    pub(crate) fn has_index(&self, id: &IndexId) -> bool {
        self.indexes.contains_key(id)
    }

    pub(crate) fn add_index(&mut self, id: &IndexId, extract: &Extract) {
        self.indexes.entry(id.clone()).or_insert_with(|| Entries {
            extract: Arc::clone(extract),
            keys: (self.objects.values())
                .flat_map(|object| entries_of(extract, object))
                .collect(),
        });
    }

    pub(crate) fn indexed(&self, id: &IndexId, value: &str) -> impl Iterator<Item = &Object> {
        let first = (value.to_owned(), Key::cluster(""));
        (self.indexes.get(id).map(|index| index.keys.range(first..)))
            .into_iter()
            .flatten()
            .take_while(move |(found, _)| found == value)
            .filter_map(|(_, key)| self.objects.get(key))
    }

    /// Puts `new` at `key`, or removes what is there.
    pub(crate) fn set(
        &mut self,
        key: &Key,
        new: Option<Object>,
        origin: Origin,
    ) -> impl Iterator<Item = Event<Object>> + use<> {
        let old = match &new {
            Some(new) => self.objects.insert(key.clone(), new.clone()),
            None => self.objects.remove(key),
        };
        self.changes += u64::from(old.is_some() || new.is_some());
        self.body_bytes += new.as_ref().map_or(0, Object::body_bytes);
        self.body_bytes -= old.as_ref().map_or(0, Object::body_bytes);
        for Entries { extract, keys } in self.indexes.values_mut() {
            for entry in old.iter().flat_map(|old| entries_of(extract, old)) {
                keys.remove(&entry);
            }
            keys.extend(new.iter().flat_map(|new| entries_of(extract, new)));
        }
        events_between(old, new, origin)
    }

    /// Makes the store equal to a list, and reports each difference.
    pub(crate) fn replace(&mut self, mut listed: Vec<Object>, mut emit: impl FnMut(Event<Object>)) {
        listed.sort_unstable_by(|a, b| a.key().cmp(b.key()));
        let is_listed = |key: &Key| listed.binary_search_by(|o| o.key().cmp(key)).is_ok();
        let unlisted = self.objects.keys().filter(|key| !is_listed(key));
        for key in unlisted.cloned().collect::<Vec<_>>() {
            self.set(&key, None, Origin::Relist).for_each(&mut emit);
        }
        for object in listed {
            let key = object.key().clone();
            if !self.get(&key).is_some_and(|held| held.is(&object)) {
                self.set(&key, Some(object), Origin::Relist)
                    .for_each(&mut emit);
            }
        }
    }
}

/// A function that panics on one object leaves just that object out.
fn entries_of(extract: &Extract, object: &Object) -> impl Iterator<Item = (String, Key)> {
    let values = catch_unwind(AssertUnwindSafe(|| extract(object))).unwrap_or_default();
    values
        .into_iter()
        .map(|value| (value, object.key().clone()))
}

/// The events that lead from one state of a key to another.
pub(crate) fn events_between(
    old: Option<Object>,
    new: Option<Object>,
    origin: Origin,
) -> impl Iterator<Item = Event<Object>> {
    let events = match (old, new) {
        (Some(old), Some(new)) if old.is_version_of(new.meta()) => [None, None],
        (Some(old), Some(new)) if old.meta().uid() == new.meta().uid() => {
            [Some(Event::update(old, new)), None]
        }
        (old, new) => [old.map(Event::delete), new.map(Event::create)],
    };
    (events.into_iter().flatten()).map(move |event| event.with_origin(origin))
}
