//! Gets and lists.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};
use windlass_object::{Meta, Selector};

use super::call::Call;
use super::{Answer, Origin, Server};
use crate::error::{Error, Result};
use crate::kinds::{Resource, TRAFFIC_POLICY};
use crate::{json, store};

/// Which objects a list or a watch is about.
#[derive(Debug)]
pub(super) struct Filter {
    namespace: String,
    labels: Selector,
    /// A path, a value, and whether they must be equal.
    fields: Vec<(String, String, bool)>,
}

impl Filter {
    pub(super) fn of(call: &Call<'_>) -> Result<Self> {
        let terms = terms_of(call.parameter("fieldSelector"));
        let fields = terms.filter(|term| !term.is_empty()).map(|term| {
            let split = |(sign, equal)| term.split_once(sign).zip(Some(equal));
            let signs = [("!=", false), ("==", true), ("=", true)];
            let ((key, value), equal) = (signs.into_iter().find_map(split))
                .ok_or_else(|| Error::bad_request(format!("invalid selector: {term:?}")))?;
            let path = (call.resource.selectable(key))
                .ok_or_else(|| Error::bad_request(format!("field label not supported: {key}")))?;
            Ok((path.to_owned(), unescape(value)?, equal))
        });
        Ok(Self {
            namespace: call.target.namespace.clone(),
            labels: (call.parameter("labelSelector").parse()).map_err(Error::bad_request)?,
            fields: fields.collect::<Result<_>>()?,
        })
    }

    pub(super) fn selects(&self, object: &Value) -> bool {
        let has_field = |(path, wanted, equal): &(String, String, bool)| {
            let is_equal = match json::get(object, path) {
                Value::Null if path == "status.succeeded" => wanted == "0",
                Value::Null => wanted.is_empty(),
                Value::String(text) => text == wanted,
                other => serde_json::from_str::<Value>(wanted).is_ok_and(|it| it == *other),
            };
            is_equal == *equal
        };
        let has_labels = || {
            let meta = Meta::deserialize(&object["metadata"]);
            meta.is_ok_and(|meta| self.labels.matches(meta.labels()))
        };
        (self.namespace.is_empty() || json::namespace(object) == self.namespace)
            && self.fields.iter().all(has_field)
            && (self.labels.selects_everything() || has_labels())
    }
}

/// Splits a field selector at the commas that no backslash escapes.
fn terms_of(selector: &str) -> impl Iterator<Item = &str> {
    let mut is_escaped = false;
    selector.split(move |character| {
        let splits = character == ',' && !is_escaped;
        is_escaped = character == '\\' && !is_escaped;
        splits
    })
}

fn unescape(value: &str) -> Result<String> {
    let mut characters = value.chars();
    let next = || {
        Some(match characters.next()? {
            '\\' => (characters.next()).filter(|it| matches!(it, '\\' | ',' | '=')),
            '=' => None,
            plain => Some(plain),
        })
    };
    let text: Option<String> = std::iter::from_fn(next).collect();
    text.ok_or_else(|| Error::bad_request(format!("invalid field selector value: {value:?}")))
}

impl Server {
    pub(super) fn get(&self, call: &Call<'_>) -> Result<Answer> {
        let (resource, target) = (&call.resource, &call.target);
        let object = match call.number("resourceVersion")? {
            None => self.stored(call),
            Some(version) => {
                let revision = self.not_older_than(version, call.origin)?;
                let mut objects = self.store.at(&resource.collection, revision);
                let object = objects.remove(&store::key(&target.namespace, &target.name));
                object.map(|it| resource.show(&it))
            }
        };
        let object = object.ok_or_else(|| resource.not_found(&target.name))?;
        Ok(Answer::new(200, object))
    }

    /// The object that the call names, in the call's version.
    pub(super) fn stored(&self, call: &Call<'_>) -> Option<Arc<Value>> {
        let (resource, target) = (&call.resource, &call.target);
        let stored = (self.store).get(&resource.collection, &target.namespace, &target.name);
        stored.map(|it| resource.show(it))
    }

