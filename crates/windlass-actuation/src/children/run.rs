//! One pass over a set of children: prepare, record, converge, prune.

use std::{collections::HashSet, sync::Arc};

use parking_lot::Mutex;
use serde_json::Value;
use windlass_cache::{Object, Query, View};
use windlass_object::Gvk;
use windlass_ownership::{Injector, Owner, manifest};

use super::{
    Action, Drift, HeldFields, Ignore, Inventory, Options, Plan, Step, autoscalers,
    child::{Child, Kind, describe, identity},
    definitions::{is_foundation, served_kinds},
    inventory::{Place, place_of},
};
use crate::{DeletionPolicy, Error, GateError, Subject, actuator::Shared, marks, memory::Memory};

pub(super) struct Run<'a> {
    pub(super) subject: &'a Subject,
    pub(super) shared: &'a Shared,
    pub(super) owner: Owner,
    pub(super) memory: Arc<Mutex<Memory>>,
    pub(super) options: Options,
    pub(super) is_dry: bool,
    abandons: bool,
    views: Mutex<Vec<(Place, View)>>,
}

impl<'a> Run<'a> {
    pub(super) fn new(
        subject: &'a Subject,
        mut options: Options,
        is_dry: bool,
    ) -> Result<Self, Error> {
        let object = subject.object();
        let annotations = object.meta().annotations();
        options.drift = match annotations.get(marks::DRIFT_POLICY) {
            None => options.drift,
            Some("repair") => Drift::Repair,
            Some("report") => Drift::Report,
            Some("off") => Drift::Off,
            Some(other) => {
                let expected = "repair, report or off";
                return Err(GateError::annotation(marks::DRIFT_POLICY, other, expected).into());
            }
        };
        let rules = Ignore::parse_list(annotations.get(marks::IGNORE_FIELDS).unwrap_or_default())
            .map_err(|error| GateError::in_annotation(marks::IGNORE_FIELDS, error))?;
        options.ignored_by_annotation = rules;
        Self::plain(subject, options, is_dry)
    }

    /// Ignores the owner's drift annotations, so that a bad one cannot hold up its deletion.
    pub(super) fn plain(
        subject: &'a Subject,
        options: Options,
        is_dry: bool,
    ) -> Result<Self, Error> {
        let object = subject.object();
        let gate = &subject.shared.policy.gate;
        Ok(Self {
            subject,
            shared: &subject.shared,
            owner: subject.owner()?,
            memory: subject.memory(),
            options,
            is_dry,
            abandons: gate.deletion_policy_of(object.meta()) != Ok(DeletionPolicy::Delete),
            views: Mutex::default(),
        })
    }

    pub(super) fn is_verbatim(&self) -> bool {
        self.options.verbatim.is_some()
    }

    pub(super) fn field_manager(&self) -> &str {
        let chosen = self.options.field_manager.as_deref();
        chosen.unwrap_or(self.subject.writer.field_manager())
    }

    pub(super) async fn carry_out(
        &self,
        desired: Vec<serde_json::Result<Value>>,
    ) -> Result<Plan, Error> {
        if !std::mem::replace(&mut self.subject.findings.lock().has_compared, true) {
            self.memory.lock().next_round();
        }
        let (mut children, mut steps) = self.prepare(desired).await?;
        if !self.is_verbatim() && !self.is_dry {
            let mut inventory = self.subject.inventory()?;
            for child in std::mem::take(&mut children) {
                match self.enter(&child, &mut inventory).await {
                    Ok(()) => children.push(child),
                    Err(error) => steps.push(Step::new(&child.id, Action::Refuse, error)),
                }
            }
            let finalize = children.iter().any(|child| child.needs_finalizer);
            self.subject.record(&inventory, finalize).await?;
        }
        for child in &children {
            steps.push(match self.converge(child).await {
                Ok(step) => step,
                Err(error) if error.request().is_some_and(|it| it.is_fenced()) => {
                    return Err(error);
                }
                Err(error) => Step::new(&child.id, Action::Refuse, error),
            });
        }
        let is_whole = !self.is_verbatim() && !self.options.is_partial;
        if is_whole && steps.iter().all(|step| step.action() != Action::Refuse) {
            steps.extend(self.prune(&children).await?);
        }
        Ok(Plan::new(steps))
    }

    /// A place that cannot be read is not recorded: it could never be pruned, or forgotten.
    async fn enter(&self, child: &Child, inventory: &mut Inventory) -> Result<(), Error> {
        let place = place_of(&child.id);
        let (gvk, namespace) = &place;
        if !inventory.0.contains(&place) && self.view(gvk, namespace.as_deref()).await?.is_none() {
            self.read_live(child).await?;
        }
        inventory.0.insert(place);
        Ok(())
    }

