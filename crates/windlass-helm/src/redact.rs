//! Turns what Helm and the server say into a cause that is safe for status, Events and logs.

use std::{cmp::Reverse, collections::BTreeSet, fmt};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::{Values, rights::missing_rules};

const MASK: &str = "****";
/// A shorter value is masked only where it stands alone in quotes, or it would garble the message.
const SHORTEST_UNQUOTED: usize = 4;
/// From this length on, a value is masked inside a longer word too.
const SHORTEST_EMBEDDED: usize = 8;
const LONGEST_LITERAL: usize = 120;
const LONGEST_MESSAGE: usize = 2000;
/// Bounds the work of masking. What is cut from a longer message is not shown.
const LONGEST_INPUT: usize = 64 << 10;

/// Words of the messages themselves. Masking one would garble the message, and give the value away.
const COMMON_WORDS: [&str; 16] = [
    "array", "data", "error", "false", "field", "invalid", "metadata", "name", "null", "object",
    "spec", "string", "template", "true", "type", "value",
];

/// Knows the values that a message must not show.
///
/// It masks each value, also when escaped or in base64, and any quoted part of one: a YAML error
/// quotes `*secret` as `'secret'`. It cannot know a value that a template has otherwise transformed.
#[derive(Clone, Default)]
pub struct Redactor {
    /// Longest first, so that one value inside another leaves no part of the other.
    secrets: BTreeSet<(Reverse<usize>, String)>,
    public: BTreeSet<String>,
}

impl Redactor {
    /// Hides every string and number in `values`. Keys stay, so that a message can name the field.
    pub fn hide_values(&mut self, values: &Values) {
        values.values().for_each(|value| self.hide_all(value));
    }

    /// Learns from a rendered object: the values of a Secret are hidden, and what identifies the
    /// object is shown, since status lists it anyway.
    pub fn learn(&mut self, object: &Value) {
        if object["kind"] == "Secret" {
            self.hide_all(&object["data"]);
            self.hide_all(&object["stringData"]);
        }
        let metadata = &object["metadata"];
        let identity = [
            &object["apiVersion"],
            &object["kind"],
            &metadata["namespace"],
            &metadata["name"],
        ];
        identity
            .into_iter()
            .filter_map(Value::as_str)
            .for_each(|text| self.show(text));
    }

    /// Shows this text, even if it is also a value.
    pub fn show(&mut self, text: &str) {
        self.public.insert(text.to_owned());
    }

    /// Whether a hidden value is anywhere in `value`. A short one counts only if it is a whole string.
    pub fn is_in(&self, value: &Value) -> bool {
        let is_in_text = |text: &str| {
            self.hidden().any(|secret| {
                text == secret || (secret.len() >= SHORTEST_UNQUOTED && text.contains(secret))
            })
        };
        match value {
            Value::Object(fields) => fields
                .iter()
                .any(|(key, value)| is_in_text(key) || self.is_in(value)),
            Value::Array(items) => items.iter().any(|item| self.is_in(item)),
            Value::String(text) => is_in_text(text),
            Value::Number(number) => is_in_text(&number.to_string()),
            Value::Null | Value::Bool(_) => false,
        }
    }

    /// `message` on one line, without the values, and at most 2 KB long. After it come the RBAC
    /// rules that it shows to be missing.
    pub fn clean(&self, message: &str) -> String {
        self.mask(message) + &missing_rules(message)
    }

    fn mask(&self, message: &str) -> String {
        let mut text = message[..message.floor_char_boundary(LONGEST_INPUT)].to_owned();
        for secret in self
            .hidden()
            .filter(|secret| secret.len() >= SHORTEST_UNQUOTED)
        {
            text = mask_whole(&text, secret);
        }
        let text = ['"', '\'', '`']
            .into_iter()
            .fold(without_literals(&text), |text, quote| {
                self.mask_quoted(&text, quote)
            });
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        if text.len() <= LONGEST_MESSAGE {
            return text;
        }
        // A template's error has its place first and its cause last.
        let head = text.floor_char_boundary(LONGEST_MESSAGE / 2);
        if message.len() > LONGEST_INPUT {
            return format!("{} …", &text[..head]);
        }
        let tail = text.ceil_char_boundary(text.len() - LONGEST_MESSAGE / 2);
        format!("{} … {}", &text[..head], &text[tail..])
    }

