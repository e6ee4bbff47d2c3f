//! Validation by a custom resource's schema.

pub(super) mod cel;

use std::collections::{BTreeMap, BTreeSet};
use std::net::{Ipv4Addr, Ipv6Addr};

use parking_lot::Mutex;
use regex::Regex;
use serde_json::Value;
use windlass_strategy::{FieldError, FieldPath, Reason};

use super::schema::of_entry;
use crate::json::{entries, items, text, whole_number};

/// The formats of strings that the server checks and the simulator does not. The server ignores a
/// format that it does not know.
const UNCHECKED_FORMATS: &str = "bsonobjectid cidr creditcard duration email hexcolor hostname isbn \
    isbn10 isbn13 k8s-long-name k8s-short-name mac rgbcolor ssn uri uuid3 uuid4 uuid5";
const UUID: &str = "^[0-9a-fA-F]{8}(-?[0-9a-fA-F]{4}){3}-?[0-9a-fA-F]{12}$";
const BASE64: &str = "^([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=|[A-Za-z0-9+/]{4})$";

/// What this node of a schema asks for that the simulator cannot check.
pub(super) fn not_modelled(schema: &Value) -> Option<String> {
    let format = text(&schema["format"]);
    if UNCHECKED_FORMATS.split(' ').any(|it| it == format) {
        return Some(format!("the string format {format}"));
    }
    let pattern = schema["pattern"].as_str()?;
    (Regex::new(pattern).is_err()).then(|| format!("the pattern {pattern:?}"))
}

pub(super) struct Validator {
    patterns: Mutex<BTreeMap<String, Option<Regex>>>,
    rules: Option<cel::Rules>,
}

impl Validator {
    pub(super) fn new(schema: &Value) -> Self {
        Self {
            patterns: Mutex::default(),
            rules: cel::Rules::compile(schema).ok().flatten(),
        }
    }

    pub(super) fn validate(
        &self,
        schema: &Value,
        object: &Value,
        old: Option<&Value>,
    ) -> Vec<FieldError> {
        let mut errors = Vec::new();
        self.check(schema, object, old, &FieldPath::root(), &mut errors);
        match &self.rules {
            Some(rules) if errors.is_empty() => rules.check(object, old),
            _ => errors,
        }
    }

    /// As on the server, a value that an update leaves alone is not checked again.
    fn check(
        &self,
        schema: &Value,
        value: &Value,
        old: Option<&Value>,
        path: &FieldPath,
        errors: &mut Vec<FieldError>,
    ) {
        if old == Some(value) || (value.is_null() && schema["nullable"] == true) {
            return;
        }
        let mut report = |reason, detail: String| {
            errors.push(FieldError::new(reason, path.clone(), detail));
        };
        if let Some(expected) = wrong_type(schema, value) {
            return report(Reason::TypeInvalid, format!("must be of type {expected}"));
        }
        if schema["enum"].is_array() && !items(&schema["enum"]).contains(value) {
            let detail = format!("supported values: {}", schema["enum"]);
            report(Reason::NotSupported, detail);
        }
        for keyword in self.broken_keywords(schema, value, path) {
            let detail = format!("must satisfy {keyword}: {}", schema[keyword]);
            report(Reason::Invalid, detail);
        }
        if value.is_object() {
            let embedded = schema["x-kubernetes-embedded-resource"] == true;
            let implied = ["apiVersion", "kind"].into_iter().filter(|_| embedded);
            let required = items(&schema["required"]).iter().map(text).chain(implied);
            let missing = required.filter(|name| value.get(name).is_none());
            errors.extend(missing.map(|it| FieldError::required(path.child(it.to_owned()), "")));
        }
        for (name, entry) in entries(value) {
            if let Some(inner) = of_entry(schema, name) {
                let (old, path) = (old.and_then(|it| it.get(name)), path.child(name.clone()));
                self.check(inner, entry, old, &path, errors);
            }
        }
        let mut seen = BTreeSet::new();
        for (index, item) in items(value).iter().enumerate() {
            let (key, path) = (key_of(schema, item), path.index(index));
            let mut earlier = old.map_or(&[][..], items).iter();
            let old = (key.as_ref().filter(|_| item.is_object()))
                .and_then(|_| earlier.find(|it| key_of(schema, it) == key));
            self.check(&schema["items"], item, old, &path, errors);
            if key.is_some_and(|key| !seen.insert(key)) {
                errors.push(FieldError::new(Reason::Duplicate, path, ""));
            }
        }
    }

