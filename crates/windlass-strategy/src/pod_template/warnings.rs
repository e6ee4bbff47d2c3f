//! What is allowed in a template, but deprecated or probably a mistake.

use std::collections::{HashMap, HashSet};

use super::affinity::{self, PREFERRED, REQUIRED};
use super::annotations::{CONTAINER_APP_ARMOR, CONTAINER_SECCOMP, POD_SECCOMP};
use super::{all_containers, network, overlaps};
use crate::field::Field;
use crate::syntax;

/// Deprecated node labels, and their successors.
const NODE_LABELS: &[(&str, &str)] = &[
    ("beta.kubernetes.io/arch", "kubernetes.io/arch"),
    (
        "beta.kubernetes.io/instance-type",
        "node.kubernetes.io/instance-type",
    ),
    ("beta.kubernetes.io/os", "kubernetes.io/os"),
    (
        "failure-domain.beta.kubernetes.io/region",
        "topology.kubernetes.io/region",
    ),
    (
        "failure-domain.beta.kubernetes.io/zone",
        "topology.kubernetes.io/zone",
    ),
    (
        "node-role.kubernetes.io/master",
        "node-role.kubernetes.io/control-plane",
    ),
];

/// Annotations that no longer work, and the fields that do.
const DEAD_ANNOTATIONS: &[(&str, &str)] = &[
    (
        "scheduler.alpha.kubernetes.io/critical-pod",
        "priorityClassName",
    ),
    ("security.alpha.kubernetes.io/sysctls", "sysctls"),
    ("security.alpha.kubernetes.io/unsafe-sysctls", "sysctls"),
];

/// Volume sources that no longer work, and the first version without them.
const REMOVED_SOURCES: &[(&str, &str)] = &[
    ("cephfs", "1.31"),
    ("flocker", "1.25"),
    ("glusterfs", "1.26"),
    ("photonPersistentDisk", "1.16"),
    ("quobyte", "1.25"),
    ("rbd", "1.31"),
    ("scaleIO", "1.22"),
    ("storageos", "1.25"),
];

const BYTE_RESOURCES: &[&str] = &["memory", "ephemeral-storage"];

pub(crate) fn warn(template: &Field<'_>) {
    let spec = template.get("spec");
    warn_of_placement(&spec);
    warn_of_annotations(template);
    spec.each("volumes")
        .for_each(|volume| warn_of_volume(&volume));
    warn_of_repeats(&spec, "hostAliases", "ip");
    warn_of_repeats(&spec, "imagePullSecrets", "name");
    for secret in spec
        .each("imagePullSecrets")
        .filter(|secret| !secret.has("name"))
    {
        secret.get("name").warn("is empty");
    }
    warn_of_fractions(&spec.get("overhead"), BYTE_RESOURCES);
    for container in all_containers(&spec) {
        for amounts in container.get("resources").find_all(&["limits", "requests"]) {
            warn_of_fractions(&amounts, BYTE_RESOURCES);
        }
        warn_of_hidden_variables(&container);
    }
    warn_of_ports(&spec);
    let grace = spec.get("terminationGracePeriodSeconds");
    if grace.int() < 0 {
        grace.warn("is negative, and will be taken as 1");
    }
    let aliases = spec.each("hostAliases").map(|alias| alias.get("ip"));
    for address in spec.get("dnsConfig").each("nameservers").chain(aliases) {
        network::warn_of_address(&address);
    }
}

pub(crate) fn warn_of_claim(spec: &Field<'_>) {
    for amounts in spec.get("resources").find_all(&["requests", "limits"]) {
        warn_of_fractions(&amounts, &["storage"]);
    }
}

fn warn_of_placement(spec: &Field<'_>) {
    spec.get("nodeSelector")
        .entries()
        .for_each(|(label, entry)| warn_of_node_label(label, &entry));
    let affinity = spec.get("affinity");
    let nodes = affinity.get("nodeAffinity");
    let preferences = || {
        nodes
            .each(PREFERRED)
            .map(|weighted| weighted.get("preference"))
    };
    let terms = nodes
        .get(REQUIRED)
        .each("nodeSelectorTerms")
        .chain(preferences());
    let keys = terms
        .flat_map(|term| term.each("matchExpressions"))
        .map(|expression| expression.get("key"));
    let spread = || spec.each("topologySpreadConstraints");
    for key in keys.chain(spread().map(|constraint| constraint.get("topologyKey"))) {
        warn_of_node_label(key.text(), &key);
    }
    for value in preferences()
        .flat_map(|term| term.each("matchExpressions"))
        .flat_map(|expression| expression.each("values"))
    {
        if !syntax::LABEL_VALUE.allows(value.text()) {
            value.warn(syntax::LABEL_VALUE.description());
        }
    }
    for term in spread()
        .chain(affinity::pod_terms(&affinity))
        .filter(|term| !term.has("labelSelector"))
    {
        term.get("labelSelector")
            .warn("is absent, so no Pod matches");
    }
}

