//! What a Pod's status may hold, and how it may change.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::change;
use crate::built_in::kind::Write;
use crate::field::Field;
use crate::pod_template::{annotations, network};
use crate::{FeatureGate, json, syntax};

/// Each list of statuses, and the containers that it is about.
const CONTAINER_STATUSES: [(&str, &str); 3] = [
    ("containerStatuses", "containers"),
    ("initContainerStatuses", "initContainers"),
    ("ephemeralContainerStatuses", "ephemeralContainers"),
];

/// Keeps what an older kubelet leaves out because it does not know it.
pub(super) fn prepare(pod: &mut Value, old: &Value) {
    for name in ["qosClass", "observedGeneration"] {
        if pod["status"][name].is_null() {
            json::copy(pod, old, &["status", name]);
        }
    }
    let mut earlier: HashMap<_, Vec<_>> = HashMap::new();
    for condition in json::items(&old["status"]["conditions"]).iter().rev() {
        earlier
            .entry(json::text(&condition["type"]))
            .or_default()
            .push(condition);
    }
    json::for_each_mut(pod, &["status", "conditions"], &mut |condition| {
        let before = earlier
            .get_mut(json::text(&condition["type"]))
            .and_then(Vec::pop);
        if let Some(generation) = before.and_then(|before| before.get("observedGeneration")) {
            json::fill(condition, &["observedGeneration"], generation.clone());
        }
    });
}

pub(super) fn validate(object: &Field<'_>, write: &Write<'_>) {
    let (spec, status, old) = (
        object.get("spec"),
        object.get("status"),
        &write.stored()["status"],
    );
    change::validate_annotations(object, write.stored());
    annotations::validate(
        &object.get("metadata").get("annotations"),
        &spec,
        write.gates,
    );
    status.get("observedGeneration").not_negative();
    for condition in status.each("conditions") {
        condition.get("observedGeneration").not_negative();
        condition
            .get("type")
            .at(&condition.get("Type"))
            .matches(syntax::QUALIFIED_NAME);
    }
    if status.value()["nominatedNodeName"] != old["nominatedNodeName"] {
        status
            .get("nominatedNodeName")
            .matches(syntax::DNS_SUBDOMAIN);
    }
    if write.changes(object.value(), "status.qosClass") {
        status.get("qosClass").immutable();
    }
    for (statuses, containers) in CONTAINER_STATUSES {
        validate_restarts(
            &status.get(statuses),
            &old[statuses],
            &spec,
            containers,
            write,
        );
        status
            .each(statuses)
            .for_each(|container| validate_user(&container.get("user").get("linux"), &spec));
    }
    validate_claims(&status, &spec);
    for name in ["podIPs", "hostIPs"] {
        validate_addresses(&status.get(name), &old[name], write);
    }
    let first_host = status.get("hostIPs").index(0).get("ip");
    if first_host.is_set() && first_host.text() != status.text_of("hostIP") {
        first_host.invalid("must equal hostIP");
    }
}

/// A container that has terminated stays so, unless its policy restarts it.
fn validate_restarts(
    statuses: &Field<'_>,
    old: &Value,
    spec: &Field<'_>,
    list: &'static str,
    write: &Write<'_>,
) {
    let alive: HashSet<_> = statuses
        .items()
        .filter(|it| !it.get("state").has("terminated"))
        .map(|it| it.text_of("name"))
        .collect();
    let containers: HashMap<_, _> = spec
        .each(list)
        .map(|it| (it.text_of("name"), it.value()))
        .collect();
    for (index, before) in json::items(old).iter().enumerate() {
        let (name, code) = (
            json::text(&before["name"]),
            &before["state"]["terminated"]["exitCode"],
        );
        let restarts = match containers.get(name) {
            _ if list == "ephemeralContainers" => false,
            None if write.gates.is_on(FeatureGate::ContainerRestartRules) => false,
            container => restarts(container.unwrap_or(&&Value::Null), spec.value(), code),
        };
        if !code.is_null() && alive.contains(name) && !restarts {
            statuses
                .index(index)
                .get("state")
                .forbidden("the container has terminated for good");
        }
    }
}

fn restarts(container: &Value, spec: &Value, exit_code: &Value) -> bool {
    let by_rule = json::items(&container["restartPolicyRules"])
        .iter()
        .any(|rule| {
            let codes = &rule["exitCodes"];
            json::items(&codes["values"]).contains(exit_code) == (codes["operator"] == "In")
        });
    let policy = container
        .get("restartPolicy")
        .unwrap_or(&spec["restartPolicy"]);
    by_rule || policy == "Always" || policy == "OnFailure" && exit_code != 0
}

fn validate_user(user: &Field<'_>, spec: &Field<'_>) {
    if user.is_set() && spec.get("os").text_of("name") == "windows" {
        return user.forbidden("a Windows Pod cannot have this");
    }
    for id in user
        .find_all(&["uid", "gid"])
        .chain(user.each("supplementalGroups"))
    {
        id.within(0..=i32::MAX.into());
    }
}

fn validate_claims(status: &Field<'_>, spec: &Field<'_>) {
    let claims: HashSet<_> = spec
        .each("resourceClaims")
        .map(|claim| claim.text_of("name"))
        .collect();
    let mut seen = HashSet::new();
    for claim in status.each("resourceClaimStatuses") {
        let name = claim.get("name");
        if !claims.contains(name.text()) {
            name.invalid("must name one of spec.resourceClaims");
        }
        if !seen.insert(name.text()) {
            name.duplicate();
        }
        // The server blames the name for this too.
        claim
            .get("resourceClaimName")
            .at(&name)
            .matches(syntax::DNS_SUBDOMAIN);
    }
}

fn validate_addresses(list: &Field<'_>, old: &Value, write: &Write<'_>) {
    let stored: HashSet<_> = json::items(old).iter().collect();
    for entry in list.items().filter(|entry| !stored.contains(entry.value())) {
        network::validate_address(&entry.get("ip").at(&entry), write.gates);
    }
    let addresses = list
        .items()
        .filter_map(|entry| network::parse_address(entry.text_of("ip")));
    let families: HashSet<_> = addresses.map(|address| address.is_ipv4()).collect();
    if list.len() > 1 && families.len() < list.len() {
        list.invalid("must have at most one address of each family");
    }
}

pub(super) fn warn(object: &Field<'_>, _write: &Write<'_>) {
    let status = object.get("status");
    for entry in status.each("podIPs").chain(status.each("hostIPs")) {
        network::warn_of_address(&entry.get("ip"));
    }
}
