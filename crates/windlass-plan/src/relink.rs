use std::sync::Arc;

use serde_json::{Value, json};
use windlass_ownership::{Claimant, Tie, marks};

use crate::Live;

/// A change to an object's marks alone. It is a patch: an apply cannot remove what another write set.
#[derive(Debug)]
pub struct Relink<O> {
    /// The version that it is meant for.
    pub live: O,
    /// Why the object is to stay from now on, if a person should hear of it.
    pub spared: Option<String>,
    /// What to [note](crate::Fights::note) if the child was as desired before.
    pub undoes: Vec<String>,
    /// Whether the child is safe without it, so that the server's refusal need not fail the child.
    pub is_optional: bool,
    claimant: Arc<Claimant>,
    change: Change,
    pub(crate) digest: Option<String>,
    pub(crate) inventory_copy: Option<Arc<str>>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Change {
    Tie(Tie),
    /// Every mark goes.
    Release,
    /// A Job may expire.
    FreeJob,
}

impl<O: Live> Relink<O> {
    pub(crate) fn new(live: &O, claimant: &Arc<Claimant>, change: Change) -> Self {
        Self {
            live: live.clone(),
            spared: None,
            is_optional: false,
            undoes: Vec::new(),
            claimant: claimant.clone(),
            change,
            digest: None,
            inventory_copy: None,
        }
    }

    /// The merge patch, given the object's `metadata.ownerReferences`.
    pub fn patch(&self, references: &Value) -> Value {
        let retie = |tie| self.claimant.retie(&self.live.id(), references, tie);
        let mut metadata = match self.change {
            Change::Tie(tie) => retie(Some(tie)),
            Change::Release => retie(None),
            Change::FreeJob => {
                let others = self
                    .live
                    .meta()
                    .finalizers()
                    .filter(|it| *it != marks::JOB_FINALIZER);
                json!({"finalizers": others.collect::<Vec<_>>()})
            }
        };
        if let Some(digest) = &self.digest {
            metadata["labels"][marks::DIGEST] = digest.as_str().into();
            metadata["annotations"][marks::DIGEST] = Value::Null;
        }
        if let Some(copy) = &self.inventory_copy {
            metadata["annotations"][marks::INVENTORY_COPY] = (**copy).into();
        }
        json!({"metadata": metadata})
    }
}
