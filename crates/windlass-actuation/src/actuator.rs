use std::{fmt, sync::Arc};

use windlass_cache::{Cache, Detail, Object, Query, Writer};
use windlass_object::{Change, Event, Gvk, Key, Selector};
use windlass_ownership::Signature;
use windlass_plan::Inventory;

use crate::{
    owner::OwnerHandle,
    policy::Policy,
    prepare::{DRIFT_POLICY, IGNORE_FIELDS},
    shared::{Shared, label_in},
    subject::Subject,
    turn::Turn,
    wake::Affected,
};

/// What one controller's reconciles share: its policy, the watches on children, and what has been
/// learnt about them. Clones share it too.
#[derive(Clone)]
pub struct Actuator(Arc<Shared>);

impl Actuator {
    /// An actuator for the objects of `kind`. `wake` is told which of them to reconcile again.
    ///
    /// `name` goes into the labels, annotation and finalizer by which it finds children again. It
    /// must stay the same from release to release, and differ from that of any other controller
    /// of this kind.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    pub fn new(
        cache: &Cache,
        name: &str,
        kind: Gvk,
        policy: Policy,
        wake: impl Fn(Affected<'_>) + Send + Sync + 'static,
    ) -> Self {
        Self::in_program(cache, None, name, &Query::new(kind), policy, wake)
    }

    /// As [`new`](Self::new), for the objects of `owners`, and with a name that need only be unique
    /// within `program`. If `owners` is [`within`](Query::within) a share, so are the watches on children.
    pub fn in_program(
        cache: &Cache,
        program: Option<&str>,
        name: &str,
        owners: &Query,
        policy: Policy,
        wake: impl Fn(Affected<'_>) + Send + Sync + 'static,
    ) -> Self {
        let (mut signature, labels, fields) = (
            Signature::new(program, name),
            owners.label_selector(),
            owners.field_selector(),
        );
        if *labels != Selector::everything() || !fields.is_empty() {
            signature = signature.with_selector(&format!("{labels};{fields}"));
        }
        Self(Arc::new(Shared::new(
            cache,
            signature,
            owners,
            policy,
            Arc::new(wake),
        )))
    }

    /// Begins one reconcile of `object`, whose writes go through `writer`.
    pub fn subject(&self, writer: Writer, object: Object) -> Subject {
        Subject {
            turn: Turn::new(OwnerHandle::new(self.0.clone(), writer, object)),
        }
    }

    /// The objects that its finalizer holds, whether or not the selectors of `owners` still pick
    /// them. One that is being deleted has to be reconciled. It gives none if there is no selector.
    pub fn held_among(&self, owners: &Query) -> Option<Query> {
        let (key, value) = self.0.signature.selection()?;
        let labels = label_in(key, [value]).ok()?;
        Some(
            owners
                .clone()
                .labels(labels)
                .fields("")
                .detail(Detail::Metadata),
        )
    }

    /// Takes note of an owner's event, and says whether it must wake the owner, though the
    /// generation may be the same: it starts a deletion, or changes what steers actuation.
    pub fn is_steered_by(&self, event: &Event<Object>) -> bool {
        let (shared, new) = (&self.0, event.object().meta());
        // The garbage collector drops this finalizer at once, so a reconcile would miss it.
        if matches!(event.change(), Change::Delete(_)) {
            shared.orphaned.remove(new.key());
        } else if new.is_deleting() && new.finalizers().any(|it| it == "orphan") {
            shared
                .orphaned
                .insert(new.key().clone(), new.uid().to_owned());
        }
        let Some(old) = event.old().map(Object::meta) else {
            return false;
        };
        let differs = |key| old.annotations().get(key) != new.annotations().get(key);
        let others = [
            DRIFT_POLICY,
            IGNORE_FIELDS,
            shared.signature.inventory_key(),
        ];
        old.is_deleting() != new.is_deleting()
            || shared.signature.holds(old) != shared.signature.holds(new)
            || shared.policy.gate.keys().chain(others).any(differs)
    }

    /// Whether an object is being deleted and waits for this controller. No filter may hide it.
    pub fn holds_up(&self, object: &Object) -> bool {
        object.meta().is_deleting() && self.0.signature.holds(object.meta())
    }

    /// Frees what is held for an object that is gone, and stops the watches that only it needed.
    pub fn forget(&self, key: &Key) {
        let memories = &self.0.memories;
        memories.remove(key);
        // A replica that has handed shards over gets their memory back.
        if memories.len() < memories.capacity() / 4 {
            memories.shrink_to_fit();
        }
    }

    /// Watches the children that `owner`'s inventory lists, ahead of its reconcile or a take-over.
    /// Call it for each new version of the owner. It sends no write.
    pub fn warm(&self, owner: &Object) {
        let shared = &self.0;
        // An inventory that cannot be read is for the replica in charge to report.
        let inventory = Inventory::read(owner.meta(), &shared.signature)
            .ok()
            .flatten();
        let (Some(inventory), Ok(ours)) = (
            inventory.filter(|it| !it.is_unwatched()),
            shared.children_selector(),
        ) else {
            return self.cool(owner.key());
        };
        let watches = inventory.places().map(|place| {
            let query = Query::new(place.kind.clone()).labels(ours.clone());
            shared
                .children
                .covering(query, place.namespace(), owner.key())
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
        if !self.0.policy.is_manual {
            let _ = self.0.pause_over(Some("default")).await;
        }
    }
}

impl fmt::Debug for Actuator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Actuator({})", self.0.kind)
    }
}
