//! The documents that say what the server has.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use http::header::ACCEPT;
use http::{Method, Request};
use serde_json::{Value, json};

use super::Server;
use super::call::header;
use crate::error::{Error, Result};
use crate::json::{self, text};
use crate::kinds::{BUILT_IN, Resource, published};

pub(super) const AGGREGATED: &str =
    "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

/// A group's versions, the preferred one first, each with its resources.
type Versions<'a> = Vec<(&'a str, Vec<&'a Resource>)>;

/// Each built-in group's entry in aggregated discovery, as JSON. Every start of a controller reads them.
static BUILT_IN_GROUPS: LazyLock<BTreeMap<&str, String>> = LazyLock::new(|| {
    let groups = groups(BUILT_IN.iter());
    (groups.iter().map(|it| (*it.0, aggregated(it).to_string()))).collect()
});

impl Server {
    /// The document, if that is what is asked for.
    pub(super) fn aggregated_discovery(&self, request: &Request<Bytes>) -> Option<String> {
        let root = request.uri().path().trim_matches('/');
        let is_asked = matches!(root, "api" | "apis")
            && request.method() == Method::GET
            && header(request, ACCEPT).contains(AGGREGATED);
        if !is_asked {
            return None;
        }
        let custom = self.catalog.all().filter(|it| it.is_custom());
        let extended = Vec::from_iter(custom.map(|it| it.gvk.group()));
        let extended = groups((self.catalog.all()).filter(|it| extended.contains(&it.gvk.group())));
        let extended = Vec::from_iter(extended.iter().map(|it| (it.0, aggregated(it).to_string())));
        let all = BUILT_IN_GROUPS
            .iter()
            .chain(extended.iter().map(|it| (it.0, &it.1)));
        let all = BTreeMap::from_iter(all.filter(|it| it.0.is_empty() == (root == "api")));
        let items = Vec::from_iter(all.into_values().map(String::as_str)).join(",");
        let head = r#""apiVersion":"apidiscovery.k8s.io/v2","kind":"APIGroupDiscoveryList""#;
        Some(format!(r#"{{{head},"metadata":{{}},"items":[{items}]}}"#))
    }

    pub(super) fn discover(&self, request: &Request<Bytes>) -> Result<Value> {
        let path = request.uri().path().trim_matches('/');
        let parts: Vec<_> = path.split('/').collect();
        let groups = groups(self.catalog.all());
        let version = |group: &str, name: &str| {
            let mut versions = groups.get(group).into_iter().flatten();
            let found = versions.find(|(it, _)| *it == name);
            found.map(|it| &it.1[..]).ok_or_else(Error::no_such_path)
        };
        Ok(match parts[..] {
            _ if request.method() != Method::GET => return Err(Error::no_such_path()),
            ["version"] => published()["version"].clone(),
            ["api"] => json!({
                "kind": "APIVersions", "versions": ["v1"], "serverAddressByClientCIDRs": [],
            }),
            ["apis"] => json!({
                "apiVersion": "v1", "kind": "APIGroupList",
                "groups": groups.iter().filter(|it| !it.0.is_empty()).map(group).collect::<Value>(),
            }),
            ["apis", name] => group(groups.get_key_value(name).ok_or_else(Error::no_such_path)?),
            ["api", name] => resource_list(version("", name)?),
            ["apis", group, name] => resource_list(version(group, name)?),
            ["openapi", "v3"] => {
                let paths = self.catalog.all().map(|resource| {
                    let root = root_of(resource);
                    let url = json!({"serverRelativeURL": format!("/openapi/v3/{root}")});
                    (root, url)
                });
                json!({"paths": Value::Object(paths.collect())})
            }
            ["openapi", "v3", "api", name] => operations(version("", name)?),
            ["openapi", "v3", "apis", group, name] => operations(version(group, name)?),
            _ => return Err(Error::not_modelled(format!("the path /{path}"))),
        })
    }
}

fn groups<'a>(
    resources: impl Iterator<Item = &'a Arc<Resource>>,
) -> BTreeMap<&'a str, Versions<'a>> {
    let mut groups = BTreeMap::<_, BTreeMap<_, Vec<_>>>::new();
    for resource in resources {
        let versions = groups.entry(resource.gvk.group()).or_default();
        (versions.entry(resource.gvk.version()).or_default()).push(&**resource);
    }
    let ordered = groups.into_iter().map(|(name, versions)| {
        let mut versions: Versions<'_> = versions.into_iter().collect();
        versions.sort_by_cached_key(|it| Reverse(kube::core::Version::parse(it.0).priority()));
        (name, versions)
    });
    ordered.collect()
}

fn root_of(resource: &Resource) -> String {
    match resource.gvk.group() {
        "" => format!("api/{}", resource.api_version),
        _ => format!("apis/{}", resource.api_version),
    }
}

fn group((name, versions): (&&str, &Versions<'_>)) -> Value {
    let versions = versions.iter().map(|(version, _)| version);
    let versions: Value = versions
        .map(|version| json!({"groupVersion": format!("{name}/{version}"), "version": version}))
        .collect();
    json!({
        "apiVersion": "v1", "kind": "APIGroup",
        "name": name, "preferredVersion": versions[0], "versions": versions,
    })
}

fn resource_list(resources: &[&Resource]) -> Value {
    let listings = resources.iter().flat_map(|it| &it.listings).cloned();
    let listings = listings.map(|mut listing| {
        json::remove(&mut listing, "apiVersion");
        listing
    });
    json!({
        "apiVersion": "v1", "kind": "APIResourceList",
        "groupVersion": resources.first().map(|it| &it.api_version),
        "resources": listings.collect::<Value>(),
    })
}

fn aggregated((name, versions): (&&str, &Versions<'_>)) -> Value {
    let versions = versions.iter().map(|(version, resources)| {
        let mut entry = json!({"version": version, "freshness": "Current"});
        entry["resources"] = resources.iter().copied().map(aggregated_resource).collect();
        entry
    });
    let mut group = json!({"metadata": {"name": name}});
    group["versions"] = versions.collect();
    group
}

fn aggregated_resource(resource: &Resource) -> Value {
    let mut entries = resource.listings.iter().map(|listing| {
        let part = |name, own| listing[name].as_str().unwrap_or(own);
        let (group, version) = match resource.is_custom() {
            true => (resource.gvk.group(), resource.gvk.version()),
            false => ("", ""),
        };
        let kind = json!({
            "group": part("group", group), "version": part("version", version),
            "kind": listing["kind"],
        });
        let mut entry = json!({"responseKind": kind, "verbs": listing["verbs"]});
        if let Some((_, name)) = text(&listing["name"]).split_once('/') {
            entry["subresource"] = name.into();
            return entry;
        }
        entry["resource"] = listing["name"].clone();
        entry["singularResource"] = listing["singularName"].clone();
        entry["scope"] = format!("{:?}", resource.scope()).into();
        json::copy(&mut entry, listing, "shortNames");
        json::copy(&mut entry, listing, "categories");
        entry
    });
    let mut main = entries.next().unwrap_or_default();
    if resource.listings.len() > 1 {
        main["subresources"] = entries.collect();
    }
    main
}

/// An OpenAPI document with no schemas. It tells kubectl and Helm that the server checks fields.
fn operations(resources: &[&Resource]) -> Value {
    let paths = resources.iter().map(|resource| {
        let gvk = &resource.gvk;
        let patch = json!({
            "x-kubernetes-group-version-kind":
                {"group": gvk.group(), "version": gvk.version(), "kind": gvk.kind()},
            "parameters": [{"name": "fieldValidation", "in": "query", "schema": {"type": "string"}}],
            "requestBody": {"content": {super::MERGE: {}}},
            "responses": {},
        });
        let path = format!("/{}/{}/{{name}}", root_of(resource), resource.plural);
        (path, json!({"patch": patch}))
    });
    json!({
        "openapi": "3.0.0", "info": {"title": "Kubernetes", "version": "unversioned"},
        "paths": Value::Object(paths.collect()), "components": {"schemas": {}},
    })
}
