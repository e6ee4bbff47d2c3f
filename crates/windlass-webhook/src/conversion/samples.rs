//! Makes up objects that fit a structural schema.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value, json};
use windlass_object::Random;

/// With `whole`, no field is left out, no collection is empty and each flag is set.
pub(super) fn object(schema: &Value, random: &Random, whole: bool) -> Value {
    let mut fields = Map::new();
    let required = schema["required"].as_array().map_or(&[][..], Vec::as_slice);
    // An enum with data is an object that has the fields of just one alternative.
    let alternatives = schema["oneOf"].as_array().map_or(&[][..], Vec::as_slice);
    let chosen = pick(alternatives, random);
    let names = |alternative: &Value, name: &str| {
        (alternative["required"].as_array()).is_some_and(|it| it.iter().any(|it| it == name))
    };
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let wanted = match alternatives.iter().any(|it| names(it, name)) {
            true => chosen.is_some_and(|it| names(it, name)),
            false => whole || required.iter().any(|it| it == name) || random.f64() < 0.5,
        };
        if wanted {
            fields.insert(name.clone(), value(field, random, whole));
        }
    }
    if schema["additionalProperties"].is_object() {
        for index in 0..length(
            &schema["minProperties"],
            &schema["maxProperties"],
            random,
            whole,
        ) {
            let entry = value(&schema["additionalProperties"], random, whole);
            fields.insert(format!("key{index}"), entry);
        }
    }
    fields.into()
}

fn value(schema: &Value, random: &Random, whole: bool) -> Value {
    if let Some(choice) = (schema["enum"].as_array()).and_then(|it| pick(it, random)) {
        return choice.clone();
    }
    let number = 1 + random.u64() % 28;
    match (schema["type"].as_str(), schema["format"].as_str()) {
        (Some("object"), _) => object(schema, random, whole),
        (Some("array"), _) => (0..length(&schema["minItems"], &schema["maxItems"], random, whole))
            .map(|_| value(&schema["items"], random, whole))
            .collect(),
        (Some("boolean"), _) => (whole || random.f64() < 0.5).into(),
        (Some("integer"), _) => (bounded(number, schema) as i64).into(),
        (Some("number"), _) => bounded(number, schema).into(),
        (_, Some("date-time")) => format!("2030-01-{number:02}T00:00:00Z").into(),
        (_, Some("date")) => format!("2030-01-{number:02}").into(),
        (_, Some("uuid")) => format!("00000000-0000-4000-8000-{number:012}").into(),
        (_, Some("ipv4" | "ip")) => format!("192.0.2.{number}").into(),
        (_, Some("ipv6")) => format!("2001:db8::{number}").into(),
        (_, Some("byte")) => BASE64_STANDARD.encode(number.to_string()).into(),
        (None, _) if schema["x-kubernetes-preserve-unknown-fields"] == true => json!({}),
        // Digits also serve as a quantity, and as an int-or-string.
        _ => number.to_string().into(),
    }
}

fn bounded(number: u64, schema: &Value) -> f64 {
    let (least, most) = (schema["minimum"].as_f64(), schema["maximum"].as_f64());
    (least.unwrap_or(0.0).max(-28.0) + number as f64).min(most.unwrap_or(f64::MAX))
}

fn length(least: &Value, most: &Value, random: &Random, whole: bool) -> u64 {
    let length = if whole { 2 } else { random.u64() % 3 };
    (length.max(least.as_u64().unwrap_or(0))).min(most.as_u64().unwrap_or(u64::MAX))
}

fn pick<'a>(choices: &'a [Value], random: &Random) -> Option<&'a Value> {
    choices.get((random.f64() * choices.len() as f64) as usize)
}
