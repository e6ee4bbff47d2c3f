//! What a Service's spec and status may hold, its IP families aside.

use std::collections::HashSet;

use serde_json::Value;

use super::{
    TOPOLOGY_HINTS, TOPOLOGY_MODE, addresses, allocated, has_cluster_ip, has_health_check,
    has_node_ports, ingresses, is_headless, is_load_balancer,
};
use crate::built_in::kind::{self, Write};
use crate::field::Field;
use crate::pod_template::network;
use crate::schema::service::is_exposed;
use crate::{json, metadata, syntax};

const SOURCE_RANGES: &str = "service.beta.kubernetes.io/load-balancer-source-ranges";
const ONLY_LOAD_BALANCER: &str = "needs the type LoadBalancer";

pub(super) fn validate(object: &Field<'_>, write: &Write<'_>) {
    if write.is_create() {
        kind::validate_name(object, metadata::SERVICE_NAME);
    }
    let (spec, annotations) = (
        object.get("spec"),
        object.get("metadata").get("annotations"),
    );
    let [mode, hints] = [TOPOLOGY_MODE, TOPOLOGY_HINTS].map(|key| annotations.key(key));
    if mode.is_set() && hints.is_set() && mode.text() != hints.text() {
        mode.invalid(format!("must agree with {TOPOLOGY_HINTS}"));
    }
    validate_type(&spec);
    validate_ports(&spec, write);
    metadata::validate_labels(&spec.get("selector"));
    spec.get("sessionAffinity").one_of(&["ClientIP", "None"]);
    if spec.text_of("sessionAffinity") == "ClientIP" {
        spec.get("sessionAffinityConfig")
            .get("clientIP")
            .get("timeoutSeconds")
            .within(1..=24 * 3600);
    }
    for address in spec.each("externalIPs") {
        addresses::validate_new(
            &address,
            &write.stored()["spec"]["externalIPs"],
            write.gates,
        );
        addresses::validate_routable(&address);
    }
    validate_load_balancer(&spec, &annotations, write);
    validate_traffic(&spec);
    if let Some(old) = write.old {
        validate_change(&spec, &old["spec"]);
    }
}

fn validate_type(spec: &Field<'_>) {
    spec.get("type")
        .one_of(&["ClusterIP", "ExternalName", "LoadBalancer", "NodePort"]);
    if has_node_ports(spec.value()) && is_headless(spec.value()) {
        spec.get("clusterIPs")
            .index(0)
            .invalid("a headless Service needs the type ClusterIP");
    }
    if !has_cluster_ip(spec.value()) {
        for field in spec.find_all(&["clusterIPs", "ipFamilies", "ipFamilyPolicy"]) {
            field.forbidden("an ExternalName Service has no address");
        }
        let name = spec.get("externalName");
        match name.text().strip_suffix('.').unwrap_or(name.text()) {
            "" => name.required(""),
            host => name.text_matches(host, syntax::DNS_SUBDOMAIN),
        }
    }
}

fn validate_ports(spec: &Field<'_>, write: &Write<'_>) {
    let ports = spec.get("ports");
    if has_cluster_ip(spec.value()) && !is_headless(spec.value()) {
        ports.require();
    }
    let shares_node_ports = write.is_create() && allocated::allocates_node_ports(spec.value());
    let (mut names, mut numbers, mut node_ports) = (HashSet::new(), HashSet::new(), HashSet::new());
    for port in ports.items() {
        let (name, number, on_node) = (port.get("name"), port.get("port"), port.get("nodePort"));
        if !name.is_set() && ports.len() > 1 {
            name.required("each of several ports needs a name");
        } else if !names.insert(name.text()) {
            name.duplicate();
        }
        name.matches(syntax::DNS_LABEL);
        number.within(network::PORTS);
        port.get("protocol").one_of(&["SCTP", "TCP", "UDP"]);
        network::validate_port_reference(&port.get("targetPort"));
        port.get("appProtocol").matches(syntax::QUALIFIED_NAME);

        let protocol = port.text_of("protocol");
        if !numbers.insert((protocol, number.int())) {
            port.duplicate();
        }
        if on_node.is_set() && spec.text_of("type") == "ClusterIP" {
            on_node.forbidden("needs the type NodePort or LoadBalancer");
        }
        // Until it is allocated, a shared node port is known by the number of the ports that share it.
        let identity = if on_node.is_set() {
            Ok(on_node.int())
        } else {
            Err(number.int())
        };
        if (on_node.is_set() || shares_node_ports) && !node_ports.insert((protocol, identity)) {
            on_node.duplicate();
        }
    }
}

