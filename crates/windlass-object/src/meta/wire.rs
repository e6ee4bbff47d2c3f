//! Reads `metadata` as the server sends it, borrowing its text where the format allows.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, de::IgnoredAny};

use super::Meta;
use crate::Key;
use crate::packed::Packed;

#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(transparent)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

type TextMap<'a> = BTreeMap<Text<'a>, Option<Text<'a>>>;

#[derive(Deserialize)]
#[serde(
    rename_all = "camelCase",
    bound(deserialize = "'de: 'a"),
    expecting = "object metadata"
)]
struct Metadata<'a> {
    namespace: Option<Text<'a>>,
    name: Option<Text<'a>>,
    uid: Option<Text<'a>>,
    resource_version: Option<Text<'a>>,
    creation_timestamp: Option<Text<'a>>,
    deletion_timestamp: Option<IgnoredAny>,
    generation: Option<i64>,
    labels: Option<TextMap<'a>>,
    annotations: Option<TextMap<'a>>,
    owner_references: Option<Vec<Reference<'a>>>,
    finalizers: Option<Vec<Text<'a>>>,
}

#[derive(Deserialize)]
#[serde(
    rename_all = "camelCase",
    bound(deserialize = "'de: 'a"),
    expecting = "an owner reference"
)]
struct Reference<'a> {
    api_version: Option<Text<'a>>,
    kind: Option<Text<'a>>,
    name: Option<Text<'a>>,
    uid: Option<Text<'a>>,
    controller: Option<bool>,
}

impl<'de> Deserialize<'de> for Meta {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let wire = Metadata::deserialize(deserializer)?;
        let identity = [&wire.uid, &wire.resource_version, &wire.creation_timestamp];
        Ok(Self {
            key: Key::namespaced(text(&wire.namespace), text(&wire.name)),
            identity: identity.into_iter().map(text).collect(),
            labels: pack_pairs(&wire.labels),
            annotations: pack_pairs(&wire.annotations),
            owners: wire
                .owner_references
                .iter()
                .flatten()
                .flat_map(Reference::fields)
                .collect(),
            finalizers: wire
                .finalizers
                .iter()
                .flatten()
                .map(|name| &*name.0)
                .collect(),
            generation: wire.generation,
            content_digest: None,
            deleting: wire.deletion_timestamp.is_some(),
        })
    }
}

impl Reference<'_> {
    /// In the order that [`Meta::owners`] reads.
    fn fields(&self) -> [&str; 5] {
        let controller = if self.controller == Some(true) {
            "c"
        } else {
            ""
        };
        [
            text(&self.api_version),
            text(&self.kind),
            text(&self.name),
            text(&self.uid),
            controller,
        ]
    }
}

fn text<'a>(field: &'a Option<Text<'_>>) -> &'a str {
    field.as_ref().map_or("", |text| &text.0)
}

fn pack_pairs(map: &Option<TextMap<'_>>) -> Packed {
    map.iter()
        .flatten()
        .flat_map(|(key, value)| [&*key.0, text(value)])
        .collect()
}
