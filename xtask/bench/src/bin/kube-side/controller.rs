use std::{sync::Arc, time::Duration};

use futures::StreamExt;
use k8s_openapi::{api::core::v1::ConfigMap, jiff::Timestamp};
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{Patch, PatchParams},
    core::ObjectMeta,
    runtime::{
        Controller, WatchStreamExt,
        controller::{Action, Config},
        predicates,
        reflector::{ObjectRef, Store},
    },
};
use serde_json::json;
use windlass_bench::{Job, Widget, announce_reconciling};

use crate::cache::lean_store;

struct Context {
    widgets: Api<Widget>,
    children: Api<ConfigMap>,
    cached_children: Store<ConfigMap>,
}

pub(crate) async fn run(job: &Job) -> anyhow::Result<()> {
    let client = Client::try_from(job.config().await?)?;
    let widgets = Api::namespaced(client.clone(), &job.namespace);
    let children = Api::namespaced(client, &job.namespace);
    let (cached_widgets, widget_changes) = lean_store(widgets.clone(), "");
    let (cached_children, child_changes) = lean_store(children.clone(), "");
    let edits = widget_changes.predicate_filter(predicates::generation, Default::default());
    let context = Context {
        widgets,
        children,
        cached_children,
    };
    let retry = |_, _: &_, _| Action::requeue(Duration::from_secs(1));
    Controller::for_stream(edits, cached_widgets)
        .owns_stream(child_changes)
        .with_config(Config::default().concurrency(job.count.try_into()?))
        .run(reconcile, retry, Arc::new(context))
        .count()
        .await;
    Ok(())
}

/// Compares with the cache, and writes only what differs.
async fn reconcile(widget: Arc<Widget>, cx: Arc<Context>) -> kube::Result<Action> {
    // The controller itself waits only for the Widgets.
    let _ = cx.cached_children.wait_until_ready().await;
    announce_reconciling();
    for number in 0..3 {
        let child = ConfigMap {
            metadata: ObjectMeta {
                namespace: widget.namespace(),
                name: Some(format!("{}-{number}", widget.name_any())),
                owner_references: Some(Vec::from_iter(widget.controller_owner_ref(&()))),
                ..ObjectMeta::default()
            },
            data: Some([("value".into(), widget.spec.value.clone())].into()),
            ..ConfigMap::default()
        };
        let cached = cx.cached_children.get(&ObjectRef::from_obj(&child));
        if cached.is_none_or(|cached| cached.data != child.data) {
            let (name, options) = (child.name_any(), PatchParams::apply("bench").force());
            (cx.children.patch(&name, &options, &Patch::Apply(child))).await?;
        }
    }
    if !widget.is_reconciled() {
        let generation = widget.metadata.generation;
        let ready = json!({
            "type": "Ready", "status": "True", "reason": "Reconciled", "message": "",
            "observedGeneration": generation, "lastTransitionTime": Timestamp::now().to_string(),
        });
        let status = json!({"status": {"observedGeneration": generation, "conditions": [ready]}});
        let (name, options) = (widget.name_any(), PatchParams::default());
        (cx.widgets
            .patch_status(&name, &options, &Patch::Merge(status)))
        .await?;
    }
    Ok(Action::await_change())
}
