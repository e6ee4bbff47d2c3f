//! Pruning and defaulting by a custom resource's schema.

use serde_json::Value;
use windlass_strategy::FieldPath;

use crate::json::entries;
use crate::types::OBJECT_META;

/// Visits a schema, and those of its fields, entries and items.
pub(super) fn walk(schema: &Value, path: FieldPath, visit: &mut dyn FnMut(&Value, &FieldPath)) {
    visit(schema, &path);
    for (name, property) in entries(&schema["properties"]) {
        walk(property, path.child("properties").key(name), visit);
    }
    for part in ["items", "additionalProperties"] {
        if schema[part].is_object() {
            walk(&schema[part], path.child(part), visit);
        }
    }
}

/// The schema of the entry `name`, if it has one.
pub(super) fn of_entry<'a>(schema: &'a Value, name: &str) -> Option<&'a Value> {
    let others = || Some(&schema["additionalProperties"]).filter(|it| it.is_object());
    schema["properties"].get(name).or_else(others)
}

/// Gives the paths of the fields that it dropped.
pub(super) fn decode(
    schema: &Value,
    object: &mut Value,
    keeps_nulls: bool,
) -> Result<Vec<String>, String> {
    let mut decoder = Decoder {
        unknown: Vec::new(),
        keeps_nulls,
    };
    decoder.decode(schema, object, "", false)?;
    Ok(decoder.unknown)
}

struct Decoder {
    unknown: Vec<String>,
    /// Whether a null that is not allowed is left for validation to refuse.
    keeps_nulls: bool,
}

impl Decoder {
    /// `open` says that fields which the schema does not name are kept.
    fn decode(
        &mut self,
        schema: &Value,
        value: &mut Value,
        path: &str,
        open: bool,
    ) -> Result<(), String> {
        let open = open || schema["x-kubernetes-preserve-unknown-fields"] == true;
        if value.is_null() && schema["nullable"] != true {
            *value = schema["default"].clone();
        }
        match value {
            Value::Array(items) => {
                for (index, item) in items.iter_mut().enumerate() {
                    self.decode(&schema["items"], item, &format!("{path}[{index}]"), open)?;
                }
            }
            Value::Object(fields) => {
                let is_resource =
                    path.is_empty() || schema["x-kubernetes-embedded-resource"] == true;
                let mut sent = std::mem::take(fields);
                for (name, property) in entries(&schema["properties"]) {
                    if let Some(default) = property.get("default") {
                        sent.entry(name).or_insert_with(|| default.clone());
                    }
                }
                for (name, mut field) in sent {
                    let mut path =
                        format!("{path}{}{name}", if path.is_empty() { "" } else { "." });
                    match (name.as_str(), of_entry(schema, &name)) {
                        ("apiVersion" | "kind", _) if is_resource => {}
                        ("metadata", _) if is_resource => {
                            OBJECT_META.prune(&mut field, &mut path, &mut self.unknown)?;
                            OBJECT_META.round_trip(&mut field, false);
                        }
                        (_, Some(inner)) => {
                            self.decode(inner, &mut field, &path, false)?;
                            if field.is_null() && inner["nullable"] != true && !self.keeps_nulls {
                                continue;
                            }
                        }
                        _ if open || schema["additionalProperties"] == true => {}
                        _ => {
                            self.unknown.push(path);
                            continue;
                        }
                    }
                    fields.insert(name, field);
                }
            }
            _ => {}
        }
        Ok(())
    }
}
