//! One thing wrong with one field.

use std::fmt;

use serde_json::Value;

use crate::FieldPath;

/// A problem with one field. It prints as the server's: `spec.size: Invalid value: 4: must be odd`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FieldError {
    path: FieldPath,
    reason: Reason,
    value: Value,
    detail: String,
}

/// The class of a [`FieldError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reason {
    /// The field must be set.
    Required,
    /// The value is malformed or out of range.
    Invalid,
    /// The value is not one of a fixed set.
    NotSupported,
    /// The field may not be set here, though it may be elsewhere.
    Forbidden,
    /// The value must be unique, and is not.
    Duplicate,
    /// The value names something that does not exist.
    NotFound,
    /// The text is too long.
    TooLong,
    /// The list has too many items.
    TooMany,
    /// The value has the wrong JSON type.
    TypeInvalid,
}

pub(crate) const IMMUTABLE: &str = "field is immutable";

impl FieldError {
    /// An error of any class, which shows no value.
    pub fn new(reason: Reason, path: impl Into<FieldPath>, detail: impl Into<String>) -> Self {
        Self {
            path: path.into(),
            reason,
            value: Value::Null,
            detail: detail.into(),
        }
    }

    /// Shows the offending value in the message. Never pass a secret.
    #[must_use]
    pub fn with_value(self, value: impl Into<Value>) -> Self {
        Self {
            value: value.into(),
            ..self
        }
    }

    /// A field that must be set.
    pub fn required(path: impl Into<FieldPath>, detail: impl Into<String>) -> Self {
        Self::new(Reason::Required, path, detail)
    }

    /// A field that may not be set.
    pub fn forbidden(path: impl Into<FieldPath>, detail: impl Into<String>) -> Self {
        Self::new(Reason::Forbidden, path, detail)
    }

    /// A value that is malformed or out of range.
    pub fn invalid(
        path: impl Into<FieldPath>,
        value: impl Into<Value>,
        detail: impl Into<String>,
    ) -> Self {
        Self::new(Reason::Invalid, path, detail).with_value(value)
    }

    /// A value that is not among `supported`.
    pub fn not_supported(
        path: impl Into<FieldPath>,
        value: impl Into<Value>,
        supported: &[&str],
    ) -> Self {
        let detail = format!("supported values: \"{}\"", supported.join("\", \""));
        Self::new(Reason::NotSupported, path, detail).with_value(value)
    }

    /// A change to a field that is fixed at creation.
    pub fn immutable(path: impl Into<FieldPath>) -> Self {
        Self::new(Reason::Invalid, path, IMMUTABLE)
    }

    /// The field. As on the server, a few built-in rules leave out a list index.
    pub fn path(&self) -> &FieldPath {
        &self.path
    }

    /// The class of the problem.
    pub fn reason(&self) -> Reason {
        self.reason
    }

    /// The explanation, which may be empty.
    pub fn detail(&self) -> &str {
        &self.detail
    }

    /// Everything after the path: the `message` of a cause in a `Status`.
    pub fn message(&self) -> String {
        let mut message = self.reason.phrase().to_owned();
        if !self.value.is_null() {
            message = format!("{message}: {}", self.value);
        }
        if !self.detail.is_empty() {
            message = format!("{message}: {}", self.detail);
        }
        message
    }

    pub(crate) fn is_immutable(&self) -> bool {
        self.detail.starts_with(IMMUTABLE)
    }
}

impl fmt::Display for FieldError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.path.segments() {
            [] => f.write_str(&self.message()),
            _ => write!(f, "{}: {}", self.path, self.message()),
        }
    }
}

impl std::error::Error for FieldError {}

impl Reason {
    /// The `reason` of a cause in a `Status`, such as `FieldValueRequired`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Required => "FieldValueRequired",
            Self::Invalid => "FieldValueInvalid",
            Self::NotSupported => "FieldValueNotSupported",
            Self::Forbidden => "FieldValueForbidden",
            Self::Duplicate => "FieldValueDuplicate",
            Self::NotFound => "FieldValueNotFound",
            Self::TooLong => "FieldValueTooLong",
            Self::TooMany => "FieldValueTooMany",
            Self::TypeInvalid => "FieldValueTypeInvalid",
        }
    }

    fn phrase(self) -> &'static str {
        match self {
            Self::Required => "Required value",
            Self::Invalid | Self::TypeInvalid => "Invalid value",
            Self::NotSupported => "Unsupported value",
            Self::Forbidden => "Forbidden",
            Self::Duplicate => "Duplicate value",
            Self::NotFound => "Not found",
            Self::TooLong => "Too long",
            Self::TooMany => "Too many",
        }
    }
}
