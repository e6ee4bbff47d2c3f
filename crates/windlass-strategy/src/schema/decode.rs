//! Turns JSON as sent into JSON as stored: types checked, zeros dropped, defaults filled in.

use base64::Engine;
use base64::engine::{GeneralPurpose, GeneralPurposeConfig};
use jiff::Timestamp;
use serde_json::Value;

use super::{Member, Presence, Shape, Type};
use crate::{FieldError, FieldPath, Quantity, Reason, json};

/// The power of ten to which amounts of resources are rounded up.
const MILLI: i64 = -3;

/// As Go reads it: padded, but with any bits left over in the last character.
pub(crate) const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true),
);

impl Shape {
    /// Gives the struct `name` of `object` the value that it has when it is left out.
    pub(crate) fn reset(&self, object: &mut Value, name: &str) {
        if let Some(member) = self.member(name) {
            let mut value = Value::Null;
            member
                .ty
                .decode(&mut value, &FieldPath::root(), &mut Vec::new());
            json::set(object, &[name], value);
        }
    }

    /// Normalizes `value`, which lies at `path`. Fields that the shape does not list stay as they are.
    pub(crate) fn decode(
        &'static self,
        value: &mut Value,
        path: &FieldPath,
    ) -> Result<(), Vec<FieldError>> {
        let mut errors = Vec::new();
        Type::Struct(self).decode(value, path, &mut errors);
        if errors.is_empty() {
            Ok(())
        } else {
            Err(errors)
        }
    }

    fn decode_members(&self, object: &mut Value, path: &FieldPath, errors: &mut Vec<FieldError>) {
        for member in self.members() {
            if member.presence == Presence::Always && object.get(member.name).is_none() {
                json::set(object, &[member.name], Value::Null);
            }
            let is_kept = object
                .get_mut(member.name)
                .map(|value| member.decode(value, path, errors));
            match (is_kept, member.default) {
                (Some(true), _) | (None, None) => {}
                (_, Some(default)) => json::set(object, &[member.name], default),
                (Some(false), None) => drop(json::remove(object, &[member.name])),
            }
        }
        for finish in self.layers().filter_map(|layer| layer.finish) {
            finish(object);
        }
    }
}

impl Member {
    /// Normalizes this member of the struct at `parent`, and says whether it is stored.
    fn decode(&self, value: &mut Value, parent: &FieldPath, errors: &mut Vec<FieldError>) -> bool {
        if value.is_null() && self.presence != Presence::Always {
            return false;
        }
        self.ty.decode(value, &parent.child(self.name), errors);
        self.presence != Presence::OmitZero || *value != self.ty.zero()
    }
}

impl Type {
    fn decode(self, value: &mut Value, path: &FieldPath, errors: &mut Vec<FieldError>) {
        if value.is_null() {
            *value = self.zero();
        }
        match (self, &mut *value) {
            (Self::Struct(shape), Value::Object(_)) => shape.decode_members(value, path, errors),
            (Self::List(item_type), Value::Array(items)) => {
                for (index, item) in items.iter_mut().enumerate() {
                    item_type.decode(item, &path.index(index), errors);
                }
            }
            (Self::Map(entry_type), Value::Object(entries)) => {
                for (key, entry) in entries {
                    entry_type.decode(entry, &path.key(key), errors);
                }
            }
            // The value is left out of the message: it may be a secret in the wrong place.
            _ => errors.extend(
                self.decode_scalar(value)
                    .err()
                    .map(|detail| FieldError::new(Reason::TypeInvalid, path.clone(), detail)),
            ),
        }
    }

    fn decode_scalar(self, value: &mut Value) -> Result<(), String> {
        let is_int32 = value
            .as_i64()
            .is_some_and(|number| i32::try_from(number).is_ok());
        let (fits, expected) = match self {
            Self::Text => (value.is_string(), "a string"),
            Self::Bool => (value.is_boolean(), "true or false"),
            Self::Int32 => (is_int32, "a 32-bit integer"),
            Self::Int64 => (value.is_i64(), "a 64-bit integer"),
            Self::IntOrText => (
                is_int32 || value.is_string(),
                "a 32-bit integer or a string",
            ),
            Self::Bytes => {
                *value = BASE64
                    .encode(parse_bytes(value).ok_or("must be base64")?)
                    .into();
                return Ok(());
            }
            Self::Time => {
                let time = parse_time(json::text(value)).ok_or("must be an RFC 3339 time")?;
                *value = format_time(time).into();
                return Ok(());
            }
            Self::Quantity | Self::Amount => {
                let mut quantity = Quantity::from_json(value).map_err(|error| error.to_string())?;
                if matches!(self, Self::Amount) {
                    quantity.round_up(MILLI);
                }
                *value = quantity.to_string().into();
                return Ok(());
            }
            Self::Opaque => (true, "any value"),
            Self::List(_) => (false, "a list"),
            Self::Map(_) | Self::Struct(_) => (false, "an object"),
        };
        if fits {
            Ok(())
        } else {
            Err(format!("must be {expected}"))
        }
    }
}

/// Go also reads bytes from a list of numbers, and skips line breaks in base64.
fn parse_bytes(value: &Value) -> Option<Vec<u8>> {
    match value {
        Value::String(text) => BASE64.decode(text.replace(['\r', '\n'], "")).ok(),
        Value::Array(items) => items
            .iter()
            .map(|item| item.as_u64()?.try_into().ok())
            .collect(),
        _ => None,
    }
}

pub(crate) fn parse_time(text: &str) -> Option<Timestamp> {
    // jiff reads more of ISO 8601 than the server does, which wants the `T` and the seconds.
    let bytes = text.as_bytes();
    let strict = bytes.get(10) == Some(&b'T') && bytes.get(16) == Some(&b':');
    text.parse().ok().filter(|_| strict)
}

/// UTC, in whole seconds.
pub(crate) fn format_time(time: Timestamp) -> String {
    format!("{time:.0}")
}
