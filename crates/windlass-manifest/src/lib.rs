//! Turns YAML and JSON text into Kubernetes objects, exactly as kubectl reads it, and back. It is
//! synchronous and needs no client.
//!
//! # Guarantees
//!
//! - Every string is kept byte for byte, and every [scalar](yaml) has the type that kubectl gives it.
//! - What [`write()`] writes, kubectl and [`parse`] read back the same.
//! - An error quotes no value, since the text may hold Secrets.
//!
//! # Example
//!
//! ```
//! let text = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: motd}\ndata:\n  text: |\n    Hello\n";
//! let objects = windlass_manifest::parse(text.as_bytes())?;
//! assert_eq!(objects[0]["data"]["text"], "Hello\n");
//! assert_eq!(windlass_manifest::gvk(&objects[0])?.kind(), "ConfigMap");
//! # Ok::<(), windlass_manifest::Error>(())
//! ```

mod error;
#[cfg(test)]
mod tests;
pub mod yaml;

use serde_json::Value;
use windlass_object::Gvk;

pub use self::error::Error;
use self::error::Problem;

/// Reads the objects of a stream, in order. Each has an `apiVersion` and a `kind`.
///
/// Empty documents are dropped, and a list (`List`, `SecretList`, ...) gives its items.
pub fn parse(stream: &[u8]) -> Result<Vec<Value>, Error> {
    let mut objects = Vec::new();
    for document in yaml::documents(stream)? {
        flatten(document, &mut objects)?;
    }
    Ok(objects)
}

/// Writes objects as a stream, each after a `---` line.
pub fn write(objects: &[Value]) -> Result<String, Error> {
    let mut stream = String::new();
    for object in objects {
        stream.push_str("---\n");
        stream.push_str(&yaml::to_string(object)?);
    }
    Ok(stream)
}

/// The kind that an object's `apiVersion` and `kind` name.
pub fn gvk(object: &Value) -> Result<Gvk, Error> {
    read_gvk(object).map_err(|problem| problem.of(describe(object)))
}

fn read_gvk(object: &Value) -> Result<Gvk, Problem> {
    if !object.is_object() {
        return Err(Problem::Type("the manifest", "a mapping"));
    }
    let text = |field: &'static str| match &object[field] {
        Value::String(text) if !text.is_empty() => Ok(text),
        Value::String(_) | Value::Null => Err(Problem::Missing(field)),
        _ => Err(Problem::Type(field, "a string")),
    };
    let gvk = Gvk::from_api_version(text("apiVersion")?, text("kind")?)?;
    match gvk.version() {
        "" => Err(Problem::Missing("the version in apiVersion")),
        _ => Ok(gvk),
    }
}

fn flatten(mut document: Value, objects: &mut Vec<Value>) -> Result<(), Error> {
    if document.is_null() || document.as_object().is_some_and(|fields| fields.is_empty()) {
        return Ok(());
    }
    let gvk = read_gvk(&document).map_err(|problem| {
        problem.of(format_args!(
            "{} (number {} in the stream)",
            describe(&document),
            objects.len() + 1
        ))
    })?;
    // A custom kind may be called `AllowList`, so the name alone does not make a list.
    let is_list = gvk.kind() == "List" || document.get("items").is_some();
    let Some(item_kind) = gvk.kind().strip_suffix("List").filter(|_| is_list) else {
        objects.push(document);
        return Ok(());
    };
    let items = match document["items"].take() {
        Value::Array(items) => items,
        Value::Null => Vec::new(),
        _ => return Err(Problem::Type("items", "a list").of(describe(&document))),
    };
    for mut item in items {
        // The items of a typed list may leave their kind out.
        if !item_kind.is_empty()
            && item.is_object()
            && item["kind"].is_null()
            && item["apiVersion"].is_null()
        {
            item["apiVersion"] = gvk.api_version().into();
            item["kind"] = item_kind.into();
        }
        flatten(item, objects)?;
    }
    Ok(())
}

/// As much of the kind and name as a broken manifest has, for a message: `Secret "keys"`.
pub fn describe(object: &Value) -> String {
    let kind = object["kind"]
        .as_str()
        .filter(|kind| !kind.is_empty())
        .unwrap_or("object");
    match object["metadata"]["name"].as_str() {
        Some(name) => format!("{kind} {name:?}"),
        None => kind.to_owned(),
    }
}
