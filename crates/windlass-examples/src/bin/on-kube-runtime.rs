//! Single Windlass crates inside a plain `kube-runtime` controller.
//!
//! A ConfigMap labelled `example.com/manifests` holds YAML under the key `manifests`, and owns the
//! objects in it. `windlass-ownership` reads the YAML and marks the objects, and
//! `windlass-restmapper` finds where each kind is served, also kinds that appear later.

use std::{sync::Arc, time::Duration};

use futures::StreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams},
    runtime::{Controller, controller::Action, watcher},
};
use windlass_object::{Gvk, Key};
use windlass_ownership::{Dependent, Injector, Link, Owner, manifest};
use windlass_restmapper::Mapper;

struct Shared {
    client: Client,
    mapper: Mapper,
}

async fn apply_manifests(source: &ConfigMap, shared: &Shared) -> anyhow::Result<()> {
    let namespace = source.namespace().unwrap_or_default();
    let key = Key::namespaced(&namespace, &source.name_any());
    let uid = source.uid().unwrap_or_default();
    let injector = Injector::new(Owner::new(Gvk::new("", "v1", "ConfigMap"), key, &uid)?);
    let yaml = source.data.as_ref().and_then(|data| data.get("manifests"));
    for object in manifest::parse(yaml.map_or(&[], String::as_bytes))? {
        let gvk = manifest::gvk(&object)?;
        let mapping = shared.mapper.mapping(&gvk).await?;
        let mut dependent = Dependent::new(object, mapping.scope())?;
        let link = injector.inject(&mut dependent)?;
        let id = dependent.id();
        anyhow::ensure!(link == Link::Reference, "{id} would outlive its ConfigMap");

        let kind = GroupVersionKind::gvk(gvk.group(), gvk.version(), gvk.kind());
        let resource = ApiResource::from_gvk_with_plural(&kind, mapping.plural());
        let api =
            Api::<DynamicObject>::namespaced_with(shared.client.clone(), &namespace, &resource);
        let (name, patch) = (id.key().name(), Patch::Apply(dependent.value()));
        // A dry run shows whether there is anything to write.
        let parameters = PatchParams::apply("manifests");
        let foreseen = api
            .patch(name, &parameters.clone().dry_run(), &patch)
            .await?;
        if api.get_opt(name).await? != Some(foreseen) {
            api.patch(name, &parameters, &patch).await?;
        }
    }
    Ok(())
}

async fn reconcile(source: Arc<ConfigMap>, shared: Arc<Shared>) -> std::io::Result<Action> {
    let applied = apply_manifests(&source, &shared).await;
    applied
        .map(|()| Action::await_change())
        .map_err(std::io::Error::other)
}

fn retry(source: Arc<ConfigMap>, error: &std::io::Error, _: Arc<Shared>) -> Action {
    tracing::warn!(name = source.name_any(), %error, "cannot apply the manifests");
    Action::requeue(Duration::from_secs(2))
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    tracing_subscriber::fmt().init();
    let client = Client::try_default().await?;
    let mapper = Mapper::new(client.clone());
    let labelled = watcher::Config::default().labels("example.com/manifests");
    Controller::new(Api::all(client.clone()), labelled)
        .shutdown_on_signal()
        .run(reconcile, retry, Arc::new(Shared { client, mapper }))
        .for_each(|_| async {})
        .await;
    Ok(())
}
