use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, OnceLock},
    time::Duration,
};

use serde_json::Value;
use windlass_object::{GroupKind, Gvk, Meta, ObjectId};
use windlass_ownership::{Claimant, Owner, Signature};
use windlass_status::Readiness;

use crate::{FieldChange, Fights, Identity, Inventory, InventoryError, Place};

/// One version of an object in the cluster. Clones should be cheap.
pub trait Live: Clone {
    /// Its kind.
    fn gvk(&self) -> &Gvk;

    /// Its metadata.
    fn meta(&self) -> &Meta;

    /// All of it, or why that cannot be had.
    fn body(&self) -> Result<Value, String>;

    /// Its kind and key.
    fn id(&self) -> ObjectId {
        ObjectId::new(self.gvk().clone(), self.meta().key().clone())
    }
}

/// What deleting an object would take with it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Contents {
    /// The kind that it defines.
    pub defined: Option<GroupKind>,
    /// One of the objects in it, or of the claims that it owns, that has the keep policy.
    pub kept: Option<ObjectId>,
    /// Whether the objects of the kind that it defines may not be listed.
    pub is_unseen: bool,
    /// Whether it owns a claim, or may as far as can be seen.
    pub owns_claims: bool,
}

/// What a driver learnt about the present version of one object.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Answer {
    /// What an apply would change.
    Drift(Vec<FieldChange>),
    /// Whether this controller's field manager applied its marks.
    Authored(bool),
    /// What would go with it.
    Contents(Contents),
    /// Whether any container of a Job's Pods has run, or may have.
    HasRun(bool),
    /// The kinds of a definition are served.
    Served,
    /// The server would create the desired form.
    Creatable,
    /// The server refused the desired form for an immutable field, in these words.
    Immutable(String),
    /// A request about it failed, in these words.
    Failed(String),
    /// It kept changing under the writes.
    Contended(String),
    /// The server refuses an [optional](crate::Relink::is_optional) change of its marks.
    Unmarkable,
    /// A dry run takes the desired form as written.
    Assumed,
}

#[derive(Debug)]
pub(crate) struct Facts<O> {
    pub(crate) live: Option<O>,
    /// What it was before this run deleted it.
    pub(crate) former: Option<O>,
    /// Whether it was asked for by name. A list shows only what bears the owner's UID.
    pub(crate) is_found: bool,
    pub(crate) drift: Option<Vec<FieldChange>>,
    pub(crate) is_authored: Option<bool>,
    pub(crate) contents: Option<Contents>,
    pub(crate) has_run: Option<bool>,
    pub(crate) is_served: bool,
    pub(crate) is_creatable: bool,
    pub(crate) immutable: Option<String>,
    pub(crate) failure: Option<String>,
    pub(crate) is_contended: bool,
    pub(crate) is_assumed: bool,
    pub(crate) is_unmarkable: bool,
    readiness: OnceLock<Readiness>,
}

impl<O: Live> Facts<O> {
    pub(crate) fn of(live: Option<O>, is_found: bool) -> Self {
        Self {
            live,
            former: None,
            is_found,
            drift: None,
            is_authored: None,
            contents: None,
            has_run: None,
            is_served: false,
            is_creatable: false,
            immutable: None,
            failure: None,
            is_contended: false,
            is_assumed: false,
            is_unmarkable: false,
            readiness: OnceLock::new(),
        }
    }

    pub(crate) fn meta(&self) -> Option<&Meta> {
        self.live.as_ref().map(O::meta)
    }

    pub(crate) fn readiness(&self) -> &Readiness {
        self.readiness
            .get_or_init(|| match self.live.as_ref().map(O::body) {
                Some(Ok(body)) => Readiness::of(&body),
                Some(Err(why)) => Readiness::Failed(why),
                None => Readiness::Waiting("it does not exist".into()),
            })
    }
}

/// All that a driver knows of one owner and its children.
#[derive(Debug)]
pub struct Observed<O> {
    pub(crate) owner: Meta,
    pub(crate) claimant: Arc<Claimant>,
    /// As the owner has it, or had it before it lost the annotation.
    pub(crate) inventory: Inventory,
    pub(crate) is_inventory_stored: bool,
    pub(crate) is_owner_confirmed: bool,
    pub(crate) are_inputs_confirmed: bool,
    pub(crate) objects: BTreeMap<Identity, Facts<O>>,
    pub(crate) listed: BTreeSet<Place>,
    pub(crate) rechecked: BTreeSet<Place>,
    pub(crate) unlisted: BTreeMap<Place, String>,
    /// The recent repairs.
    pub fights: Fights,
    /// The time, on the clock of the fights.
    pub now: Duration,
}

