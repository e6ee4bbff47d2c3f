//! Rewrites a kind's objects in its storage version, so that the versions before it can be removed.

use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use kube::{
    Api,
    api::{ApiResource, DynamicObject, ListParams},
};
use serde_json::{Value, json};
use tokio::time::sleep;
use windlass_cache::{Write, Writer};
use windlass_object::{Gvk, Key, ObjectId};

use super::Versions;
use crate::BoxError;

/// An API server goes on writing the old version until it has read the definition, and then gives
/// the requests in hand some seconds.
const SETTLE: Duration = Duration::from_secs(10);
const RETRIES: ExponentialBuilder = ExponentialBuilder::new()
    .with_max_delay(Duration::from_secs(600))
    .without_max_times();
const PAGE: u32 = 500;

/// Returns once it has succeeded, or if there is nothing to do.
pub(super) async fn run(writer: &Writer, kind: &Versions) {
    let name = kind.definition_name();
    let gvk = Gvk::new("apiextensions.k8s.io", "v1", "CustomResourceDefinition");
    let definition = ObjectId::new(gvk, Key::cluster(&name));
    let warn = |error: &BoxError, _| {
        tracing::warn!(
            definition = name,
            error = &**error as &dyn std::error::Error,
            "the stored versions are not migrated yet"
        );
    };
    let attempt = || migrate(writer, &definition, &kind.storage);
    let _never_given_up = attempt.retry(RETRIES).sleep(sleep).notify(warn).await;
}

async fn migrate(writer: &Writer, id: &ObjectId, storage: &ApiResource) -> Result<(), BoxError> {
    if unmigrated(writer, id, &storage.version).await?.is_none() {
        return Ok(());
    }
    sleep(SETTLE).await;
    let gvk = Gvk::new(&storage.group, &storage.version, &storage.kind);
    let keys = keys(writer, storage).await?;
    let mut failure = None;
    for key in &keys {
        // The server stores an object whose encoding differs, though the patch changes nothing.
        let touch = Write::merge_patch(ObjectId::new(gvk.clone(), key.clone()), json!({}));
        let error = writer.write(touch).await.err();
        failure = failure.or(error.filter(|it| !it.is_not_found()));
    }
    failure.map_or(Ok(()), Err)?;
    if let Some(version) = unmigrated(writer, id, &storage.version).await? {
        let patch = json!({"status": {"storedVersions": [storage.version]}});
        let patch = Write::merge_patch(id.clone(), patch).subresource("status");
        writer.write(patch.if_version(version)).await?;
        tracing::info!(%gvk, objects = keys.len(), "migrated to the storage version");
    }
    Ok(())
}

/// The definition's resource version, if it stores `version` now and has stored others. If it stores
/// another, the migration is a newer release's.
async fn unmigrated(
    writer: &Writer,
    id: &ObjectId,
    version: &str,
) -> Result<Option<String>, BoxError> {
    let Some(object) = writer.cache().read_live(id).await? else {
        return Ok(None);
    };
    let definition: Value = object.decode()?;
    let mut versions = definition["spec"]["versions"]
        .as_array()
        .into_iter()
        .flatten();
    let is_stored = versions.any(|it| it["name"] == version && it["storage"] == true);
    let has_others = definition["status"]["storedVersions"] != json!([version]);
    Ok((is_stored && has_others).then(|| object.meta().resource_version().to_owned()))
}

/// In every namespace, whichever the manager watches.
async fn keys(writer: &Writer, resource: &ApiResource) -> Result<Vec<Key>, kube::Error> {
    let api = Api::<DynamicObject>::all_with(writer.cache().client().clone(), resource);
    let (mut keys, mut params) = (Vec::new(), ListParams::default().limit(PAGE));
    loop {
        let page = api.list(&params).await?;
        let names = page.items.into_iter().map(|it| it.metadata);
        keys.extend(
            names.map(|it| Key::new(it.namespace.as_deref(), &it.name.unwrap_or_default())),
        );
        params.continue_token = page.metadata.continue_.filter(|it| !it.is_empty());
        if params.continue_token.is_none() {
            return Ok(keys);
        }
    }
}
