//! Lets a child outlive its owner.

use serde_json::{Value, json};
use windlass_cache::{Object, Write};
use windlass_object::ObjectId;
use windlass_ownership::{Link, OWNER_ANNOTATION, OWNER_KIND_ANNOTATION, Relation, marks};

use crate::{error::Error, owner::ATTEMPTS, subject::Subject};

impl Subject {
    /// Takes from an object every mark that says it is this one's, so that nothing deletes it.
    /// An object that is absent or someone else's is left alone.
    pub async fn release(&self, id: &ObjectId) -> Result<(), Error> {
        let unmark = json!({
            "labels": {marks::CONTROLLER_LABEL: null, marks::OWNER_LABEL: null},
            "annotations": {marks::DIGEST: null, OWNER_ANNOTATION: null, OWNER_KIND_ANNOTATION: null},
        });
        self.unlink(id, unmark).await
    }

    /// Swaps a child's owner reference, which would have it collected, for the annotations.
    pub async fn shield_from_collection(&self, child: &Object) -> Result<(), Error> {
        let owner = self.turn.owner.as_owner()?;
        if owner.relation(child.meta()) != Relation::Owned(Link::Reference) {
            return Ok(());
        }
        let annotations: Value = owner.annotations().into_iter().collect();
        (self.unlink(&child.id(), json!({"annotations": annotations}))).await
    }

    /// Removes the reference to this owner, and merges `metadata` in.
    async fn unlink(&self, id: &ObjectId, mut metadata: Value) -> Result<(), Error> {
        let owner = self.turn.owner.as_owner()?;
        let mut attempts = 1;
        loop {
            let live = match self.turn.owner.shared.cache.read_live(id).await {
                Err(error) if error.is_no_such_kind() => None,
                result => result?,
            };
            let is_ours = |it: &Object| matches!(owner.relation(it.meta()), Relation::Owned(_));
            let Some(live) = live.filter(is_ours) else {
                return Ok(());
            };
            let object: Value = live.decode()?;
            let references = object["metadata"]["ownerReferences"].as_array();
            let others = references
                .into_iter()
                .flatten()
                .filter(|it| it["uid"] != owner.uid());
            metadata["ownerReferences"] = others.cloned().collect();
            let write = Write::merge_patch(id.clone(), json!({"metadata": metadata}))
                .if_version(live.meta().resource_version());
            match self.turn.owner.writer.write(write).await {
                Err(error) if error.is_conflict() && attempts < ATTEMPTS => attempts += 1,
                Err(error) if !error.is_not_found() => return Err(error.into()),
                _ => return Ok(()),
            }
        }
    }
}
