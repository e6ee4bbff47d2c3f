//! Keeps one Helm release in line with each custom resource.
//!
//! Helm runs only when the digest of the inputs differs from the one kept with the release. All
//! other reconciles compare the stored manifest with the cache, and repair what differs.

mod crds;
mod deploy;
mod inputs;
mod inventory;
mod manifest;
mod memory;
mod migrate;
mod options;
mod records;
mod render;
mod repair;
mod status;
mod uninstall;

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use serde_json::Value;
use windlass::{
    Manager,
    actuation::{Gate, Policy, Subject, Verdict, jitter},
    controller::{Context, Error, Outcome, Reconciler},
    object::Key,
    ownership::Owner,
    prelude::async_trait,
};

use self::{inputs::Inputs, memory::Memory, options::Options, status::Halt};
use crate::{
    helm::Helm,
    names::{DELETION_POLICY, FINALIZER, LEGACY_FINALIZER},
    settings::Settings,
    watches::Watch,
};

/// Adds a controller for each watch.
pub(crate) fn register(
    manager: &Manager,
    settings: &Settings,
    watches: Vec<Watch>,
    helm: &Helm,
) -> Result<()> {
    let names: Vec<_> = watches
        .iter()
        .map(|watch| controller_name(watch, &watches))
        .collect();
    for (watch, name) in watches.into_iter().zip(names) {
        let query = watch.query();
        let operator = Operator {
            watch,
            settings: settings.clone(),
            helm: helm.clone(),
            memory: Memory::default(),
        };
        manager
            .controller_for(&name, query, operator)
            .concurrency(settings.max_concurrent_reconciles)
            // Each Helm process has a deadline, but the wait for a turn to run one has none.
            .timeout(Duration::MAX)
            .register()?;
    }
    Ok(())
}

/// As operator-sdk names it in metrics, with the group and version if the kind is ambiguous.
fn controller_name(Watch { gvk, .. }: &Watch, all: &[Watch]) -> String {
    let kind = gvk.kind().to_lowercase();
    let namesakes = all
        .iter()
        .filter(|other| other.gvk.kind().eq_ignore_ascii_case(&kind));
    match namesakes.count() {
        1 => format!("{kind}-controller"),
        _ => format!("{kind}.{}.{}-controller", gvk.version(), gvk.group()),
    }
}

struct Operator {
    watch: Watch,
    settings: Settings,
    helm: Helm,
    memory: Memory,
}

#[async_trait]
impl Reconciler for Operator {
    type Object = Value;

    fn policy(&self) -> Policy {
        let gate = Gate::default().deletion_policy_key(DELETION_POLICY);
        Policy::default().gate(gate).manual()
    }

    async fn reconcile(&self, resource: Arc<Value>, cx: &Context) -> Result<Outcome, Error> {
        let namespace = cx
            .key()
            .namespace()
            .unwrap_or(&self.settings.release_namespace);
        let pass = Pass {
            operator: self,
            cx,
            resource: &resource,
            owner: Owner::of(&self.watch.gvk, cx.object().meta())?,
            release: Key::namespaced(namespace, cx.key().name()),
            options: Options::read(cx.object().meta(), &self.watch),
        };
        let ending = pass.run().await;
        Ok(pass.report(ending).await?)
    }

    fn forget(&self, key: &Key) {
        self.memory.forget(key);
    }
}

/// One reconcile of one custom resource.
struct Pass<'a> {
    operator: &'a Operator,
    cx: &'a Context,
    resource: &'a Value,
    owner: Owner,
    release: Key,
    options: Options,
}

impl Pass<'_> {
    async fn run(&self) -> Result<Outcome, Halt> {
        let verdict = self.subject().verdict().await?;
        self.subject().status().show_verdict(&verdict);
        match verdict {
            Verdict::Run { interval, .. } => {
                self.converge().await?;
                let delay = match interval {
                    Some(mean) => jitter(mean, self.cx.cache().random()),
                    None => self.options.period(),
                };
                Ok(delay.map_or(Outcome::done(), Outcome::resync_after))
            }
            Verdict::Skip if self.options.will_abandon => {
                let history = self.live_history().await?;
                if self.owns(&history) {
                    self.tidy(&history).await?;
                }
                Ok(Outcome::done())
            }
            Verdict::Delete(policy) if self.has_finalizer() => self.finalize(policy).await,
            _ => Ok(Outcome::done()),
        }
    }

    async fn converge(&self) -> Result<(), Halt> {
        self.show_initialized();
        let inputs = Inputs::gather(self).await.map_err(Halt::invalid)?;
        let mut history = self.history(&inputs.stamp).await?;
        self.check_claim(&history).await?;
        if !self.has_finalizer() {
            self.subject().add_finalizer(FINALIZER).await?;
        }

        // Otherwise nothing would be deployed: nothing to repair, or to go back to after a failure.
        if let Some(record) = history.finished_but_pending() {
            record
                .mark(
                    self.cx.writer(),
                    "deployed",
                    "Completed after an interruption",
                )
                .await?;
            history = self.live_history().await?;
        }

        let mut deployment = Ok(());
        if !history.is_current(&inputs.stamp) {
            self.check_idle(&history)?;
            deployment = self.deploy(&inputs).await;
            if matches!(deployment, Err(Halt::Yield | Halt::Refused { .. })) {
                return deployment;
            }
            history = self.live_history().await?;
        }
        if deployment.is_ok() {
            self.operator.memory.clear_failure(self.cx.key());
            self.show_no_failure();
        }
        // What is deployed is kept in repair while its successor fails.
        let repair = self.repair(&history).await;
        self.show_irreconcilable(repair.as_ref().err());
        deployment?;
        self.show_readiness(&repair?);
        Ok(())
    }

    fn subject(&self) -> &Subject {
        self.cx.subject()
    }

    fn namespace(&self) -> &str {
        self.release.namespace().unwrap_or_default()
    }

    fn has_finalizer(&self) -> bool {
        let mut finalizers = self.cx.object().meta().finalizers();
        finalizers.any(|name| name == FINALIZER || name == LEGACY_FINALIZER)
    }
}
