//! Runs a Deployment for each `Worker`, and replaces its Pods when its Secret changes.

mod api;
mod reconciler;

use k8s_openapi::api::core::v1::Secret;
use kube::CustomResourceExt;
use windlass::prelude::*;

use crate::{api::Worker, reconciler::Workers};

/// The key of the Secret that a Worker names, as text.
fn secret_of(worker: &Object) -> Option<String> {
    let name = worker.decode::<Worker>().ok()?.spec.secret_name;
    Some(Key::new(worker.key().namespace(), &name).to_string())
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let builder = Manager::builder("workers").flags(Flags::parse());
    let manager = builder.build().await?;
    manager.install(Worker::crd()).await?;

    let workers = manager.cache().watch(Query::of::<Worker>());
    let by_secret = workers.index("secret", |worker| Vec::from_iter(secret_of(worker)));
    let users = Handler::map(move |secret: &Object| {
        let workers = by_secret.get(&secret.key().to_string());
        workers.into_iter().map(|worker| worker.key().clone())
    });

    let query = Query::of::<Secret>().detail(Detail::Metadata);
    let secrets = manager.cache().watch(query.clone());
    manager
        .controller(Workers { secrets })
        .watch(Source::new("secrets", query, users))
        .register()?;
    Ok(manager.run().await?)
}
