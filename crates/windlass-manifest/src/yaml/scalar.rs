//! What a scalar means to go-yaml 2, which Kubernetes and Helm use. It is neither YAML 1.1 nor 1.2.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

/// The value of a scalar that has a tag such as `!!str`, which is given without its `!!`.
pub(super) fn tagged(tag: &str, text: &str) -> Result<Value, &'static str> {
    let has_type = match tag {
        "null" => Value::is_null,
        "bool" => Value::is_boolean,
        "int" | "float" => Value::is_number,
        "binary" => {
            let bytes = BASE64_STANDARD.decode(text.replace(['\r', '\n'], ""));
            let bytes = bytes.map_err(|_| "a !!binary value is not base64")?;
            return Ok(String::from_utf8_lossy(&bytes).into());
        }
        _ => return Ok(text.into()),
    };
    let value = Some(plain(text)?).filter(has_type);
    value.ok_or("a value does not have the type that its tag names")
}

/// The value of a scalar with no quotes and no tag.
pub(super) fn plain(text: &str) -> Result<Value, &'static str> {
    Ok(match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => {
            true.into()
        }
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => {
            false.into()
        }
        ".nan" | ".NaN" | ".NAN" | ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF"
        | "-.inf" | "-.Inf" | "-.INF" => return Err("JSON has no infinity and no NaN"),
        _ => number(text).unwrap_or_else(|| text.into()),
    })
}

/// JSON's keys are strings, so `on:` becomes `"true"` and `0x10:` becomes `"16"`.
pub(super) fn key(value: Value) -> Result<String, &'static str> {
    match value {
        Value::String(text) => Ok(text),
        Value::Bool(_) | Value::Number(_) => Ok(value.to_string()),
        _ => Err("a key must be a string, a number or a boolean"),
    }
}

/// Helm prints a large value as `1e+06`, and an integer field would refuse `1000000.0`.
pub(super) fn whole_as_integer(float: f64) -> Value {
    if float.fract() == 0.0 && float.abs() < i64::MAX as f64 {
        (float as i64).into()
    } else {
        float.into()
    }
}

/// None for one too large for a float, such as the commit id `123e4567`.
fn number(text: &str) -> Option<Value> {
    if !text.starts_with(|first| matches!(first, '0'..='9' | '+' | '-' | '.')) {
        return None;
    }
    if text.starts_with("._") {
        return None;
    }
    let text = text.replace('_', "");
    let float = || text.parse().ok().filter(|float: &f64| float.is_finite());
    integer(&text).or_else(|| float().map(whole_as_integer))
}

fn integer(text: &str) -> Option<Value> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    let magnitude = u64::from_str_radix(digits, radix).ok();
    let magnitude = magnitude.filter(|_| !digits.starts_with('+'))?;
    match text.starts_with('-') {
        true => 0_i64.checked_sub_unsigned(magnitude).map(Value::from),
        false => Some(magnitude.into()),
    }
}
