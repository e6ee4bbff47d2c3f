//! The objects of a release: linked to their owner, and kept packed between reconciles.

use std::{collections::HashMap, sync::Arc};

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value};
use windlass::{
    object::{GroupKind, Gvk, ObjectId, Scope},
    ownership::{Dependent, Injector, manifest},
};

use super::{Pass, crds};
use crate::{names::CHART_LABEL, release::Record};

const HOOK_ANNOTATION: &str = "helm.sh/hook";

/// A revision's objects, exactly as Helm applies them.
pub(super) struct Manifest {
    record_uid: String,
    will_abandon: bool,
    pub(super) chart_version: String,
    pub(super) ids: Vec<ObjectId>,
    /// A kind whose objects are left out, because the server no longer serves it.
    pub(super) unserved: Option<Gvk>,
    packed: Box<[u8]>,
}

impl Manifest {
    pub(super) fn is_of(&self, record: &Record) -> bool {
        self.record_uid == record.meta().uid()
    }

    pub(super) fn objects(&self) -> Result<Vec<Value>> {
        Ok(serde_json::from_slice(
            &lz4_flex::decompress_size_prepended(&self.packed)?,
        )?)
    }
}

/// An object of the chart, with ownership injected.
pub(super) struct Linked {
    /// None for a kind that is not served, and for a name left to the server.
    pub(super) id: Option<ObjectId>,
    pub(super) value: Value,
    /// Its kind, if that is not served. Never a hook's, which an earlier hook may define.
    pub(super) unserved: Option<Gvk>,
}

impl Linked {
    /// Its id, if it belongs to the release proper and not to a hook.
    pub(super) fn member(&self) -> Option<&ObjectId> {
        self.id
            .as_ref()
            .filter(|_| hook_events(&self.value).is_none())
    }
}

pub(super) fn hook_events(object: &Value) -> Option<&str> {
    object["metadata"]["annotations"][HOOK_ANNOTATION].as_str()
}

impl Pass<'_> {
    pub(super) async fn manifest(&self, record: &Record) -> Result<Arc<Manifest>> {
        let memory = &self.operator.memory;
        if let Some(known) = memory
            .manifest(self.cx.key())
            .filter(|known| known.is_of(record) && known.will_abandon == self.options.will_abandon)
        {
            return Ok(known);
        }
        let content = record.content(self.cx.cache()).await?;
        let (mut ids, mut objects) = (Vec::new(), Vec::new());
        // A manifest that others made has no ownership in it yet.
        let linked = self.link(content.objects().await?).await?;
        let unserved = linked.iter().find_map(|object| object.unserved.clone());
        for Linked { id, value, .. } in linked {
            if let Some(id) = id {
                ids.push(id);
                objects.push(self.as_helm_applies(value));
            }
        }
        let manifest = Arc::new(Manifest {
            record_uid: record.meta().uid().to_owned(),
            will_abandon: self.options.will_abandon,
            chart_version: content.chart_version,
            unserved,
            ids,
            packed: lz4_flex::compress_prepend_size(&serde_json::to_vec(&objects)?).into(),
        });
        if manifest.unserved.is_none() {
            memory.keep_manifest(self.cx.key(), Arc::clone(&manifest));
        }
        Ok(manifest)
    }

    /// Adds what Helm adds. An apply without it would strip it, and Helm would disown the object.
    pub(super) fn as_helm_applies(&self, mut linked: Value) -> Value {
        let metadata = &mut linked["metadata"];
        metadata["labels"]["app.kubernetes.io/managed-by"] = "Helm".into();
        metadata["annotations"]["meta.helm.sh/release-name"] = self.release.name().into();
        metadata["annotations"]["meta.helm.sh/release-namespace"] = self.namespace().into();
        linked
    }

    pub(super) async fn link(&self, objects: Vec<Value>) -> Result<Vec<Linked>> {
        let injector = Injector::new(self.owner.clone())
            .default_namespace(self.namespace())
            .label(CHART_LABEL, self.operator.watch.chart.name())?;
        let injector = if self.options.will_abandon {
            injector.annotations_only()
        } else {
            injector
        };
        let defined: HashMap<GroupKind, Scope> =
            objects.iter().filter_map(crds::defined_kind).collect();
        let mut linked = Vec::new();
        for value in objects {
            let gvk = manifest::gvk(&value)?;
            let scope = match defined.get(gvk.group_kind()) {
                Some(scope) => Some(*scope),
                None => self.scope_of(&gvk).await?,
            };
            linked.push(match scope {
                Some(scope) => link_one(&injector, value, scope)?,
                None => Linked {
                    id: None,
                    unserved: hook_events(&value).is_none().then_some(gvk),
                    value,
                },
            });
        }
        Ok(linked)
    }

    /// None if the kind is not served.
    pub(super) async fn scope_of(&self, gvk: &Gvk) -> Result<Option<Scope>> {
        match self.cx.cache().mapper().mapping(gvk).await {
            Ok(mapping) => Ok(Some(mapping.scope())),
            Err(error) if error.is_no_such_kind() => Ok(None),
            Err(error) => Err(error.into()),
        }
    }
}

fn link_one(injector: &Injector, value: Value, scope: Scope) -> Result<Linked> {
    // This checks the metadata, so that writing into it cannot panic.
    let mut value = Dependent::new(value, scope)?.into_value();
    for field in ["labels", "annotations"] {
        // Helm reads a null there as an empty string.
        let entries = value["metadata"]
            .get_mut(field)
            .and_then(Value::as_object_mut);
        for entry in entries.into_iter().flat_map(|entries| entries.values_mut()) {
            if entry.is_null() {
                *entry = "".into();
            }
        }
    }
    crds::keep_by_default(&mut value);
    fold_string_data(&mut value);
    let mut dependent = Dependent::new(value, scope)?;
    injector.inject(&mut dependent)?;
    Ok(Linked {
        id: Some(dependent.id()).filter(|id| !id.key().name().is_empty()),
        value: dependent.into_value(),
        unserved: None,
    })
}

/// An apply owns the keys of `stringData`, but the server stores them in `data`, where one that the
/// chart drops would stay. What is malformed is left for the server to refuse.
fn fold_string_data(object: &mut Value) {
    let is_secret = object["apiVersion"] == "v1" && object["kind"] == "Secret";
    let has_room = object["data"].is_object() || object["data"].is_null();
    let Some(Value::Object(texts)) = object
        .get_mut("stringData")
        .filter(|_| is_secret && has_room)
    else {
        return;
    };
    let (valid, malformed): (Map<_, _>, _) = std::mem::take(texts)
        .into_iter()
        .partition(|(_, text)| text.is_string() || text.is_null());
    *texts = malformed;
    if texts.is_empty() {
        object
            .as_object_mut()
            .map(|fields| fields.remove("stringData"));
    }
    for (key, text) in valid {
        object["data"][key] = BASE64_STANDARD
            .encode(text.as_str().unwrap_or_default())
            .into();
    }
}
