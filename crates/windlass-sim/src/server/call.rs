//! A request for a resource, taken apart.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE, HeaderName, USER_AGENT};
use http::{Method, Request};
use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::Origin;
use crate::error::{Error, Result};
use crate::kinds::Resource;

pub(crate) const JSON: &str = "application/json";
pub(crate) const APPLY: &str = "application/apply-patch+yaml";
pub(crate) const MERGE: &str = "application/merge-patch+json";
pub(super) const JSON_PATCH: &str = "application/json-patch+json";
pub(super) const STRATEGIC: &str = "application/strategic-merge-patch+json";
const YAML: &str = "application/yaml";
const LONGEST_MANAGER: usize = 128;

/// What a path names. A part that it lacks is empty.
#[derive(Clone, Debug, Default)]
pub(crate) struct Target {
    pub(crate) api_version: String,
    pub(crate) namespace: String,
    pub(crate) plural: String,
    pub(crate) name: String,
    pub(crate) subresource: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verb {
    Get,
    List,
    Watch,
    Create,
    Update,
    Patch,
    Delete,
    DeleteCollection,
}

pub(super) struct Call<'a> {
    pub(super) verb: Verb,
    pub(super) target: Target,
    pub(super) resource: Arc<Resource>,
    pub(super) origin: Origin,
    pub(super) wants_metadata: bool,
    pub(super) content_type: &'a str,
    request: &'a Request<Bytes>,
    parameters: BTreeMap<String, String>,
}

impl Target {
    /// None if the path is not that of a resource.
    pub(crate) fn of(path: &str) -> Option<Self> {
        let decode = |part| percent_decode_str(part).decode_utf8_lossy();
        let parts: Vec<_> = path.trim_matches('/').split('/').map(decode).collect();
        let parts: Vec<&str> = parts.iter().map(AsRef::as_ref).collect();
        let (api_version, rest) = match &parts[..] {
            ["api", version, rest @ ..] => ((*version).to_owned(), rest),
            ["apis", group, version, rest @ ..] => (format!("{group}/{version}"), rest),
            _ => return None,
        };
        let (namespace, rest) = match rest {
            ["namespaces", _] | ["namespaces", _, "status" | "finalize"] => ("", rest),
            ["namespaces", namespace, rest @ ..] => (*namespace, rest),
            _ => ("", rest),
        };
        Some(Self {
            api_version,
            namespace: namespace.to_owned(),
            plural: (*rest.first()?).to_owned(),
            name: rest.get(1).copied().unwrap_or_default().to_owned(),
            subresource: rest.get(2..).unwrap_or_default().join("/"),
        })
    }
}

impl<'a> Call<'a> {
    pub(super) fn new(
        request: &'a Request<Bytes>,
        target: Target,
        resource: Arc<Resource>,
        origin: Origin,
    ) -> Result<Self> {
        let query = request.uri().query().unwrap_or_default().as_bytes();
        let content_type = header(request, CONTENT_TYPE).split(';').next();
        let mut call = Self {
            verb: Verb::Get,
            target,
            resource,
            origin,
            wants_metadata: wants_metadata(header(request, ACCEPT))?,
            content_type: content_type.unwrap_or_default().trim(),
            request,
            parameters: form_urlencoded::parse(query).into_owned().collect(),
        };
        call.verb = call.find_verb()?;
        if !matches!(call.verb, Verb::Get | Verb::List | Verb::Watch) {
            call.check_write_options()?;
        }
        Ok(call)
    }

    fn find_verb(&self) -> Result<Verb> {
        let has_place = !self.resource.namespaced || !self.target.namespace.is_empty();
        let is_whole = self.target.subresource.is_empty();
        Ok(match (self.request.method(), self.target.name.is_empty()) {
            (&Method::GET, true) if self.flag("watch") => Verb::Watch,
            (&Method::GET, true) => Verb::List,
            (&Method::GET, false) => Verb::Get,
            (&Method::POST, true) if has_place => Verb::Create,
            (&Method::PUT, false) => Verb::Update,
            (&Method::PATCH, false) => Verb::Patch,
            (&Method::DELETE, false) if is_whole => Verb::Delete,
            (&Method::DELETE, true) if has_place && self.resource.plural != "namespaces" => {
                Verb::DeleteCollection
            }
            _ => {
                let message = "the server does not allow this method on the requested resource";
                return Err(Error::new(405, "MethodNotAllowed", message));
            }
        })
    }

