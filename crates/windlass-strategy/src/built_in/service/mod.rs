//! The rules of a Service, in a cluster of IPv4 addresses.
//!
//! An update keeps the addresses and node ports that the old object has. New ones come from the
//! server's pools, so they stay absent here, and one that is asked for is taken to be free.

mod addresses;
mod allocated;
mod families;
mod validation;

use serde_json::Value;

use super::kind::{Checked, Kind, Status, Write};
use crate::field::Field;
use crate::pod_template::{Gates, network};
use crate::{json, schema};

const TOPOLOGY_HINTS: &str = "service.kubernetes.io/topology-aware-hints";
const TOPOLOGY_MODE: &str = "service.kubernetes.io/topology-mode";

pub(super) static SERVICE: Kind = Kind {
    creates_on_update: true,
    begin,
    prepare,
    validate: validation::validate,
    warn,
    canonicalize,
    status: Some(Status {
        warn: |object, _| {
            ingresses(object).for_each(|ingress| network::warn_of_address(&ingress.get("ip")))
        },
        ..Status::checked_by(validation::validate_status)
    }),
    ..Kind::new("", "Service", &schema::service::SERVICE)
};

fn begin(object: &mut Value, old: Option<&Value>, gates: Gates) -> Checked<Vec<String>> {
    if let Some(spec) = object.get_mut("spec") {
        match old {
            Some(old) => allocated::keep(spec, &old["spec"]),
            None => allocated::share_node_ports(spec),
        }
        let old = old.map_or(&Value::Null, |old| &old["spec"]);
        allocated::mirror_cluster_ip(spec, old);
        if has_cluster_ip(spec) {
            families::settle(spec, old, gates)?;
        }
    }
    Ok(Vec::new())
}

fn prepare(object: &mut Value, write: &Write<'_>) {
    if let (Some(spec), Some(old)) = (object.get_mut("spec"), write.old) {
        allocated::release(spec, &old["spec"]);
    }
    if !is_load_balancer(&object["spec"]) {
        json::remove(object, &["status", "loadBalancer", "ingress"]);
    }
}

fn canonicalize(object: &mut Value) {
    if !has_cluster_ip(&object["spec"]) {
        json::remove(object, &["spec", "internalTrafficPolicy"]);
    }
}

fn warn(object: &Field<'_>, _write: &Write<'_>) {
    if object
        .get("metadata")
        .get("annotations")
        .has(TOPOLOGY_HINTS)
    {
        object.warn_without_path(format!(
            "annotation {TOPOLOGY_HINTS} has given way to {TOPOLOGY_MODE}"
        ));
    }
    let spec = object.get("spec");
    let addresses = spec
        .each("clusterIPs")
        .chain(spec.each("externalIPs"))
        .chain(spec.find("loadBalancerIP"));
    addresses.for_each(|address| network::warn_of_address(&address));
    spec.each("loadBalancerSourceRanges")
        .for_each(|range| addresses::warn_of_range(&range));

    let unused: &[_] = match spec.text_of("type") {
        "ExternalName" => &["externalIPs"],
        _ if is_headless(spec.value()) => &["externalName", "externalIPs", "loadBalancerIP"],
        _ => &["externalName"],
    };
    spec.find_all(unused)
        .for_each(|field| field.warn("has no effect on this type of Service"));
    if is_headless(spec.value()) && spec.text_of("sessionAffinity") != "None" {
        spec.get("SessionAffinity")
            .warn("has no effect on a headless Service");
    }
}

fn ingresses<'a>(object: &Field<'a>) -> impl Iterator<Item = Field<'a>> + use<'a> {
    object.get("status").get("loadBalancer").each("ingress")
}

/// A headless Service has one too: `None`.
fn has_cluster_ip(spec: &Value) -> bool {
    spec["type"] != "ExternalName"
}

fn is_headless(spec: &Value) -> bool {
    json::items(&spec["clusterIPs"]) == ["None"]
}

fn has_node_ports(spec: &Value) -> bool {
    spec["type"] == "NodePort" || is_load_balancer(spec)
}

fn is_load_balancer(spec: &Value) -> bool {
    spec["type"] == "LoadBalancer"
}

fn has_health_check(spec: &Value) -> bool {
    is_load_balancer(spec) && spec["externalTrafficPolicy"] == "Local"
}
