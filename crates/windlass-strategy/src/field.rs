//! A cursor over a normalized object, through which rules read values and report problems.

use std::borrow::Cow;
use std::cell::RefCell;
use std::ops::RangeInclusive;

use serde_json::Value;

use crate::error::IMMUTABLE;
use crate::syntax::Syntax;
use crate::{FieldError, FieldPath, Quantity, Reason, json};

/// Longer text is left out of messages.
const MAX_SHOWN_BYTES: usize = 512;

/// A rule that is newer than some stored objects. An update may break it if the old object does.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Ratchet {
    DeletionCost,
    DevicesInUserNamespace,
    HostSysctls,
    HugePageMultiples,
    NodeAffinityValues,
    SeLinuxMountOption,
    SelectorValues,
    SpreadKeys,
    SpreadSelector,
    TokenPath,
}

/// Collects the errors that `rules` reports on `value`, which lies at `path`.
pub(crate) fn validate(
    value: &Value,
    path: FieldPath,
    rules: impl Fn(&Field<'_>),
) -> Vec<FieldError> {
    run(value, &path, Vec::new(), &rules).errors
}

/// As [`validate`], but waives each [`Ratchet`] that `old` breaks.
pub(crate) fn validate_against(
    value: &Value,
    old: Option<&Value>,
    path: &FieldPath,
    rules: impl Fn(&Field<'_>),
) -> Vec<FieldError> {
    let strict = run(value, path, Vec::new(), &rules);
    match old {
        Some(old) if !strict.broken.is_empty() => {
            let waived = run(old, path, Vec::new(), &rules).broken;
            run(value, path, waived, &rules).errors
        }
        _ => strict.errors,
    }
}

/// Collects the warnings that `rules` gives on `value`, which lies at `path`.
pub(crate) fn warnings(value: &Value, path: &FieldPath, rules: impl Fn(&Field<'_>)) -> Vec<String> {
    run(value, path, Vec::new(), &rules).warnings
}

/// What `reader` finds in `value`. Anything that it reports is lost.
pub(crate) fn read<T>(value: &Value, reader: impl FnOnce(&Field<'_>) -> T) -> T {
    reader(&Field {
        value,
        path: FieldPath::root(),
        ratchet: None,
        findings: &RefCell::default(),
    })
}

fn run(
    value: &Value,
    path: &FieldPath,
    waived: Vec<Ratchet>,
    rules: &dyn Fn(&Field<'_>),
) -> Findings {
    let findings = RefCell::new(Findings {
        waived,
        ..Findings::default()
    });
    rules(&Field {
        value,
        path: path.clone(),
        ratchet: None,
        findings: &findings,
    });
    findings.into_inner()
}

#[derive(Default)]
struct Findings {
    errors: Vec<FieldError>,
    warnings: Vec<String>,
    waived: Vec<Ratchet>,
    broken: Vec<Ratchet>,
}

/// A value and its path. An absent field reads as its type's zero, as in Go.
#[derive(Clone)]
pub(crate) struct Field<'a> {
    value: &'a Value,
    path: FieldPath,
    ratchet: Option<Ratchet>,
    findings: &'a RefCell<Findings>,
}

/// Moving about.
impl<'a> Field<'a> {
    pub(crate) fn get(&self, name: impl Into<Cow<'static, str>>) -> Self {
        let name = name.into();
        self.with(&self.value[&*name], self.path.child(name))
    }

    /// The field, if it is present.
    pub(crate) fn find(&self, name: &'static str) -> Option<Self> {
        self.has(name).then(|| self.get(name))
    }

    /// Those of the fields that are present.
    pub(crate) fn find_all<'n>(
        &'n self,
        names: &'n [&'static str],
    ) -> impl Iterator<Item = Self> + use<'a, 'n> {
        names.iter().filter_map(|name| self.find(name))
    }

    pub(crate) fn index(&self, index: usize) -> Self {
        self.with(&self.value[index], self.path.index(index))
    }

    pub(crate) fn key(&self, key: &str) -> Self {
        self.with(&self.value[key], self.path.key(key))
    }

    pub(crate) fn items(&self) -> impl Iterator<Item = Self> + use<'a> {
        let list = self.clone();
        (0..self.len()).map(move |index| list.index(index))
    }

    /// The items of the list `name`.
    pub(crate) fn each(&self, name: &'static str) -> impl Iterator<Item = Self> + use<'a> {
        self.get(name).items()
    }

    pub(crate) fn entries(&self) -> impl Iterator<Item = (&'a str, Self)> + use<'a> {
        let map = self.clone();
        json::entries(self.value).map(move |(key, value)| (key, map.with(value, map.path.key(key))))
    }

    /// The same value under the path of `other`: the server's paths do not always follow the JSON.
    pub(crate) fn at(&self, other: &Self) -> Self {
        self.with(self.value, other.path.clone())
    }

    /// Another value under the same path.
    pub(crate) fn holding(&self, value: &'a Value) -> Self {
        self.with(value, self.path.clone())
    }

    /// The same field, whose errors an update is forgiven if the old object has one of their sort.
    pub(crate) fn ratcheted(&self, ratchet: Ratchet) -> Self {
        Self {
            ratchet: Some(ratchet),
            ..self.clone()
        }
    }

    fn with(&self, value: &'a Value, path: FieldPath) -> Self {
        Self {
            value,
            path,
            ratchet: self.ratchet,
            findings: self.findings,
        }
    }
}

/// Reading.
impl<'a> Field<'a> {
    pub(crate) fn value(&self) -> &'a Value {
        self.value
    }

    pub(crate) fn path(&self) -> &FieldPath {
        &self.path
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

    pub(crate) fn text_of(&self, name: &str) -> &'a str {
        json::text(&self.value[name])
    }

    pub(crate) fn int(&self) -> i64 {
        self.value.as_i64().unwrap_or_default()
    }

    pub(crate) fn quantity(&self) -> Option<Quantity> {
        Quantity::from_json(self.value).ok()
    }

    pub(crate) fn is_true(&self) -> bool {
        self.value == true
    }

    /// The number of items of a list.
    pub(crate) fn len(&self) -> usize {
        json::items(self.value).len()
    }
}

/// Reporting.
impl Field<'_> {
    pub(crate) fn report(&self, reason: Reason, detail: impl Into<String>) {
        let hidden = matches!(
            reason,
            Reason::Required | Reason::Forbidden | Reason::TooLong
        );
        let short = !self.value.is_object()
            && !self.value.is_array()
            && self.text().len() <= MAX_SHOWN_BYTES;
        let shown = if short && !hidden {
            self.value.clone()
        } else {
            Value::Null
        };
        self.push(FieldError::new(reason, self.path.clone(), detail).with_value(shown));
    }

    fn push(&self, error: FieldError) {
        let mut findings = self.findings.borrow_mut();
        match self.ratchet {
            Some(ratchet) if findings.waived.contains(&ratchet) => return,
            Some(ratchet) if !findings.broken.contains(&ratchet) => findings.broken.push(ratchet),
            _ => {}
        }
        findings.errors.push(error);
    }

    /// Runs `rules`, and says whether they reported nothing.
    pub(crate) fn passes(&self, rules: impl FnOnce()) -> bool {
        let count = || self.findings.borrow().errors.len();
        let before = count();
        rules();
        count() == before
    }

    pub(crate) fn warn(&self, text: impl AsRef<str>) {
        self.warn_without_path(format!("{}: {}", self.path, text.as_ref()));
    }

    pub(crate) fn warn_without_path(&self, warning: String) {
        self.findings.borrow_mut().warnings.push(warning);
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

    pub(crate) fn duplicate(&self) {
        self.report(Reason::Duplicate, "");
    }

    pub(crate) fn not_found(&self, detail: impl Into<String>) {
        self.report(Reason::NotFound, detail);
    }

    pub(crate) fn not_supported(&self, supported: &[&str]) {
        let shown = self.value.as_str().map(Value::from).unwrap_or_default();
        self.push(FieldError::not_supported(
            self.path.clone(),
            shown,
            supported,
        ));
    }

    pub(crate) fn immutable(&self) {
        self.push(FieldError::immutable(self.path.clone()));
    }

    /// Reports a change that only a new object could have, where the server calls it forbidden.
    pub(crate) fn frozen(&self, condition: &str) {
        self.forbidden(format!("{IMMUTABLE} {condition}"));
    }
}

/// Common rules. All but those that `require` let an absent field pass.
impl Field<'_> {
    /// Reports an absent field, empty text or an empty list, and then gives `false`.
    pub(crate) fn require(&self) -> bool {
        let empty = self.value.is_null()
            || self.value == ""
            || self.value.as_array().is_some_and(Vec::is_empty);
        if empty {
            self.required("");
        }
        !empty
    }

    pub(crate) fn require_fields(&self, names: &[&'static str]) {
        for name in names {
            self.get(*name).require();
        }
    }

    pub(crate) fn matches(&self, syntax: Syntax) {
        if self.is_set() {
            self.text_matches(self.text(), syntax);
        }
    }

    /// Checks text that belongs to this field without being its value, such as a map key.
    pub(crate) fn text_matches(&self, text: &str, syntax: Syntax) {
        if !syntax.allows(text) {
            self.holding(&text.into()).invalid(syntax.description());
        }
    }

    pub(crate) fn require_matching(&self, syntax: Syntax) {
        if self.require() {
            self.matches(syntax);
        }
    }

    pub(crate) fn one_of(&self, supported: &[&str]) {
        if self.is_set() && !supported.contains(&self.text()) {
            self.not_supported(supported);
        }
    }

    pub(crate) fn require_one_of(&self, supported: &[&str]) {
        if self.require() {
            self.one_of(supported);
        }
    }

    pub(crate) fn within(&self, range: RangeInclusive<i64>) {
        if self.is_set() && !range.contains(&self.int()) {
            self.invalid(format!("must be from {} to {}", range.start(), range.end()));
        }
    }

    pub(crate) fn not_negative(&self) {
        if self.int() < 0 {
            self.invalid("must not be negative");
        }
    }

    pub(crate) fn not_above(&self, other: &Self) {
        if self.int() > other.int() {
            self.invalid(format!("must not exceed {}", other.path));
        }
    }

    pub(crate) fn positive(&self) {
        if self.is_set() && self.int() <= 0 {
            self.invalid("must be greater than zero");
        }
    }

    pub(crate) fn no_longer_than(&self, bytes: usize) {
        if self.text().len() > bytes {
            self.report(Reason::TooLong, format!("must be at most {bytes} bytes"));
        }
    }

    pub(crate) fn no_more_items_than(&self, count: usize) {
        if self.len() > count {
            self.report(Reason::TooMany, format!("must have at most {count} items"));
        }
    }
}
