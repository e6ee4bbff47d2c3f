//! The release's objects as the status lists them.
//!
//! Helm removes only what one revision lists, and its records can go before it runs, as when their
//! namespace is deleted. These lists are how nothing leaks then.

use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::{Value, json};
use windlass::{
    cache::{Delete, Deleted, Object, Propagation},
    object::{GroupKind, Gvk, Key, ObjectId},
    ownership::{KEEP_ANNOTATION, Relation, is_kept},
};

use super::{Pass, crds};

pub(super) const DEPLOYED_RELEASE: &str = "deployedRelease";
/// What a Helm run that has not succeeded may have made.
pub(super) const PENDING_OBJECTS: &str = "pendingObjects";

pub(super) fn to_json<'a>(ids: impl IntoIterator<Item = &'a ObjectId>) -> Value {
    let entry = |id: &ObjectId| {
        let mut entry = json!({"apiVersion": id.gvk().api_version(), "kind": id.gvk().kind(), "name": id.key().name()});
        if let Some(namespace) = id.key().namespace() {
            entry["namespace"] = namespace.into();
        }
        entry
    };
    ids.into_iter().map(entry).collect()
}

fn from_json(list: &Value) -> Vec<ObjectId> {
    let id = |entry: &Value| {
        let gvk =
            Gvk::from_api_version(entry["apiVersion"].as_str()?, entry["kind"].as_str()?).ok()?;
        Some(ObjectId::new(
            gvk,
            Key::new(entry["namespace"].as_str(), entry["name"].as_str()?),
        ))
    };
    list.as_array()
        .into_iter()
        .flatten()
        .filter_map(id)
        .collect()
}

/// `ids` without repeats, and without those in `known`. An object is the same in every version.
pub(super) fn beyond(ids: impl IntoIterator<Item = ObjectId>, known: &[ObjectId]) -> Vec<ObjectId> {
    let identity =
        |id: &ObjectId| -> (GroupKind, Key) { (id.gvk().group_kind().clone(), id.key().clone()) };
    let mut seen: BTreeSet<_> = known.iter().map(identity).collect();
    ids.into_iter()
        .filter(|id| seen.insert(identity(id)))
        .collect()
}

impl Pass<'_> {
    /// The deployed objects and the pending ones.
    pub(super) fn listed_objects(&self) -> Result<[Vec<ObjectId>; 2]> {
        let resource: Value = self.subject().object().decode()?;
        let status = &resource["status"];
        Ok([
            &status[DEPLOYED_RELEASE]["objects"],
            &status[PENDING_OBJECTS],
        ]
        .map(from_json))
    }

    /// Adds objects to the status, unwritten, that are about to be made or removed.
    pub(super) fn list_as_pending(&self, ids: Vec<ObjectId>) -> Result<()> {
        let [deployed, pending] = self.listed_objects()?;
        let pending = beyond(pending.into_iter().chain(ids), &deployed);
        if !pending.is_empty() {
            self.subject()
                .status()
                .set_field(PENDING_OBJECTS, to_json(&pending));
        }
        Ok(())
    }

    /// Deletes those that are this resource's and not kept. Returns how many have yet to go.
    pub(super) async fn sweep(&self, ids: Vec<ObjectId>) -> Result<usize> {
        let mut remaining = 0;
        for id in ids {
            let Some(live) = self.find(&id).await? else {
                continue;
            };
            let meta = live.meta();
            let is_plain_crd =
                crds::is_crd_kind(id.gvk()) && meta.annotations().get(KEEP_ANNOTATION).is_none();
            if is_kept(meta) || is_plain_crd {
                // The policy may have been set by hand, beside the reference.
                self.subject().shield_from_collection(&live).await?;
                continue;
            }
            if !matches!(self.owner.relation(meta), Relation::Owned(_)) {
                continue;
            }
            let delete = Delete::new(live.id())
                .if_uid(meta.uid())
                .propagation(Propagation::Background);
            if meta.is_deleting()
                || matches!(
                    self.cx.writer().delete(delete).await?,
                    Deleted::Terminating(_)
                )
            {
                remaining += 1;
            }
        }
        Ok(remaining)
    }

    /// Reads an object live, in another version if its own is no longer served.
    pub(super) async fn find(&self, id: &ObjectId) -> Result<Option<Object>> {
        let cache = self.cx.cache();
        let gvk = match self.scope_of(id.gvk()).await? {
            Some(_) => id.gvk().clone(),
            None => match cache.mapper().preferred(id.gvk().group_kind()).await {
                Ok(mapping) => mapping.gvk().clone(),
                Err(error) if error.is_no_such_kind() => return Ok(None),
                Err(error) => return Err(error.into()),
            },
        };
        match cache.read_live(&ObjectId::new(gvk, id.key().clone())).await {
            // What the operator may not read it cannot have made, since Helm reads first.
            Err(error)
                if error.is_no_such_kind()
                    || (error.is_forbidden() && self.is_only_pending(id)?) =>
            {
                Ok(None)
            }
            found => Ok(found?),
        }
    }

    fn is_only_pending(&self, id: &ObjectId) -> Result<bool> {
        let [_, pending] = self.listed_objects()?;
        Ok(pending.contains(id))
    }
}
