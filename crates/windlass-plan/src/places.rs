//! Where an owner has children.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use windlass_object::{ApiVersionError, Gvk, ObjectId};

/// Beyond this many, a kind's namespaces are not named, so that an inventory fits its annotation.
const MOST_NAMESPACES: usize = 100;
const EVERYWHERE: &str = "*";

/// Where objects of one kind are looked for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Area {
    /// The kind is cluster-scoped.
    Cluster,
    /// In every namespace that one list or watch covers.
    Everywhere,
    /// In this namespace.
    Namespace(String),
}

/// A kind in an area.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    /// The kind, at the version that was applied.
    pub kind: Gvk,
    /// Where.
    pub area: Area,
}

impl Place {
    /// The place of one object.
    pub fn of(id: &ObjectId) -> Self {
        let area = id
            .key()
            .namespace()
            .map_or(Area::Cluster, |it| Area::Namespace(it.to_owned()));
        Self {
            kind: id.gvk().clone(),
            area,
        }
    }

    /// Its one namespace.
    pub fn namespace(&self) -> Option<&str> {
        match &self.area {
            Area::Namespace(name) => Some(name),
            Area::Cluster | Area::Everywhere => None,
        }
    }

    /// The place that covers this one and its kind's other namespaces within `reach`.
    pub(crate) fn widest(&self, reach: &BTreeSet<String>) -> Option<Self> {
        self.namespace()
            .filter(|it| reach.is_empty() || reach.contains(*it))?;
        Some(Self {
            kind: self.kind.clone(),
            area: Area::Everywhere,
        })
    }
}

// Sorted. Most owners have one or two, for which a tree would take ten times the memory.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Vec<Entry>", into = "Vec<Entry>")]
pub(crate) struct Places(Vec<Place>);

impl Places {
    /// These places in their shortest form.
    pub(crate) fn of(places: impl IntoIterator<Item = Place>, reach: &BTreeSet<String>) -> Self {
        let places = Self::from_iter(places);
        let is_everywhere = |it: &Place| it.area == Area::Everywhere;
        if places.0.len() <= MOST_NAMESPACES && !places.0.iter().any(is_everywhere) {
            return places;
        }
        let mut counts = BTreeMap::<_, usize>::new();
        for widest in places.0.iter().filter_map(|it| it.widest(reach)) {
            *counts.entry(widest).or_default() += 1;
        }
        counts.retain(|widest, count| *count > MOST_NAMESPACES || places.contains(widest));
        let shortest = |place: Place| {
            place
                .widest(reach)
                .filter(|it| counts.contains_key(it))
                .unwrap_or(place)
        };
        places.0.into_iter().map(shortest).collect()
    }

    pub(crate) fn covers(&self, place: &Place, reach: &BTreeSet<String>) -> bool {
        self.contains(place) || place.widest(reach).is_some_and(|it| self.contains(&it))
    }

    fn contains(&self, place: &Place) -> bool {
        self.0.binary_search(place).is_ok()
    }

    pub(crate) fn as_slice(&self) -> &[Place] {
        &self.0
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = Place> {
        self.0.iter().cloned()
    }
}

impl FromIterator<Place> for Places {
    fn from_iter<I: IntoIterator<Item = Place>>(places: I) -> Self {
        let mut places = Vec::from_iter(places);
        places.sort_unstable();
        places.dedup();
        Self(places)
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Entry {
    api_version: String,
    kind: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    namespaces: Vec<String>,
}

impl TryFrom<Vec<Entry>> for Places {
    type Error = ApiVersionError;

    fn try_from(entries: Vec<Entry>) -> Result<Self, ApiVersionError> {
        let mut places = Vec::new();
        for entry in entries {
            let kind = Gvk::from_api_version(&entry.api_version, &entry.kind)?;
            let cluster = entry.namespaces.is_empty().then_some(Area::Cluster);
            let area = |name: String| {
                if name == EVERYWHERE {
                    Area::Everywhere
                } else {
                    Area::Namespace(name)
                }
            };
            let areas = entry.namespaces.into_iter().map(area).chain(cluster);
            places.extend(areas.map(|area| Place {
                kind: kind.clone(),
                area,
            }));
        }
        Ok(Self::from_iter(places))
    }
}

impl From<Places> for Vec<Entry> {
    fn from(places: Places) -> Self {
        let mut kinds = BTreeMap::<_, Vec<_>>::new();
        for Place { kind, area } in places.0 {
            let namespace = match area {
                Area::Cluster => None,
                Area::Everywhere => Some(EVERYWHERE.to_owned()),
                Area::Namespace(name) => Some(name),
            };
            // An entry for each scope: a definition can be made again with the other one.
            kinds
                .entry((kind, namespace.is_some()))
                .or_default()
                .extend(namespace);
        }
        let entry = |((kind, _), namespaces): ((Gvk, bool), _)| Entry {
            api_version: kind.api_version(),
            kind: kind.kind().to_owned(),
            namespaces,
        };
        kinds.into_iter().map(entry).collect()
    }
}
