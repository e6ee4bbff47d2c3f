use std::{fmt, ops::Not, sync::Arc};

use windlass_object::{Change, Event, Meta, Origin, Selector};

/// Decides whether an event matters. Cheap to clone.
///
/// A predicate has no opinion on events that are not its business, and those pass, also under `!`:
///
/// - A delete is no predicate's business, until it is [asked](Self::judging_deletes).
/// - The `*_changed` predicates judge only updates, and leave resyncs alone.
///
/// So `!Predicate::labels_changed()` drops the updates that change a label, and nothing else.
pub struct Predicate<T>(Arc<Judge<T>>);

/// `None` is no opinion.
type Judge<T> = dyn Fn(&Event<T>, Deletes) -> Option<bool> + Send + Sync;

#[derive(Clone, Copy, PartialEq)]
enum Deletes {
    Pass,
    Judge,
}

impl<T> Predicate<T> {
    /// Whether the event passes.
    pub fn allows(&self, event: &Event<T>) -> bool {
        (self.0)(event, Deletes::Pass) != Some(false)
    }
}

impl<T: 'static> Predicate<T> {
    /// Allows the events for which `test` is true.
    pub fn new(test: impl Fn(&Event<T>) -> bool + Send + Sync + 'static) -> Self {
        Self(Arc::new(move |event, deletes| {
            (deletes == Deletes::Judge || !is_delete(event)).then(|| test(event))
        }))
    }

    /// Allows every event.
    pub fn always() -> Self {
        Self::new(|_| true)
    }

    /// Allows what both allow.
    #[must_use]
    pub fn and(self, other: Self) -> Self {
        self.unless_decided(false, other)
    }

    /// Allows what either allows.
    #[must_use]
    pub fn or(self, other: Self) -> Self {
        self.unless_decided(true, other)
    }

    /// Applies this predicate's selectors and functions to deletes too, with the last known state.
    #[must_use]
    pub fn judging_deletes(self) -> Self {
        Self(Arc::new(move |event, _| (self.0)(event, Deletes::Judge)))
    }

    /// Drops every delete.
    #[must_use]
    pub fn without_deletes(self) -> Self {
        self.and(Self::new(|event| !is_delete(event)).judging_deletes())
    }

    /// Three-valued logic, in which either side's `decisive` verdict is the result.
    fn unless_decided(self, decisive: bool, other: Self) -> Self {
        Self(Arc::new(move |event, deletes| {
            let first = (self.0)(event, deletes);
            if first == Some(decisive) {
                return first;
            }
            let second = (other.0)(event, deletes);
            if second == Some(decisive) {
                second
            } else {
                first.and(second)
            }
        }))
    }
}

impl<T: AsRef<Meta> + 'static> Predicate<T> {
    /// Allows an update that moves the generation or starts a deletion.
    ///
    /// For a kind with no generation, such as ConfigMap, any change outside `metadata` and `status`
    /// counts as a new generation.
    pub fn generation_changed() -> Self {
        Self::on_update(generation_changed)
    }

    /// Allows an update that changes a label.
    pub fn labels_changed() -> Self {
        Self::on_update(|old, new| old.labels() != new.labels())
    }

    /// Allows an update that changes an annotation.
    pub fn annotations_changed() -> Self {
        Self::on_update(|old, new| old.annotations() != new.annotations())
    }

    /// Allows an update that changes more than `status`, the resource version and `managedFields`.
    ///
    /// An object with neither a generation nor a [content digest](Meta::content_digest) cannot show
    /// what changed, so each of its new versions passes.
    pub fn changed_beyond_status() -> Self {
        Self::on_update(|old, new| {
            generation_changed(old, new)
                || content_changed(old, new) == Some(true)
                || old.labels() != new.labels()
                || old.annotations() != new.annotations()
                || !old.owners().eq(new.owners())
                || !old.finalizers().eq(new.finalizers())
        })
    }

    /// Allows events on objects that the selector matches. An update passes if either state does,
    /// so that an object is seen to leave.
    pub fn selector(selector: Selector) -> Self {
        Self::new(move |event| {
            event
                .objects()
                .any(|object| selector.matches(object.as_ref().labels()))
        })
    }

    fn on_update(changed: fn(&Meta, &Meta) -> bool) -> Self {
        Self(Arc::new(move |event, _| {
            let (old, new) = (event.old()?.as_ref(), event.object().as_ref());
            // A source other than a cache may present an object made anew as an update.
            let is_comparable = old.uid() == new.uid() && event.origin() != Origin::Resync;
            is_comparable.then(|| changed(old, new))
        }))
    }
}

fn generation_changed(old: &Meta, new: &Meta) -> bool {
    old.is_deleting() != new.is_deleting()
        || match (old.generation(), new.generation()) {
            (None, None) => content_changed(old, new)
                .unwrap_or(old.resource_version() != new.resource_version()),
            (old, new) => old != new,
        }
}

fn content_changed(old: &Meta, new: &Meta) -> Option<bool> {
    Some(old.content_digest()? != new.content_digest()?)
}

fn is_delete<T>(event: &Event<T>) -> bool {
    matches!(event.change(), Change::Delete(_))
}

impl<T: 'static> Not for Predicate<T> {
    type Output = Self;

    fn not(self) -> Self {
        Self(Arc::new(move |event, deletes| {
            (self.0)(event, deletes).map(Not::not)
        }))
    }
}

impl<T> Clone for Predicate<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> fmt::Debug for Predicate<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Predicate").finish_non_exhaustive()
    }
}
