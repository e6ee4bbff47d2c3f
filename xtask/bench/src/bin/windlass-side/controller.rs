use k8s_openapi::api::core::v1::ConfigMap;
use kube::{ResourceExt, core::ObjectMeta};
use windlass::prelude::*;
use windlass_bench::{Job, Widget, announce_reconciling};

pub(crate) async fn run(job: &Job) -> anyhow::Result<()> {
    let builder = Manager::builder("bench").config(job.config().await?);
    let manager = builder.namespaces([&job.namespace]).build().await?;
    let controller = manager.controller(Widgets);
    controller.concurrency(job.count).register()?;
    Ok(manager.run().await?)
}

struct Widgets;

#[async_trait]
impl Reconciler for Widgets {
    type Object = Widget;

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
        cx.children().with_all((0..3).map(child)).apply().await?;
        Ok(Outcome::done())
    }
}
