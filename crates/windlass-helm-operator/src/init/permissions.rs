//! The RBAC rules that an operator needs for one chart.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use regex::Regex;
use serde_json::{Value, json};
use windlass::object::Gvk;
use windlass::ownership::manifest;

use super::names::{Names, plural};

const RBAC: &str = "rbac.authorization.k8s.io";
const READ: [&str; 3] = ["get", "list", "watch"];
const MANAGE: [&str; 7] = [
    "get", "list", "watch", "create", "update", "patch", "delete",
];

type Words = BTreeSet<String>;

#[derive(Default)]
pub(super) struct Permissions {
    /// Verbs by group and resource.
    resources: BTreeMap<(String, String), Words>,
    urls: BTreeMap<String, Words>,
    /// The roles that the chart binds but does not make, by resource.
    foreign_roles: BTreeMap<String, Words>,
    tenant: Option<String>,
}

impl Permissions {
    pub(super) fn derive(names: &Names, objects: &[Value], templates: &[String]) -> Result<Self> {
        let mut permissions = Self::of_operator(names);
        for object in objects {
            let gvk = manifest::gvk(object)?;
            permissions.grant(gvk.group(), &resource_of(&gvk, objects), MANAGE);
            match (gvk.group(), gvk.kind()) {
                (RBAC, "Role" | "ClusterRole") => permissions.hold(object),
                (RBAC, "RoleBinding" | "ClusterRoleBinding") => {
                    permissions.bind(&object["roleRef"], objects)
                }
                // Only its Pods show whether an unfinished Job has started.
                ("batch", "Job") => permissions.grant("", "pods", ["list"]),
                _ => {}
            }
        }
        // With no cluster a `lookup` leaves no trace in the render, so read it off the templates.
        let lookup = Regex::new(r#"\blookup\s+"([\w./-]+)"\s+"(\w+)""#)?;
        for call in templates
            .iter()
            .flat_map(|template| lookup.captures_iter(template))
        {
            if let Ok(gvk) = Gvk::from_api_version(&call[1], &call[2]) {
                permissions.grant(gvk.group(), &resource_of(&gvk, objects), ["get", "list"]);
            }
        }
        Ok(permissions)
    }

    fn of_operator(Names { group, plural, .. }: &Names) -> Self {
        let mut permissions = Self::default();
        permissions.grant(group, plural, READ.into_iter().chain(["update", "patch"]));
        permissions.grant(group, &format!("{plural}/status"), ["update", "patch"]);
        // Some clusters demand this of whoever sets `blockOwnerDeletion`.
        permissions.grant(group, &format!("{plural}/finalizers"), ["update"]);
        // Helm keeps releases in Secrets.
        permissions.grant("", "secrets", MANAGE);
        // For values from ConfigMaps.
        permissions.grant("", "configmaps", READ);
        permissions.grant("", "events", ["create", "patch"]);
        // For paused namespaces, and for replicas that an autoscaler sets.
        permissions.grant("", "namespaces", READ);
        permissions.grant("autoscaling", "horizontalpodautoscalers", READ);
        // For --metrics-require-rbac.
        permissions.grant("authentication.k8s.io", "tokenreviews", ["create"]);
        permissions.grant("authorization.k8s.io", "subjectaccessreviews", ["create"]);
        permissions
    }

    /// The chart's kinds stay: the operator watches them, and cleans up after an account that is gone.
    pub(super) fn act_as(&mut self, account: &str) {
        self.grant("", "serviceaccounts", READ);
        self.tenant = Some(account.to_owned());
    }

    fn grant<'a>(&mut self, group: &str, resource: &str, verbs: impl IntoIterator<Item = &'a str>) {
        let granted = self
            .resources
            .entry((group.into(), resource.into()))
            .or_default();
        granted.extend(verbs.into_iter().map(Into::into));
    }

    /// The server lets a user make or bind a role only if they hold all that it grants. That is
    /// far less than `escalate`. Its `resourceNames` are dropped, as they vary with the release.
    fn hold(&mut self, role: &Value) {
        for rule in items(&role["rules"]) {
            for group in words(&rule["apiGroups"]) {
                words(&rule["resources"])
                    .for_each(|resource| self.grant(group, resource, words(&rule["verbs"])));
            }
            for url in words(&rule["nonResourceURLs"]) {
                self.urls
                    .entry(url.into())
                    .or_default()
                    .extend(words(&rule["verbs"]).map(Into::into));
            }
        }
        // An aggregated role can come to grant anything.
        if role["aggregationRule"].is_object() {
            self.grant(RBAC, "clusterroles", ["escalate", "bind"]);
        }
    }

    fn bind(&mut self, reference: &Value, objects: &[Value]) {
        let is_it = |role: &Value| {
            role["kind"] == reference["kind"] && role["metadata"]["name"] == reference["name"]
        };
        if let (Some(kind), Some(name)) = (reference["kind"].as_str(), reference["name"].as_str())
            && !objects.iter().any(is_it)
        {
            self.foreign_roles
                .entry(plural(kind))
                .or_default()
                .insert(name.into());
        }
    }

    pub(super) fn rules(&self) -> Vec<Value> {
        let mut merged: BTreeMap<(&str, &Words), Vec<&str>> = BTreeMap::new();
        for ((group, resource), verbs) in
            self.resources.iter().filter(|(_, verbs)| !verbs.is_empty())
        {
            merged.entry((group, verbs)).or_default().push(resource);
        }
        let resources = merged.iter().map(|((group, verbs), resources)| json!({"apiGroups": [group], "resources": resources, "verbs": verbs}));
        let roles = self.foreign_roles.iter().map(|(resource, names)| {
            json!({"apiGroups": [RBAC], "resources": [resource], "resourceNames": names, "verbs": ["bind"]})
        });
        let urls = self
            .urls
            .iter()
            .map(|(url, verbs)| json!({"nonResourceURLs": [url], "verbs": verbs}));
        let tenant = self.tenant.iter().map(|name| {
            json!({"apiGroups": [""], "resources": ["serviceaccounts"], "resourceNames": [name], "verbs": ["impersonate"]})
        });
        resources.chain(roles).chain(urls).chain(tenant).collect()
    }
}

/// A CRD in the chart knows its plural; any other is guessed.
fn resource_of(gvk: &Gvk, objects: &[Value]) -> String {
    let crds = objects
        .iter()
        .filter(|object| object["kind"] == "CustomResourceDefinition");
    crds.map(|crd| &crd["spec"])
        .find(|spec| spec["group"] == gvk.group() && spec["names"]["kind"] == gvk.kind())
        .and_then(|spec| spec["names"]["plural"].as_str())
        .map_or_else(|| plural(gvk.kind()), Into::into)
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn words(list: &Value) -> impl Iterator<Item = &str> {
    items(list).filter_map(Value::as_str)
}
