use serde::Serialize;
use windlass_plan::Wish;

/// An object for [`Children`](crate::Children), with rules of its own. Any API type or
/// `serde_json::Value` converts to one that has none.
#[derive(Debug)]
#[must_use]
pub struct Child(pub(crate) Result<Wish, String>);

impl Child {
    /// An API type or a `serde_json::Value`. Its namespace defaults to the owner's.
    pub fn new(object: impl Serialize) -> Self {
        let object = serde_json::to_value(object).map_err(|error| error.to_string());
        Self(object.map(|object| Wish {
            object,
            ..Wish::default()
        }))
    }

    /// Makes it once for `input`, as a step of a procedure. A Job or Pod must complete. It is not
    /// repaired, nor made again once it has done its part and is gone.
    ///
    /// Another input replaces it, though not while it runs. One that may not be deleted is applied
    /// in place.
    pub fn once_for(self, input: impl Into<String>) -> Self {
        Self(self.0.map(|wish| Wish {
            once_for: Some(input.into()),
            ..wish
        }))
    }

    /// Never deletes it: not when it leaves the set, and not with its owner.
    pub fn spare(self) -> Self {
        Self(self.0.map(|wish| Wish {
            is_spared: true,
            ..wish
        }))
    }
}

impl<T: Serialize> From<T> for Child {
    fn from(object: T) -> Self {
        Self::new(object)
    }
}
