use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use windlass_object::{Meta, ObjectId};

use crate::{Child, Identity, kinds::is_foundation};

/// What to do when someone else changes a field that the desired form sets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Drift {
    /// Change it back.
    #[default]
    Repair,
    /// Leave it, and name it in the plan and the `Drifted` condition.
    Report,
    /// Do not look.
    Off,
}

/// What a set of children stands for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Goal {
    /// It is some of the owner's children, perhaps none. The rest are only kept from harm.
    #[default]
    Partial,
    /// It is all of them, and the rest are pruned.
    Whole,
    /// Another program installs and removes them, so nothing is marked, recorded or pruned.
    Verbatim,
    /// The owner is going. What the garbage collector cannot reach is deleted.
    Finalize,
}

/// An instruction on the owner that keeps its children.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hold {
    /// Nothing is deleted for now.
    Pause,
    /// They outlive the owner, and lose their marks.
    Abandon,
    /// The owner was deleted with `--cascade=orphan`.
    Orphan,
}

type Choice<T> = Option<Box<dyn Fn(&T) -> bool + Send + Sync>>;

/// How the reconciler wants its children treated.
#[derive(Default)]
pub struct Rules {
    /// What to do about other people's edits.
    pub drift: Drift,
    /// Every difference is drift, and so is a missing child.
    pub only_repairs: bool,
    /// An object with no owner may be taken over.
    pub adopts: bool,
    /// Picks objects that are the owner's though their marks do not prove it.
    pub claims: Choice<Meta>,
    /// Picks children that are not in the set, and are not pruned either.
    pub leaves: Choice<Meta>,
    /// Picks the children that may be made again when an immutable field must change.
    pub recreates: Choice<ObjectId>,
}

/// A wish that made no [`Child`].
#[derive(Clone, Debug)]
pub struct Unusable {
    /// Something to call it by.
    pub id: ObjectId,
    /// Its stage. An earlier one may yet install its kind.
    pub stage: usize,
    /// What is wrong with it.
    pub problem: String,
}

/// All that the reconciler and the owner ask for.
#[derive(Debug, Default)]
pub struct Desired {
    pub(crate) children: Vec<Child>,
    pub(crate) positions: BTreeMap<Identity, usize>,
    pub(crate) left: BTreeMap<Identity, ObjectId>,
    pub(crate) retired: BTreeMap<Identity, ObjectId>,
    /// What the set stands for.
    pub goal: Goal,
    /// The wishes that made no child.
    pub unusable: Vec<Unusable>,
    /// The highest stage, which may be empty.
    pub last_stage: usize,
    /// How to treat the children.
    pub rules: Rules,
    /// What the owner's annotations, or its deletion, say of all its children.
    pub hold: Option<Hold>,
    /// The owner needs the finalizer whatever its children are.
    pub has_cleanup: bool,
    /// The set was made from a view that had not listed, so none of it can be trusted.
    pub is_guess: bool,
    /// The set was made from cached objects besides the owner.
    pub has_inputs: bool,
    /// Nothing will be written, so marks and records need no care.
    pub is_dry: bool,
    /// The driver reads children from the server, and watches none.
    pub is_unwatched: bool,
    /// The namespaces that one list or watch covers. None means all.
    pub reach: BTreeSet<String>,
}

impl Desired {
    /// A set of children, or the identity that two of them have.
    pub fn new(mut children: Vec<Child>) -> Result<Self, ObjectId> {
        children.sort_by_key(|child| (child.stage, !is_foundation(child.id.gvk())));
        let mut positions = BTreeMap::new();
        for (position, child) in children.iter().enumerate() {
            if positions.insert(child.identity.clone(), position).is_some() {
                return Err(child.id.clone());
            }
        }
        Ok(Self {
            children,
            positions,
            ..Self::default()
        })
    }

    /// The children, in the order of their writes.
    pub fn children(&self) -> &[Child] {
        &self.children
    }

    /// The child of this kind and key.
    pub fn child(&self, id: &ObjectId) -> Option<&Child> {
        self.children.get(*self.positions.get(&id.into())?)
    }

    /// Adds an object that is neither applied nor pruned.
    pub fn leave(&mut self, id: ObjectId) {
        self.left.insert((&id).into(), id);
    }

    /// Adds an object that is to go once every stage has passed, even if the set is partial. A
    /// child of the set is not retired, unless it is made once for an input.
    pub fn retire(&mut self, id: ObjectId) {
        if self.child(&id).is_none_or(|child| child.has_input) {
            self.retired.insert((&id).into(), id);
        }
    }

    pub(crate) fn wants(&self, identity: &Identity) -> bool {
        (self.positions.contains_key(identity) || self.left.contains_key(identity))
            && !self.retired.contains_key(identity)
    }

    pub(crate) fn wanted(&self) -> impl Iterator<Item = &ObjectId> {
        self.children
            .iter()
            .map(Child::id)
            .chain(self.left.values())
    }
}

impl fmt::Debug for Rules {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rules")
            .field("drift", &self.drift)
            .finish_non_exhaustive()
    }
}
