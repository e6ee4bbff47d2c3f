//! CustomResourceDefinitions among the children.

use std::time::Duration;

use serde_json::Value;
use windlass_cache::{Cache, Object};
use windlass_object::{GroupKind, Gvk, ObjectId, Scope};

use super::child::{Kind, identify, is_kind};
use crate::{Error, Readiness};

const PATIENCE: Duration = Duration::from_secs(30);
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

pub(super) fn is_definition(id: &ObjectId) -> bool {
    is_kind(id, "apiextensions.k8s.io", "CustomResourceDefinition")
}

/// Whether other objects need this one to exist first, and go when it goes.
pub(super) fn is_foundation(id: &ObjectId) -> bool {
    is_definition(id) || is_kind(id, "", "Namespace")
}

pub(super) fn defined_kind(definition: &Value) -> Option<GroupKind> {
    let spec = &definition["spec"];
    let (group, kind) = (spec["group"].as_str()?, spec["names"]["kind"].as_str()?);
    Some(GroupKind::new(group, kind))
}

/// The kinds that `object` makes, if it is a definition. The server may not know them yet.
pub(super) fn served_kinds(object: &Value) -> Vec<(Gvk, Kind<'static>)> {
    let defines = identify(object).is_ok_and(|id| is_definition(&id));
    let spec = &object["spec"];
    let served = |version: &Value| {
        let name = version["name"]
            .as_str()
            .filter(|_| version["served"] == true)?;
        let kind = Kind {
            scope: match spec["scope"] == "Cluster" {
                true => Scope::Cluster,
                false => Scope::Namespaced,
            },
            has_status_subresource: version["subresources"]["status"].is_object(),
            is_defined_here: true,
            strategy: None,
        };
        Some((defined_kind(object)?.with_version(name), kind))
    };
    let versions = spec["versions"].as_array().filter(|_| defines);
    versions.into_iter().flatten().filter_map(served).collect()
}

/// Waits until a definition is established and discovery lists its kinds.
pub(super) async fn await_served(cache: &Cache, mut definition: Object) -> Result<Object, Error> {
    let deadline = tokio::time::Instant::now() + PATIENCE;
    let mut pause = FIRST_PAUSE;
    loop {
        let Some(lack) = lack(cache, &definition.decode()?).await else {
            return Ok(definition);
        };
        if tokio::time::Instant::now() >= deadline {
            return Err(Error::other(format!(
                "not served after {PATIENCE:?}: {lack}"
            )));
        }
        tokio::time::sleep(pause).await;
        pause = LONGEST_PAUSE.min(pause * 2);
        let live = cache.read_live(&definition.id()).await?;
        definition = live.ok_or_else(|| Error::other("it was deleted before it was served"))?;
    }
}

async fn lack(cache: &Cache, definition: &Value) -> Option<String> {
    if let Readiness::Waiting(why) | Readiness::Failed(why) = Readiness::of(definition) {
        return Some(why);
    }
    for (gvk, _) in served_kinds(definition) {
        if let Err(error) = cache.mapper().mapping(&gvk).await {
            cache.mapper().invalidate(&gvk);
            return Some(error.to_string());
        }
    }
    None
}