    fn check_write_options(&self) -> Result<()> {
        let manager = self.parameter("fieldManager");
        let problem = if !matches!(self.parameter("dryRun"), "" | "All") {
            "dryRun: the only supported value is \"All\""
        } else if !matches!(
            self.parameter("fieldValidation"),
            "" | "Ignore" | "Warn" | "Strict"
        ) {
            "fieldValidation: the supported values are \"Ignore\", \"Warn\" and \"Strict\""
        } else if manager.len() > LONGEST_MANAGER || manager.contains(char::is_control) {
            "fieldManager: must be at most 128 printable bytes"
        } else if self.is_apply() && manager.is_empty() {
            "fieldManager: Required value: is required for apply patch"
        } else if self.verb == Verb::Patch && !self.is_apply() && self.has("force") {
            "force: Forbidden: may not be specified for non-apply patch"
        } else {
            return Ok(());
        };
        Err(Error::invalid(format!(
            "the options are invalid: {problem}"
        )))
    }

    fn has(&self, parameter: &str) -> bool {
        self.parameters.contains_key(parameter)
    }

    /// Empty if it is absent.
    pub(super) fn parameter(&self, name: &str) -> &str {
        self.parameters.get(name).map_or("", String::as_str)
    }

    pub(super) fn flag(&self, name: &str) -> bool {
        self.has(name) && !matches!(&*self.parameter(name).to_lowercase(), "false" | "0")
    }

    pub(super) fn number(&self, name: &str) -> Result<Option<u64>> {
        let sent = Some(self.parameter(name)).filter(|it| !it.is_empty());
        let parsed = sent.map(str::parse).transpose();
        parsed.map_err(|_| Error::bad_request(format!("{name} must be a number")))
    }

    pub(super) fn is_dry_run(&self) -> bool {
        self.parameter("dryRun") == "All"
    }

    pub(super) fn is_apply(&self) -> bool {
        self.verb == Verb::Patch && self.content_type == APPLY
    }

    pub(super) fn manager(&self) -> &str {
        let program = header(self.request, USER_AGENT).split('/').next();
        let named = [self.parameter("fieldManager"), program.unwrap_or_default()];
        (named.into_iter().find(|it| !it.is_empty())).unwrap_or("unknown")
    }

    /// Null if there is none.
    pub(super) fn body(&self) -> Result<Value> {
        let bytes = self.request.body();
        let known: &[&str] = match self.verb {
            Verb::Patch if self.resource.is_custom() => &[APPLY, MERGE, JSON_PATCH],
            Verb::Patch => &[APPLY, MERGE, JSON_PATCH, STRATEGIC],
            _ if bytes.is_empty() => return Ok(Value::Null),
            _ => &["", JSON, YAML],
        };
        if !known.contains(&self.content_type) {
            if self.content_type.ends_with("protobuf") && !self.resource.is_custom() {
                let kind = self.resource.gvk.kind();
                return Err(Error::not_modelled(format!("protobuf, for a {kind}")));
            }
            let message = format!("the accepted media types are {}", known.join(", "));
            return Err(Error::new(415, "UnsupportedMediaType", message));
        }
        // Most YAML that is sent is JSON, which is much quicker to read as such.
        match serde_json::from_slice(bytes) {
            Err(_) if [APPLY, YAML].contains(&self.content_type) => {
                let objects = windlass_manifest::parse(bytes).map_err(Error::bad_request)?;
                Ok(objects.into_iter().next().unwrap_or_default())
            }
            parsed => parsed.map_err(Error::bad_request),
        }
    }
}

pub(super) fn header(request: &Request<Bytes>, name: HeaderName) -> &str {
    let value = request.headers().get(name);
    value.and_then(|it| it.to_str().ok()).unwrap_or_default()
}

/// Picks the first form that the server has. It has no tables and no protobuf.
fn wants_metadata(accept: &str) -> Result<bool> {
    let mut offers = accept.split(',').map(str::trim).filter(|offer| {
        let media = offer.split(';').next().unwrap_or_default();
        ["", "*/*", "application/*", JSON].contains(&media) && !offer.contains("as=Table")
    });
    let chosen = offers.next();
    let chosen = chosen.ok_or_else(|| Error::not_modelled(format!("replies in {accept}")))?;
    Ok(chosen.contains("as=PartialObjectMetadata"))
}
