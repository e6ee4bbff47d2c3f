//! The schema of `spec`, from the chart's `values.schema.json`.
//!
//! It says less than the original, which Helm still checks. A `spec` only adds to the chart's
//! defaults, so nothing is required; null removes a default; and no field is ever pruned.

use serde_json::{Map, Value, json};

const OPEN: &str = "x-kubernetes-preserve-unknown-fields";
/// `kubectl apply` copies the definition into an annotation, which may take 256 KiB.
const MOST_BYTES: usize = 200 << 10;
const MOST_LEVELS: usize = 16;
/// References can make a small file describe a huge tree.
const MOST_NODES: usize = 20_000;

/// As much of it as fits: first the descriptions go, and then the deepest levels.
pub(super) fn of_values(schema: &Value) -> Value {
    let tries = [(true, MOST_LEVELS)]
        .into_iter()
        .chain((1..=MOST_LEVELS).rev().map(|levels| (false, levels)));
    let fitting = tries.into_iter().find_map(|(describes, levels)| {
        let mut converter = Converter {
            root: schema,
            describes,
            nodes: 0,
        };
        let converted = converter.convert(schema, levels);
        (converter.nodes <= MOST_NODES && converted.to_string().len() <= MOST_BYTES)
            .then_some(converted)
    });
    let mut spec = fitting
        .filter(|it| it["type"] == "object")
        .unwrap_or(json!({"type": "object", OPEN: true}));
    spec["description"] = "The chart's values.".into();
    // A server-side apply that empties it makes it null.
    spec["nullable"] = true.into();
    spec
}

struct Converter<'a> {
    root: &'a Value,
    describes: bool,
    nodes: usize,
}

impl<'a> Converter<'a> {
    fn convert(&mut self, written: &'a Value, levels: usize) -> Value {
        self.nodes += 1;
        let schema = self.resolve(written);
        let kind = type_of(schema).filter(|_| self.nodes <= MOST_NODES);
        let mut converted = match (kind, levels.checked_sub(1)) {
            (Some("object"), Some(levels)) => self.object(schema, levels),
            (Some("array"), Some(levels)) => {
                json!({"type": "array", "items": self.convert(&schema["items"], levels)})
            }
            (Some(kind @ ("string" | "integer" | "number" | "boolean")), _) => scalar(kind, schema),
            _ => json!({OPEN: true}),
        };
        converted["nullable"] = true.into();
        if let Some(text) = written["description"]
            .as_str()
            .or(schema["description"].as_str())
            .filter(|_| self.describes)
        {
            converted["description"] = text.into();
        }
        converted
    }

    fn object(&mut self, schema: &'a Value, levels: usize) -> Value {
        let fields = schema["properties"].as_object().into_iter().flatten();
        let fields: Map<_, _> = fields
            .map(|(name, field)| (name.clone(), self.convert(field, levels)))
            .collect();
        let others = &schema["additionalProperties"];
        match fields.is_empty() {
            true if others.is_object() && schema["patternProperties"].is_null() => {
                json!({"type": "object", "additionalProperties": self.convert(others, levels)})
            }
            true => json!({"type": "object", OPEN: true}),
            false => json!({"type": "object", "properties": fields, OPEN: true}),
        }
    }

    /// Follows references within the file. Any other allows everything.
    fn resolve(&self, mut schema: &'a Value) -> &'a Value {
        for _ in 0..MOST_LEVELS {
            let Some(reference) = schema["$ref"].as_str() else {
                return schema;
            };
            schema = reference
                .strip_prefix('#')
                .and_then(|it| self.root.pointer(it))
                .unwrap_or(&Value::Null);
        }
        &Value::Null
    }
}

/// Its one type beside null, if it has just one.
fn type_of(schema: &Value) -> Option<&str> {
    match &schema["type"] {
        Value::Array(kinds) => {
            match Vec::from_iter(kinds.iter().filter(|it| *it != "null")).as_slice() {
                [only] => only.as_str(),
                _ => None,
            }
        }
        Value::Null if schema["properties"].is_object() && schema.get("$schema").is_some() => {
            Some("object")
        }
        kind => kind.as_str(),
    }
}

fn scalar(kind: &str, schema: &Value) -> Value {
    let mut converted = json!({"type": kind});
    let is_numeric = matches!(kind, "integer" | "number");
    for key in ["minimum", "maximum"] {
        // The server refuses a bound that is not of the field's type.
        if is_numeric
            && schema[key]
                .as_i64()
                .is_some_and(|it| i32::try_from(it).is_ok())
        {
            converted[key] = schema[key].clone();
        }
    }
    if kind == "string"
        && schema["enum"]
            .as_array()
            .is_some_and(|all| !all.is_empty() && all.iter().all(Value::is_string))
    {
        converted["enum"] = schema["enum"].clone();
    }
    converted
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn types_carry_over_and_nothing_is_required_defaulted_or_pruned() {
        let spec = of_values(&json!({
            "type": "object",
            "required": ["port"],
            "additionalProperties": false,
            "$defs": {"port": {"type": ["integer", "null"], "minimum": 1, "default": 80}},
            "properties": {"port": {"$ref": "#/$defs/port"}, "size": {"type": ["integer", "string"]}},
        }));
        let expected = json!({
            "type": "object", "nullable": true, "description": "The chart's values.", OPEN: true,
            "properties": {
                "port": {"type": "integer", "minimum": 1, "nullable": true},
                "size": {"nullable": true, OPEN: true},
            },
        });
        assert_eq!(spec, expected);
    }

    #[test]
    fn a_schema_that_refers_to_itself_is_cut_to_fit() {
        let fields = Map::from_iter((0..30).map(|it| (format!("f{it}"), json!({"$ref": "#"}))));
        let spec = of_values(&json!({"type": "object", "properties": fields}));
        assert!(spec.to_string().len() <= MOST_BYTES);
        assert_eq!(spec["properties"]["f0"]["type"], "object");
    }
}