impl<O: Live> Observed<O> {
    /// Starts with the owner alone. What is `remembered` stands in for an inventory that it has lost.
    pub fn new(
        owner: Owner,
        meta: &Meta,
        signature: &Signature,
        remembered: Option<Inventory>,
    ) -> Result<Self, InventoryError> {
        let mut observed = Self {
            owner: meta.clone(),
            claimant: Arc::new(Claimant::new(owner, signature.clone())),
            inventory: remembered.unwrap_or_default(),
            is_inventory_stored: false,
            is_owner_confirmed: false,
            are_inputs_confirmed: false,
            objects: BTreeMap::new(),
            listed: BTreeSet::new(),
            rechecked: BTreeSet::new(),
            unlisted: BTreeMap::new(),
            fights: Fights::default(),
            now: Duration::ZERO,
        };
        observed.read_inventory()?;
        Ok(observed)
    }

    fn read_inventory(&mut self) -> Result<(), InventoryError> {
        let stored = Inventory::read(&self.owner, self.claimant.signature())?;
        self.is_inventory_stored = stored.is_some();
        let inventory = stored.unwrap_or_else(|| std::mem::take(&mut self.inventory));
        self.inventory = inventory.borne_by(&self.owner);
        let (uids, was_in_format_1) = (self.inventory.predecessors(), self.inventory.from_format_1);
        let claimant = Claimant::clone(&self.claimant);
        self.claimant = Arc::new(claimant.restored_from(uids, was_in_format_1));
        Ok(())
    }

    /// The owner, and the UIDs by which its children are listed.
    pub fn claimant(&self) -> &Claimant {
        &self.claimant
    }

    /// The inventory, to be remembered.
    pub fn inventory(&self) -> &Inventory {
        &self.inventory
    }

    /// The server has just given the owner, and it still asks for what the set was made from.
    pub fn confirm_owner(&mut self, owner: &Meta) -> Result<(), InventoryError> {
        (self.owner, self.is_owner_confirmed) = (owner.clone(), true);
        self.read_inventory()
    }

    /// As [`confirm_owner`](Self::confirm_owner), for the reply to a record. An inventory that
    /// this has removed is not lost.
    pub fn recorded(&mut self, owner: &Meta) -> Result<(), InventoryError> {
        self.inventory = Inventory::default();
        self.confirm_owner(owner)
    }

    /// The server has the other objects that the set was made from as they were read.
    pub fn confirm_inputs(&mut self) {
        self.are_inputs_confirmed = true;
    }

    /// Time has passed, so the next deletion needs a new confirmation.
    pub fn doubt_owner(&mut self) {
        self.is_owner_confirmed = false;
    }

    /// The objects in a place that bear one of the owner's UIDs. `is_live` says that the server
    /// gave them, and not a cache.
    pub fn list(&mut self, place: Place, objects: Result<Vec<O>, String>, is_live: bool) {
        match objects {
            Err(why) => drop(self.unlisted.insert(place.clone(), why)),
            Ok(objects) => objects
                .into_iter()
                .for_each(|object| self.add_listed(object)),
        }
        if is_live {
            self.rechecked.insert(place.clone());
        }
        self.listed.insert(place);
    }

    fn add_listed(&mut self, object: O) {
        let facts = self.facts_mut(&object.id());
        let version = facts.meta().map(Meta::resource_version);
        if !facts.is_found && version != Some(object.meta().resource_version()) {
            *facts = Facts::of(Some(object), false);
        }
    }

    /// The present version of an object, from a read or a write. Answers about another are void.
    pub fn find(&mut self, id: &ObjectId, live: Option<O>) {
        *self.facts_mut(id) = Facts::of(live, true);
    }

    /// This run has deleted an object, and it is gone.
    pub fn remove(&mut self, former: O) {
        let facts = self.facts_mut(&former.id());
        *facts = Facts {
            former: Some(former),
            ..Facts::of(None, true)
        };
    }

    /// Adds what was learnt about an object.
    pub fn answer(&mut self, id: &ObjectId, answer: Answer) {
        let facts = self.facts_mut(id);
        match answer {
            Answer::Drift(drift) => facts.drift = Some(drift),
            Answer::Authored(is_authored) => facts.is_authored = Some(is_authored),
            Answer::Contents(contents) => facts.contents = Some(contents),
            Answer::HasRun(has_run) => facts.has_run = Some(has_run),
            Answer::Served => facts.is_served = true,
            Answer::Creatable => facts.is_creatable = true,
            Answer::Immutable(why) => facts.immutable = Some(why),
            Answer::Failed(why) => facts.failure = Some(why),
            Answer::Contended(why) => (facts.failure, facts.is_contended) = (Some(why), true),
            Answer::Unmarkable => facts.is_unmarkable = true,
            Answer::Assumed => facts.is_assumed = true,
        }
    }

    fn facts_mut(&mut self, id: &ObjectId) -> &mut Facts<O> {
        self.objects
            .entry(id.into())
            .or_insert_with(|| Facts::of(None, false))
    }
}
