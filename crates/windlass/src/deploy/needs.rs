//! From the requests that a test saw to the permissions that production needs.
//!
//! A test never meets every fault, deletion and admission plugin. So each request also stands for
//! those that Windlass or the server would make of the same work on another day.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{
    request::{Purpose, RBAC, Request},
    role::{Role, Target, VERBS},
};

pub(super) const LEASES: (&str, &str) = ("coordination.k8s.io", "leases");
const CLAIMS: &str = "persistentvolumeclaims";
const DEFINITIONS: &str = "customresourcedefinitions";

/// What the ClusterRole of `program` must allow. Requests about an object that `printed` names, such
/// as a webhook's certificate, are provided for already.
pub(super) fn needs(requests: &BTreeSet<Request>, program: &str, printed: &Role) -> Role {
    let is_installed = |object: &Target| {
        let mut installs = requests.iter().filter(|it| it.purpose == Purpose::Install);
        installs.any(|it| it.object().as_ref() == Some(object))
    };
    let is_provided = |request: &Request| {
        let is_named = |object| {
            (request.verb == "get" && is_installed(&object))
                || printed.provides_for(object, &request.verb)
        };
        request.purpose == Purpose::Other
            && (is_election(request, program) || request.object().is_some_and(is_named))
    };
    let mut role = Role::default();
    for request in requests.iter().filter(|it| !is_provided(it)) {
        add_work(&mut role, request);
        add_owner_references(&mut role, request, requests);
        add_granting(&mut role, request, requests);
    }
    role
}

/// The Role in the program's own namespace has these.
fn is_election(request: &Request, program: &str) -> bool {
    (request.group.as_str(), request.resource.as_str()) == LEASES
        && !matches!(
            request.verb.as_str(),
            "watch" | "patch" | "deletecollection"
        )
        && (request.name.as_ref()).is_none_or(|name| name.starts_with(program))
}

fn add_work(role: &mut Role, request: &Request) {
    let target = request.target();
    match request.purpose {
        Purpose::Install => {
            let object = request.object().unwrap_or_else(|| target.clone());
            role.allow(&object, &["get", "patch"]);
            // A definition is created with a POST, which has no name for RBAC to look at.
            let is_posted = request.resource == DEFINITIONS;
            role.allow(if is_posted { &target } else { &object }, &["create"]);
            return;
        }
        Purpose::Child => add_child(role, request),
        Purpose::Inventory => role.allow(&finalizers_of(request), &["update"]),
        Purpose::Other => {}
    }
    role.allow(&target, &[&request.verb]);
    if request.is_apply {
        role.allow(&target, &["create"]);
    }
    if request.verb == "watch" {
        // A watch that expires is followed by a list, and a doubt about the cache by a get.
        role.allow(&target, &["get", "list"]);
        // Any controller's failure becomes an Event, and a repeated one a patch.
        role.allow(&Target::of("", "events"), &["create", "patch"]);
    }
}

/// A child may be read live, pruned, made again, or replaced to remove a clash. Before it is deleted,
/// what would go with it is listed.
fn add_child(role: &mut Role, child: &Request) {
    role.allow(&child.target(), &VERBS);
    let is_custom = child.group.contains('.') && !child.group.ends_with(".k8s.io");
    let listed = match (child.group.as_str(), child.resource.as_str()) {
        ("batch", "jobs") => Some(("pods", "")),
        ("apps", "statefulsets") => Some((CLAIMS, "")),
        // A definition is named `plural.group`.
        (_, DEFINITIONS) => child.name.as_ref().and_then(|name| name.split_once('.')),
        _ => is_custom.then_some((CLAIMS, "")),
    };
    if let Some((resource, group)) = listed {
        role.allow(&Target::of(group, resource), &["list"]);
    }
}

/// What the admission plugin `OwnerReferencesPermissionEnforcement` asks, as on OpenShift.
fn add_owner_references(role: &mut Role, request: &Request, all: &BTreeSet<Request>) {
    if request.sets_owners {
        role.allow(&request.target(), &["delete"]);
    }
    for (group, kind) in &request.blocks {
        let is_owner = |it: &&Request| it.group == *group && is_plural_of(&it.resource, kind);
        if let Some(owner) = all.iter().find(is_owner) {
            role.allow(&finalizers_of(owner), &["update"]);
        }
    }
}

/// Nobody may grant a permission that they lack.
fn add_granting(role: &mut Role, request: &Request, all: &BTreeSet<Request>) {
    let Some(Ok(body)) = request.rbac.as_deref().map(serde_json::from_str::<Value>) else {
        return;
    };
    // The server refuses a rule that cannot be read, whatever the role.
    let rules = Role::of_rules(body["rules"].as_array().into_iter().flatten());
    // Names in a child's rules follow from the test's objects.
    role.extend(rules.unwrap_or_default().for_any_name());
    if body["aggregationRule"].is_object() {
        role.allow(&request.target(), &["escalate"]);
    }
    let reference = &body["roleRef"];
    if let Some(kind) = reference["kind"].as_str() {
        let resource = format!("{}s", kind.to_lowercase());
        let bound = Target::of(RBAC, &resource).named(reference["name"].as_str());
        let is_ours = |it: &Request| it.rbac.is_some() && it.object().as_ref() == Some(&bound);
        if !all.iter().any(is_ours) {
            role.allow(&bound, &["bind"]);
        }
    }
}

fn finalizers_of(owner: &Request) -> Target {
    Target::of(&owner.group, &format!("{}/finalizers", owner.resource))
}

fn is_plural_of(resource: &str, kind: &str) -> bool {
    let kind = kind.to_lowercase();
    matches!(resource.strip_prefix(&kind), Some("" | "s" | "es"))
        || (kind.strip_suffix('y')).is_some_and(|stem| resource.strip_suffix("ies") == Some(stem))
}
