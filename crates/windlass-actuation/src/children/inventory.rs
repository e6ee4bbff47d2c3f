//! The owner's record of where it has children, so that they are found after a restart.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use windlass_object::{Gvk, Meta, ObjectId};

use crate::{Error, GateError, Subject, subject::finalizers_with};

/// A kind, and the namespace unless the kind is cluster-scoped.
pub(crate) type Place = (Gvk, Option<String>);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Inventory(pub(crate) BTreeSet<Place>);

/// The annotation is a JSON list of these.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    api_version: String,
    kind: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    namespaces: Vec<String>,
}

pub(super) fn place_of(id: &ObjectId) -> Place {
    (id.gvk().clone(), id.key().namespace().map(str::to_owned))
}

impl Inventory {
    pub(crate) fn parse(text: &str) -> Result<Self, Box<dyn std::error::Error>> {
        let mut places = BTreeSet::new();
        for entry in serde_json::from_str::<Vec<Entry>>(text)? {
            let gvk = Gvk::from_api_version(&entry.api_version, &entry.kind)?;
            if entry.namespaces.is_empty() {
                places.insert((gvk.clone(), None));
            }
            places.extend((entry.namespaces.into_iter()).map(|it| (gvk.clone(), Some(it))));
        }
        Ok(Self(places))
    }

    fn to_annotation(&self) -> Option<String> {
        let mut kinds = BTreeMap::<_, Vec<_>>::new();
        for (gvk, namespace) in &self.0 {
            // An entry for each scope: a CRD can be made again with the other one.
            let namespaces = kinds.entry((gvk, namespace.is_some())).or_default();
            namespaces.extend(namespace.clone());
        }
        let entry = |((gvk, _), namespaces): ((&Gvk, _), _)| Entry {
            api_version: gvk.api_version().to_string(),
            kind: gvk.kind().to_owned(),
            namespaces,
        };
        let entries: Vec<_> = kinds.into_iter().map(entry).collect();
        let text = serde_json::to_string(&entries).ok();
        text.filter(|_| !entries.is_empty())
    }
}

impl Subject {
    pub(super) fn inventory(&self) -> Result<Inventory, Error> {
        let key = &self.shared.marks.inventory;
        let object = self.object();
        let Some(stored) = object.meta().annotations().get(key) else {
            return Ok(self.memory().lock().inventory.clone());
        };
        Inventory::parse(stored).map_err(|error| {
            GateError::in_annotation(key, format_args!("{error}; restore it or remove it")).into()
        })
    }

    /// Stores the inventory, and adds the finalizer in the same write.
    pub(super) async fn record(&self, inventory: &Inventory, finalize: bool) -> Result<(), Error> {
        let marks = &self.shared.marks;
        let text = inventory.to_annotation();
        let patch = |meta: &Meta| {
            let mut patch = Value::Null;
            if meta.annotations().get(&marks.inventory) != text.as_deref() {
                patch["annotations"][&marks.inventory] = text.as_deref().into();
            }
            if let Some(all) = finalizers_with(meta, &marks.finalizer).filter(|_| finalize) {
                patch["finalizers"] = all.into();
            }
            Some(patch).filter(Value::is_object)
        };
        self.patch_metadata(patch)
            .await?
            .ok_or_else(|| self.gone())?;
        self.memory().lock().inventory = inventory.clone();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn the_stored_form_reads_back_and_is_written_the_same() {
        let text = concat!(
            r#"[{"apiVersion":"v1","kind":"ConfigMap","namespaces":["a","b"]},"#,
            r#"{"apiVersion":"rbac.authorization.k8s.io/v1","kind":"ClusterRole"}]"#
        );
        let inventory = Inventory::parse(text).unwrap();
        assert_eq!(inventory.0.len(), 3);
        assert_eq!(inventory.to_annotation().unwrap(), text);
        assert_eq!(Inventory::default().to_annotation(), None);
    }

    #[test]
    fn a_kind_recorded_in_both_scopes_keeps_both() {
        let text = concat!(
            r#"[{"apiVersion":"example.com/v1","kind":"Widget"},"#,
            r#"{"apiVersion":"example.com/v1","kind":"Widget","namespaces":["a"]}]"#
        );
        let inventory = Inventory::parse(text).unwrap();
        assert_eq!(inventory.to_annotation().unwrap(), text);
    }

    proptest! {
        #[test]
        fn any_text_is_refused_or_survives_a_rewrite(
            entries in prop::collection::vec(("[av1/]{0,5}", ".{0,3}", prop::collection::vec(".{0,2}", 0..3)), 0..5),
            damage in prop::option::of((any::<prop::sample::Index>(), any::<char>())),
        ) {
            let entry = |(api_version, kind, namespaces)| Entry { api_version, kind, namespaces };
            let entries: Vec<_> = entries.into_iter().map(entry).collect();
            let mut text: Vec<_> = serde_json::to_string(&entries).unwrap().chars().collect();
            if let Some((at, character)) = damage {
                *at.get_mut(&mut text) = character;
            }
            if let Ok(read) = Inventory::parse(&String::from_iter(text)) {
                let again = read.to_annotation().map(|it| Inventory::parse(&it).unwrap());
                prop_assert_eq!(again.unwrap_or_default(), read);
            }
        }
    }
}
