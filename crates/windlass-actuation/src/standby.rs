//! Keeps the watches running that a reconcile would start, on a replica that has yet to do it.

use windlass_cache::{Object, Query};
use windlass_object::Key;

use crate::{Actuator, children::Inventory, marks};

impl Actuator {
    /// Watches the children that `owner`'s inventory lists, for a replica that may take it over.
    /// Call it for each new version of the owner. It sends no write.
    pub fn warm(&self, owner: &Object) {
        let shared = &self.0;
        let stored = owner.meta().annotations().get(&shared.marks.inventory);
        // An inventory that cannot be read is for the replica in charge to report.
        let inventory = stored.and_then(|text| Inventory::parse(text).ok());
        let ours = marks::label_is(marks::CONTROLLER_LABEL, &shared.marks.controller);
        let (Some(inventory), Ok(ours)) = (inventory, ours) else {
            return self.cool(owner.key());
        };
        let watches = inventory.0.into_iter().map(|(gvk, namespace)| {
            let query = Query::new(gvk).labels(ours.clone());
            shared.watch_children_in(query, namespace.as_deref(), owner.key())
        });
        let watches = watches.collect();
        shared.warm.insert(owner.key().clone(), watches);
    }

    /// Ends [`warm`](Self::warm) for an owner that is gone, or that this replica has reconciled.
    pub fn cool(&self, owner: &Key) {
        self.0.warm.remove(owner);
    }

    /// Starts the watch for pauses on namespaces, and waits for its first list. Without this, the
    /// first reconcile does, and it also reports any failure.
    pub async fn warm_namespaces(&self) {
        let _ = self.0.pause_over(Some("default")).await;
    }
}
