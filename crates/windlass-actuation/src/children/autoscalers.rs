//! Finds the children whose replica count a HorizontalPodAutoscaler sets.

use serde_json::Value;
use windlass_cache::{Object, Query};
use windlass_object::{Gvk, ObjectId};

use super::{
    Ignore,
    child::{Child, is_kind},
};
use crate::{Error, actuator::Shared, watches::Watch};

const KIND: &str = "HorizontalPodAutoscaler";

pub(super) async fn leave_replicas(shared: &Shared, children: &mut [Child]) -> Result<(), Error> {
    let sets_replicas = |child: &Child| !child.form["spec"]["replicas"].is_null();
    if !children.iter().any(sets_replicas) {
        return Ok(());
    }
    let declared: Vec<_> = (children.iter())
        .filter(|child| is_kind(&child.id, "autoscaling", KIND))
        .filter_map(|child| target(&child.form))
        .collect();
    let query = Query::new(Gvk::new("autoscaling", "v2", KIND));
    let start = || Watch::silent(shared.cache.watch(query));
    let targets = |it: &Object| Vec::from_iter(it.decode().ok().as_ref().and_then(target));
    let view = shared.autoscalers.view(start).await?;
    let live = view.map(|view| view.index("target", targets));
    for child in children.iter_mut().filter(|child| sets_replicas(child)) {
        let address = address_of(&child.id);
        if declared.contains(&address) || live.iter().any(|it| !it.get(&address).is_empty()) {
            child.ignored.push(Ignore::replicas());
        }
    }
    Ok(())
}

fn target(autoscaler: &Value) -> Option<String> {
    let target = &autoscaler["spec"]["scaleTargetRef"];
    let api_version = target["apiVersion"].as_str().unwrap_or_default();
    Some(address(
        autoscaler["metadata"]["namespace"].as_str()?,
        api_version.split_once('/').map_or("", |(group, _)| group),
        target["kind"].as_str()?,
        target["name"].as_str()?,
    ))
}

fn address_of(id: &ObjectId) -> String {
    let namespace = id.key().namespace().unwrap_or_default();
    address(
        namespace,
        id.gvk().group(),
        id.gvk().kind(),
        id.key().name(),
    )
}

fn address(namespace: &str, group: &str, kind: &str, name: &str) -> String {
    [namespace, group, kind, name].join("/")
}
