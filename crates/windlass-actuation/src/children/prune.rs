//! Removes the children that are no longer desired, or whose owner is going.

use std::collections::{BTreeMap, HashSet};

use serde_json::Value;
use windlass_cache::{Delete, Detail, Object, Propagation, Query};
use windlass_object::{Gvk, ObjectId};
use windlass_ownership::{Link, Relation, is_kept};
use windlass_strategy::GarbageCollection;

use super::{
    Action, Inventory, Options, Step,
    child::{Child, identity, is_kind},
    definitions::{defined_kind, is_definition, is_foundation},
    inventory::{Place, place_of},
    run::Run,
};
use crate::{DeletionPolicy, Error, Subject, marks, subject::ATTEMPTS};

impl Subject {
    /// Takes the children out of the garbage collector's reach, as an apply under `abandon` would.
    pub(crate) async fn shield_children(&self) -> Result<(), Error> {
        let run = Run::plain(self, Options::default(), false)?;
        for place in &self.inventory()?.0 {
            for child in run.list(place).await? {
                self.shield_from_collection(&child).await?;
            }
        }
        Ok(())
    }

    /// Deletes what the garbage collector cannot, or releases every child.
    pub(crate) async fn dispose_of_children(&self, policy: DeletionPolicy) -> Result<(), Error> {
        let options = Options {
            is_unwatched: true,
            ..Options::default()
        };
        let run = Run::plain(self, options, false)?;
        let mut found = Vec::new();
        for place in &self.inventory()?.0 {
            found.extend(run.list_live(place).await?);
        }
        if policy == DeletionPolicy::Abandon {
            for object in found {
                self.release(&object.id()).await?;
            }
            return Ok(());
        }
        let is_collected = |object: &Object| {
            run.owner.relation(object.meta()) == Relation::Owned(Link::Reference)
                && !is_kept(object.meta())
        };
        found.retain(|object| !is_collected(object));
        super::Plan::new(run.remove(found, &[]).await)
            .into_result()
            .map(drop)
    }
}