fn validate_load_balancer(spec: &Field<'_>, annotations: &Field<'_>, write: &Write<'_>) {
    let old = write.stored();
    let ranges = spec
        .get("loadBalancerSourceRanges")
        .at(&spec.get("LoadBalancerSourceRanges"));
    let stored: HashSet<_> = json::items(&old["spec"]["loadBalancerSourceRanges"])
        .iter()
        .map(|range| json::text(range).trim())
        .collect();
    for range in ranges
        .items()
        .filter(|range| !stored.contains(range.text().trim()))
    {
        addresses::validate_range(&range, range.text(), write.gates);
    }
    let annotation = annotations.key(SOURCE_RANGES);
    let is_new = *annotation.value() != old["metadata"]["annotations"][SOURCE_RANGES];
    if !ranges.is_set() && is_new && !annotation.text().trim().is_empty() {
        for range in annotation.text().split(',') {
            addresses::validate_range(&annotation, range, write.gates);
        }
    }

    if is_load_balancer(spec.value()) {
        spec.get("loadBalancerClass")
            .matches(syntax::QUALIFIED_NAME);
    } else {
        let ranges = [ranges, annotation].into_iter().find(Field::is_set);
        for field in spec
            .find_all(&["allocateLoadBalancerNodePorts", "loadBalancerClass"])
            .chain(ranges)
        {
            field.forbidden(ONLY_LOAD_BALANCER);
        }
    }
}

fn validate_traffic(spec: &Field<'_>) {
    let (external, health) = (
        spec.get("externalTrafficPolicy"),
        spec.get("healthCheckNodePort"),
    );
    if is_exposed(spec.value()) {
        external.one_of(&["Cluster", "Local"]);
    } else if external.is_set() {
        external.invalid("is only for a Service that is reached from outside");
    }
    if has_health_check(spec.value()) {
        health.within(network::PORTS);
    } else if health.is_set() {
        health.invalid("needs the type LoadBalancer and the externalTrafficPolicy Local");
    }
    spec.get("internalTrafficPolicy")
        .one_of(&["Cluster", "Local"]);
    spec.get("trafficDistribution")
        .one_of(&["PreferClose", "PreferSameZone", "PreferSameNode"]);
}

fn validate_change(spec: &Field<'_>, old: &Value) {
    let both = |holds: fn(&Value) -> bool| holds(spec.value()) && holds(old);
    let changes = |name: &str| spec.value()[name] != old[name];
    let mut fixed = Vec::from_iter(both(has_cluster_ip).then_some("clusterIPs"));
    if both(|spec| has_cluster_ip(spec) && !is_headless(spec)) {
        fixed.push("ipFamilies");
    }
    for name in fixed {
        for (item, before) in spec.each(name).zip(json::items(&old[name])) {
            if item.value() != before {
                item.immutable();
            }
        }
    }
    if both(is_load_balancer) && changes("loadBalancerClass") {
        spec.get("loadBalancerClass").immutable();
    }
    if both(has_health_check)
        && !old["healthCheckNodePort"].is_null()
        && changes("healthCheckNodePort")
    {
        spec.get("healthCheckNodePort").frozen("while it is in use");
    }
}

pub(super) fn validate_status(object: &Field<'_>, write: &Write<'_>) {
    let list = object.get("status").get("loadBalancer").get("ingress");
    if list.is_set() && !is_load_balancer(&object.value()["spec"]) {
        return list.forbidden(ONLY_LOAD_BALANCER);
    }
    let stored = json::items(&write.stored()["status"]["loadBalancer"]["ingress"]);
    let stored = stored.iter().map(|ingress| ingress["ip"].clone()).collect();
    for ingress in ingresses(object) {
        let (mode, host) = (ingress.get("ipMode"), ingress.get("hostname"));
        if let Some(address) = ingress.find("ip") {
            addresses::validate_new(&address, &stored, write.gates);
        }
        match (ingress.has("ip"), mode.is_set()) {
            (true, false) => mode.required("an ip needs it"),
            (false, true) => mode.forbidden("needs an ip"),
            _ => mode.one_of(&["Proxy", "VIP"]),
        }
        host.matches(syntax::DNS_SUBDOMAIN);
        if network::parse_address(host.text()).is_some() {
            host.invalid("must be a name, not an address");
        }
    }
}
