//! Requests, limits and claims, of containers and of the Pod.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde_json::json;

use super::containers::is_sidecar;
use super::gates::{FeatureGate, Gates};
use super::{Pod, is_windows};
use crate::field::{Field, Ratchet};
use crate::schema::pod::RESOURCE_CLAIM;
use crate::{Quantity, syntax};

pub(crate) const HUGE_PAGES: &str = "hugepages-";
const CONTAINER_RESOURCES: &[&str] = &["cpu", "memory", "ephemeral-storage"];
/// Resources that only quotas count. These and the sizes below are names, though not a Pod's.
const COUNTED_OBJECTS: &[&str] = &[
    "configmaps",
    "persistentvolumeclaims",
    "pods",
    "replicationcontrollers",
    "resourcequotas",
    "secrets",
    "services",
    "services.loadbalancers",
    "services.nodeports",
];
const QUOTA_SIZES: &[&str] = &[
    "limits.cpu",
    "limits.ephemeral-storage",
    "limits.memory",
    "requests.cpu",
    "requests.ephemeral-storage",
    "requests.memory",
    "requests.storage",
    "storage",
];

/// Checks the name of a resource, and reports at its amount.
type NameRule = fn(&str, &Field<'_>);

pub(super) fn validate_container(container: &Field<'_>, pod: &Pod<'_>) {
    validate_requirements(
        &container.get("resources"),
        validate_container_resource,
        &pod.claims,
    );

    let list = container.get("resizePolicy");
    let mut seen = HashSet::new();
    for policy in list.items() {
        let (resource, restart) = (
            policy.get("resourceName"),
            policy.get("restartPolicy").at(&list),
        );
        if !seen.insert(resource.text()) {
            resource.at(&policy).duplicate();
        }
        resource.at(&list).require_one_of(&["cpu", "memory"]);
        restart.require_one_of(&["NotRequired", "RestartContainer"]);
        if pod.spec.text_of("restartPolicy") == "Never" && restart.text() != "NotRequired" {
            restart.invalid("must be NotRequired in a Pod that never restarts");
        }
    }
}

pub(super) fn validate_pod(pod: &Pod<'_>, gates: Gates) {
    if let Some(overhead) = pod.spec.find("overhead") {
        let as_limits = json!({"limits": overhead.value()});
        validate_requirements(
            &overhead.holding(&as_limits),
            validate_container_resource,
            &HashSet::new(),
        );
    }
    let Some(resources) = pod
        .spec
        .find("resources")
        .filter(|_| gates.is_on(FeatureGate::PodLevelResources))
    else {
        return;
    };
    if is_windows(&pod.spec) {
        return resources.forbidden("a Windows Pod cannot have this");
    }
    if let Some(claims) = resources.find("claims") {
        claims.forbidden("only containers have claims");
    }
    validate_requirements(&resources, validate_pod_resource, &pod.claims);
    validate_containers_fit(&resources, &pod.spec);
}

/// Checks `resourceClaims`, and gives their names.
pub(super) fn validate_pod_claims<'a>(spec: &Field<'a>) -> HashSet<&'a str> {
    let mut names = HashSet::new();
    for claim in spec.each("resourceClaims") {
        let name = claim.get("name");
        if name.require() {
            if names.insert(name.text()) {
                name.matches(syntax::DNS_LABEL)
            } else {
                name.duplicate()
            }
        }
        let sources: Vec<_> = claim
            .find_all(&["resourceClaimName", "resourceClaimTemplateName"])
            .collect();
        sources
            .iter()
            .for_each(|source| source.matches(syntax::DNS_SUBDOMAIN));
        if sources.len() > 1
            || sources.is_empty() && !RESOURCE_CLAIM.has_newer_choice(claim.value())
        {
            claim.invalid("needs exactly one of resourceClaimName and resourceClaimTemplateName");
        }
    }
    names
}

fn validate_requirements(
    resources: &Field<'_>,
    validate_name: NameRule,
    pod_claims: &HashSet<&str>,
) {
    let (limits, requests) = (resources.get("limits"), resources.get("requests"));
    let all = || limits.entries().chain(requests.entries());
    for (name, amount) in all() {
        validate_name(name, &amount);
        validate_amount(name, &amount);
    }
    for (name, request) in requests.entries() {
        let can_overcommit = is_native(name) && !name.starts_with(HUGE_PAGES);
        match limits.key(name).quantity() {
            None if !can_overcommit => {
                limits.required(format!("{name} cannot be requested without a limit"))
            }
            Some(limit) if !can_overcommit && request.quantity().as_ref() != Some(&limit) => {
                request
                    .at(&requests)
                    .invalid(format!("must equal the {name} limit of {limit}"));
            }
            Some(limit) if request.quantity().as_ref() > Some(&limit) => {
                request
                    .at(&requests)
                    .invalid(format!("must not exceed the {name} limit of {limit}"));
            }
            _ => {}
        }
    }
    if all().any(|(name, _)| name.starts_with(HUGE_PAGES))
        && !all().any(|(name, _)| matches!(name, "cpu" | "memory"))
    {
        resources.forbidden("huge pages need cpu or memory beside them");
    }
    validate_claims(resources, pod_claims);
}

fn validate_container_resource(name: &str, amount: &Field<'_>) {
    amount.text_matches(name, syntax::QUALIFIED_NAME);
    let known = if name.contains('/') {
        is_native(name) || is_extended(name)
    } else {
        CONTAINER_RESOURCES.contains(&name) || name.starts_with(HUGE_PAGES)
    };
    if !known {
        amount
            .holding(&name.into())
            .invalid("must be cpu, memory, ephemeral-storage, hugepages-SIZE or DOMAIN/NAME");
    }
}

