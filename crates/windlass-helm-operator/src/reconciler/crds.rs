//! The objects under a chart's `crds/`. They are shared, so have no owner and are never deleted.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result};
use serde_json::Value;
use tokio::{
    task::spawn_blocking,
    time::{sleep, timeout},
};
use windlass::{
    cache::Write,
    object::{GroupKind, Gvk, ObjectId, Scope},
    ownership::{Dependent, KEEP_ANNOTATION, manifest},
};

use super::{Pass, inputs::Inputs};
use crate::helm::FIELD_MANAGER;

const PATIENCE: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(200);

fn is_crd(object: &Value) -> bool {
    manifest::gvk(object).is_ok_and(|gvk| is_crd_kind(&gvk))
}

pub(super) fn is_crd_kind(gvk: &Gvk) -> bool {
    (gvk.group(), gvk.kind()) == ("apiextensions.k8s.io", "CustomResourceDefinition")
}

/// Gives a CRD with no resource policy the policy `keep`, and says whether it did. Deleting a CRD
/// deletes every resource of its kind, whoever made them.
pub(super) fn keep_by_default(object: &mut Value) -> bool {
    let annotations = &object["metadata"]["annotations"];
    let is_writable =
        object["metadata"].is_object() && (annotations.is_object() || annotations.is_null());
    let lacks_policy = is_crd(object) && is_writable && annotations[KEEP_ANNOTATION].is_null();
    if lacks_policy {
        object["metadata"]["annotations"][KEEP_ANNOTATION] = "keep".into();
    }
    lacks_policy
}

/// The kind that `object` defines, if it is a CRD.
pub(super) fn defined_kind(object: &Value) -> Option<(GroupKind, Scope)> {
    let spec = is_crd(object).then(|| &object["spec"])?;
    let kind = GroupKind::new(spec["group"].as_str()?, spec["names"]["kind"].as_str()?);
    Some((
        kind,
        if spec["scope"] == "Cluster" {
            Scope::Cluster
        } else {
            Scope::Namespaced
        },
    ))
}

impl Pass<'_> {
    /// Creates those that are missing, and updates the others if the watch asks for that.
    pub(super) async fn install_crds(&self, inputs: &Inputs) -> Result<()> {
        let (chart, values) = (Arc::clone(&inputs.chart), inputs.values.clone());
        let objects = spawn_blocking(move || chart.crds(&values)).await??;
        let (crds, others): (Vec<_>, Vec<_>) = objects.into_iter().partition(is_crd);
        let mut ids = Vec::new();
        for crd in crds {
            ids.push(self.install_shared(crd).await?);
        }
        for id in ids {
            timeout(PATIENCE, self.until_served(&id))
                .await
                .with_context(|| format!("{id} is not established after {PATIENCE:?}"))??;
        }
        for object in others {
            self.install_shared(object).await?;
        }
        Ok(())
    }

    async fn install_shared(&self, object: Value) -> Result<ObjectId> {
        let gvk = manifest::gvk(&object)?;
        let scope = self.cx.cache().mapper().mapping(&gvk).await?.scope();
        let mut object = Dependent::new(object, scope)?;
        if scope == Scope::Namespaced && object.id().key().namespace().is_none() {
            let mut value = object.into_value();
            value["metadata"]["namespace"] = self.namespace().into();
            object = Dependent::new(value, scope)?;
        }
        let id = object.id();
        let write = if self.operator.watch.upgrade_crds {
            Write::apply(object.value())
        } else if self.cx.cache().read_live(&id).await?.is_none() {
            Write::create(object.value())
        } else {
            return Ok(id);
        };
        match self
            .cx
            .writer()
            .write(write.field_manager(FIELD_MANAGER))
            .await
        {
            Err(error) if !error.is_already_exists() => Err(error.into()),
            _ => Ok(id),
        }
    }

    /// Discovery, which Helm relies on, follows `Established` a moment later.
    async fn until_served(&self, id: &ObjectId) -> Result<()> {
        loop {
            let crd = self.cx.cache().read_live(id).await?;
            if self
                .is_served(
                    &crd.with_context(|| format!("{id} has vanished"))?
                        .decode()?,
                )
                .await?
            {
                return Ok(());
            }
            sleep(POLL).await;
        }
    }

    async fn is_served(&self, crd: &Value) -> Result<bool> {
        let items = |list: &Value| list.as_array().cloned().unwrap_or_default();
        let is_established =
            |condition: &Value| condition["type"] == "Established" && condition["status"] == "True";
        let Some((kind, _)) = defined_kind(crd).filter(|_| {
            items(&crd["status"]["conditions"])
                .iter()
                .any(is_established)
        }) else {
            return Ok(false);
        };
        self.cx.cache().mapper().invalidate_group(kind.group());
        let versions = crd["spec"]["versions"].as_array().into_iter().flatten();
        let served: Vec<_> = versions
            .filter(|version| version["served"] == true)
            .filter_map(|version| version["name"].as_str())
            .collect();
        for version in served {
            if self.scope_of(&kind.with_version(version)).await?.is_none() {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
