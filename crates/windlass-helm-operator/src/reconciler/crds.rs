//! The objects under a chart's `crds/`. They are shared, so have no owner and are never deleted.

use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::Value;
use tokio::time::{sleep, timeout};
use windlass::{
    actuation::Action,
    cache::Write,
    manifest,
    object::{GroupKind, Gvk, ObjectId, Scope},
    ownership::Dependent,
};
use windlass_helm::Inputs;

use super::{blocking, objects::scope_of, resource::Resource};
use crate::names::FIELD_MANAGER;

const PATIENCE: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(200);

pub(super) fn is_definition(object: &Value) -> bool {
    manifest::gvk(object).is_ok_and(|gvk| is_definition_kind(&gvk))
}

pub(super) fn is_definition_kind(gvk: &Gvk) -> bool {
    (gvk.group(), gvk.kind()) == ("apiextensions.k8s.io", "CustomResourceDefinition")
}

/// The kind that `object` defines, if it is a definition.
pub(super) fn defined_kind(object: &Value) -> Option<GroupKind> {
    let spec = is_definition(object).then(|| &object["spec"])?;
    Some(GroupKind::new(
        spec["group"].as_str()?,
        spec["names"]["kind"].as_str()?,
    ))
}

/// Creates those that are missing, and updates the others if the watch asks for that.
pub(super) async fn install(resource: &Resource<'_>, inputs: &Inputs) -> Result<()> {
    let objects = blocking(|| inputs.chart().crds(inputs.values()))?;
    let (definitions, others): (Vec<_>, Vec<_>) = objects.into_iter().partition(is_definition);
    let mut ids = Vec::new();
    for definition in definitions {
        ids.push(install_one(resource, definition).await?);
    }
    for id in ids {
        let served = timeout(PATIENCE, until_served(resource, &id)).await;
        served.with_context(|| format!("{id} is not established after {PATIENCE:?}"))??;
    }
    for object in others {
        install_one(resource, object).await?;
    }
    Ok(())
}

/// What [`install`] would change.
pub(super) async fn preview(
    resource: &Resource<'_>,
    inputs: &Inputs,
) -> Result<Vec<(Action, ObjectId)>> {
    let mut changes = Vec::new();
    for object in blocking(|| inputs.chart().crds(inputs.values()))? {
        if scope_of(resource, &manifest::gvk(&object)?)
            .await?
            .is_none()
        {
            changes.push((Action::Create, ObjectId::of_manifest(&object)?));
            continue;
        }
        let object = place(resource, object).await?;
        match resource.cx.cache().read_live(&object.id()).await? {
            None => changes.push((Action::Create, object.id())),
            Some(live) if resource.operator.watch.upgrade_crds => {
                let apply = Write::apply(object.value())
                    .field_manager(FIELD_MANAGER)
                    .dry_run();
                let applied = resource.writer().write(apply).await?;
                if applied.meta().content_digest() != live.meta().content_digest() {
                    changes.push((Action::Update, object.id()));
                }
            }
            Some(_) => {}
        }
    }
    Ok(changes)
}

/// Gives it the release's namespace, if it needs one.
async fn place(resource: &Resource<'_>, object: Value) -> Result<Dependent> {
    let cache = resource.cx.cache();
    let scope = cache
        .mapper()
        .mapping(&manifest::gvk(&object)?)
        .await?
        .scope();
    let mut object = Dependent::new(object, scope)?;
    if scope == Scope::Namespaced && object.id().key().namespace().is_none() {
        let mut value = object.into_value();
        value["metadata"]["namespace"] = resource.namespace().into();
        object = Dependent::new(value, scope)?;
    }
    Ok(object)
}

async fn install_one(resource: &Resource<'_>, object: Value) -> Result<ObjectId> {
    let (object, cache) = (place(resource, object).await?, resource.cx.cache());
    let id = object.id();
    let write = if resource.operator.watch.upgrade_crds {
        Write::apply(object.value())
    } else if cache.read_live(&id).await?.is_none() {
        Write::create(object.value())
    } else {
        return Ok(id);
    };
    match resource
        .writer()
        .write(write.field_manager(FIELD_MANAGER))
        .await
    {
        Err(error) if !error.is_already_exists() => Err(error.into()),
        _ => Ok(id),
    }
}

/// Discovery, which Helm relies on, follows `Established` a moment later.
async fn until_served(resource: &Resource<'_>, id: &ObjectId) -> Result<()> {
    loop {
        let live = resource.cx.cache().read_live(id).await?;
        if is_served(
            resource,
            &live
                .with_context(|| format!("{id} has vanished"))?
                .decode()?,
        )
        .await?
        {
            return Ok(());
        }
        sleep(POLL).await;
    }
}

async fn is_served(resource: &Resource<'_>, definition: &Value) -> Result<bool> {
    let mut conditions = definition["status"]["conditions"]
        .as_array()
        .into_iter()
        .flatten();
    let is_established = conditions.any(|it| it["type"] == "Established" && it["status"] == "True");
    let Some(kind) = defined_kind(definition).filter(|_| is_established) else {
        return Ok(false);
    };
    resource.cx.cache().mapper().invalidate_group(kind.group());
    let versions = definition["spec"]["versions"]
        .as_array()
        .into_iter()
        .flatten();
    let served: Vec<_> = versions
        .filter(|it| it["served"] == true)
        .filter_map(|it| it["name"].as_str())
        .collect();
    for version in served {
        if scope_of(resource, &kind.with_version(version))
            .await?
            .is_none()
        {
            return Ok(false);
        }
    }
    Ok(true)
}
