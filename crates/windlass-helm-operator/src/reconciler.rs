//! Keeps one Helm release in line with each custom resource.
//!
//! Helm renders only when the digest of the inputs differs from the one kept with the release. The
//! result is stored as a pending record, and carried out from there, so that a restart resumes it.
//! Every object and hook is written, and deleted, as a child of the resource.

mod begin;
mod claim;
mod converge;
mod crds;
mod fields;
mod memory;
mod objects;
mod options;
mod preview;
mod previewer;
mod rehearse;
mod repair;
mod resource;
mod rollout;
mod sources;
mod status;
mod status_fields;
mod steps;
mod store;
mod tenant;
mod uninstall;

use std::{fmt, sync::Arc, time::Duration};

use serde::de::IgnoredAny;
use windlass::{
    Manager,
    actuation::Policy,
    controller::{Context, Error, Outcome, Reconciler},
    object::Key,
    prelude::async_trait,
};
use windlass_helm::Renderer;

pub(crate) use self::previewer::{Forecasts, register_previews};
use self::{memory::Memory, resource::Resource, rollout::Rollout};
use crate::{
    Settings, Watch,
    names::{FINALIZER, LEGACY_FINALIZER},
};

/// Adds a controller for each watch, under the name that operator-sdk gives it.
pub fn register(
    manager: &Manager,
    settings: &Settings,
    watches: Vec<Watch>,
    renderer: &Arc<dyn Renderer>,
) -> anyhow::Result<()> {
    register_each(manager, settings, watches, |watch| {
        Operator::new(watch, settings.clone(), Arc::clone(renderer))
    })
}

fn register_each<R: Reconciler>(
    manager: &Manager,
    settings: &Settings,
    watches: Vec<Watch>,
    reconciler: impl Fn(Watch) -> R,
) -> anyhow::Result<()> {
    let names: Vec<_> = watches
        .iter()
        .map(|watch| controller_name(watch, &watches))
        .collect();
    for (watch, name) in watches.into_iter().zip(names) {
        let query = watch.query();
        manager
            .controller_for(&name, query, reconciler(watch))
            .concurrency(settings.max_concurrent_reconciles)
            // Each render has a deadline, but the wait for a turn has none.
            .timeout(Duration::MAX)
            .register()?;
    }
    Ok(())
}

/// With the group and version if the kind is ambiguous.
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

/// The reconciler of one [`Watch`].
pub struct Operator {
    watch: Watch,
    settings: Settings,
    renderer: Arc<dyn Renderer>,
    memory: Memory,
    rollout: Rollout,
}

impl Operator {
    /// One that gets its objects from `renderer`.
    pub fn new(watch: Watch, settings: Settings, renderer: Arc<dyn Renderer>) -> Self {
        Self {
            watch,
            settings,
            renderer,
            memory: Memory::default(),
            rollout: Rollout::default(),
        }
    }

    fn finalizing_policy() -> Policy {
        Policy::default().finalizer(FINALIZER, [LEGACY_FINALIZER])
    }
}

#[async_trait]
impl Reconciler for Operator {
    /// Only an install or upgrade reads the `spec`, so one that cannot be read holds up nothing else.
    type Object = IgnoredAny;

    fn policy(&self) -> Policy {
        Self::finalizing_policy()
            .with_cleanup()
            .interval(Duration::ZERO)
    }

    async fn reconcile(&self, _: Arc<IgnoredAny>, cx: &Context) -> Result<Outcome, Error> {
        let resource = Resource::new(self, cx)?;
        resource.mask_warnings();
        let ending = converge::converge(&resource).await;
        Ok(status::report(&resource, ending)?)
    }

    async fn cleanup(&self, _: Arc<IgnoredAny>, cx: &Context) -> Result<Outcome, Error> {
        let resource = Resource::new(self, cx)?;
        resource.mask_warnings();
        let ending = uninstall::uninstall(&resource).await;
        Ok(status::report(&resource, ending)?)
    }

    async fn abandon(&self, _: Arc<IgnoredAny>, cx: &Context) -> Result<Outcome, Error> {
        uninstall::abandon(&Resource::new(self, cx)?).await?;
        Ok(Outcome::done())
    }

    fn forget(&self, key: &Key) {
        self.memory.forget(key);
        self.rollout.forget(key);
    }
}

impl fmt::Debug for Operator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Operator({})", self.watch.gvk)
    }
}

/// Runs work that reads files or takes long without holding up other tasks. On a runtime with one
/// thread, as in a simulation, it keeps its place in the order of events.
fn blocking<T>(work: impl FnOnce() -> T) -> T {
    match tokio::runtime::Handle::current().runtime_flavor() {
        tokio::runtime::RuntimeFlavor::MultiThread => tokio::task::block_in_place(work),
        _ => work(),
    }
}