    /// The server quotes a value just when it is malformed, so any shape counts.
    fn hide_all(&mut self, value: &Value) {
        match value {
            Value::Object(fields) => fields.values().for_each(|value| self.hide_all(value)),
            Value::Array(items) => items.iter().for_each(|value| self.hide_all(value)),
            Value::Number(number) => {
                self.hide(&number.to_string());
                self.hide(&with_commas(&number.to_string()));
            }
            Value::String(text) => {
                self.hide(text);
                // YAML reads each line of a value that a template has not quoted.
                text.lines().for_each(|line| self.hide(line.trim()));
                if let Ok(Ok(plain)) = BASE64_STANDARD.decode(text).map(String::from_utf8) {
                    self.hide(&plain);
                }
            }
            Value::Null | Value::Bool(_) => {}
        }
    }

    fn hide(&mut self, value: &str) {
        let quoted = Value::from(value).to_string();
        let forms = [
            value,
            &quoted[1..quoted.len() - 1],
            &value.replace('\'', "\\'"),
            &BASE64_STANDARD.encode(value),
        ];
        self.secrets
            .extend(forms.map(|form| (Reverse(form.len()), form.to_owned())));
    }

    fn is_shown(&self, text: &str) -> bool {
        self.public.contains(text) || COMMON_WORDS.contains(&text)
    }

    fn hidden(&self) -> impl Iterator<Item = &str> {
        let secrets = self.secrets.iter().map(|(_, secret)| secret.as_str());
        secrets.filter(|secret| !secret.is_empty() && !self.is_shown(secret))
    }

    /// Looks between any two neighbouring quotes, since an apostrophe would upset a pairing.
    fn mask_quoted(&self, text: &str, quote: char) -> String {
        let mut parts: Vec<_> = text.split(quote).collect();
        // The last part counts too: the message may have been cut inside a quotation.
        for part in parts.iter_mut().skip(1) {
            // Go's YAML reader shortens what it quotes, and an escaped quote leaves its backslash.
            let core = part.trim_end_matches("...").trim_end_matches('\\');
            let reveals = |secret: &str| match core.len() {
                ..SHORTEST_UNQUOTED => secret == core,
                _ => secret.contains(core),
            };
            if !self.is_shown(core) && self.hidden().any(reveals) {
                *part = MASK;
            }
        }
        parts.join(quote.encode_utf8(&mut [0; 4]))
    }
}

/// Shows no value.
impl fmt::Debug for Redactor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Redactor")
    }
}

fn mask_whole(text: &str, secret: &str) -> String {
    let (mut masked, mut copied) = (String::new(), 0);
    for (start, _) in text.match_indices(secret) {
        let end = start + secret.len();
        let is_in_a_word = text[..start].ends_with(char::is_alphanumeric)
            || text[end..].starts_with(char::is_alphanumeric);
        if secret.len() >= SHORTEST_EMBEDDED || !is_in_a_word {
            masked.extend([&text[copied..start], MASK]);
            copied = end;
        }
    }
    masked + &text[copied..]
}

/// `1234567` as Helm's schema errors print it: `1,234,567`.
fn with_commas(number: &str) -> String {
    let mut text = number.to_owned();
    let first = usize::from(number.starts_with('-'));
    let mut position = number.find('.').unwrap_or(number.len());
    while position > first + 3 {
        position -= 3;
        text.insert(position, ',');
    }
    text
}

