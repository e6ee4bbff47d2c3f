//! An object as the server sent it, cut into its top-level and metadata fields but not decoded.

use std::{
    fmt,
    hash::{DefaultHasher, Hash, Hasher},
};

use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, Visitor},
};
use serde_json::value::RawValue;
use windlass_object::{Gvk, Meta};

use crate::Detail;

/// A name, quotes included, and a value.
type Field<'a> = (&'a str, &'a str);

const API_VERSION: &str = r#""apiVersion""#;
const KIND: &str = r#""kind""#;
const METADATA: &str = r#""metadata""#;
const STATUS: &str = r#""status""#;
const MANAGED_FIELDS: &str = r#""managedFields""#;

pub(crate) struct Raw<'a> {
    metadata: Vec<Field<'a>>,
    others: Vec<Field<'a>>,
}

impl Raw<'_> {
    pub(crate) fn meta(&self) -> serde_json::Result<Meta> {
        let mut json = String::with_capacity(room_for(&self.metadata));
        self.write_metadata(&mut json, Detail::Metadata);
        serde_json::from_str(&json)
    }

    /// The lean metadata, and the JSON to keep at this detail, which may be empty.
    pub(crate) fn split(&self, gvk: &Gvk, detail: Detail) -> serde_json::Result<(Meta, String)> {
        self.split_in_place_of(self, gvk, detail)
    }

    /// The same for an edited copy. It keeps the original's digest, to agree with a live read.
    pub(crate) fn split_in_place_of(
        &self,
        original: &Raw<'_>,
        gvk: &Gvk,
        detail: Detail,
    ) -> serde_json::Result<(Meta, String)> {
        let meta = self.meta()?;
        Ok(match detail {
            Detail::Metadata => (meta, String::new()),
            _ => (
                meta.with_content_digest(original.content_digest()),
                self.json(gvk, detail)?,
            ),
        })
    }

    pub(crate) fn json(&self, gvk: &Gvk, detail: Detail) -> serde_json::Result<String> {
        let room = room_for(&self.metadata) + room_for(&self.others);
        let mut json = String::with_capacity(room + 128);
        json.push('{');
        // The items of a built-in kind's list do not say what they are.
        if !self.others.iter().any(|(name, _)| *name == KIND) {
            let api_version = serde_json::to_string(&gvk.api_version())?;
            push_field(&mut json, (API_VERSION, &api_version));
            push_field(&mut json, (KIND, &serde_json::to_string(gvk.kind())?));
        }
        push_field(&mut json, (METADATA, ""));
        self.write_metadata(&mut json, detail);
        for field in &self.others {
            push_field(&mut json, *field);
        }
        json.push('}');
        Ok(json)
    }

    fn write_metadata(&self, json: &mut String, detail: Detail) {
        json.push('{');
        for field in &self.metadata {
            if field.0 != MANAGED_FIELDS || detail == Detail::ManagedFields {
                push_field(json, *field);
            }
        }
        json.push('}');
    }

    fn content_digest(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        for field in &self.others {
            if !matches!(field.0, API_VERSION | KIND | STATUS) {
                field.hash(&mut hasher);
            }
        }
        hasher.finish()
    }
}

/// The length of an object with these fields.
fn room_for(fields: &[Field<'_>]) -> usize {
    let lengths = fields.iter().map(|(name, value)| name.len() + value.len());
    lengths.sum::<usize>() + 2 * fields.len() + 2
}

fn push_field(json: &mut String, (name, value): Field<'_>) {
    if !json.ends_with('{') {
        json.push(',');
    }
    json.extend([name, ":", value]);
}

impl<'de: 'a, 'a> Deserialize<'de> for Raw<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Fields { top_level: true })
    }
}

struct Metadata<'a>(Vec<Field<'a>>);

impl<'de> Deserialize<'de> for Metadata<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let fields = deserializer.deserialize_map(Fields { top_level: false })?;
        Ok(Self(fields.others))
    }
}

struct Fields {
    top_level: bool,
}

impl<'de> Visitor<'de> for Fields {
    type Value = Raw<'de>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Raw<'de>, A::Error> {
        let mut raw = Raw {
            metadata: Vec::new(),
            others: Vec::with_capacity(if self.top_level { 4 } else { 12 }),
        };
        while let Some(name) = map.next_key::<&RawValue>()? {
            if self.top_level && name.get() == METADATA {
                raw.metadata = map.next_value::<Metadata<'de>>()?.0;
            } else {
                // serde_json skips a raw value without recursion, however deep it is.
                let value: &RawValue = map.next_value()?;
                raw.others.push((name.get(), value.get()));
            }
        }
        Ok(raw)
    }
}
