//! Brings one child to its desired form.

use serde_json::Value;
use windlass_cache::{Object, Write};
use windlass_ownership::Relation;
use windlass_strategy::Effect;

use super::{
    Action, Drift, FieldChange, Ignore, Step,
    child::{Child, is_kind},
    clash::Merged,
    definitions::{await_served, is_definition},
    diff::{is_surely_met, written_changes},
    ignore::Held,
    run::Run,
};
use crate::{Error, marks, subject::ATTEMPTS};

/// The server checks an apply's version only against an object that exists, and none has this one.
/// So the apply creates, or fails if someone else was quicker.
const ABSENT: &str = "1";

/// A child that exists, and what is to be sent for it.
pub(super) struct Update<'a> {
    pub(super) child: &'a Child,
    pub(super) form: &'a Value,
    pub(super) live: &'a Object,
    pub(super) is_repair: bool,
}

impl Run<'_> {
    pub(super) async fn converge(&self, child: &Child) -> Result<Step, Error> {
        let (gvk, key) = (child.id.gvk(), child.id.key());
        let view = self.view(gvk, key.namespace()).await?;
        let mut cached = view.and_then(|view| view.get(key));
        let mut attempts = 1;
        let mut step = loop {
            // The cache is filtered, so a miss does not show that the name is free.
            let live = match cached.take() {
                Some(object) => Some(object),
                None => self.read_live(child).await?,
            };
            let attempt = match live {
                Some(live) => self.meet(child, live).await,
                None => self.create_missing(child).await,
            };
            match attempt {
                Err(error) if error.is_conflict() && attempts < ATTEMPTS => attempts += 1,
                result => break result?,
            }
        };
        if is_definition(&child.id)
            && !self.is_dry
            && let Some(definition) = step.object.take()
        {
            step.object = Some(await_served(&self.shared.cache, definition).await?);
        }
        Ok(step)
    }

    async fn create_missing(&self, child: &Child) -> Result<Step, Error> {
        let step = |action, reason| Ok(Step::new(&child.id, action, reason));
        let expires = is_kind(&child.id, "batch", "Job")
            && !child.form["spec"]["ttlSecondsAfterFinished"].is_null();
        match self.options.drift {
            _ if !self.is_verbatim() => {}
            _ if expires => return step(Action::Keep, "it is meant to go once it has finished"),
            Drift::Off => return step(Action::Keep, "drift repair is off"),
            Drift::Report => return step(Action::Drifted, "it does not exist"),
            Drift::Repair => {}
        }
        let step = Step::new(&child.id, Action::Create, "it does not exist");
        self.create(child, step).await
    }

    pub(super) async fn create(&self, child: &Child, step: Step) -> Result<Step, Error> {
        if self.is_dry {
            return Ok(step);
        }
        let created = self.send(&child.form, ABSENT, false).await?;
        (self.memory.lock()).note(&child.id, &child.form, created.meta(), &[]);
        Ok(step.leaving(created))
    }

    async fn meet(&self, child: &Child, live: Object) -> Result<Step, Error> {
        if let Some(reason) = self.claim_against(&live) {
            let mut step = Step::new(&child.id, Action::Refuse, reason);
            step.is_anothers = true;
            return Ok(step);
        }
        if live.meta().is_deleting() {
            return Ok(Step::new(&child.id, Action::Wait, "it is being deleted"));
        }
        let held = self.held(child, &live)?;
        let mut overlaid = None;
        for field in held {
            field.overlay(overlaid.get_or_insert_with(|| child.form.clone()));
        }
        let stamp = live.meta().annotations().get(marks::DIGEST);
        let update = Update {
            child,
            form: overlaid.as_ref().unwrap_or(&child.form),
            live: &live,
            is_repair: self.is_verbatim() || stamp == child.digest(),
        };
        let step = |action, reason| Step::new(&child.id, action, reason).leaving(live.clone());
        if update.is_repair {
            if self.options.drift == Drift::Off {
                return Ok(step(Action::Keep, "drift repair is off"));
            }
            let drift = self.drift(&update).await?;
            if drift.is_empty() {
                return Ok(step(Action::Keep, "it is as desired"));
            }
            if self.options.drift == Drift::Report {
                return Ok(step(Action::Drifted, "someone changed it").changing(|| drift));
            }
        }
        let version = live.meta().resource_version();
        match self.send(update.form, version, self.is_dry).await {
            Ok(after) => self.updated(&update, after),
            Err(error) if error.is_invalid() => self.overcome(&update, error).await,
            Err(error) => Err(error),
        }
    }

    /// Why this owner may not write to `live`.
    fn claim_against(&self, live: &Object) -> Option<String> {
        let labels = live.meta().labels();
        let other_controller = (labels.get(marks::CONTROLLER_LABEL))
            .filter(|name| !self.is_verbatim() && *name != self.shared.marks.controller);
        match self.owner.relation(live.meta()) {
            Relation::Foreign(other) => Some(format!("it belongs to {other}")),
            Relation::Owned(_) => other_controller.map(|it| format!("controller {it} manages it")),
            Relation::Unowned if labels.get(marks::OWNER_LABEL) == Some(self.owner.uid()) => None,
            Relation::Unowned if self.options.adopts => None,
            Relation::Unowned => Some("it exists with no owner, and adoption is off".into()),
        }
    }

    /// What an apply would change. Only the server can settle a doubtful difference.
    async fn drift(&self, update: &Update<'_>) -> Result<Vec<FieldChange>, Error> {
        let Update {
            child, form, live, ..
        } = update;
        if let Some(known) = self.memory.lock().drift(&child.id, form, live.meta()) {
            return Ok(known);
        }
        let before: Value = live.decode()?;
        let drift = if is_surely_met(form, &before) {
            Vec::new()
        } else {
            let after = match self.send(form, live.meta().resource_version(), true).await {
                Ok(after) => after.decode()?,
                Err(error) if error.is_invalid() => Merged::new(&before, form).without(&[]),
                Err(error) => return Err(error),
            };
            written_changes(before, after, child.writes_status())
        };
        self.memory
            .lock()
            .note(&child.id, form, live.meta(), &drift);
        Ok(drift)
    }

    pub(super) fn updated(&self, update: &Update<'_>, object: Object) -> Result<Step, Error> {
        let Update {
            child, form, live, ..
        } = update;
        if !self.is_dry {
            self.memory.lock().note(&child.id, form, object.meta(), &[]);
        }
        let reason = match self.owner.relation(live.meta()) {
            _ if update.is_repair => "someone changed it",
            Relation::Unowned => "it is adopted",
            _ => "its desired form changed",
        };
        let (before, after) = ((*live).clone(), object.clone());
        let writes_status = child.writes_status();
        let changes = move || match (before.decode(), after.decode()) {
            (Ok(before), Ok(after)) => written_changes(before, after, writes_status),
            // Nested too deeply to decode. The write itself has succeeded.
            _ => Vec::new(),
        };
        let mut step = Step::new(&child.id, Action::Update, reason).changing(changes);
        step.is_repair = update.is_repair;
        if let Some(strategy) = self.shared.policy.strategy_of(child.id.gvk()) {
            let effect = windlass_strategy::effect(strategy, object.decode()?, &live.decode()?);
            // The server has accepted the update, so an offline refusal would be wrong.
            step.effect = Some(effect).filter(|it| !matches!(it, Effect::Refused(_)));
        }
        Ok(step.leaving(object))
    }

    fn rules<'a>(&'a self, child: &'a Child) -> impl Iterator<Item = &'a Ignore> {
        let options = &self.options;
        [
            &options.ignored,
            &options.ignored_by_annotation,
            &child.ignored,
        ]
        .into_iter()
        .flatten()
    }

    pub(super) fn ignores_part_of(&self, child: &Child) -> bool {
        let mut rules = self.rules(child);
        rules.any(|rule| !rule.hold(&child.id, &child.form, &child.form).is_empty())
    }

    pub(super) fn held(&self, child: &Child, live: &Object) -> Result<Vec<Held>, Error> {
        if !self.ignores_part_of(child) {
            return Ok(Vec::new());
        }
        let live = live.decode()?;
        let rules = self.rules(child);
        Ok((rules.flat_map(|rule| rule.hold(&child.id, &child.form, &live))).collect())
    }

    pub(super) async fn send(
        &self,
        form: &Value,
        version: &str,
        dry: bool,
    ) -> Result<Object, Error> {
        let write = Write::apply(form)
            .if_version(version)
            .field_manager(self.field_manager());
        let write = if dry { write.dry_run() } else { write };
        Ok(self.subject.writer.write(write).await?)
    }
}
