//! What becomes of JSON that passes through the server's Go structs.

use jiff::Timestamp;
use serde_json::Value;

use super::{Field, Others, Scalar, Type};

impl Type {
    /// Drops the fields that the type does not have, and adds their paths to `unknown`. It fails
    /// on a value of the wrong type, which it does not show, as it may be a secret.
    pub(crate) fn prune(
        &self,
        value: &mut Value,
        path: &mut String,
        unknown: &mut Vec<String>,
    ) -> Result<(), String> {
        let length = path.len();
        match value {
            _ if self.scalar == Some(Scalar::Any) => {}
            Value::Null => {}
            Value::Object(entries) if self.map.is_some() => {
                let mut outcome = Ok(());
                entries.retain(|name, entry| {
                    path.truncate(length);
                    path.extend([if length == 0 { "" } else { "." }, name]);
                    match self.entry(name) {
                        Some(ty) if outcome.is_ok() => outcome = ty.prune(entry, path, unknown),
                        Some(_) => {}
                        None => unknown.push(path.clone()),
                    }
                    self.entry(name).is_some()
                });
                outcome?;
            }
            Value::Array(items) if self.list.is_some() => {
                for (index, item) in items.iter_mut().enumerate() {
                    path.truncate(length);
                    path.extend(["[", &index.to_string(), "]"]);
                    self.item().prune(item, path, unknown)?;
                }
            }
            _ => {
                if !self.scalar.is_some_and(|scalar| scalar.decode(value)) {
                    return Err(format!("{path} must be {}", self.expectation()));
                }
            }
        }
        Ok(())
    }

    pub(crate) fn expectation(&self) -> &'static str {
        match self.scalar {
            Some(Scalar::Text) => "a string",
            Some(Scalar::Time) => "an RFC 3339 time",
            Some(Scalar::MicroTime) => "an RFC 3339 time with six decimals",
            Some(Scalar::Integer) => "an integer",
            Some(Scalar::Number) => "a number",
            Some(Scalar::Bool) => "true or false",
            _ if self.list.is_some() => "a list",
            _ => "an object",
        }
    }

    /// Drops the empty values that Go leaves out, and adds those that it always writes.
    ///
    /// OpenAPI does not say which fields are pointers, whose zero is kept. Numbers and booleans are
    /// taken to be, and strings if `keep_empty_text` says so.
    pub(crate) fn round_trip(&self, value: &mut Value, keep_empty_text: bool) {
        match (value, &self.map) {
            _ if self.scalar == Some(Scalar::Any) => {}
            (value @ Value::Null, _) if self.scalar == Some(Scalar::Text) => *value = "".into(),
            (value @ Value::Null, Some(_)) => *value = self.zero(),
            (Value::Array(items), _) => {
                (items.iter_mut()).for_each(|item| self.item().round_trip(item, keep_empty_text));
            }
            (Value::Object(entries), Some(map)) => {
                entries.retain(|name, entry| {
                    !(map.fields.get(name)).is_some_and(|it| it.omits(entry, keep_empty_text))
                });
                for (name, field) in &map.fields {
                    // The name in a reference has a default in OpenAPI alone.
                    let is_written = field.required || name != "name";
                    if let Some(default) = field.default.as_ref().filter(|_| is_written) {
                        entries.entry(name).or_insert_with(|| default.clone());
                    }
                }
                for (name, entry) in entries {
                    if let Some(ty) = self.entry(name) {
                        ty.round_trip(entry, keep_empty_text);
                    }
                }
            }
            _ => {}
        }
    }

    /// A new Go struct of this type, against which the fields of a create are counted.
    pub(crate) fn zero(&self) -> Value {
        let fields = self.map.iter().flat_map(|map| &map.fields);
        let written = fields.filter_map(|(name, field)| {
            let value = match &field.default {
                Some(Value::Object(_)) => field.ty.zero(),
                Some(default) => default.clone(),
                None if field.required => Value::Null,
                None => return None,
            };
            Some((name.clone(), value))
        });
        Value::Object(written.collect())
    }
}

impl Field {
    fn omits(&self, value: &Value, keep_empty_text: bool) -> bool {
        let is_struct =
            (self.ty.map.as_ref()).is_some_and(|it| !matches!(it.others, Others::Typed(_)));
        let is_empty = match value {
            Value::Null => return true,
            Value::String(text) => text.is_empty() && !keep_empty_text,
            Value::Array(items) => items.is_empty(),
            Value::Object(entries) => entries.is_empty() && !is_struct,
            _ => false,
        };
        is_empty && !self.required && self.ty.scalar != Some(Scalar::Any)
    }
}

impl Scalar {
    /// Whether the value has this type. A time is rewritten in UTC.
    fn decode(self, value: &mut Value) -> bool {
        let (precision, sent) = match (self, value.as_str()) {
            (Self::Time, Some(sent)) => (0, sent),
            (Self::MicroTime, Some(sent)) => (6, sent),
            (Self::Integer, _) => return value.is_i64(),
            _ => return self.has_json_type(value),
        };
        let decimals = sent.split_once('.').map_or("", |(_, rest)| rest);
        let decimals = decimals.bytes().take_while(u8::is_ascii_digit).count();
        let time = sent.parse::<Timestamp>().ok();
        let time = time.filter(|_| precision == 0 || decimals == precision);
        time.map(|time| *value = format!("{time:.precision$}").into())
            .is_some()
    }

    pub(crate) fn has_json_type(self, value: &Value) -> bool {
        match self {
            Self::Text | Self::Time | Self::MicroTime => value.is_string(),
            Self::Integer | Self::Number => value.is_number(),
            Self::Bool => value.is_boolean(),
            Self::Any => true,
        }
    }
}
