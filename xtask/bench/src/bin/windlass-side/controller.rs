use std::{
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use k8s_openapi::api::core::v1::ConfigMap;
use kube::{ResourceExt, core::ObjectMeta};
use windlass::prelude::*;
use windlass_bench::{Job, Widget, announce_reconciling, meter::heap};

static RECONCILES: AtomicUsize = AtomicUsize::new(0);

pub(crate) async fn run(job: &Job) -> anyhow::Result<()> {
    let builder = Manager::builder("bench").config(job.config().await?);
    let manager = builder.namespaces([&job.namespace]).build().await?;
    let controller = manager.controller(Widgets {
        children: 3,
        policy: Policy::default(),
    });
    controller.concurrency(job.count).register()?;
    Ok(manager.run().await?)
}

pub(crate) async fn run_replica(job: &Job) -> anyhow::Result<()> {
    let (config, heap_before) = (job.config().await?, heap()?);
    let election = Election::new().namespace(&job.namespace);
    let builder = Manager::builder("bench").election(election.shards(job.count.try_into()?));
    let builder = builder.config(config).namespaces([&job.namespace]);
    let manager = builder.build().await?;
    // The runner waits for the reconciles to end. With so many owners, some timer would always be due.
    let policy = Policy::default().interval(Duration::ZERO);
    let controller = manager.controller(Widgets {
        children: 1,
        policy,
    });
    let (handle, shards) = (
        controller.concurrency(8).register()?,
        manager.shards().cloned(),
    );
    manager.task("reports", async move |stop| {
        let pause = || tokio::time::sleep(Duration::from_millis(500));
        while stop.run_until_cancelled(pause()).await.is_some() {
            let heap = heap()? - heap_before;
            let report = serde_json::json!({
                "heap": heap,
                "owners": handle.keys().len(),
                "reconciles": RECONCILES.load(Relaxed),
                "shards": shards.iter().flat_map(|it| it.held()).count(),
            });
            println!("{report}");
        }
        Ok(())
    });
    Ok(manager.run().await?)
}

struct Widgets {
    children: usize,
    policy: Policy,
}

#[async_trait]
impl Reconciler for Widgets {
    type Object = Widget;

    fn policy(&self) -> Policy {
        self.policy.clone()
    }

    async fn reconcile(&self, widget: Arc<Widget>, cx: &Context) -> Result<Outcome, Error> {
        announce_reconciling();
        let child = |number| ConfigMap {
            metadata: ObjectMeta {
                name: Some(format!("{}-{number}", widget.name_any())),
                ..ObjectMeta::default()
            },
            data: Some([("value".into(), widget.spec.value.clone())].into()),
            ..ConfigMap::default()
        };
        let children = (0..self.children).map(child);
        cx.children().with_all(children).apply().await?;
        RECONCILES.fetch_add(1, Relaxed);
        Ok(Outcome::done())
    }
}
