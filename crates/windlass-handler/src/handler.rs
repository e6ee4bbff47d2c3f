use std::{collections::HashSet, fmt, sync::Arc};

use windlass_object::{Event, GroupKind, Key, Meta, Origin, Scope};
use windlass_ownership::{Error, annotated_owner, referenced_controller, referenced_owners};
use windlass_workqueue::Priority;

use crate::Predicate;

/// Gives the keys that an event concerns. Cheap to clone.
pub struct Handler<T>(Arc<Collect<T>>);

type Collect<T> = dyn Fn(&Event<T>, &mut Vec<Key>) + Send + Sync;

impl<T> Handler<T> {
    /// The keys of an event, each once, those of the old state first.
    pub fn keys(&self, event: &Event<T>) -> Vec<Key> {
        let mut keys = Vec::new();
        (self.0)(event, &mut keys);
        // Nearly every event gives one key twice, and needs no set.
        keys.dedup();
        if keys.len() > 2 {
            let mut seen = HashSet::with_capacity(keys.len());
            keys.retain(|key| seen.insert(key.clone()));
        }
        keys
    }
}

impl<T: 'static> Handler<T> {
    /// The keys that a function gives for each state of the object. It runs on the path of every
    /// event, so it must not block.
    pub fn map<I>(keys_of: impl Fn(&T) -> I + Send + Sync + 'static) -> Self
    where
        I: IntoIterator<Item = Key>,
    {
        Self::from_each_state(move |object, keys| keys.extend(keys_of(object)))
    }

    /// The keys of both handlers.
    #[must_use]
    pub fn and(self, other: Self) -> Self {
        Self(Arc::new(move |event, keys| {
            (self.0)(event, keys);
            (other.0)(event, keys);
        }))
    }

    /// This handler, for only the events that a predicate allows.
    #[must_use]
    pub fn filter(self, predicate: Predicate<T>) -> Self {
        Self(Arc::new(move |event, keys| {
            if predicate.allows(event) {
                (self.0)(event, keys);
            }
        }))
    }

    fn from_each_state(collect: impl Fn(&T, &mut Vec<Key>) + Send + Sync + 'static) -> Self {
        Self(Arc::new(move |event, keys| {
            event.objects().for_each(|object| collect(object, keys))
        }))
    }
}

impl<T: AsRef<Meta> + 'static> Handler<T> {
    /// The object's own key.
    pub fn object() -> Self {
        Self::map(|object| [object.as_ref().key().clone()])
    }

    /// Every owner of this kind that the object refers to, at any version. `scope` is that of the
    /// owner's kind.
    pub fn owners(kind: GroupKind, scope: Scope) -> Self {
        Self::from_each_state(move |object, keys| {
            keys.extend(referenced_owners(object.as_ref(), &kind, scope).filter_map(report));
        })
    }

    /// The object's controller, if it is of this kind. `scope` is that of the owner's kind.
    pub fn controller(kind: GroupKind, scope: Scope) -> Self {
        Self::map(move |object| {
            report(referenced_controller(object.as_ref(), &kind, scope)).flatten()
        })
    }

    /// The owner of this kind that the object's annotations name.
    pub fn annotated_owner(kind: GroupKind) -> Self {
        Self::map(move |object| report(annotated_owner(object.as_ref(), &kind)).flatten())
    }

    /// Both the [controller](Self::controller) and the [annotated owner](Self::annotated_owner).
    ///
    /// This is the handler for a watch on dependents, since objects of one kind may be linked to
    /// their owners in either way.
    pub fn owned_by(kind: GroupKind, scope: Scope) -> Self {
        Self::controller(kind.clone(), scope).and(Self::annotated_owner(kind))
    }
}

/// The priority of an event's keys, whichever handler gave them: low if nothing is known to have
/// changed, so that a restart or a resync does not hold up new work.
pub fn priority(origin: Origin) -> Priority {
    match origin {
        Origin::Initial | Origin::Resync => Priority::Low,
        _ => Priority::Normal,
    }
}

fn report<V>(read: Result<V, Error>) -> Option<V> {
    read.inspect_err(|error| tracing::warn!(%error, "skipping a malformed link to an owner"))
        .ok()
}

impl<T> Clone for Handler<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> fmt::Debug for Handler<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Handler").finish_non_exhaustive()
    }
}