impl Run<'_> {
    pub(super) async fn prune(&self, children: &[Child]) -> Result<Vec<Step>, Error> {
        let desired: HashSet<_> = children.iter().map(|it| identity(&it.id)).collect();
        let is_unwanted = |object: &Object| !desired.contains(&identity(&object.id()));
        let mut places = Inventory(children.iter().map(|it| place_of(&it.id)).collect());
        let recorded = self.subject.inventory()?;
        let mut found = Vec::new();
        for place in places.0.union(&recorded.0) {
            found.extend(self.list(place).await?);
        }
        found.retain(is_unwanted);
        let steps = self.remove(found, children).await;
        if self.is_dry || steps.iter().any(|step| step.action() == Action::Refuse) {
            return Ok(steps);
        }
        let stays: HashSet<_> = (steps.iter().filter(|step| step.action() == Action::Keep))
            .map(|step| place_of(step.id()))
            .collect();
        if places == recorded {
            return Ok(steps);
        }
        for place in recorded.0 {
            // Only the server can say that a place is empty and may be forgotten.
            if !places.0.contains(&place)
                && (stays.contains(&place) || self.list_live(&place).await?.iter().any(is_unwanted))
            {
                places.0.insert(place);
            }
        }
        self.subject.record(&places, false).await?;
        Ok(steps)
    }

    async fn list(&self, place: &Place) -> Result<Vec<Object>, Error> {
        let namespace = place.1.as_deref();
        let Some(gvk) = self.served_version(&place.0).await? else {
            return Ok(Vec::new());
        };
        let Some(view) = self.view(&gvk, namespace).await? else {
            return self.list_live(place).await;
        };
        let owner = |object: &Object| {
            Vec::from_iter(
                object
                    .meta()
                    .labels()
                    .get(marks::OWNER_LABEL)
                    .map(str::to_owned),
            )
        };
        let mut found = view.index("owner-uid", owner).get(self.owner.uid());
        found.retain(|object| object.key().namespace() == namespace && self.owns(object));
        Ok(found)
    }

    async fn list_live(&self, (gvk, namespace): &Place) -> Result<Vec<Object>, Error> {
        let Some(gvk) = self.served_version(gvk).await? else {
            return Ok(Vec::new());
        };
        let labels = marks::label_is(marks::OWNER_LABEL, self.owner.uid())?;
        let query = Query::new(gvk).namespaces(namespace).labels(labels);
        let mut found = match self
            .shared
            .cache
            .list_live(&query.detail(Detail::Metadata))
            .await
        {
            Err(error) if error.is_no_such_kind() => Vec::new(),
            result => result?,
        };
        found.retain(|object| self.owns(object));
        Ok(found)
    }

    /// The recorded version may have been retired since.
    async fn served_version(&self, gvk: &Gvk) -> Result<Option<Gvk>, Error> {
        let mapper = self.shared.cache.mapper();
        let mapping = match mapper.mapping(gvk).await {
            Err(error) if error.is_no_such_kind() => mapper.preferred(gvk.group_kind()).await,
            result => result,
        };
        match mapping {
            Err(error) if error.is_no_such_kind() => Ok(None),
            mapping => Ok(Some(mapping?.gvk().clone())),
        }
    }

    /// Labels alone prove nothing: Kubernetes copies a Service's to its Endpoints.
    fn owns(&self, object: &Object) -> bool {
        let controller = object.meta().labels().get(marks::CONTROLLER_LABEL);
        matches!(self.owner.relation(object.meta()), Relation::Owned(_))
            && controller == Some(&self.shared.marks.controller)
    }

    async fn remove(&self, unwanted: Vec<Object>, desired: &[Child]) -> Vec<Step> {
        // By UID, since two versions of a kind show one object. Namespaces and definitions go last.
        let order = |it: &Object| (is_foundation(&it.id()), it.meta().uid().to_owned());
        let unwanted: BTreeMap<_, _> = unwanted.into_iter().map(|it| (order(&it), it)).collect();
        let mut staying: Vec<_> = desired.iter().map(|child| child.id.clone()).collect();
        let mut steps = Vec::new();
        for object in unwanted.into_values() {
            let id = object.id();
            let step = self.remove_one(object, &staying).await;
            let mut step = step.unwrap_or_else(|error| Step::new(&id, Action::Refuse, error));
            if step.object.is_some() || step.action() == Action::Refuse {
                staying.push(id);
            }
            step.object = None;
            steps.push(step);
        }
        steps
    }

    /// The step has an object if that is to outlast the pruning.
    async fn remove_one(&self, mut object: Object, staying: &[ObjectId]) -> Result<Step, Error> {
        let id = object.id();
        let step = |action, reason| Step::new(&id, action, reason);
        let mut attempts = 1;
        loop {
            if !self.owns(&object) {
                return Ok(step(Action::Keep, "it is no longer this owner's").leaving(object));
            }
            if object.meta().is_deleting() {
                return Ok(step(Action::Keep, "it is already being deleted"));
            }
            if is_kept(object.meta()) || self.shelters(&id, staying).await? {
                if !self.is_dry {
                    self.subject.shield_from_collection(&object).await?;
                }
                let reason = "it is no longer desired, but it or something in it is kept";
                return Ok(step(Action::Keep, reason).leaving(object));
            }
            match self.delete(&object).await {
                Ok(()) => return Ok(step(Action::Prune, "it is no longer desired")),
                Err(error) if error.is_conflict() && attempts < ATTEMPTS => attempts += 1,
                Err(error) => return Err(error),
            }
            match self.shared.cache.read_live(&id).await? {
                Some(live) => object = live,
                None => return Ok(step(Action::Prune, "it is no longer desired")),
            }
        }
    }

    /// Whether deleting a namespace or definition would take with it a child that stays.
    async fn shelters(&self, id: &ObjectId, staying: &[ObjectId]) -> Result<bool, Error> {
        let mut staying = staying.iter();
        if is_kind(id, "", "Namespace") {
            return Ok(staying.any(|it| it.key().namespace() == Some(id.key().name())));
        }
        if !is_definition(id) {
            return Ok(false);
        }
        let definition = match self
            .view(id.gvk(), None)
            .await?
            .and_then(|it| it.get(id.key()))
        {
            Some(cached) => Some(cached),
            None => self.shared.cache.read_live(id).await?,
        };
        let definition: Option<Value> = definition.map(|it| it.decode()).transpose()?;
        let kind = definition.as_ref().and_then(defined_kind);
        Ok(staying.any(|it| Some(it.gvk().group_kind()) == kind.as_ref()))
    }

    /// The version precondition covers the owner and the keep policy, which were judged on it.
    async fn delete(&self, object: &Object) -> Result<(), Error> {
        let strategy = self.shared.policy.strategy_of(object.gvk());
        let propagation = match strategy.map(|it| it.garbage_collection()) {
            Some(GarbageCollection::OrphanDependents) => Propagation::Orphan,
            _ => Propagation::Background,
        };
        let delete = Delete::new(object.id())
            .if_uid(object.meta().uid())
            .if_version(object.meta().resource_version())
            .propagation(propagation);
        if !self.is_dry {
            self.subject.writer.delete(delete).await?;
        }
        Ok(())
    }
}
