//! What the server has filled in: kept while the Service needs it, and dropped when it does not.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};

use super::{has_cluster_ip, has_health_check, has_node_ports, is_load_balancer};
use crate::json;
use crate::schema::service::is_exposed;

type Need = fn(&Value) -> bool;

/// Fills in what an update leaves out, so that a manifest can be sent again.
pub(super) fn keep(spec: &mut Value, old: &Value) {
    let kept: [(Need, &str); 3] = [
        (has_cluster_ip, "clusterIP"),
        (has_cluster_ip, "clusterIPs"),
        (has_health_check, "healthCheckNodePort"),
    ];
    for (needs, name) in kept {
        if needs(spec) && needs(old) && spec[name].is_null() {
            json::copy(spec, old, &[name]);
        }
    }
    if allocates_node_ports(spec) && allocates_node_ports(old) {
        let taken = node_ports(spec);
        let by_name: HashMap<_, _> = (json::items(&old["ports"]).iter())
            .filter_map(|port| Some((json::text(&port["name"]), port["nodePort"].as_i64()?)))
            .filter(|(_, number)| !taken.contains(number))
            .collect();
        json::for_each_mut(spec, &["ports"], &mut |port| {
            if let Some(number) = by_name.get(json::text(&port["name"])) {
                json::fill(port, &["nodePort"], *number);
            }
        });
    }
}

/// In a new Service, ports of one number share the node port that one of them asks for.
pub(super) fn share_node_ports(spec: &mut Value) {
    if allocates_node_ports(spec) {
        let by_number: HashMap<_, _> = (json::items(&spec["ports"]).iter().rev())
            .filter_map(|port| Some((port["port"].as_i64(), port["nodePort"].as_i64()?)))
            .collect();
        json::for_each_mut(spec, &["ports"], &mut |port| {
            if let Some(number) = by_number.get(&port["port"].as_i64()) {
                json::fill(port, &["nodePort"], *number);
            }
        });
    }
}

pub(super) fn allocates_node_ports(spec: &Value) -> bool {
    spec["type"] == "NodePort"
        || is_load_balancer(spec) && spec["allocateLoadBalancerNodePorts"] == true
}

/// Keeps `clusterIPs` in step for a client that knows only `clusterIP`.
pub(super) fn mirror_cluster_ip(spec: &mut Value, old: &Value) {
    if spec["clusterIP"] == old["clusterIP"] {
        if spec["clusterIPs"].is_null() {
            json::copy(spec, old, &["clusterIPs"]);
        }
    } else if spec["clusterIPs"] == old["clusterIPs"] {
        match spec.get("clusterIP").cloned() {
            Some(address) => json::set(spec, &["clusterIPs"], json!([address])),
            None => drop(json::remove(spec, &["clusterIPs"])),
        }
    }
}

/// Drops what the new type has no use for. A value that the update changes is left to be refused.
pub(super) fn release(spec: &mut Value, old: &Value) {
    let dependent: [(Need, &[&str]); 7] = [
        (has_cluster_ip, &["clusterIP", "clusterIPs"]),
        (has_cluster_ip, &["ipFamilies"]),
        (has_cluster_ip, &["ipFamilyPolicy"]),
        (has_health_check, &["healthCheckNodePort"]),
        (is_load_balancer, &["allocateLoadBalancerNodePorts"]),
        (is_load_balancer, &["loadBalancerClass"]),
        (is_exposed, &["externalTrafficPolicy"]),
    ];
    for (needs, names) in dependent {
        if needs(old) && !needs(spec) && names.iter().all(|name| spec[name] == old[name]) {
            names.iter().for_each(|name| json::remove_all(spec, name));
        }
    }
    if has_node_ports(old) && !has_node_ports(spec) && node_ports(spec).is_subset(&node_ports(old))
    {
        json::remove_all(spec, "ports.nodePort");
    }
}

fn node_ports(spec: &Value) -> HashSet<i64> {
    json::items(&spec["ports"])
        .iter()
        .filter_map(|port| port["nodePort"].as_i64())
        .collect()
}
