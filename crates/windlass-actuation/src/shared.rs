//! What the reconciles of one controller have in common.

use std::sync::Arc;

use dashmap::DashMap;
use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;
use windlass_cache::{Cache, Query};
use windlass_gate::{GateError, PausedBy};
use windlass_object::{Gvk, Key, Meta, Operator, Selector};
use windlass_ownership::{Signature, marks::CONTROLLER_LABEL};

use crate::{
    error::Error,
    memory::Memory,
    namespace_pause::NamespacePauses,
    policy::Policy,
    wake::Waker,
    watches::{ChildWatch, ChildWatches, OptionalWatch},
};

/// What the server has been seen to do with the status that we send for this kind.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Schema {
    #[default]
    Unknown,
    Keeps,
    /// It drops or defaults fields, so a difference does not prove that a write would change anything.
    Alters,
}

pub(crate) struct Shared {
    pub(crate) cache: Cache,
    pub(crate) kind: Gvk,
    pub(crate) policy: Policy,
    pub(crate) signature: Signature,
    pub(crate) children: ChildWatches,
    /// Watches held for owners that another replica is in charge of.
    pub(crate) warm: DashMap<Key, Vec<Arc<ChildWatch>>>,
    /// The UIDs of the owners that were seen in an orphan deletion.
    pub(crate) orphaned: DashMap<Key, String>,
    pub(crate) autoscalers: OptionalWatch,
    pub(crate) schema: Mutex<Schema>,
    pub(crate) started: Instant,
    pub(crate) memories: DashMap<Key, Arc<Mutex<Memory>>>,
    namespaces: NamespacePauses,
    _pause: AbortOnDropHandle<()>,
}

impl Shared {
    pub(crate) fn new(
        cache: &Cache,
        signature: Signature,
        owners: &Query,
        policy: Policy,
        wake: Waker,
    ) -> Self {
        Self {
            cache: cache.clone(),
            signature: match &policy.finalizer {
                Some((name, former)) => signature.with_finalizer(name, former),
                None => signature,
            },
            children: ChildWatches::new(cache.clone(), owners, wake.clone()),
            warm: DashMap::new(),
            orphaned: DashMap::new(),
            autoscalers: OptionalWatch::new("only autoscalers among the children are respected"),
            schema: Mutex::default(),
            started: Instant::now(),
            memories: DashMap::new(),
            namespaces: NamespacePauses::new(cache.clone(), policy.gate.clone(), wake.clone()),
            _pause: policy.pause.wake_on_change(wake),
            kind: owners.gvk().clone(),
            policy,
        }
    }

    pub(crate) fn memory(&self, owner: &Meta) -> Arc<Mutex<Memory>> {
        let entry = self.memories.entry(owner.key().clone()).or_default();
        entry.lock().belongs_to(owner.uid());
        entry.clone()
    }

    /// Selects the children of all its owners.
    pub(crate) fn children_selector(&self) -> Result<Selector, Error> {
        label_in(CONTROLLER_LABEL, [self.signature.controller()])
    }

    /// The pause that covers the objects of a namespace, or why its annotation cannot be read.
    pub(crate) async fn pause_over(
        &self,
        namespace: Option<&str>,
    ) -> Result<Result<Option<PausedBy>, GateError>, Error> {
        if self.policy.pause.is_on() {
            return Ok(Ok(Some(PausedBy::Controller)));
        }
        let Some(name) = namespace.filter(|_| !self.policy.ignores_namespaces) else {
            return Ok(Ok(None));
        };
        Ok(self
            .namespaces
            .covers(name)
            .await?
            .map(|is_paused| is_paused.then_some(PausedBy::Namespace)))
    }

    pub(crate) async fn has_status_subresource(&self) -> Result<bool, Error> {
        Ok(self
            .cache
            .mapper()
            .mapping(&self.kind)
            .await?
            .has_subresource("status"))
    }

    /// The status of Kubernetes' own kinds is left to their own controllers.
    pub(crate) async fn sets_conditions(&self) -> Result<bool, Error> {
        let group = self.kind.group();
        let is_custom = group.contains('.') && !group.ends_with(".k8s.io");
        Ok(is_custom && !self.policy.omits_conditions && self.has_status_subresource().await?)
    }
}

pub(crate) fn label_in<'a>(
    key: &str,
    values: impl IntoIterator<Item = &'a str>,
) -> Result<Selector, Error> {
    (Selector::everything().require(key, Operator::In, values)).map_err(Error::other)
}
