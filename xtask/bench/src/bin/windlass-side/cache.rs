use anyhow::{Context, Result, ensure};
use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{ConfigMap, Pod, Secret, Service},
    rbac::v1::Role,
};
use windlass::{
    cache::{Cache, Detail, Query, View},
    object::Selector,
};
use windlass_bench::{
    Figures, Job, READS, Work,
    meter::{Filling, cpu},
    read_order,
};

pub(crate) async fn costs(job: &Job) -> Result<Figures> {
    let mix: Selector = "mix=true".parse()?;
    let queries = match job.work {
        Work::CacheMetadata => vec![Query::of::<Pod>().detail(Detail::Metadata)],
        Work::CacheMix => [
            Query::of::<ConfigMap>(),
            Query::of::<Secret>(),
            Query::of::<Service>(),
            Query::of::<Deployment>(),
            Query::of::<Role>(),
        ]
        .map(|query| query.labels(mix.clone()))
        .into(),
        _ => vec![Query::of::<Pod>()],
    };
    let (config, filling) = (job.config().await?, Filling::begin()?);
    let cache = Cache::new(config.try_into()?);
    let views = Vec::from_iter(queries.into_iter().map(|query| cache.watch(query)));
    for view in &views {
        view.synced().await?;
    }
    let cached = || cache.stats().iter().map(|watch| watch.objects).sum();
    let mut figures = filling.end(job.count, cached)?;
    if job.work == Work::CachePods {
        figures.insert("read".into(), read_cost(&views[0])?);
    }
    Ok(figures)
}

fn read_cost(pods: &View) -> Result<f64> {
    let all = pods.list(None, &Selector::everything());
    let keys = Vec::from_iter(all.iter().map(|pod| pod.key().clone()));
    let start = cpu();
    for key in read_order(&keys) {
        let pod: Pod = pods.get(key).context("a Pod is missing")?.decode()?;
        let has_containers = pod.spec.is_some_and(|spec| !spec.containers.is_empty());
        ensure!(has_containers, "{key} has no containers");
    }
    Ok((cpu() - start) / 1e3 / READS as f64)
}
