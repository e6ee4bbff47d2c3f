//! What the finalizer stands for. It needs neither the chart nor the `spec`.

use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};
use windlass::{
    actuation::{Condition, DeletionPolicy, Severity},
    cache::Write,
    controller::Outcome,
    object::{Key, ObjectId, Scope},
    ownership::manifest,
};

use super::{
    Pass,
    deploy::fingerprint,
    inventory::{DEPLOYED_RELEASE, PENDING_OBJECTS, beyond},
    status::{Halt, Operation},
};
use crate::{
    helm::Slot,
    names::{FINALIZER, LEGACY_FINALIZER},
    release::{History, OWNER_LABEL, State, check_name},
};

/// After a restart, the objects of a resource that is being deleted are not watched.
const POLL: Duration = Duration::from_secs(2);

impl Pass<'_> {
    pub(super) async fn finalize(&self, policy: DeletionPolicy) -> Result<Outcome, Halt> {
        if policy == DeletionPolicy::Abandon {
            self.abandon().await?;
        } else if !self.uninstall().await? {
            return Ok(Outcome::again_after(POLL));
        }
        self.subject()
            .remove_finalizers(&[FINALIZER, LEGACY_FINALIZER])
            .await?;
        self.operator.memory.forget(self.cx.key());
        Ok(Outcome::done())
    }

    /// Says whether it is complete.
    async fn uninstall(&self) -> Result<bool, Halt> {
        let attempt = fingerprint((Operation::Uninstall, self.owner.uid()));
        let is_retry = self.check_wait(attempt)?.is_some();
        let status = self.subject().status();
        let history = self.own_history().await?;
        if let Some(latest) = history.latest() {
            // That one is most likely our own, cut short, and doing it twice does no harm.
            if latest.state() != State::Uninstalling {
                self.check_idle(&history)?;
            }
            if !is_retry {
                status.set_condition(Condition::not_ready("Deleting", "Deletion in progress"));
            }
            let slot = self.helm_slot().await?;
            if let Err(error) = self.run_uninstall(&slot).await {
                let cause = self.redactor().clean(&format!("{error:#}"));
                return Err(self.fail(attempt, Operation::Uninstall, cause).await);
            }
            tracing::info!("uninstalled");
            let reason = Operation::Uninstall.success_reason();
            self.subject()
                .event(Severity::Normal, reason, "Uninstalled the release")
                .await;
        }

        let remaining = self.sweep(self.listed_objects()?.concat()).await?;
        self.show_no_failure();
        self.show_irreconcilable(None);
        if remaining > 0 && self.options.wait_for_uninstall {
            let waiting = "Waiting until all resources are deleted.";
            self.show_deployed(Operation::Uninstall, waiting);
            status.set_condition(Condition::not_ready("Deleting", waiting));
            return Ok(false);
        }
        self.show_deployed(Operation::Uninstall, "");
        status.set_condition(Condition::not_ready("Deleted", "Successfully deleted"));
        status.set_field(DEPLOYED_RELEASE, Value::Null);
        status.set_field(PENDING_OBJECTS, Value::Null);
        self.subject().write_status().await?;
        Ok(true)
    }

    async fn run_uninstall(&self, slot: &Slot) -> Result<()> {
        let history = self.own_history().await?;
        let Some(latest) = history.latest() else {
            return Ok(());
        };
        // The records go with the uninstall, and the status may not list these yet.
        if let Some(base) = history.base() {
            let content = base.content(self.cx.cache()).await?;
            let mut ids = self.identify(content.hooks().await?).await?;
            // Helm leaves hooks behind, and the garbage collector gets only those with a reference.
            ids.retain(|hook| {
                self.cx
                    .key()
                    .namespace()
                    .is_some_and(|own| hook.key().namespace() != Some(own))
            });
            ids.extend(self.identify(content.objects().await?).await?);
            self.list_as_pending(ids)?;
        }
        self.subject().write_status().await?;
        self.prepare_base(latest).await?;
        let outcome = slot.uninstall(&self.release).await;
        // Helm does not say why it could not delete an object. The same deletion will.
        if outcome
            .as_ref()
            .is_err_and(|error| error.to_string().contains("failed to delete release"))
        {
            let [deployed, _] = self.listed_objects()?;
            self.sweep(deployed).await?;
        }
        outcome
    }

    /// Leaves a release that plain Helm can manage. The records go last, so a crash repeats it.
    async fn abandon(&self) -> Result<()> {
        let history = self.own_history().await?;
        let mut ids = self.listed_objects()?.concat();
        if let Some(base) = history.base() {
            let content = base.content(self.cx.cache()).await?;
            ids.extend(self.identify(content.objects().await?).await?);
            ids.extend(self.identify(content.hooks().await?).await?);
        }
        for id in beyond(ids, &[]) {
            if let Some(live) = self.find(&id).await? {
                self.subject().release(&live.id()).await?;
            }
        }
        for record in history.records() {
            record
                .drop_references(self.cx.writer(), self.owner.uid())
                .await?;
            let patch =
                json!({"metadata": {"ownerReferences": null, "labels": {OWNER_LABEL: null}}});
            self.cx
                .writer()
                .write(Write::merge_patch(record.id(), patch))
                .await?;
        }
        Ok(())
    }

    /// Empty if the release of this name is someone else's.
    async fn own_history(&self) -> Result<History> {
        if check_name(self.release.name()).is_err() {
            return Ok(History::default());
        }
        let history = self.live_history().await?;
        Ok(if self.owns(&history) {
            history
        } else {
            History::default()
        })
    }

    /// The ids of those objects whose kinds are served.
    async fn identify(&self, objects: Vec<Value>) -> Result<Vec<ObjectId>> {
        let mut ids = Vec::new();
        for object in objects {
            let gvk = manifest::gvk(&object)?;
            let text = |field| {
                object["metadata"][field]
                    .as_str()
                    .filter(|text| !text.is_empty())
            };
            if let Some((scope, name)) = self.scope_of(&gvk).await?.zip(text("name")) {
                let namespace = text("namespace").unwrap_or(self.namespace());
                ids.push(ObjectId::new(
                    gvk,
                    Key::new((scope == Scope::Namespaced).then_some(namespace), name),
                ));
            }
        }
        Ok(ids)
    }
}