fn validate_pod_resource(name: &str, amount: &Field<'_>) {
    let standard = [CONTAINER_RESOURCES, COUNTED_OBJECTS, QUOTA_SIZES]
        .iter()
        .any(|names| names.contains(&name))
        || name
            .strip_prefix("requests.")
            .unwrap_or(name)
            .starts_with(HUGE_PAGES);
    let value = name.into();
    let field = amount.holding(&value);
    if !syntax::QUALIFIED_NAME.allows(name) || !(standard || name.contains('/')) {
        field.invalid("is not the name of a resource");
    } else if !matches!(name, "cpu" | "memory") && !name.starts_with(HUGE_PAGES) {
        field.not_supported(&["cpu", "memory", "hugepages-SIZE"]);
    }
}

fn validate_amount(name: &str, amount: &Field<'_>) {
    let Some(quantity) = amount.quantity() else {
        return;
    };
    if quantity.nanos() < 0 {
        amount.invalid("must not be negative");
    }
    if (is_extended(name) || COUNTED_OBJECTS.contains(&name)) && !quantity.is_whole() {
        amount.invalid("must be a whole number");
    }
    if let Some(size) = name.strip_prefix(HUGE_PAGES) {
        let page = size
            .parse()
            .ok()
            .filter(|page: &Quantity| page.nanos() > 0 && page.is_whole());
        let mut bytes = quantity;
        bytes.round_up(0);
        if page.is_none_or(|page| bytes.nanos() % page.nanos() != 0) {
            amount
                .ratcheted(Ratchet::HugePageMultiples)
                .invalid(format!("must be a whole number of pages of size {size}"));
        }
    }
}

pub(crate) fn is_native(name: &str) -> bool {
    !name.contains('/') || name.contains("kubernetes.io/")
}

/// A quota must be able to name it, with `requests.` in front.
fn is_extended(name: &str) -> bool {
    !is_native(name)
        && !name.starts_with("requests.")
        && syntax::QUALIFIED_NAME.allows(&format!("requests.{name}"))
}

fn validate_claims(resources: &Field<'_>, pod_claims: &HashSet<&str>) {
    // The requests used of each claim. The empty one stands for all of them.
    let mut used: HashMap<&str, HashSet<&str>> = HashMap::new();
    for claim in resources.each("claims") {
        let (name, request) = (claim.get("name").at(&claim), claim.get("request"));
        if !name.require() {
            continue;
        }
        let requests = used.entry(name.text()).or_default();
        if requests.contains("") {
            name.duplicate();
        } else {
            request.matches(syntax::DNS_LABEL);
            let overlaps = !request.is_set() && !requests.is_empty();
            if !requests.insert(request.text()) || overlaps {
                name.duplicate();
            }
        }
        if !pod_claims.contains(name.text()) {
            name.not_found("must name one of the Pod's resourceClaims");
        }
    }
}

fn validate_containers_fit(resources: &Field<'_>, spec: &Field<'_>) {
    for list in ["requests", "limits"] {
        // Containers share the Pod's limits, except those that cannot be overcommitted.
        let summed = peak_usage(spec, list)
            .into_iter()
            .filter(|(name, _)| list == "requests" || name.starts_with(HUGE_PAGES));
        for (name, needed) in summed {
            let amount = resources.get(list).key(name);
            if amount
                .quantity()
                .is_some_and(|given| given.nanos() < needed)
            {
                amount.invalid(format!("must cover the {list} of the containers"));
            }
        }
    }
    for (index, container) in spec.each("containers").enumerate() {
        for (name, limit) in container.get("resources").get("limits").entries() {
            let pod_limit = resources.get("limits").key(name).quantity();
            if let Some(pod_limit) =
                pod_limit.filter(|pod_limit| limit.quantity().as_ref() > Some(pod_limit))
            {
                let place = resources
                    .get("containers")
                    .index(index)
                    .key(name)
                    .get("limits");
                limit
                    .at(&place)
                    .invalid(format!("must not exceed the Pod's limit of {pod_limit}"));
            }
        }
    }
}

/// The most that the containers ask for at once, in billionths. Each init container runs beside
/// the sidecars before it, and the regular containers beside all sidecars.
pub(crate) fn peak_usage<'a>(spec: &Field<'a>, list: &'static str) -> BTreeMap<&'a str, i128> {
    let amounts = |container: &Field<'a>| {
        let entries = container.get("resources").get(list).entries();
        entries.filter_map(|(name, amount)| Some((name, amount.quantity()?.nanos())))
    };
    let (mut running, mut peak) = (BTreeMap::new(), BTreeMap::new());
    let mut note = |name, amount: i128| {
        let most = peak.entry(name).or_insert(amount);
        *most = amount.max(*most);
    };
    for container in spec.each("initContainers") {
        for (name, amount) in amounts(&container) {
            let total = amount.saturating_add(running.get(name).copied().unwrap_or_default());
            note(name, total);
            if is_sidecar(&container) {
                running.insert(name, total);
            }
        }
    }
    for (name, amount) in spec
        .each("containers")
        .flat_map(|container| amounts(&container))
    {
        let total: &mut i128 = running.entry(name).or_default();
        *total = total.saturating_add(amount);
    }
    running
        .into_iter()
        .for_each(|(name, total)| note(name, total));
    peak
}
