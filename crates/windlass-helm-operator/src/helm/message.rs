//! Turns what Helm prints into a cause that is safe for status, Events and logs.

use std::{cmp::Reverse, collections::BTreeSet};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

const MASK: &str = "****";
/// Masking shorter values would only garble the message.
const SHORTEST_SECRET: usize = 4;
const LONGEST_LITERAL: usize = 120;
const LONGEST_MESSAGE: usize = 2000;

/// Helm's last word, without the log lines before it.
pub(super) fn error_in(stderr: &str) -> Option<&str> {
    let (_, error) = match stderr.strip_prefix("Error: ") {
        Some(error) => ("", error),
        None => stderr.split_once("\nError: ")?,
    };
    let error = error
        .trim_end()
        .trim_end_matches("Use --debug flag to render out invalid YAML");
    Some(error.trim())
}

/// Knows the values that a message must not show.
#[derive(Default)]
pub(crate) struct Redactor {
    /// Longest first, so that one value inside another leaves no part of the other.
    secrets: BTreeSet<(Reverse<usize>, String)>,
}

impl Redactor {
    pub(crate) fn hide(&mut self, value: &str) {
        let quoted = Value::from(value).to_string();
        let escaped = &quoted[1..quoted.len() - 1];
        if value.len() >= SHORTEST_SECRET {
            let forms = [value, escaped, &BASE64_STANDARD.encode(value)];
            self.secrets
                .extend(forms.map(|form| (Reverse(form.len()), form.to_owned())));
        }
    }

    /// Hides the values of `object`, if it is a Secret.
    pub(crate) fn hide_secret(&mut self, object: &Value) {
        if object["kind"] == "Secret" {
            self.hide_all(&object["data"]);
            self.hide_all(&object["stringData"]);
        }
    }

    /// The server quotes a value just when it is malformed, so any shape counts.
    fn hide_all(&mut self, value: &Value) {
        match value {
            Value::Object(fields) => fields.values().for_each(|value| self.hide_all(value)),
            Value::Array(items) => items.iter().for_each(|value| self.hide_all(value)),
            Value::Number(number) => self.hide(&number.to_string()),
            Value::String(text) => {
                self.hide(text);
                if let Ok(Ok(plain)) = BASE64_STANDARD.decode(text).map(String::from_utf8) {
                    self.hide(&plain);
                }
            }
            Value::Null | Value::Bool(_) => {}
        }
    }

    pub(crate) fn clean(&self, message: &str) -> String {
        let secrets = self.secrets.iter();
        let masked = secrets.fold(message.to_owned(), |text, (_, secret)| {
            text.replace(secret, MASK)
        });
        let text = without_literals(&masked);
        if text.len() <= LONGEST_MESSAGE {
            return text;
        }
        // A template's error has its place first and its cause last.
        let head = text.floor_char_boundary(LONGEST_MESSAGE / 2);
        let tail = text.ceil_char_boundary(text.len() - LONGEST_MESSAGE / 2);
        format!("{} … {}", &text[..head], &text[tail..])
    }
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

    #[test]
    fn the_error_is_found_among_log_lines() {
        let stderr = "level=WARN msg=\"upgrade failed\"\nError: UPGRADE FAILED: a\nb\n";
        assert_eq!(error_in(stderr), Some("UPGRADE FAILED: a\nb"));
        assert_eq!(error_in("level=WARN"), None);
    }

    #[test]
    fn secret_values_are_masked_in_each_form() {
        let mut redactor = Redactor::default();
        let data = json!({"a": "aHVudGVyMg=="});
        redactor.hide_secret(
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
