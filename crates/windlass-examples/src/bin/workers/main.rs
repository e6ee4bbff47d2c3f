//! Runs a Deployment for each `Worker`, and replaces its Pods when its Secret changes.

mod api;
mod reconciler;

use k8s_openapi::api::core::v1::Secret;
use kube::CustomResourceExt;
use windlass::prelude::*;

use crate::{api::Worker, reconciler::Workers};

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let manifests = Manifests::new("workers").definition(Worker::crd());
    let flags = manifests.role(include_str!("role.yaml")).parse_or_print();
    let manager = Manager::builder("workers").flags(flags).build().await?;
    manager.install(Worker::crd()).await?;

    let query = Query::of::<Secret>().detail(Detail::Metadata);
    let secrets = manager.cache().watch(query.clone());
    let named = |worker: Worker| [worker.spec.secret_name];
    manager
        .controller(Workers { secrets })
        .watch(Source::referenced("secrets", query, named))
        .register()?;
    Ok(manager.run().await?)
}
