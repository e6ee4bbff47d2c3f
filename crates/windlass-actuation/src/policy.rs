use std::{fmt, sync::Arc, time::Duration};

use windlass_gate::Gate;
use windlass_object::Gvk;
use windlass_strategy::Strategy;

use crate::pause::Pause;

/// How a controller treats its objects: when it acts, and what it does around the reconciler.
#[derive(Clone, Default)]
#[must_use]
pub struct Policy {
    pub(crate) gate: Gate,
    pub(crate) pause: Pause,
    pub(crate) interval: Option<Duration>,
    pub(crate) cleans_up: bool,
    pub(crate) is_manual: bool,
    pub(crate) ignores_namespaces: bool,
    pub(crate) omits_conditions: bool,
    pub(crate) finalizer: Option<(String, Vec<String>)>,
    strategies: Vec<Arc<dyn Strategy>>,
}

impl Policy {
    /// Reads other annotations than the default ones.
    pub fn gate(mut self, gate: Gate) -> Self {
        self.gate = gate;
        self
    }

    /// Obeys this switch.
    pub fn pause(mut self, pause: Pause) -> Self {
        self.pause = pause;
        self
    }

    /// The mean time between runs of an object that has no interval annotation. Zero sets no timer.
    /// The default is 600 s for a reconciler that has children, status or clean-up.
    pub fn interval(mut self, mean: Duration) -> Self {
        self.interval = Some(mean);
        self
    }

    /// Gives each object a finalizer before its first reconcile, and holds its deletion until the
    /// clean-up has succeeded. A `Reconciler` that has a `cleanup` gets this without asking.
    pub fn with_cleanup(mut self) -> Self {
        self.cleans_up = true;
        self
    }

    /// Holds objects with the finalizer `name`, for a controller that takes another's place. Any of
    /// `former` is honoured, and replaced.
    pub fn finalizer(mut self, name: &str, former: impl IntoIterator<Item: Into<String>>) -> Self {
        self.finalizer = Some((
            name.to_owned(),
            former.into_iter().map(Into::into).collect(),
        ));
        self
    }

    /// Does not watch namespaces, so a pause on one has no effect.
    pub fn without_namespace_pause(mut self) -> Self {
        self.ignores_namespaces = true;
        self
    }

    /// Sets no condition by itself, for a kind whose status another controller keeps.
    pub fn without_conditions(mut self) -> Self {
        self.omits_conditions = true;
        self
    }

    /// Adds the rules of a kind of child, so that a plan can say what an update to it means.
    pub fn strategy(mut self, strategy: impl Strategy + 'static) -> Self {
        self.strategies.push(Arc::new(strategy));
        self
    }

    /// Leaves the gate, finalizers and conditions to the reconciler, which is then called for paused
    /// and deleted objects too. Children and pauses still wake it. If it applies children, it must
    /// call [`Subject::finalize`](crate::Subject::finalize) for a deleted object.
    pub fn manual(mut self) -> Self {
        self.is_manual = true;
        self
    }

    pub(crate) fn given_strategy(&self, gvk: &Gvk) -> Option<&dyn Strategy> {
        self.strategies
            .iter()
            .find(|it| it.gvk() == *gvk)
            .map(|it| &**it)
    }

    pub(crate) fn strategy_of(&self, gvk: &Gvk) -> Option<&dyn Strategy> {
        self.given_strategy(gvk)
            .or_else(|| windlass_strategy::built_in(gvk))
    }
}

impl fmt::Debug for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Policy")
            .field("gate", &self.gate)
            .field("interval", &self.interval)
            .finish_non_exhaustive()
    }
}
