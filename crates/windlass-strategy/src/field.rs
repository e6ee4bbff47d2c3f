//! A cursor over a normalized object, through which rules read values and report problems.

use std::cell::RefCell;

use serde_json::Value;

use crate::syntax::Syntax;
use crate::{FieldError, FieldPath, Reason, json};

/// Collects the errors that `rules` reports on `value`, which lies at `path`.
pub(crate) fn validate(
    value: &Value,
    path: FieldPath,
    rules: impl FnOnce(&Field<'_>),
) -> Vec<FieldError> {
    let findings = RefCell::default();
    rules(&Field {
        value,
        path,
        findings: &findings,
    });
    findings.into_inner().errors
}

#[derive(Default)]
struct Findings {
    errors: Vec<FieldError>,
}

/// A value and its path. An absent field reads as its type's zero, as in Go.
#[derive(Clone)]
pub(crate) struct Field<'a> {
    value: &'a Value,
    path: FieldPath,
    findings: &'a RefCell<Findings>,
}

impl<'a> Field<'a> {
    pub(crate) fn get(&self, name: &'static str) -> Self {
        self.with(&self.value[name], self.path.child(name))
    }

    /// The field, if it is present.
    pub(crate) fn find(&self, name: &'static str) -> Option<Self> {
        self.has(name).then(|| self.get(name))
    }

    pub(crate) fn items(&self) -> impl Iterator<Item = Self> + use<'a> {
        let list = self.clone();
        let items = json::items(self.value).iter().enumerate();
        items.map(move |(index, item)| list.with(item, list.path.index(index)))
    }

    pub(crate) fn entries(&self) -> impl Iterator<Item = (&'a str, Self)> + use<'a> {
        let map = self.clone();
        let entries = self.value.as_object().into_iter().flatten();
        entries.map(move |(key, value)| (key.as_str(), map.with(value, map.path.key(key))))
    }

    /// The same value under the path of `other`: the server's paths do not always follow the JSON.
    pub(crate) fn at(&self, other: &Self) -> Self {
        self.with(self.value, other.path.clone())
    }

    fn with(&self, value: &'a Value, path: FieldPath) -> Self {
        Self {
            value,
            path,
            findings: self.findings,
        }
    }

    pub(crate) fn value(&self) -> &'a Value {
        self.value
    }

    pub(crate) fn is_set(&self) -> bool {
        !self.value.is_null()
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        !self.value[name].is_null()
    }

    pub(crate) fn text(&self) -> &'a str {
        json::text(self.value)
    }

    pub(crate) fn int(&self) -> i64 {
        self.value.as_i64().unwrap_or_default()
    }

    pub(crate) fn is_true(&self) -> bool {
        self.value == true
    }

    pub(crate) fn report(&self, reason: Reason, detail: impl Into<String>) {
        let hidden = matches!(
            reason,
            Reason::Required | Reason::Forbidden | Reason::TooLong
        );
        let scalar = !self.value.is_object() && !self.value.is_array();
        let shown = if scalar && !hidden {
            self.value.clone()
        } else {
            Value::Null
        };
        self.push(FieldError::new(reason, self.path.clone(), detail).with_value(shown));
    }

    fn push(&self, error: FieldError) {
        self.findings.borrow_mut().errors.push(error);
    }

    pub(crate) fn required(&self, detail: impl Into<String>) {
        self.report(Reason::Required, detail);
    }

    pub(crate) fn invalid(&self, detail: impl Into<String>) {
        self.report(Reason::Invalid, detail);
    }

    pub(crate) fn forbidden(&self, detail: impl Into<String>) {
        self.report(Reason::Forbidden, detail);
    }

    pub(crate) fn immutable(&self) {
        self.push(FieldError::immutable(self.path.clone()));
    }

    /// Reports an absent field, empty text or an empty list, and then gives `None`.
    pub(crate) fn require(&self) -> Option<&Self> {
        let empty = self.value.is_null()
            || self.value == ""
            || self.value.as_array().is_some_and(Vec::is_empty);
        if empty {
            self.required("");
        }
        (!empty).then_some(self)
    }

    pub(crate) fn matches(&self, syntax: Syntax) {
        self.text_matches(self.text(), syntax);
    }

    /// Checks text that belongs to this field without being its value, such as a map key.
    pub(crate) fn text_matches(&self, text: &str, syntax: Syntax) {
        if !syntax.allows(text) {
            self.push(FieldError::invalid(
                self.path.clone(),
                text,
                syntax.description(),
            ));
        }
    }

    pub(crate) fn require_matching(&self, syntax: Syntax) {
        if self.require().is_some() {
            self.matches(syntax);
        }
    }

    pub(crate) fn not_negative(&self) {
        if self.int() < 0 {
            self.invalid("must not be negative");
        }
    }
}