    fn broken_keywords(
        &self,
        schema: &Value,
        value: &Value,
        path: &FieldPath,
    ) -> Vec<&'static str> {
        let (size, [least, most]) = match value {
            Value::String(it) => (Some(it.chars().count() as f64), ["minLength", "maxLength"]),
            Value::Array(it) => (Some(it.len() as f64), ["minItems", "maxItems"]),
            Value::Object(it) => (Some(it.len() as f64), ["minProperties", "maxProperties"]),
            other => (other.as_f64(), ["minimum", "maximum"]),
        };
        let beyond = |keyword: &str, exclusive: &str, side| {
            size.zip(schema[keyword].as_f64())
                .is_some_and(|(it, limit)| {
                    it.total_cmp(&limit) == side || (it == limit && schema[exclusive] == true)
                })
        };
        let passes = |schema: &Value| {
            let mut errors = Vec::new();
            self.check(schema, value, None, path, &mut errors);
            errors.is_empty()
        };
        let passed = |keyword: &str| {
            let choices = schema[keyword].as_array()?;
            Some(choices.iter().filter(|it| passes(it)).count())
        };
        let sent = value.as_str();
        let pattern = sent.zip(schema["pattern"].as_str());
        let factor = value.as_f64().zip(schema["multipleOf"].as_f64());
        let format = text(&schema["format"]);
        let (below, above) = (std::cmp::Ordering::Less, std::cmp::Ordering::Greater);
        let verdicts = [
            (least, beyond(least, "exclusiveMinimum", below)),
            (most, beyond(most, "exclusiveMaximum", above)),
            (
                "multipleOf",
                factor.is_some_and(|(it, of)| !divides(of, it)),
            ),
            (
                "pattern",
                pattern.is_some_and(|(it, p)| !self.matches(p, it)),
            ),
            (
                "format",
                sent.is_some_and(|it| !self.has_format(format, it)),
            ),
            ("allOf", !items(&schema["allOf"]).iter().all(passes)),
            ("anyOf", passed("anyOf") == Some(0)),
            ("oneOf", passed("oneOf").is_some_and(|count| count != 1)),
            ("not", schema.get("not").is_some_and(passes)),
        ];
        let broken = verdicts.into_iter().filter(|(_, broken)| *broken);
        broken.map(|(keyword, _)| keyword).collect()
    }

    fn has_format(&self, format: &str, text: &str) -> bool {
        match format {
            "date-time" | "datetime" => text.parse::<jiff::Timestamp>().is_ok(),
            "date" => text.len() == 10 && text.parse::<jiff::civil::Date>().is_ok(),
            "ipv4" => text.parse::<Ipv4Addr>().is_ok(),
            "ipv6" => text.parse::<Ipv6Addr>().is_ok(),
            "uuid" => self.matches(UUID, text),
            "byte" => self.matches(BASE64, text),
            _ => true,
        }
    }

    fn matches(&self, pattern: &str, text: &str) -> bool {
        let mut patterns = self.patterns.lock();
        let compiled = patterns.entry(pattern.to_owned());
        let compiled = compiled.or_insert_with(|| Regex::new(pattern).ok());
        compiled.as_ref().is_some_and(|it| it.is_match(text))
    }
}

fn divides(factor: f64, number: f64) -> bool {
    let quotient = number / factor;
    (quotient - quotient.round()).abs() < 1e-9
}

fn wrong_type<'a>(schema: &'a Value, value: &Value) -> Option<&'a str> {
    if schema["x-kubernetes-int-or-string"] == true {
        return (whole_number(value).is_none() && !value.is_string())
            .then_some("integer or string");
    }
    let expected = schema["type"].as_str()?;
    let fits = match expected {
        "object" => value.is_object(),
        "array" => value.is_array(),
        "string" => value.is_string(),
        "integer" => whole_number(value).is_some(),
        "number" => value.is_number(),
        _ => value.is_boolean(),
    };
    (!fits).then_some(expected)
}

/// What tells an item from the others in a list that is a set or a map.
fn key_of(list: &Value, item: &Value) -> Option<String> {
    let keys = items(&list["x-kubernetes-list-map-keys"]).iter();
    match text(&list["x-kubernetes-list-type"]) {
        "set" => Some(item.to_string()),
        "map" => Some(keys.map(|key| format!("{},", item[text(key)])).collect()),
        _ => None,
    }
}