    pub(super) async fn held_fields(
        &self,
        desired: Vec<serde_json::Result<Value>>,
    ) -> Result<HeldFields, Error> {
        let mut fields = HeldFields::default();
        for child in self.prepare(desired).await?.0 {
            if self.ignores_part_of(&child)
                && let Some(live) = self.read_live(&child).await?
            {
                fields.insert(&child.id, self.held(&child, &live)?);
            }
        }
        Ok(fields)
    }

    /// The children in the order of their writes, and a refusal for each that makes no sense.
    async fn prepare(
        &self,
        desired: Vec<serde_json::Result<Value>>,
    ) -> Result<(Vec<Child>, Vec<Step>), Error> {
        let usual = (!self.is_verbatim()).then(|| self.injector()).transpose()?;
        // A namespace or a definition that was collected would take kept objects with it.
        let for_foundations = || usual.clone().map(Injector::annotations_only);
        let defined: Vec<_> = desired.iter().flatten().flat_map(served_kinds).collect();
        let (mut children, mut refused) = (Vec::new(), Vec::new());
        for (position, object) in desired.into_iter().enumerate() {
            let id = describe(object.as_ref().unwrap_or(&Value::Null), position);
            let child = async {
                let object = object.map_err(Error::other)?;
                let kind = self.kind(&manifest::gvk(&object)?, &defined).await?;
                let namespace = self.owner.key().namespace();
                let injector = if is_foundation(&id) {
                    &for_foundations()
                } else {
                    &usual
                };
                let mut child = Child::new(object, &kind, namespace, injector.as_ref())?;
                if !self.is_verbatim() {
                    child.stamp(&self.options.ignored);
                }
                Ok::<_, Error>(child)
            };
            match child.await {
                Ok(child) => children.push(child),
                Err(error) => refused.push(Step::new(&id, Action::Refuse, error)),
            }
        }
        let mut seen = HashSet::new();
        if let Some(twin) = children.iter().find(|it| !seen.insert(identity(&it.id))) {
            return Err(Error::other(format!("{} is desired twice", twin.id)));
        }
        children.sort_by_key(|child| !is_foundation(&child.id));
        if self.options.respects_autoscalers {
            autoscalers::leave_replicas(self.shared, &mut children).await?;
        }
        Ok((children, refused))
    }

    fn injector(&self) -> Result<Injector, Error> {
        let injector = Injector::new(self.owner.clone())
            .label(marks::CONTROLLER_LABEL, &self.shared.marks.controller)?
            .label(marks::OWNER_LABEL, self.owner.uid())?;
        // A foreground deletion collects dependents before any finalizer can release them.
        Ok(match self.abandons {
            true => injector.annotations_only(),
            false => injector,
        })
    }

    async fn kind(&self, gvk: &Gvk, defined: &[(Gvk, Kind<'static>)]) -> Result<Kind<'a>, Error> {
        let strategy = self.shared.policy.strategy_of(gvk);
        if let Some((_, kind)) = defined.iter().find(|(it, _)| it == gvk) {
            return Ok(Kind { strategy, ..*kind });
        }
        let mapping = self.shared.cache.mapper().mapping(gvk).await?;
        Ok(Kind {
            scope: mapping.scope(),
            has_status_subresource: mapping.has_subresource("status"),
            is_defined_here: false,
            strategy,
        })
    }

    /// The synced view of this owner's children in one place, unless they are to be read live.
    pub(super) async fn view(
        &self,
        gvk: &Gvk,
        namespace: Option<&str>,
    ) -> Result<Option<View>, Error> {
        let is_here = |(place, _): &&(Place, _)| (&place.0, place.1.as_deref()) == (gvk, namespace);
        if let Some((_, view)) = self.views.lock().iter().find(is_here) {
            return Ok(Some(view.clone()));
        }
        let mapping = self.shared.cache.mapper().mapping(gvk).await;
        if self.options.is_unwatched || !mapping.is_ok_and(|it| it.supports("watch")) {
            return Ok(None);
        }
        let query = Query::new(gvk.clone()).labels(match &self.options.verbatim {
            Some(selector) => selector.clone(),
            None => marks::label_is(marks::CONTROLLER_LABEL, &self.shared.marks.controller)?,
        });
        let watch = (self.shared).watch_children_in(query, namespace, self.owner.key());
        if self.options.awaits_readiness {
            watch.follow_status();
        }
        self.memory.lock().hold(&watch);
        let view = watch.synced().await?;
        let place = (gvk.clone(), namespace.map(str::to_owned));
        self.views.lock().push((place, view.clone()));
        Ok(Some(view))
    }

    pub(super) async fn read_live(&self, child: &Child) -> Result<Option<Object>, Error> {
        match self.shared.cache.read_live(&child.id).await {
            Err(error) if error.is_no_such_kind() && child.is_defined_here => Ok(None),
            result => Ok(result?),
        }
    }
}
