//! From what the reconciler gave to what is sent.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value};
use windlass_object::{GroupKind, Gvk, Key, ObjectId, Scope};
use windlass_ownership::{Dependent, Injector, Link, manifest};
use windlass_strategy::Strategy;

use super::{Ignore, diff::CHOSEN_METADATA};
use crate::{Error, marks};

/// A desired object, ready to be applied.
pub(super) struct Child {
    pub(super) id: ObjectId,
    pub(super) form: Value,
    pub(super) ignored: Vec<Ignore>,
    /// Whether the owner's deletion must remove it, because the garbage collector will not.
    pub(super) needs_finalizer: bool,
    /// Whether a definition among the children makes its kind.
    pub(super) is_defined_here: bool,
}

/// What must be known of a kind to prepare a child.
pub(super) struct Kind<'a> {
    pub(super) scope: Scope,
    pub(super) has_status_subresource: bool,
    pub(super) is_defined_here: bool,
    pub(super) strategy: Option<&'a dyn Strategy>,
}

/// Every version of a kind shows the same objects.
pub(super) fn identity(id: &ObjectId) -> (&GroupKind, &Key) {
    (id.gvk().group_kind(), id.key())
}

pub(super) fn is_kind(id: &ObjectId, group: &str, kind: &str) -> bool {
    (id.gvk().group(), id.gvk().kind()) == (group, kind)
}

/// The identity that a manifest states.
pub(super) fn identify(object: &Value) -> Result<ObjectId, Error> {
    let metadata = &object["metadata"];
    let name = metadata["name"].as_str().unwrap_or_default();
    let key = Key::new(metadata["namespace"].as_str(), name);
    Ok(ObjectId::new(manifest::gvk(object)?, key))
}

/// Something to call a child by, however little it says about itself.
pub(super) fn describe(object: &Value, position: usize) -> ObjectId {
    let named = identify(object)
        .ok()
        .filter(|id| !id.key().name().is_empty());
    named.unwrap_or_else(|| {
        let kind = Gvk::new("", "", object["kind"].as_str().unwrap_or("child"));
        ObjectId::new(kind, Key::cluster(&format!("number {}", position + 1)))
    })
}

impl Child {
    /// Without an injector the child is verbatim.
    pub(super) fn new(
        object: Value,
        kind: &Kind<'_>,
        default_namespace: Option<&str>,
        injector: Option<&Injector>,
    ) -> Result<Self, Error> {
        let mut dependent = Dependent::new(object, kind.scope)?;
        let link = (injector.map(|it| it.inject(&mut dependent))).transpose()?;
        let needs_finalizer = link == Some(Link::Annotations) && !dependent.is_kept();
        let stated = dependent.id();
        let mut form = dependent.into_value();
        if stated.key().name().is_empty() {
            let problem = "metadata.name is required: a generated name could not be found again";
            return Err(Error::other(problem));
        }
        if kind.scope == Scope::Namespaced && stated.key().namespace().is_none() {
            let problem = "metadata.namespace is required, as the owner is cluster-scoped";
            let namespace = default_namespace.ok_or_else(|| Error::other(problem))?;
            form["metadata"]["namespace"] = namespace.into();
        }
        let key = Key::new(form["metadata"]["namespace"].as_str(), stated.key().name());
        let id = ObjectId::new(stated.gvk().clone(), key);
        drop_unwritable(&mut form, kind);
        drop_placeholders(&mut form, &id);
        Ok(Self {
            id,
            form,
            ignored: Vec::new(),
            needs_finalizer,
            is_defined_here: kind.is_defined_here,
        })
    }

    /// Adds the digest. Ignored fields are no part of it, so a generated password causes no update.
    pub(super) fn stamp(&mut self, ignored: &[Ignore]) {
        if is_kind(&self.id, "", "Secret") {
            fold_string_data(&mut self.form);
        }
        // Another crate may have turned on serde_json's `preserve_order`.
        self.form.sort_all_objects();
        let mut counted = Cow::Borrowed(&self.form);
        for field in (ignored.iter()).flat_map(|rule| rule.hold(&self.id, &self.form, &self.form)) {
            field.blank(counted.to_mut());
        }
        let digest = marks::digest(&counted.to_string());
        self.form["metadata"]["annotations"][marks::DIGEST] = digest.into();
    }

    pub(super) fn writes_status(&self) -> bool {
        self.form.get("status").is_some()
    }

    pub(super) fn digest(&self) -> Option<&str> {
        self.form["metadata"]["annotations"][marks::DIGEST].as_str()
    }
}

fn drop_unwritable(form: &mut Value, kind: &Kind<'_>) {
    for path in kind.strategy.iter().flat_map(|it| it.reset_fields()) {
        path.remove(form);
    }
    if let Some(metadata) = form["metadata"].as_object_mut() {
        metadata.retain(|key, value| {
            let is_chosen = CHOSEN_METADATA.contains(&key.as_str());
            key == "name" || key == "namespace" || (is_chosen && !value.is_null())
        });
    }
    if kind.has_status_subresource {
        remove(form, "status");
    }
}

/// Empty fields that another controller is there to fill. Applying them would start a fight.
fn drop_placeholders(form: &mut Value, id: &ObjectId) {
    if is_kind(id, "rbac.authorization.k8s.io", "ClusterRole")
        && form["aggregationRule"].is_object()
    {
        remove(form, "rules");
    }
    if id.gvk().group() == "admissionregistration.k8s.io" {
        let webhooks = form.get_mut("webhooks").and_then(Value::as_array_mut);
        let clients = webhooks.into_iter().flatten();
        for client in clients.filter_map(|webhook| webhook.get_mut("clientConfig")) {
            if client["caBundle"].is_null() || client["caBundle"] == "" {
                remove(client, "caBundle");
            }
        }
    }
}

/// The server copies `stringData` into `data`, where an apply would never remove a dropped key.
fn fold_string_data(secret: &mut Value) {
    let encode = |(key, text): (&String, &Value)| {
        Some((key.clone(), BASE64_STANDARD.encode(text.as_str()?).into()))
    };
    let texts = secret["stringData"].as_object();
    let encoded: Option<Map<_, _>> = texts.and_then(|it| it.iter().map(encode).collect());
    // What has the wrong type is left for the server to refuse.
    if let Some(encoded) = encoded
        && (secret["data"].is_null() || secret["data"].is_object())
    {
        remove(secret, "stringData");
        for (key, value) in encoded {
            secret["data"][key] = value;
        }
    }
}

fn remove(object: &mut Value, field: &str) {
    if let Some(fields) = object.as_object_mut() {
        fields.remove(field);
    }
}
