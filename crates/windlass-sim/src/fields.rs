//! Who owns which field: server-side apply, and the bookkeeping of every other write.

mod managers;
mod merge;
mod set;
mod walk;

pub(crate) use managers::{Managers, Writer};
pub(crate) use set::FieldSet;
