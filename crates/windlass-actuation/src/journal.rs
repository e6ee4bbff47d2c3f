//! What one run has done, from which its [`Plan`] is made.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use windlass_cache::Object;
use windlass_object::{GroupKind, ObjectId};
use windlass_plan::{
    Action, Child, Identity, Merged, State, defined_kind, is_definition, is_namespace,
};
use windlass_status::Readiness;
use windlass_strategy::Effect;

use crate::{
    error::Error,
    finder::Seen,
    report::{Plan, Step},
    shared::Shared,
};

#[derive(Default)]
pub(crate) struct Journal {
    /// Each with its place in the order of writes.
    writes: BTreeMap<Identity, (usize, Step)>,
    errors: BTreeMap<Identity, windlass_cache::Error>,
    tries: BTreeMap<Identity, usize>,
    /// What a dry run has only pretended to make or change.
    pretended_namespaces: BTreeSet<String>,
    pretended_kinds: BTreeSet<GroupKind>,
    /// Objects that will stay from now on, and why.
    pub(crate) spared: Vec<String>,
}

impl Journal {
    /// Counts a write or a conflict, and gives the count.
    pub(crate) fn count_try(&mut self, id: &ObjectId) -> usize {
        let tries = self.tries.entry(id.into()).or_default();
        *tries += 1;
        *tries
    }

    pub(crate) fn touched(&self) -> impl Iterator<Item = Identity> {
        self.tries.keys().cloned()
    }

    pub(crate) fn failed(&mut self, id: &ObjectId, error: Option<&windlass_cache::Error>) {
        self.errors.extend(error.map(|it| (id.into(), it.clone())));
    }

    /// The first write names the step, so a deletion and a creation are one recreation.
    pub(crate) fn wrote(&mut self, step: Step) {
        let order = self.writes.len();
        self.writes.entry(step.id().into()).or_insert((order, step));
    }

    pub(crate) fn has_deleted(&self, id: &ObjectId) -> bool {
        (self.writes.get(&id.into())).is_some_and(|(_, step)| step.action() == Action::Recreate)
    }

    pub(crate) fn pretend(&mut self, child: &Child, is_new: bool) {
        if is_new && is_namespace(child.id().gvk()) {
            self.pretended_namespaces
                .insert(child.id().key().name().to_owned());
        }
        self.pretended_kinds
            .extend(defined_kind(child.form()).filter(|_| is_definition(child.id().gvk())));
    }

    /// Whether the server cannot judge a child, for lack of what was only pretended.
    pub(crate) fn rests_on_pretence(&self, id: &ObjectId) -> bool {
        self.pretended_kinds.contains(id.gvk().group_kind())
            || id
                .key()
                .namespace()
                .is_some_and(|it| self.pretended_namespaces.contains(it))
            || self.has_deleted(id)
    }

    /// The text of an error in `unlisted` is the reason of each child that it holds up.
    pub(crate) fn into_plan(mut self, states: Vec<State<Seen>>, unlisted: &[Error]) -> Plan {
        let list_errors: BTreeMap<_, _> = unlisted
            .iter()
            .filter_map(|it| Some((it.to_string(), it.request()?)))
            .collect();
        let mut steps = Vec::new();
        for state in states {
            let identity = Identity::from(&state.id);
            let written = self
                .writes
                .remove(&identity)
                .filter(|_| state.action != Action::Refuse);
            let is_waiting = state.action == Action::Wait;
            let mut step = match written {
                Some((_, step)) => step,
                None if state.drift.is_empty() => {
                    Step::new(&state.id, state.action, &*state.reason)
                }
                None => {
                    Step::new(&state.id, state.action, &*state.reason).changing(move || state.drift)
                }
            };
            step.object = step
                .object
                .filter(|_| state.live.is_none() && !is_waiting)
                .or(state.live.map(|it| it.0));
            step.readiness = if is_waiting {
                Some(Readiness::Waiting(state.reason.into()))
            } else {
                state.readiness
            };
            step.error = self
                .errors
                .remove(&identity)
                .or_else(|| list_errors.get(step.reason()).copied().cloned())
                .filter(|_| state.action == Action::Refuse);
            (step.is_awaited, step.is_anothers, step.fight) = (
                state.is_awaited || is_waiting,
                state.is_anothers,
                state.fight,
            );
            step.is_unreached = state.is_unreached;
            steps.push(step);
        }
        let gone: BTreeMap<_, _> = self.writes.into_values().collect();
        steps.extend(gone.into_values());
        Plan::new(steps)
    }
}

/// The step of an apply that turned `before` into `after`.
pub(crate) fn update(
    shared: &Arc<Shared>,
    child: &Child,
    reason: &str,
    before: &Object,
    after: &Object,
) -> Step {
    let pair = (before.clone(), after.clone());
    // One that is nested too deeply cannot be decoded, though the write has succeeded.
    let decoded = move || Some((pair.0.decode().ok()?, pair.1.decode().ok()?));
    let (changes, for_changes) = (child.changes(), decoded.clone());
    let (shared, kind) = (shared.clone(), child.id().gvk().clone());
    let effect = move || {
        let (strategy, (before, after)) = (shared.policy.strategy_of(&kind)?, decoded()?);
        // The server has accepted the update, so an offline refusal would be wrong.
        Some(windlass_strategy::effect(strategy, after, &before))
            .filter(|it| !matches!(it, Effect::Refused(_)))
    };
    Step::new(child.id(), Action::Update, reason)
        .changing(move || {
            for_changes().map_or_else(Vec::new, |(before, after)| changes(before, after))
        })
        .meaning(effect)
}

/// The step of a deletion that makes room for `child`.
pub(crate) fn recreation(child: &Child, reason: &str, before: &Object) -> Step {
    let (changes, form, before) = (child.changes(), child.form().clone(), before.clone());
    let compare = move |before| {
        let after = Merged::new(&before, &form).without(&[]);
        changes(before, after)
    };
    Step::new(child.id(), Action::Recreate, reason)
        .changing(move || before.decode().map_or_else(|_| Vec::new(), compare))
}
