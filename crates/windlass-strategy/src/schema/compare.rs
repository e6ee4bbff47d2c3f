//! Semantic comparison of decoded objects.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{Shape, Type};
use crate::{FieldPath, Quantity};

impl Shape {
    /// The innermost fields that differ. A list whose length changed counts as one.
    pub(crate) fn differences(
        &'static self,
        left: &Value,
        right: &Value,
        path: FieldPath,
    ) -> Vec<FieldPath> {
        let mut found = Vec::new();
        Type::Struct(self).compare(left, right, path, &mut found);
        found
    }
}

impl Type {
    fn compare(self, left: &Value, right: &Value, path: FieldPath, found: &mut Vec<FieldPath>) {
        match (self, left, right) {
            _ if left == right => {}
            (Self::Quantity | Self::Amount, ..) if same_quantity(left, right) => {}
            (_, Value::Array(left), Value::Array(right)) if left.len() == right.len() => {
                let item_type = if let Self::List(item_type) = self {
                    *item_type
                } else {
                    Self::Opaque
                };
                for (index, (left, right)) in left.iter().zip(right).enumerate() {
                    item_type.compare(left, right, path.index(index), found);
                }
            }
            // A map's first entry is named like any later one.
            (_, Value::Object(_), Value::Object(_))
            | (Self::Map(_), Value::Null, Value::Object(_))
            | (Self::Map(_), Value::Object(_), Value::Null) => {
                let sides = [left, right].into_iter().filter_map(Value::as_object);
                for name in sides.flat_map(|side| side.keys()).collect::<BTreeSet<_>>() {
                    if left.get(name) != right.get(name) {
                        let (ty, path) = self.inner(name, &path);
                        if left[name] == right[name] {
                            // A null on one side, and nothing on the other.
                            found.push(path);
                        } else {
                            ty.compare(&left[name], &right[name], path, found);
                        }
                    }
                }
            }
            _ => found.push(path),
        }
    }

    fn inner(self, name: &str, path: &FieldPath) -> (Self, FieldPath) {
        match self {
            Self::Map(entry_type) => (*entry_type, path.key(name)),
            Self::Struct(shape) if let Some(member) = shape.member(name) => {
                (member.ty, path.child(member.name))
            }
            _ if name.contains(['.', '[']) => (Self::Opaque, path.key(name)),
            _ => (Self::Opaque, path.child(name.to_owned())),
        }
    }
}

fn same_quantity(left: &Value, right: &Value) -> bool {
    Quantity::from_json(left).is_ok_and(|left| Quantity::from_json(right) == Ok(left))
}