fn warn_of_node_label(label: &str, place: &Field<'_>) {
    if let Some((_, successor)) = NODE_LABELS.iter().find(|(old, _)| *old == label) {
        place.warn(format!("{label} is deprecated in favour of {successor}"));
    }
}

fn warn_of_annotations(template: &Field<'_>) {
    let (annotations, spec) = (
        template.get("metadata").get("annotations"),
        &template.get("spec"),
    );
    let in_template = !template.path().segments().is_empty();
    let warn_if_set = |key: &str, state: &str, field: &str| {
        if annotations.has(key) {
            annotations
                .key(key)
                .warn(format!("{state}; set the field {field}"));
        }
    };
    for (key, field) in DEAD_ANNOTATIONS {
        warn_if_set(key, "has no effect", field);
    }
    let pod = spec.get("securityContext");
    if !pod.has("seccompProfile") {
        warn_if_set(POD_SECCOMP, "has no effect", "seccompProfile");
    }
    for container in all_containers(spec) {
        let (name, context) = (container.text_of("name"), container.get("securityContext"));
        if !context.has("seccompProfile") {
            warn_if_set(
                &format!("{CONTAINER_SECCOMP}{name}"),
                "has no effect",
                "seccompProfile",
            );
        }
        // A Pod is warned when the annotation is copied to its field.
        if in_template && !context.has("appArmorProfile") && !pod.has("appArmorProfile") {
            warn_if_set(
                &format!("{CONTAINER_APP_ARMOR}{name}"),
                "is deprecated",
                "appArmorProfile",
            );
        }
    }
}

fn warn_of_volume(volume: &Field<'_>) {
    for &(name, version) in REMOVED_SOURCES.iter().filter(|(name, _)| volume.has(name)) {
        let servers_name = if name == "storageos" {
            "storageOS"
        } else {
            name
        };
        volume
            .get(servers_name)
            .warn(format!("has not worked since Kubernetes {version}"));
    }
    if let Some(source) = volume.find("gitRepo") {
        source.warn("is deprecated");
    }
    let claim = volume
        .get("ephemeral")
        .get("volumeClaimTemplate")
        .get("spec");
    warn_of_claim(&claim);
    overlaps::warn(volume);
}

fn warn_of_repeats(spec: &Field<'_>, list: &'static str, key: &'static str) {
    let mut seen = HashSet::new();
    for field in spec
        .each(list)
        .map(|item| item.get(key))
        .filter(|field| !seen.insert(field.text()))
    {
        field.warn(format!("{:?} is listed twice", field.text()));
    }
}

fn warn_of_fractions(amounts: &Field<'_>, resources: &[&str]) {
    for (_, amount) in amounts
        .entries()
        .filter(|(name, _)| resources.contains(name))
    {
        if amount.quantity().is_some_and(|bytes| !bytes.is_whole()) {
            amount.warn(format!("{} is not a whole number of bytes", amount.text()));
        }
    }
}

fn warn_of_hidden_variables(container: &Field<'_>) {
    let mut seen = HashSet::new();
    for variable in container
        .each("env")
        .filter(|variable| !seen.insert(variable.text_of("name")))
    {
        let (name, value) = (variable.text_of("name"), variable.text_of("value"));
        let reference = format!("$({name})");
        let extends_earlier = value.contains(&reference) && value != reference;
        if !extends_earlier {
            variable.warn(format!(
                "hides an earlier {name:?}, which an apply may drop"
            ));
        }
    }
}

fn warn_of_ports(spec: &Field<'_>) {
    let mut by_name = HashMap::new();
    // For each port of the Pod, its first definition, and its first for each port of the host.
    let (mut first, mut by_host_port) = (HashMap::new(), HashMap::new());
    for port in all_containers(spec).flat_map(|container| container.each("ports")) {
        let (host_port, has_address) = (port.get("hostPort").int(), port.has("hostIP"));
        if has_address && host_port == 0 {
            port.warn("hostIP has no effect without hostPort");
        }
        let number = (port.get("containerPort").int(), port.text_of("protocol"));
        // Two definitions stand apart only by two ports, or two addresses, of the host.
        let address = Some(port.text_of("hostIP"));
        let (exact, any_address) = ((number, host_port, address), (number, host_port, None));
        let alike = if has_address {
            (number, host_port, Some(""))
        } else {
            any_address
        };
        let unbound = first
            .get(&number)
            .filter(|_| host_port == 0)
            .or(by_host_port.get(&(number, 0, None)));
        if let Some(other) = by_host_port
            .get(&exact)
            .or(by_host_port.get(&alike))
            .or(unbound)
        {
            port.warn(format!("overlaps with {other}"));
        }
        first.entry(number).or_insert_with(|| port.path().clone());
        for key in [exact, any_address] {
            by_host_port
                .entry(key)
                .or_insert_with(|| port.path().clone());
        }
        if let Some(name) = port.find("name") {
            let other = by_name
                .entry(name.text())
                .or_insert_with(|| port.path().clone());
            if other != port.path() {
                port.warn(format!(
                    "the name {:?} already stands for {other}",
                    name.text()
                ));
            }
        }
    }
}
