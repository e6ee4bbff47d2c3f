use std::fmt::{self, Write as _};

use http::Method;
use serde::Serialize;
use serde_json::{Value, json};
use windlass_object::{Key, ObjectId, Scope};
use windlass_restmapper::{Mapper, Mapping};

use crate::{
    Object,
    error::Cause,
    request::{JSON, Request},
};

/// A create, update or patch, to give to a [`Writer`](crate::Writer).
///
/// Objects and patches are API types or `serde_json::Value`s. An object names its own kind,
/// namespace and name.
#[derive(Clone)]
#[must_use]
pub struct Write {
    verb: Verb,
    /// Or why there is none.
    subject: Result<(ObjectId, Value), String>,
    manager: Option<String>,
    version: Option<String>,
    subresource: Option<&'static str>,
    dry_run: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Verb {
    Create,
    Replace,
    Apply,
    MergePatch,
    JsonPatch,
    Status,
}

/// A write that is ready to be sent.
pub(crate) struct Prepared {
    pub(crate) request: Request,
    pub(crate) id: ObjectId,
    pub(crate) precondition: Option<String>,
    pub(crate) dry_run: bool,
    /// Whether the reply is the object itself, and not some other face of it such as its scale.
    pub(crate) returns_object: bool,
}

impl Write {
    /// Creates the object, which may have a `generateName` instead of a name.
    pub fn create(object: impl Serialize) -> Self {
        Self::new(Verb::Create, None, serde_json::to_value(object))
    }

    /// Replaces the whole object.
    pub fn replace(object: impl Serialize) -> Self {
        Self::new(Verb::Replace, None, serde_json::to_value(object))
    }

    /// Applies the object server-side, taking its fields from any other manager.
    pub fn apply(object: impl Serialize) -> Self {
        Self::new(Verb::Apply, None, serde_json::to_value(object))
    }

    /// A JSON merge patch (RFC 7386).
    pub fn merge_patch(id: ObjectId, patch: impl Serialize) -> Self {
        Self::new(Verb::MergePatch, Some(id), serde_json::to_value(patch))
    }

    /// A JSON patch (RFC 6902).
    pub fn json_patch(id: ObjectId, operations: impl Serialize) -> Self {
        Self::new(Verb::JsonPatch, Some(id), serde_json::to_value(operations))
    }

    /// Replaces the whole status, if the object is still at this version. It goes through the
    /// status subresource if the kind has one.
    pub fn status(object: &Object, status: impl Serialize) -> Self {
        let patch = serde_json::to_value(status)
            .map(|status| json!([{"op": "add", "path": "/status", "value": status}]));
        Self::new(Verb::Status, Some(object.id()), patch)
            .if_version(object.meta().resource_version())
    }

    fn new(verb: Verb, id: Option<ObjectId>, body: serde_json::Result<Value>) -> Self {
        let subject = body.map_err(|error| error.to_string()).and_then(|body| {
            let id = id.map_or_else(|| ObjectId::of_manifest(&body), Ok);
            Ok((id.map_err(|error| error.to_string())?, body))
        });
        Self {
            verb,
            subject,
            manager: None,
            version: None,
            subresource: None,
            dry_run: false,
        }
    }

    /// Writes as this field manager instead of the writer's.
    pub fn field_manager(mut self, name: impl Into<String>) -> Self {
        self.manager = Some(name.into());
        self
    }

    /// Fails with a conflict unless the object is at this resource version. Only then can the
    /// write's echo be told from someone else's change.
    pub fn if_version(mut self, resource_version: impl Into<String>) -> Self {
        self.version = Some(resource_version.into());
        self
    }

    /// Writes to a subresource, such as `status` or `scale`.
    pub fn subresource(mut self, name: &'static str) -> Self {
        self.subresource = Some(name);
        self
    }

    /// Asks what the result would be, and stores nothing.
    pub fn dry_run(mut self) -> Self {
        self.dry_run = true;
        self
    }

    /// What to call this write in an error. It is put into words only if there is one.
    pub(crate) fn operation(&self) -> impl fmt::Display + use<> {
        let verb = match self.verb {
            Verb::Create => "create",
            Verb::Replace => "replace",
            Verb::Apply => "apply",
            Verb::MergePatch | Verb::JsonPatch => "patch",
            Verb::Status => "write the status of",
        };
        let id = self.subject.as_ref().ok().map(|(id, _)| id.clone());
        fmt::from_fn(move |f| match &id {
            Some(id) => write!(f, "{verb} {id}"),
            None => write!(f, "{verb} an object"),
        })
    }

