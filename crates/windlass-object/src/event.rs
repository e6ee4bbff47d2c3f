/// Something that happened to an object, and how it was learnt.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event<T> {
    change: Change<T>,
    origin: Origin,
}

/// What happened.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change<T> {
    /// The object appeared.
    Create(T),
    /// The object changed. Both states have the same UID.
    Update {
        /// The state before.
        old: T,
        /// The state after.
        new: T,
    },
    /// The object is gone, or no longer selected. This is its last known state.
    Delete(T),
    /// Something outside the cluster concerns the object.
    Generic(T),
}

/// How an event was learnt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Origin {
    /// The object was there when the subscriber began.
    Initial,
    /// It was seen as it happened.
    Watch,
    /// It was found by comparing states after a gap, and may stand for several changes.
    Relist,
    /// Nothing changed: a timer repeats the current state.
    Resync,
}

impl<T> Event<T> {
    /// A [`Change::Create`] from a watch.
    pub fn create(object: T) -> Self {
        Self::watched(Change::Create(object))
    }

    /// A [`Change::Update`] from a watch.
    pub fn update(old: T, new: T) -> Self {
        Self::watched(Change::Update { old, new })
    }

    /// A [`Change::Delete`] from a watch.
    pub fn delete(object: T) -> Self {
        Self::watched(Change::Delete(object))
    }

    /// A [`Change::Generic`].
    pub fn generic(object: T) -> Self {
        Self::watched(Change::Generic(object))
    }

    fn watched(change: Change<T>) -> Self {
        Self {
            change,
            origin: Origin::Watch,
        }
    }

    /// The same change with another origin.
    #[must_use]
    pub fn with_origin(self, origin: Origin) -> Self {
        Self { origin, ..self }
    }

    /// What happened.
    pub fn change(&self) -> &Change<T> {
        &self.change
    }

    /// How it was learnt.
    pub fn origin(&self) -> Origin {
        self.origin
    }

    /// The newest state that the event carries.
    pub fn object(&self) -> &T {
        match &self.change {
            Change::Create(object)
            | Change::Update { new: object, .. }
            | Change::Delete(object)
            | Change::Generic(object) => object,
        }
    }

    /// The state before an update.
    pub fn old(&self) -> Option<&T> {
        match &self.change {
            Change::Update { old, .. } => Some(old),
            _ => None,
        }
    }

    /// Every state that the event carries, the old one first.
    pub fn objects(&self) -> impl Iterator<Item = &T> {
        self.old().into_iter().chain([self.object()])
    }
}
