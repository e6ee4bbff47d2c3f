//! The types and defaults of built-in objects, as tables.
//!
//! The server decodes JSON into Go structs and encodes them again, which drops some zero values
//! and adds others. Each [`Member`] records which, so that a decoded object is the stored one.

mod compare;
mod decode;
mod meta;

use serde_json::Value;

pub(crate) use decode::format_time;
pub(crate) use meta::ANY_OBJECT;

#[derive(Clone, Copy)]
pub(crate) enum Type {
    Text,
    Bool,
    Int64,
    Time,
    /// Any JSON, compared exactly.
    Opaque,
    List(&'static Type),
    Map(&'static Type),
    Struct(&'static Shape),
}

/// The known fields of a struct.
pub(crate) struct Shape {
    members: &'static [Member],
}

struct Member {
    name: &'static str,
    ty: Type,
    presence: Presence,
}

#[derive(Clone, Copy, PartialEq)]
enum Presence {
    OmitZero,
    Optional,
    Always,
}

impl Shape {
    const fn new(members: &'static [Member]) -> Self {
        Self { members }
    }

    fn member(&self, name: &str) -> Option<&Member> {
        self.members.iter().find(|member| member.name == name)
    }
}

/// A field whose zero value means the same as leaving it out, and is left out.
const fn omit_zero(name: &'static str, ty: Type) -> Member {
    Member {
        name,
        ty,
        presence: Presence::OmitZero,
    }
}

/// A field for which absent and zero differ: a pointer in Go.
const fn optional(name: &'static str, ty: Type) -> Member {
    Member {
        presence: Presence::Optional,
        ..omit_zero(name, ty)
    }
}

/// A field that is stored as its zero value when it is left out.
const fn always(name: &'static str, ty: Type) -> Member {
    Member {
        presence: Presence::Always,
        ..omit_zero(name, ty)
    }
}

impl Type {
    fn zero(self) -> Value {
        match self {
            Self::Text => "".into(),
            Self::Bool => false.into(),
            Self::Int64 => 0.into(),
            Self::Time | Self::Opaque => Value::Null,
            Self::List(_) => Value::Array(Vec::new()),
            Self::Map(_) | Self::Struct(_) => Value::Object(serde_json::Map::new()),
        }
    }
}