    pub(crate) async fn prepare(self, mapper: &Mapper, manager: &str) -> Result<Prepared, Cause> {
        let (id, mut body) = self.subject.map_err(Cause::BadRequest)?;
        let (mapping, id) = match self.verb {
            Verb::Create => resolve_scope(mapper, &id).await?,
            _ => resolve(mapper, &id).await?,
        };
        if let Some(version) = &self.version {
            require_version(&mut body, version)?;
        }
        let stated = body["metadata"]["resourceVersion"].as_str();
        let precondition = self.version.or(stated.map(str::to_owned));

        let name = (self.verb != Verb::Create).then(|| id.key().name());
        let mut path = mapping.path(id.key().namespace(), name);
        let has_status = self.verb == Verb::Status && mapping.has_subresource("status");
        let subresource = self.subresource.or(has_status.then_some("status"));
        path.extend(subresource.into_iter().flat_map(|name| ["/", name]));

        let json = serde_json::to_string(&body).map_err(|it| Cause::BadRequest(it.to_string()))?;
        let (method, content_type, json) = match self.verb {
            Verb::Create => (Method::POST, JSON, json),
            Verb::Replace => (Method::PUT, JSON, json),
            Verb::Apply => (Method::PATCH, APPLY_PATCH, safe_as_yaml(json)),
            Verb::MergePatch => (Method::PATCH, MERGE_PATCH, json),
            Verb::JsonPatch | Verb::Status => (Method::PATCH, JSON_PATCH, json),
        };
        let request = Request::new(method, path)
            .parameter("fieldManager", self.manager.as_deref().unwrap_or(manager))
            .parameter("force", if self.verb == Verb::Apply { "true" } else { "" })
            .parameter("dryRun", if self.dry_run { "All" } else { "" })
            .body(content_type, json);
        Ok(Prepared {
            request,
            id,
            precondition: precondition.filter(|version| !version.is_empty()),
            dry_run: self.dry_run,
            returns_object: subresource.is_none_or(|name| name == "status"),
        })
    }
}

const APPLY_PATCH: &str = "application/apply-patch+yaml";
const MERGE_PATCH: &str = "application/merge-patch+json";
const JSON_PATCH: &str = "application/json-patch+json";

/// Maps the kind of one named object, and drops a namespace that its scope has no use for.
pub(crate) async fn resolve(mapper: &Mapper, id: &ObjectId) -> Result<(Mapping, ObjectId), Cause> {
    if id.key().name().is_empty() {
        return Err(Cause::BadRequest(
            "metadata.name: a value is required".into(),
        ));
    }
    resolve_scope(mapper, id).await
}

async fn resolve_scope(mapper: &Mapper, id: &ObjectId) -> Result<(Mapping, ObjectId), Cause> {
    let mapping = mapper.mapping(id.gvk()).await?;
    let key = match (mapping.scope(), id.key().namespace()) {
        (Scope::Namespaced, None) => {
            let why = "metadata.namespace: a value is required for a namespaced kind";
            return Err(Cause::BadRequest(why.into()));
        }
        (Scope::Cluster, Some(_)) => Key::cluster(id.key().name()),
        _ => id.key().clone(),
    };
    Ok((mapping, ObjectId::new(id.gvk().clone(), key)))
}

/// The server compares the version in the patched object with the stored one.
fn require_version(body: &mut Value, version: &str) -> Result<(), Cause> {
    if let Value::Array(operations) = body {
        let path = "/metadata/resourceVersion";
        operations.push(json!({"op": "replace", "path": path, "value": version}));
        return Ok(());
    }
    let metadata = (body.as_object_mut())
        .and_then(|body| body.entry("metadata").or_insert(json!({})).as_object_mut())
        .ok_or_else(|| Cause::BadRequest("metadata: an object is required".into()))?;
    metadata.insert("resourceVersion".into(), version.into());
    Ok(())
}

/// The server reads an apply patch as YAML, which refuses some characters that JSON leaves
/// unescaped, and takes others for line breaks.
fn safe_as_yaml(json: String) -> String {
    if json.bytes().all(|byte| byte < 0x7f) {
        return json;
    }
    let mut safe = String::with_capacity(json.len());
    for character in json.chars() {
        match character {
            '\u{7f}'..='\u{9f}'
            | '\u{2028}'
            | '\u{2029}'
            | '\u{feff}'
            | '\u{fffe}'
            | '\u{ffff}' => {
                let _ = write!(safe, "\\u{:04x}", u32::from(character));
            }
            _ => safe.push(character),
        }
    }
    safe
}

/// Never the body, which may be a Secret's.
impl fmt::Debug for Write {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Write({})", self.operation())
    }
}
