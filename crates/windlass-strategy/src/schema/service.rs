//! The types of a Service.

use serde_json::Value;

use super::Type::{Bool, Int32, Int64, IntOrText, List, Map, Struct, Text, Time};
use super::meta::ANY_OBJECT;
use super::{Shape, always, omit_zero, optional};
use crate::json;

pub(crate) static SERVICE: Shape = Shape::new(&[
    always("spec", Struct(&SPEC)),
    always("status", Struct(&STATUS)),
])
.extending(&ANY_OBJECT)
.finished_by(default_address_modes);

static SPEC: Shape = Shape::new(&[
    omit_zero("ports", List(&Struct(&PORT))),
    omit_zero("selector", Map(&Text)),
    omit_zero("clusterIP", Text),
    omit_zero("clusterIPs", List(&Text)),
    omit_zero("type", Text).or_text("ClusterIP"),
    omit_zero("externalIPs", List(&Text)),
    omit_zero("sessionAffinity", Text).or_text("None"),
    omit_zero("loadBalancerIP", Text),
    omit_zero("loadBalancerSourceRanges", List(&Text)),
    omit_zero("externalName", Text),
    omit_zero("externalTrafficPolicy", Text),
    omit_zero("healthCheckNodePort", Int32),
    omit_zero("publishNotReadyAddresses", Bool),
    optional("sessionAffinityConfig", Struct(&AFFINITY)),
    omit_zero("ipFamilies", List(&Text)),
    optional("ipFamilyPolicy", Text),
    optional("allocateLoadBalancerNodePorts", Bool),
    optional("loadBalancerClass", Text),
    optional("internalTrafficPolicy", Text),
    optional("trafficDistribution", Text),
])
.finished_by(default_spec);

static PORT: Shape = Shape::new(&[
    omit_zero("name", Text),
    omit_zero("protocol", Text).or_text("TCP"),
    optional("appProtocol", Text),
    always("port", Int32),
    always("targetPort", IntOrText),
    omit_zero("nodePort", Int32),
])
.finished_by(default_target);

static AFFINITY: Shape = Shape::new(&[optional("clientIP", Struct(&CLIENT_AFFINITY))]);

static CLIENT_AFFINITY: Shape = Shape::new(&[optional("timeoutSeconds", Int32)]);

static STATUS: Shape = Shape::new(&[
    always("loadBalancer", Struct(&LOAD_BALANCER)),
    omit_zero("conditions", List(&Struct(&CONDITION))),
]);

static LOAD_BALANCER: Shape = Shape::new(&[omit_zero("ingress", List(&Struct(&INGRESS)))]);

static INGRESS: Shape = Shape::new(&[
    omit_zero("ip", Text),
    omit_zero("hostname", Text),
    optional("ipMode", Text),
    omit_zero("ports", List(&Struct(&PORT_STATUS))),
]);

static PORT_STATUS: Shape = Shape::new(&[
    always("port", Int32),
    always("protocol", Text),
    optional("error", Text),
]);

static CONDITION: Shape = Shape::new(&[
    always("type", Text),
    always("status", Text),
    omit_zero("observedGeneration", Int64),
    optional("lastTransitionTime", Time),
    always("reason", Text),
    always("message", Text),
]);

/// Whether traffic from outside the cluster reaches a Service with this spec.
pub(crate) fn is_exposed(spec: &Value) -> bool {
    match json::text(&spec["type"]) {
        "NodePort" | "LoadBalancer" => true,
        "ClusterIP" => !spec["externalIPs"].is_null(),
        _ => false,
    }
}

fn default_spec(spec: &mut Value) {
    if spec["sessionAffinity"] == "None" {
        json::remove(spec, &["sessionAffinityConfig"]);
    } else if spec["sessionAffinity"] == "ClientIP" {
        json::fill(
            spec,
            &["sessionAffinityConfig", "clientIP", "timeoutSeconds"],
            3 * 3600,
        );
    }
    if is_exposed(spec) {
        json::fill(spec, &["externalTrafficPolicy"], "Cluster");
    }
    if is_exposed(spec) || spec["type"] == "ClusterIP" {
        json::fill(spec, &["internalTrafficPolicy"], "Cluster");
    }
    if spec["type"] == "LoadBalancer" {
        json::fill(spec, &["allocateLoadBalancerNodePorts"], true);
    }
}

fn default_target(port: &mut Value) {
    if port["targetPort"] == 0 || port["targetPort"] == "" {
        let number = port["port"].clone();
        json::set(port, &["targetPort"], number);
    }
}

fn default_address_modes(service: &mut Value) {
    if service["spec"]["type"] == "LoadBalancer" {
        json::for_each_mut(
            service,
            &["status", "loadBalancer", "ingress"],
            &mut |ingress| {
                if !ingress["ip"].is_null() {
                    json::fill(ingress, &["ipMode"], "VIP");
                }
            },
        );
    }
}
