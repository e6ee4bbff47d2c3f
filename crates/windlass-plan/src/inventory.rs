//! The owner's record of its children, so that they are found after a restart or a restore.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use windlass_object::Meta;
use windlass_ownership::Signature;

use crate::{Place, places::Places};

const FORMAT: u32 = 2;
/// How many restores in a row a child may have slept through.
const MOST_PREDECESSORS: usize = 8;

/// Where an owner has children, who it has been, and which of them have run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Inventory {
    format: u32,
    /// The owner's key. A copy of an owner has its inventory, and none of its children.
    owner: String,
    /// The owner's UID, and then those that it had before a restore.
    uids: Vec<String>,
    #[serde(rename = "kinds")]
    pub(crate) places: Places,
    /// Children that run once, by the start of their identity, with the start of their digest.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) completed: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) failed: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "is_false")]
    pub(crate) orphaned: bool,
    #[serde(default, skip_serializing_if = "is_false")]
    pub(crate) unwatched: bool,
    #[serde(default, skip_serializing_if = "is_false")]
    pub(crate) from_format_1: bool,
}

fn is_false(value: &bool) -> bool {
    !value
}

/// An inventory that cannot be read.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{problem}; restore it or remove it")]
pub struct InventoryError {
    /// The annotation that has it.
    pub key: String,
    problem: String,
}

impl Inventory {
    /// What `owner` has recorded for this controller, in any format.
    pub fn read(owner: &Meta, signature: &Signature) -> Result<Option<Self>, InventoryError> {
        let mut found: Option<Self> = None;
        for (key, text) in signature.inventories(owner) {
            let error = |problem| InventoryError {
                key: key.to_owned(),
                problem,
            };
            match (&mut found, Self::parse(text, owner).map_err(error)?) {
                // A replica of format 1 has had a turn since the migration.
                (Some(found), Some(former)) => {
                    found.places = found.places().chain(former.places()).collect();
                }
                (Some(_), None) => {}
                (None, read) => found = read,
            }
        }
        Ok(found)
    }

    fn parse(text: &str, owner: &Meta) -> Result<Option<Self>, String> {
        if text.trim_start().starts_with('[') {
            let places = serde_json::from_str(text).map_err(|it| it.to_string())?;
            return Ok(Some(Self {
                places,
                from_format_1: true,
                ..Self::default()
            }));
        }
        let inventory: Self = serde_json::from_str(text).map_err(|it| it.to_string())?;
        if inventory.format != FORMAT {
            return Err(format!(
                "format {} is unknown to this release",
                inventory.format
            ));
        }
        Ok(Some(inventory).filter(|it| it.owner == owner.key().to_string()))
    }

    /// Where the children are.
    pub fn places(&self) -> impl Iterator<Item = Place> {
        self.places.iter()
    }

    /// Whether the reconciler asked for no watches.
    pub fn is_unwatched(&self) -> bool {
        self.unwatched
    }

    /// The same in the present format, for the present bearer.
    pub(crate) fn borne_by(mut self, owner: &Meta) -> Self {
        self.uids.retain(|uid| uid != owner.uid());
        self.uids.truncate(MOST_PREDECESSORS);
        self.uids.insert(0, owner.uid().to_owned());
        Self {
            format: FORMAT,
            owner: owner.key().to_string(),
            ..self
        }
    }

    pub(crate) fn predecessors(&self) -> Vec<String> {
        self.uids.iter().skip(1).cloned().collect()
    }

    /// The annotation's value. One with nothing to say is not stored.
    pub(crate) fn to_text(&self) -> Option<String> {
        let is_empty = self.places.as_slice().is_empty() && !self.orphaned;
        serde_json::to_string(self).ok().filter(|_| !is_empty)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn owner(name: &str, uid: &str) -> Meta {
        serde_json::from_value(json!({"namespace": "n", "name": name, "uid": uid})).unwrap()
    }

    const KINDS: &str = concat!(
        r#"[{"apiVersion":"v1","kind":"ConfigMap","namespaces":["*","a"]},"#,
        r#"{"apiVersion":"example.com/v1","kind":"Widget"},"#,
        r#"{"apiVersion":"example.com/v1","kind":"Widget","namespaces":["a","b"]}]"#
    );

    #[test]
    fn format_1_is_migrated_and_a_restore_is_remembered() {
        let rewritten = |text: &str, uid| {
            let owner = owner("one", uid);
            Inventory::parse(text, &owner)
                .unwrap()
                .unwrap()
                .borne_by(&owner)
                .to_text()
                .unwrap()
        };
        let stored = |uids| {
            format!(
                r#"{{"format":2,"owner":"n/one","uids":{uids},"kinds":{KINDS},"fromFormat1":true}}"#
            )
        };
        assert_eq!(rewritten(KINDS, "a"), stored(r#"["a"]"#));
        assert_eq!(rewritten(&stored(r#"["a"]"#), "b"), stored(r#"["b","a"]"#));
        assert_eq!(
            Inventory::parse(&stored(r#"["a"]"#), &owner("copy", "c")),
            Ok(None)
        );
        let later = stored("[]").replace(":2,", ":3,");
        assert!(
            Inventory::parse(&later, &owner("one", "a"))
                .unwrap_err()
                .contains("format 3")
        );
    }

    proptest! {
        #[test]
        fn damaged_text_is_refused_or_survives_a_rewrite(at: prop::sample::Index, damage: char) {
            let mut text: Vec<_> = KINDS.chars().collect();
            *at.get_mut(&mut text) = damage;
            let owner = owner("one", "a");
            if let Ok(Some(read)) = Inventory::parse(&String::from_iter(text), &owner) {
                let read = read.borne_by(&owner);
                prop_assert_eq!(Inventory::parse(&read.to_text().unwrap(), &owner), Ok(Some(read)));
            }
        }
    }
}
