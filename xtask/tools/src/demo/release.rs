//! The objects of the release, as Helm lists them and as the server holds them.

use std::fmt;

use anyhow::{Context, Result};
use serde_json::Value;
use windlass_object::{Meta, Scope};
use windlass_ownership::is_kept;
use windlass_restmapper::Mapper;

use crate::stage::{NAMESPACE, Stage};

pub(crate) struct Member {
    pub(crate) kind: String,
    pub(crate) path: String,
    pub(crate) meta: Meta,
    pub(crate) live: Value,
}

pub(crate) async fn members(stage: &Stage) -> Result<Vec<Member>> {
    let mapper = Mapper::new(stage.plane.client());
    let mut members = Vec::new();
    for object in windlass_manifest::parse(stage.helm(&["get", "manifest"]).await?.as_bytes())? {
        let gvk = windlass_manifest::gvk(&object)?;
        let mapping = mapper.mapping(&gvk).await?;
        let metadata = &object["metadata"];
        let namespace = metadata["namespace"]
            .as_str()
            .filter(|name| !name.is_empty())
            .unwrap_or(NAMESPACE);
        let namespace = (mapping.scope() == Scope::Namespaced).then_some(namespace);
        let path = mapping.path(namespace, metadata["name"].as_str());
        let live = stage
            .plane
            .get(&path)
            .await?
            .with_context(|| format!("{path} is in the release, but not in the cluster"))?;
        let meta = serde_json::from_value(live["metadata"].clone())?;
        members.push(Member {
            kind: gvk.kind().into(),
            path,
            meta,
            live,
        });
    }
    Ok(members)
}

impl Member {
    pub(crate) fn is_kept(&self) -> bool {
        is_kept(&self.meta)
    }

    /// Why an owner reference would be wrong for it, if it would.
    pub(crate) fn obstacle_to_reference(&self) -> Option<&'static str> {
        match self.meta.key().namespace() {
            _ if self.is_kept() => Some("it has the keep policy"),
            None => Some("it is cluster-scoped"),
            Some(NAMESPACE) => None,
            Some(_) => Some("it is in another namespace"),
        }
    }
}

impl fmt::Display for Member {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&format!("{} {}", self.kind, self.meta.key()))
    }
}