/// The server's refusals can quote a whole pod template or object.
fn without_literals(mut rest: &str) -> String {
    let mut text = String::new();
    while let Some(start) = rest.find('{') {
        text.push_str(&rest[..start]);
        rest = &rest[start..];
        let mut depth = 0;
        let end = rest.bytes().position(|byte| {
            depth += i32::from(byte == b'{') - i32::from(byte == b'}');
            depth == 0
        });
        let (literal, after) = rest.split_at(end.map_or(rest.len(), |end| end + 1));
        text.push_str(if literal.len() > LONGEST_LITERAL {
            "{…}"
        } else {
            literal
        });
        rest = after;
    }
    text + rest
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn clean(value: Value, message: &str) -> String {
        let mut redactor = Redactor::default();
        redactor.hide_values(json!({"field": [value]}).as_object().unwrap());
        redactor.learn(&json!({"kind": "Service", "metadata": {"name": "front"}}));
        redactor.clean(message)
    }

    #[test]
    fn no_value_shows_through_a_schema_a_yaml_reader_or_the_server() {
        for (value, message, expected) in [
            (
                json!("S3cret!"),
                "at '/field': 'S3cret!' does not match",
                "at '/field': '****' does not match",
            ),
            (
                json!("it's here"),
                r"'it\'s here' is not valid",
                "'****' is not valid",
            ),
            (
                json!("*canary"),
                "can't parse: unknown anchor 'canary' referenced",
                "can't parse: unknown anchor '****' referenced",
            ),
            (
                json!("long-password"),
                "cannot unmarshal !!str `long-pa...` into",
                "cannot unmarshal !!str `****` into",
            ),
            (
                json!("{canary}"),
                r#"invalid map key: {"canary":nil}"#,
                r#"invalid map key: {"****":nil}"#,
            ),
            (json!("one\nsecond line"), "near second line", "near ****"),
            (
                json!("abc"),
                r#"Invalid value: "abc": abc is short"#,
                r#"Invalid value: "****": abc is short"#,
            ),
            (
                json!(1_234_567),
                "maximum: got 1,234,567, want 5",
                "maximum: got ****, want 5",
            ),
            (
                json!("hunter2hunter2"),
                "host xhunter2hunter2.example",
                "host x****.example",
            ),
        ] {
            assert_eq!(clean(value, message), expected);
        }
    }

    #[test]
    fn a_value_that_is_longer_than_any_message_does_not_show_its_start() {
        let value = "canary".repeat(LONGEST_INPUT);
        assert_eq!(
            clean(json!(value), &format!("at '/field': '{value}' is long")),
            "at '/field': '****"
        );
    }

    #[test]
    fn names_of_objects_and_words_around_a_value_stay() {
        let message = r#"Service "front" is invalid: ports: Invalid value"#;
        assert_eq!(
            clean(json!(["front", "port", "Service", "value"]), message),
            message
        );
        assert_eq!(clean(json!(1), "a:\n- b\n"), "a: - b");
    }

    #[test]
    fn secret_values_are_masked_in_each_form() {
        let mut redactor = Redactor::default();
        let data = json!({"a": "aHVudGVyMg=="});
        redactor.learn(
            &json!({"kind": "Secret", "data": data, "stringData": {"b": 90210, "c": "x\"y\nz"}}),
        );
        let cleaned = redactor.clean(r#"hunter2 aHVudGVyMg== 90210 "x\"y\nz" stays"#);
        assert_eq!(cleaned, r#"**** **** **** "****" stays"#);
    }

    #[test]
    fn a_quoted_object_goes_and_the_cause_stays() {
        let message = format!(
            "Invalid value: {{a: {{{}}}}}: field is immutable {{b}}",
            "é".repeat(99)
        );
        let cleaned = Redactor::default().clean(&message);
        assert_eq!(cleaned, "Invalid value: {…}: field is immutable {b}");
        let long = Redactor::default().clean(&format!("place {} cause", "é".repeat(9000)));
        assert!(long.len() < 2100 && long.starts_with("place") && long.ends_with("cause"));
    }
}