    pub(super) fn list(&self, call: &Call<'_>) -> Result<Answer> {
        let (resource, filter) = (&call.resource, Filter::of(call)?);
        let (revision, after) = self.position(call)?;
        let is_cached = call.parameter("resourceVersion") == "0";
        let limit = (call.number("limit")?).filter(|limit| *limit > 0 && !is_cached);
        let limit = limit.map_or(usize::MAX, |it| it.try_into().unwrap_or(usize::MAX));

        let objects = self.store.at(&resource.collection, revision);
        let objects = objects.iter().filter(|(key, _)| key.as_str() > after);
        let mut selected = objects
            .map(|(key, object)| (key, resource.show(object)))
            .filter(|(_, object)| filter.selects(object));
        let page: Vec<_> = selected.by_ref().take(limit).collect();
        let mut metadata = json!({"resourceVersion": revision.to_string()});
        if let (remaining @ 1.., Some((last, _))) = (selected.count(), page.last()) {
            metadata["continue"] = format!("{revision}:{last}").into();
            if filter.labels.selects_everything() && filter.fields.is_empty() {
                metadata["remainingItemCount"] = remaining.into();
            }
        }
        let items = page.iter().map(|(_, object)| &**object);
        let list = list_of(resource, call.wants_metadata, metadata, items);
        Ok(Answer::new(200, list))
    }

    /// The revision to list, and the key after which to begin.
    fn position<'a>(&self, call: &'a Call<'_>) -> Result<(u64, &'a str)> {
        let (token, version) = (call.parameter("continue"), call.number("resourceVersion")?);
        let matching = call.parameter("resourceVersionMatch");
        let is_paged = call.number("limit")? > Some(0);
        let (revision, after) = match (version, matching) {
            (None | Some(0), "") if !token.is_empty() => (token.split_once(':'))
                .and_then(|(revision, after)| revision.parse().ok().zip(Some(after)))
                .ok_or_else(|| Error::bad_request("the continue token is not valid"))?,
            _ if !token.is_empty() => {
                return Err(Error::bad_request("a continued list has its own version"));
            }
            (None, "") => (self.store.revision(), ""),
            (Some(exact @ 1..), "") if is_paged => (exact, ""),
            (Some(exact @ 1..), "Exact") => (exact, ""),
            (Some(least), "" | "NotOlderThan") => (self.not_older_than(least, call.origin)?, ""),
            _ => {
                return Err(Error::invalid(
                    "resourceVersionMatch does not fit the version",
                ));
            }
        };
        self.not_older_than(revision, call.origin)?;
        match revision < self.store.compacted() {
            true => Err(self.expired(revision)),
            false => Ok((revision, after)),
        }
    }

    /// The revision that a client's API server has cached.
    pub(super) fn cached_revision(&self, origin: Origin) -> u64 {
        match origin.lag.is_zero() {
            true => self.store.revision(),
            false => self.store.revision_at(origin.now - origin.lag),
        }
    }

    pub(super) fn not_older_than(&self, version: u64, origin: Origin) -> Result<u64> {
        let current = self.store.revision();
        if version <= current {
            return Ok(self.cached_revision(origin).max(version));
        }
        let cause = "Too large resource version";
        let causes = json!([{"reason": "ResourceVersionTooLarge", "message": cause}]);
        let message = format!("Timeout: {cause}: {version}, current: {current}");
        let details = json!({"causes": causes, "retryAfterSeconds": 1});
        Err(Error::new(504, "Timeout", message).with_details(details))
    }

    pub(super) fn expired(&self, version: u64) -> Error {
        let oldest = self.store.compacted();
        let message = format!("too old resource version: {version} ({oldest})");
        Error::new(410, "Expired", message)
    }
}

pub(super) fn metadata_of(object: &Value) -> Value {
    let mut partial = json!({"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadata"});
    partial["metadata"] = object["metadata"].clone();
    partial
}

pub(super) fn list_of<'a>(
    resource: &Resource,
    only_metadata: bool,
    metadata: Value,
    objects: impl Iterator<Item = &'a Value>,
) -> Value {
    let (api_version, kind) = match only_metadata {
        true => ("meta.k8s.io/v1", "PartialObjectMetadata"),
        false => (resource.api_version.as_str(), resource.gvk.kind()),
    };
    let items = objects.map(|object| {
        if only_metadata {
            return metadata_of(object);
        }
        let mut item = object.clone();
        if resource.is_external_name(object) {
            json::remove(&mut item, TRAFFIC_POLICY);
        }
        if !resource.is_custom() {
            json::remove(&mut item, "apiVersion");
            json::remove(&mut item, "kind");
        }
        item
    });
    let mut list = json!({"apiVersion": api_version, "kind": format!("{kind}List")});
    (list["metadata"], list["items"]) = (metadata, items.collect());
    list
}
