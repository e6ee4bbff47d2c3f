//! Windlass 0.1 wrote the owner into the stored manifest. After a restore that reference is to a
//! UID that no longer exists, and the garbage collector would delete whatever is made from it.

use serde_json::Value;
use windlass_ownership::{OWNER_ANNOTATION, OWNER_KIND_ANNOTATION, Owner};

use super::{CHART_LABEL, Release, parse, parse_as_stored, write};
use crate::Error;

impl Release {
    /// Whether its stored manifest names an owner of this kind and name, whatever the UID.
    pub fn names_owner(&self, owner: &Owner) -> Result<bool, Error> {
        let names_it = |object: &Value| {
            let metadata = &object["metadata"];
            let refers = |reference: &Value| {
                let group = reference["apiVersion"]
                    .as_str()
                    .and_then(|it| it.split('/').next());
                group == Some(owner.gvk().group())
                    && reference["kind"] == owner.gvk().kind()
                    && reference["name"] == owner.key().name()
            };
            let mut references = metadata["ownerReferences"].as_array().into_iter().flatten();
            let annotations = owner.annotations();
            references.any(refers)
                || annotations
                    .iter()
                    .all(|(key, value)| metadata["annotations"][key] == *value)
        };
        Ok(parse_as_stored(&self.get::<String>("manifest")?)?
            .iter()
            .any(names_it))
    }

    /// Takes the owner out of the stored manifest and hooks, so that plain Helm does not apply it
    /// either. It says whether there was one.
    pub(crate) fn strip_owner(&mut self) -> Result<bool, Error> {
        let mut has_changed = false;
        let mut clean = |stream: &mut Value| {
            let text = stream.as_str().unwrap_or_default();
            let objects = parse(text)?;
            if objects != parse_as_stored(text)? {
                has_changed = true;
                *stream = write(&objects)?.into();
            }
            Ok::<(), Error>(())
        };
        let (mut manifest, mut hooks) = (self.get("manifest")?, self.get::<Vec<Value>>("hooks")?);
        clean(&mut manifest)?;
        hooks
            .iter_mut()
            .filter_map(|hook| hook.get_mut("manifest"))
            .try_for_each(clean)?;
        if has_changed {
            self.set("manifest", manifest)?;
            self.set("hooks", hooks)?;
        }
        Ok(has_changed)
    }
}

/// The chart's label came with the owner, so a reference that a chart sets itself stays.
pub(super) fn strip(object: &mut Value) {
    let is_marked = object["metadata"]["labels"][CHART_LABEL].is_string();
    let Some(Value::Object(metadata)) = object.get_mut("metadata").filter(|_| is_marked) else {
        return;
    };
    if let Some(Value::Array(references)) = metadata.get_mut("ownerReferences") {
        references.retain(|reference| reference["controller"] != true);
        if references.is_empty() {
            metadata.remove("ownerReferences");
        }
    }
    if let Some(Value::Object(annotations)) = metadata.get_mut("annotations") {
        annotations.remove(OWNER_ANNOTATION);
        annotations.remove(OWNER_KIND_ANNOTATION);
    }
}
