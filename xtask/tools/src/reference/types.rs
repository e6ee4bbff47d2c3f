//! The server's version, discovery and OpenAPI types, as the simulator reads them.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde_json::{Map, Value, json};
use windlass_testenv::Access;

use crate::{items, text};

/// JSON, with a line for each resource and each type. The server must have no custom kind yet.
pub(super) async fn describe(server: &Access) -> Result<String> {
    let get = async |path: String| server.get(&path).await?.context(path);
    let index = get("/openapi/v3".to_owned()).await?;
    let is_version = |path: &&String| {
        *path == "api/v1" || (path.starts_with("apis/") && path.matches('/').count() == 2)
    };
    let (mut resources, mut types) = (Vec::new(), BTreeMap::new());
    for path in entries(&index["paths"]).map(|it| it.0).filter(is_version) {
        let list = get(format!("/{path}")).await?;
        for resource in items(&list["resources"]) {
            let mut resource = resource.as_object().cloned().unwrap_or_default();
            resource.remove("storageVersionHash");
            resource.insert("apiVersion".to_owned(), list["groupVersion"].clone());
            resources.push(Value::Object(resource).to_string());
        }
        let document = get(format!("/openapi/v3/{path}")).await?;
        for (name, schema) in entries(&document["components"]["schemas"]) {
            // This one refers to itself, and lies in a list that is owned whole.
            let schema = match name.ends_with(".JSONSchemaProps") {
                true => Map::new(),
                false => essentials(schema),
            };
            types.insert(name.clone(), format!("{}:{}", json!(name), json!(schema)));
        }
    }
    // The rest of it depends on the machine that built the server.
    let full = get("/version".to_owned()).await?;
    let version =
        json!({"major": full["major"], "minor": full["minor"], "gitVersion": full["gitVersion"]});
    let (resources, types) = (
        resources.join(",\n"),
        Vec::from_iter(types.into_values()).join(",\n"),
    );
    Ok(format!(
        "{{\"version\":{version},\n\"resources\":[\n{resources}\n],\n\"types\":{{\n{types}\n}}}}\n"
    ))
}

/// A schema without its prose, and with plain references.
fn essentials(schema: &Value) -> Map<String, Value> {
    let mut kept = Map::new();
    for (keyword, value) in entries(schema) {
        let value = match keyword.as_str() {
            "description" | "enum" | "oneOf" | "x-kubernetes-unions" => continue,
            "allOf" => {
                kept.extend(essentials(&value[0]));
                continue;
            }
            "$ref" => text(value).rsplit('/').next().into(),
            "items" | "additionalProperties" => essentials(value).into(),
            "properties" => (entries(value).map(|(name, it)| (name, essentials(it)))).collect(),
            _ => value.clone(),
        };
        kept.insert(keyword.clone(), value);
    }
    kept
}

fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}
