//! The types and defaults of built-in objects, as tables.
//!
//! The server decodes JSON into Go structs and encodes them again, which drops some zero values
//! and adds others. Each [`Member`] records which, so that a decoded object is the stored one.

mod compare;
mod decode;
mod meta;

#[cfg(feature = "built-in")]
pub(crate) mod apps;
#[cfg(feature = "built-in")]
pub(crate) mod batch;
#[cfg(feature = "built-in")]
pub(crate) mod claim;
#[cfg(feature = "built-in")]
pub(crate) mod config;
#[cfg(feature = "built-in")]
pub(crate) mod container;
#[cfg(feature = "built-in")]
mod image;
#[cfg(feature = "built-in")]
pub(crate) mod pod;
#[cfg(feature = "built-in")]
pub(crate) mod pod_status;
#[cfg(feature = "built-in")]
pub(crate) mod service;
#[cfg(feature = "built-in")]
mod storage_drivers;
#[cfg(feature = "built-in")]
pub(crate) mod volume;

use serde_json::Value;

#[cfg(feature = "built-in")]
pub(crate) use decode::BASE64;
pub(crate) use decode::{format_time, parse_time};
pub(crate) use meta::ANY_OBJECT;

use crate::{FieldPath, json};

#[derive(Clone, Copy)]
pub(crate) enum Type {
    Text,
    /// Base64.
    Bytes,
    Bool,
    Int32,
    Int64,
    IntOrText,
    Time,
    Quantity,
    /// A quantity in a list of resources, which is rounded up to a thousandth.
    Amount,
    /// Any JSON, compared exactly.
    Opaque,
    List(&'static Type),
    Map(&'static Type),
    Struct(&'static Shape),
}

/// The known fields of a struct.
pub(crate) struct Shape {
    members: &'static [Member],
    base: Option<&'static Shape>,
    /// Defaults that depend on other fields.
    finish: Option<fn(&mut Value)>,
}

struct Member {
    name: &'static str,
    ty: Type,
    presence: Presence,
    default: Option<Literal>,
}

#[derive(Clone, Copy, PartialEq)]
enum Presence {
    OmitZero,
    Optional,
    Always,
}

#[derive(Clone, Copy)]
enum Literal {
    Text(&'static str),
    Int(i64),
    Bool(bool),
}

impl Shape {
    const fn new(members: &'static [Member]) -> Self {
        Self {
            members,
            base: None,
            finish: None,
        }
    }

    /// Adds the members and defaults of `base`, which has no base of its own.
    const fn extending(self, base: &'static Self) -> Self {
        Self {
            base: Some(base),
            ..self
        }
    }

    const fn finished_by(self, finish: fn(&mut Value)) -> Self {
        Self {
            finish: Some(finish),
            ..self
        }
    }

    fn layers(&self) -> impl Iterator<Item = &Self> {
        self.base.into_iter().chain([self])
    }

    fn members(&self) -> impl Iterator<Item = &Member> {
        self.layers().flat_map(|layer| layer.members)
    }

    fn member(&self, name: &str) -> Option<&Member> {
        self.members().find(|member| member.name == name)
    }

    /// Whether the struct `parent` has a field `name` in 1.34.
    pub(crate) fn knows(&self, parent: &str, name: &str) -> bool {
        let parent = self.member(parent).map(|member| member.ty);
        matches!(parent, Some(Type::Struct(shape)) if shape.member(name).is_some())
    }

    /// Whether `value` holds a struct that 1.34 does not know. Where one of several structs must
    /// be chosen, such as a probe's handler, it may be a newer choice.
    pub(crate) fn has_newer_choice(&self, value: &Value) -> bool {
        json::entries(value).any(|(name, inner)| inner.is_object() && self.member(name).is_none())
    }

    /// The fields of a decoded value that 1.34 does not have.
    pub(crate) fn unknown_fields(&'static self, value: &Value) -> Vec<FieldPath> {
        let mut found = Vec::new();
        Type::Struct(self).find_unknown(value, &FieldPath::root(), &mut found);
        found
    }
}

/// A field whose zero value means the same as leaving it out, and is left out.
const fn omit_zero(name: &'static str, ty: Type) -> Member {
    Member {
        name,
        ty,
        presence: Presence::OmitZero,
        default: None,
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

impl Member {
    /// The value of the field when it would be left out.
    const fn or_text(self, text: &'static str) -> Self {
        Self {
            default: Some(Literal::Text(text)),
            ..self
        }
    }

    const fn or_bool(self, flag: bool) -> Self {
        Self {
            default: Some(Literal::Bool(flag)),
            ..self
        }
    }

    const fn or_int(self, number: i64) -> Self {
        Self {
            default: Some(Literal::Int(number)),
            ..self
        }
    }
}

impl From<Literal> for Value {
    fn from(literal: Literal) -> Self {
        match literal {
            Literal::Text(text) => text.into(),
            Literal::Int(number) => number.into(),
            Literal::Bool(flag) => flag.into(),
        }
    }
}

impl Type {
    fn zero(self) -> Value {
        match self {
            Self::Text | Self::Bytes => "".into(),
            Self::Bool => false.into(),
            Self::Int32 | Self::Int64 | Self::IntOrText => 0.into(),
            Self::Quantity | Self::Amount => "0".into(),
            Self::Time | Self::Opaque => Value::Null,
            Self::List(_) => Value::Array(Vec::new()),
            Self::Map(_) | Self::Struct(_) => Value::Object(serde_json::Map::new()),
        }
    }

    fn find_unknown(self, value: &Value, path: &FieldPath, found: &mut Vec<FieldPath>) {
        match self {
            Self::List(item_type @ Self::Struct(_)) => {
                for (index, item) in json::items(value).iter().enumerate() {
                    item_type.find_unknown(item, &path.index(index), found);
                }
            }
            Self::Struct(shape) => {
                for (name, inner) in json::entries(value) {
                    match shape.member(name) {
                        Some(member) => {
                            member
                                .ty
                                .find_unknown(inner, &path.child(member.name), found)
                        }
                        None => found.push(path.child(name.to_owned())),
                    }
                }
            }
            _ => {}
        }
    }
}
