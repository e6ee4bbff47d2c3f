//! Post-rendering: the one moment between Helm's render and its first write.

use anyhow::{Context, Result, bail};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::task::spawn_blocking;
use windlass::{
    actuation::Condition,
    cache::{self, Write},
    object::ObjectId,
    ownership::manifest,
};

use super::{
    Pass, crds,
    manifest::{Linked, hook_events},
};
use crate::{
    helm::{Action, FIELD_MANAGER, Method, Redactor},
    release::{History, Record},
};

pub(super) struct Rendering<'a> {
    pass: &'a Pass<'a>,
    history: &'a History,
    is_retry: bool,
    redactor: Mutex<Redactor>,
}

/// A retry that was stopped before it changed anything, with the server's words.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct StillRefused(String);

impl<'a> Rendering<'a> {
    pub(super) fn new(pass: &'a Pass<'a>, history: &'a History, is_retry: bool) -> Self {
        Self {
            pass,
            history,
            is_retry,
            redactor: Mutex::new(pass.redactor()),
        }
    }

    pub(super) fn hide_secrets(&self, objects: &[Value]) {
        objects
            .iter()
            .for_each(|object| self.redactor.lock().hide_secret(object));
    }

    /// `message` without the values of the Secrets that were rendered.
    pub(super) fn redact(&self, message: &str) -> String {
        self.redactor.lock().clean(message)
    }

    pub(super) async fn post_render(&self, stream: Vec<u8>) -> Result<String> {
        let pass = self.pass;
        let objects = spawn_blocking(move || manifest::parse(&stream)).await?;
        let objects = objects.context("cannot read what the chart renders")?;
        self.hide_secrets(&objects);
        let mut objects = pass.link(objects).await?;
        if let Some(gvk) = objects.iter().find_map(|object| object.unserved.as_ref()) {
            bail!("the chart makes a {gvk}, which the server does not serve");
        }

        if let Some(base) = self.history.base() {
            self.hold_ignored_fields(&mut objects).await?;
            if self.history.next_action() == Action::Upgrade
                && pass.options.upgrade == Method::Apply
            {
                self.migrate(base, &objects).await?;
                if self.is_retry {
                    self.rehearse(&objects).await?;
                }
            }
        }

        pass.list_as_pending(objects.iter().filter_map(Linked::member).cloned().collect())?;
        if !self.is_retry {
            pass.subject()
                .status()
                .set_condition(Condition::not_ready("Updating", "Update in progress"));
        }
        pass.subject().write_status().await?;

        let objects: Vec<_> = objects.into_iter().map(|object| object.value).collect();
        Ok(spawn_blocking(move || manifest::write(&objects)).await??)
    }

    /// Leaving an ignored field out would reset it, so its live value is sent.
    async fn hold_ignored_fields(&self, objects: &mut [Linked]) -> Result<()> {
        let members: Vec<Value> = members(objects)
            .into_iter()
            .map(|object| object.value.clone())
            .collect();
        let held = self.pass.children(&members)?.held_fields().await?;
        objects
            .iter_mut()
            .for_each(|object| held.overlay(&mut object.value));
        Ok(())
    }

    async fn migrate(&self, base: &Record, objects: &[Linked]) -> Result<()> {
        if base.is_ours() && base.content(self.pass.cx.cache()).await?.is_server_side {
            return Ok(());
        }
        let ids: Vec<_> = objects.iter().filter_map(Linked::member).collect();
        for id in ids {
            self.pass.migrate_fields(id).await?;
        }
        Ok(())
    }

    /// Each failed upgrade and its rollback would restart the workloads that the server accepts,
    /// so a retry first asks whether it still refuses the others.
    async fn rehearse(&self, objects: &[Linked]) -> Result<()> {
        // Such a hook may be what removes the obstacle.
        let mut hooks = objects
            .iter()
            .filter_map(|object| hook_events(&object.value));
        if hooks.any(|events| events.contains("pre-upgrade")) {
            return Ok(());
        }
        // The schema that would judge these is about to change.
        let defined: Vec<_> = objects
            .iter()
            .filter_map(|object| crds::defined_kind(&object.value))
            .collect();
        let is_defined = |id: &ObjectId| {
            defined
                .iter()
                .any(|(kind, _)| kind == id.gvk().group_kind())
        };
        for object in members(objects) {
            if object.member().is_some_and(is_defined) {
                continue;
            }
            let apply = Write::apply(self.pass.as_helm_applies(object.value.clone()));
            let verdict = self
                .pass
                .cx
                .writer()
                .write(apply.field_manager(FIELD_MANAGER).dry_run())
                .await;
            if let Some(status) = verdict
                .as_ref()
                .err()
                .filter(|error| is_refusal(error))
                .and_then(cache::Error::status)
            {
                return Err(StillRefused(status.message.clone()).into());
            }
        }
        Ok(())
    }
}

/// The server answers a field of the wrong name or type with a 500.
fn is_refusal(error: &cache::Error) -> bool {
    let is_mistyped =
        |status: &kube::core::Status| status.message.contains("failed to create typed patch");
    error.is_invalid() || error.status().is_some_and(is_mistyped)
}

fn members(objects: &[Linked]) -> Vec<&Linked> {
    objects
        .iter()
        .filter(|object| object.member().is_some())
        .collect()
}
