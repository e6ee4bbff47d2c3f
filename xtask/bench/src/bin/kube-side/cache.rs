use std::fmt::Debug;

use anyhow::{Context, Result, ensure};
use futures::{Stream, StreamExt};
use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{ConfigMap, Pod, Secret, Service},
    rbac::v1::Role,
};
use kube::{
    Api, Client, Resource,
    core::PartialObjectMeta,
    runtime::{
        WatchStreamExt,
        reflector::{self, ObjectRef, Store},
        watcher,
    },
};
use serde::de::DeserializeOwned;
use windlass_bench::{
    Figures, Job, READS, Work,
    meter::{Filling, cpu},
    read_order,
};

pub(crate) trait Kind:
    Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + Sync + 'static
{
}

impl<K> Kind for K where
    K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + Sync + 'static
{
}

pub(crate) async fn costs(job: &Job) -> Result<Figures> {
    let (config, filling) = (job.config().await?, Filling::begin()?);
    let client = &Client::try_from(config)?;
    match job.work {
        Work::CacheMetadata => {
            let pods = synced::<PartialObjectMeta<Pod>>(client, "").await?;
            filling.end(job.count, || pods.len())
        }
        Work::CacheMix => {
            // Each store lives on in its task.
            let cached = synced::<ConfigMap>(client, "mix=true").await?.len()
                + synced::<Secret>(client, "mix=true").await?.len()
                + synced::<Service>(client, "mix=true").await?.len()
                + synced::<Deployment>(client, "mix=true").await?.len()
                + synced::<Role>(client, "mix=true").await?.len();
            filling.end(job.count, || cached)
        }
        _ => {
            let pods = synced::<Pod>(client, "").await?;
            let mut figures = filling.end(job.count, || pods.len())?;
            figures.insert("read".into(), read_cost(&pods)?);
            Ok(figures)
        }
    }
}

/// A store without `managedFields`, and the stream that fills it.
pub(crate) fn lean_store<K: Kind>(
    api: Api<K>,
    labels: &str,
) -> (Store<K>, impl Stream<Item = watcher::Result<K>> + use<K>) {
    let (store, writer) = reflector::store();
    let changes = watcher(api, watcher::Config::default().labels(labels))
        .default_backoff()
        .modify(|object| object.meta_mut().managed_fields = None)
        .reflect(writer)
        .touched_objects();
    (store, changes)
}

async fn synced<K: Kind>(client: &Client, labels: &str) -> Result<Store<K>> {
    let (store, changes) = lean_store(Api::all(client.clone()), labels);
    tokio::spawn(changes.count());
    store.wait_until_ready().await?;
    Ok(store)
}

fn read_cost(pods: &Store<Pod>) -> Result<f64> {
    let keys = Vec::from_iter(pods.state().iter().map(|pod| ObjectRef::from_obj(&**pod)));
    let start = cpu();
    for key in read_order(&keys) {
        let shared = pods.get(key).context("a Pod is missing")?;
        let pod = std::hint::black_box(Pod::clone(&shared));
        let has_containers = pod.spec.is_some_and(|spec| !spec.containers.is_empty());
        ensure!(has_containers, "{key} has no containers");
    }
    Ok((cpu() - start) / 1e3 / READS as f64)
}
