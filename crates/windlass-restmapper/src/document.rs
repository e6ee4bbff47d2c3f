//! The wire formats of discovery, reduced to one shape.

use std::sync::Arc;

use kube::core::discovery::v2::{APIGroupDiscovery, APIResourceDiscovery};
use serde::Deserialize;
use windlass_object::{Gvk, Scope};

use crate::{
    error::FetchError,
    mapping::{Mapping, Resource},
};

/// What one discovery path says: an index lists groups, and a group version lists its resources.
#[derive(Debug, Default)]
pub(crate) struct Document {
    pub(crate) groups: Vec<Group>,
    pub(crate) resources: Vec<Mapping>,
}

#[derive(Debug)]
pub(crate) struct Group {
    pub(crate) name: String,
    /// The most preferred comes first.
    pub(crate) versions: Vec<Version>,
}

#[derive(Debug)]
pub(crate) struct Version {
    pub(crate) name: String,
    /// `None` in an unaggregated index, where each version has a document of its own.
    pub(crate) resources: Option<Vec<Mapping>>,
    /// The server cannot reach this API, and lists what it last knew.
    pub(crate) is_stale: bool,
}

impl Document {
    /// Reads `/api` or `/apis`, in whichever form the server chose.
    pub(crate) fn index(json: &[u8]) -> Result<Self, FetchError> {
        let index: Index = serde_json::from_slice(json)?;
        let aggregated = index.items.into_iter().flatten().map(aggregated_group);
        let named = index.groups.into_iter().flatten().map(ListedGroup::into);
        let core = index
            .versions
            .map(|names| Group::listed(String::new(), names));
        let groups: Vec<_> = aggregated.chain(named).chain(core).collect();
        if groups.is_empty() {
            return Err(FetchError::NoGroups);
        }
        Ok(Self {
            groups,
            resources: Vec::new(),
        })
    }

    /// Reads the unaggregated document of one group version.
    pub(crate) fn version(json: &[u8], group: &str, version: &str) -> Result<Self, FetchError> {
        let list: ResourceList = serde_json::from_slice(json)?;
        let listed = list.resources.unwrap_or_default();
        let subresources_of = |plural: &str| {
            let paths = listed.iter().filter_map(|entry| entry.name.split_once('/'));
            let own = paths.filter(|(parent, _)| *parent == plural);
            own.map(|(_, name)| name.to_owned()).collect()
        };
        let resources = listed.iter().filter(|entry| !entry.name.contains('/'));
        let resources = resources.map(|entry| {
            Mapping(Arc::new(Resource {
                gvk: Gvk::new(group, version, &entry.kind),
                scope: scope(entry.namespaced),
                plural: entry.name.clone(),
                singular: singular(entry.singular_name.clone(), &entry.kind),
                short_names: entry.short_names.clone().unwrap_or_default(),
                verbs: entry.verbs.clone().unwrap_or_default(),
                subresources: subresources_of(&entry.name),
            }))
        });
        Ok(Self {
            groups: Vec::new(),
            resources: resources.collect(),
        })
    }
}

impl Group {
    fn listed(name: String, versions: Vec<String>) -> Self {
        let versions = versions.into_iter().map(|name| Version {
            name,
            resources: None,
            is_stale: false,
        });
        Self {
            name,
            versions: versions.collect(),
        }
    }
}

#[derive(Deserialize)]
struct Index {
    /// `APIGroupDiscoveryList`.
    items: Option<Vec<APIGroupDiscovery>>,
    /// `APIGroupList`.
    groups: Option<Vec<ListedGroup>>,
    /// `APIVersions`, of the core group.
    versions: Option<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ListedGroup {
    name: String,
    versions: Option<Vec<ListedVersion>>,
    preferred_version: Option<ListedVersion>,
}

#[derive(Deserialize, PartialEq)]
struct ListedVersion {
    version: String,
}

impl From<ListedGroup> for Group {
    fn from(group: ListedGroup) -> Self {
        let mut versions = group.versions.unwrap_or_default();
        versions.sort_by_key(|version| Some(version) != group.preferred_version.as_ref());
        Self::listed(
            group.name,
            versions.into_iter().map(|listed| listed.version).collect(),
        )
    }
}

#[derive(Deserialize)]
struct ResourceList {
    resources: Option<Vec<ListedResource>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ListedResource {
    name: String,
    kind: String,
    namespaced: bool,
    singular_name: Option<String>,
    short_names: Option<Vec<String>>,
    verbs: Option<Vec<String>>,
}

fn aggregated_group(group: APIGroupDiscovery) -> Group {
    let name = group
        .metadata
        .and_then(|meta| meta.name)
        .unwrap_or_default();
    let versions = group.versions.into_iter().map(|entry| {
        let version = entry.version.unwrap_or_default();
        let resources = entry.resources.into_iter();
        let resources = resources.filter_map(|entry| aggregated_resource(&name, &version, entry));
        Version {
            resources: Some(resources.collect()),
            is_stale: entry.freshness.as_deref() == Some("Stale"),
            name: version,
        }
    });
    Group {
        versions: versions.collect(),
        name,
    }
}

/// `None` for an entry with no kind, which exists only to hold subresources.
fn aggregated_resource(group: &str, version: &str, entry: APIResourceDiscovery) -> Option<Mapping> {
    let kind = entry.response_kind?.kind.filter(|kind| !kind.is_empty())?;
    let subresources = entry.subresources.into_iter();
    Some(Mapping(Arc::new(Resource {
        gvk: Gvk::new(group, version, &kind),
        scope: scope(entry.scope.as_deref() == Some("Namespaced")),
        plural: entry.resource?,
        singular: singular(entry.singular_resource, &kind),
        short_names: entry.short_names,
        verbs: entry.verbs,
        subresources: subresources.filter_map(|entry| entry.subresource).collect(),
    })))
}

fn scope(is_namespaced: bool) -> Scope {
    if is_namespaced {
        Scope::Namespaced
    } else {
        Scope::Cluster
    }
}

/// Servers before 1.27 leave the singular name of built-in kinds empty.
fn singular(listed: Option<String>, kind: &str) -> String {
    listed
        .filter(|name| !name.is_empty())
        .unwrap_or_else(|| kind.to_lowercase())
}
