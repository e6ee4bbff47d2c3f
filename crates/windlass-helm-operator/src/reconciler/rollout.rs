//! The brake on a change that no resource has asked for: a new chart, or new overrides.
//!
//! A release takes a place before such an upgrade, and holds it until it is ready. Its condition
//! `Rollout` shows the place, so the count outlives a restart and spans the shards.

use std::{collections::BTreeMap, sync::OnceLock, time::Duration};

use anyhow::Result;
use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use parking_lot::Mutex;
use windlass::{
    actuation::{Condition, Readiness, StandardStatus},
    cache::{Object, View},
    controller::Source,
    object::{Key, text::first_few},
};
use windlass_helm::{Inputs, Likeness};

use super::{blocking, resource::Resource, status::Halt, store::Store};

const ROLLOUT: &str = "Rollout";
const UPGRADING: &str = "Upgrading";
const FAILED: &str = "Failed";

/// A place that a pause or another replica frees wakes nobody here.
const POLL: Duration = Duration::from_secs(30);

pub(super) struct Rollout {
    state: Mutex<State>,
    /// Every resource, whichever shard it is in.
    resources: OnceLock<View>,
    wake: UnboundedSender<Key>,
    woken: Mutex<Option<UnboundedReceiver<Key>>>,
}

#[derive(Default)]
struct State {
    /// What this replica knows ahead of the cache. None is a place that was given up.
    places: BTreeMap<Key, Option<&'static str>>,
    /// Each with the digest of the inputs that it waits with.
    waiting: BTreeMap<Key, String>,
}

/// Whether the upgrade to `inputs` has to wait. Otherwise it has a place, or needs none.
pub(super) async fn must_wait(
    resource: &Resource<'_>,
    store: &mut Store<'_>,
    inputs: &Inputs,
) -> Result<bool> {
    let (rollout, key) = (&resource.operator.rollout, resource.cx.key());
    if own_place(resource).is_some() || !is_unasked(resource, store, inputs).await? {
        return Ok(false);
    }
    rollout
        .woken
        .lock()
        .take()
        .into_iter()
        .for_each(|keys| resource.cx.watch(Source::stream("rollout", keys)));
    all_resources(resource).started().await?;
    let mut state = rollout.state.lock();
    if let Some(obstacle) = state.obstacle(resource) {
        state.waiting.insert(key.clone(), inputs.digest());
        resource.cx.status().set_condition(obstacle);
        return Ok(true);
    }
    state.places.insert(key.clone(), Some(UPGRADING));
    if state.obstacle(resource).is_none() {
        rollout.wake_next(&mut state);
    }
    Ok(false)
}

/// Whether it was found to wait with these inputs, and still has to. That takes no request.
pub(super) fn still_waits(resource: &Resource<'_>, inputs: &Inputs) -> bool {
    let state = resource.operator.rollout.state.lock();
    let known = state
        .waiting
        .get(resource.cx.key())
        .filter(|it| **it == inputs.digest());
    let obstacle = known.and_then(|_| state.obstacle(resource));
    obstacle
        .map(|it| resource.cx.status().set_condition(it))
        .is_some()
}

/// Keeps or frees the release's place by how its reconcile ended. Gives the time to the next look
/// if it waits for one.
pub(super) fn settle(
    resource: &Resource<'_>,
    ending: &Result<Readiness, Halt>,
) -> Option<Duration> {
    let (rollout, key, status) = (
        &resource.operator.rollout,
        resource.cx.key(),
        resource.cx.status(),
    );
    if status.sets(ROLLOUT) {
        return Some(POLL);
    }
    let before = own_place(resource);
    let after = before.and_then(|place| match ending {
        Ok(Readiness::Ready) => None,
        Ok(Readiness::Failed(_)) | Err(Halt::Failed(_) | Halt::BackingOff(_)) => Some(FAILED),
        // What it lacks is its owner's to give, and says nothing of the chart.
        Err(Halt::Refused { .. }) => Some(place).filter(|it| *it == FAILED),
        _ => Some(place),
    });
    match after {
        None => status.remove_condition(ROLLOUT),
        Some(FAILED) => status.set_condition(Condition::new(
            ROLLOUT,
            true,
            FAILED,
            "It counts against rollout.maxFailures",
        )),
        Some(place) => status.set_condition(Condition::new(
            ROLLOUT,
            true,
            place,
            "It holds a place until it is ready",
        )),
    }
    let mut state = rollout.state.lock();
    state.waiting.remove(key);
    if before != after {
        state.places.insert(key.clone(), after);
        match [before, after].contains(&Some(FAILED)) {
            // The rollout may have stopped or resumed, which each of them shows.
            true => state
                .waiting
                .keys()
                .for_each(|key| drop(rollout.wake.unbounded_send(key.clone()))),
            false => rollout.wake_next(&mut state),
        }
    }
    None
}

/// Whether the deployed revision differs from `inputs` only by what the operator brought.
async fn is_unasked(
    resource: &Resource<'_>,
    store: &mut Store<'_>,
    inputs: &Inputs,
) -> Result<bool> {
    let deployed = store
        .history()
        .deployed()
        .filter(|it| it.answers(inputs) && !it.bears(inputs));
    let Some(deployed) = deployed.cloned() else {
        return Ok(false);
    };
    let release = store.content(&deployed).await?;
    let mut values = release.values()?;
    resource.operator.watch.overrides.apply(&mut values);
    Ok(values == *inputs.values()
        && blocking(|| release.likeness(inputs.chart(), inputs.values()))? != Likeness::Same)
}

fn all_resources<'a>(resource: &'a Resource<'_>) -> &'a View {
    let (operator, cache) = (resource.operator, resource.cx.cache());
    let start = || cache.watch(operator.watch.query()).unrecorded();
    operator.rollout.resources.get_or_init(start)
}

fn own_place(resource: &Resource<'_>) -> Option<&'static str> {
    let known = resource
        .operator
        .rollout
        .state
        .lock()
        .places
        .get(resource.cx.key())
        .copied();
    known.unwrap_or_else(|| shown_place(resource.cx.object()))
}

fn shown_place(resource: &Object) -> Option<&'static str> {
    let status = status_of(resource);
    let shown = status.conditions.iter().find(|it| it.kind == ROLLOUT)?;
    [UPGRADING, FAILED]
        .into_iter()
        .find(|it| shown.reason.as_deref() == Some(it))
}

/// A pause is how people take a release that cannot be mended out of the count.
fn counts(resource: &Object) -> bool {
    !resource.meta().is_deleting()
        && !status_of(resource)
            .conditions
            .iter()
            .any(|it| it.kind == "Paused")
}

fn status_of(resource: &Object) -> StandardStatus {
    resource.decode_status().unwrap_or_default()
}

impl State {
    /// The condition of a release that finds no place, if there is none.
    fn obstacle(&self, resource: &Resource<'_>) -> Option<Condition> {
        let (watch, view) = (&resource.operator.watch, all_resources(resource));
        let shown = view.index("rollout", |it: &Object| {
            Vec::from_iter(shown_place(it).map(String::from))
        });
        let is_synced = view.has_synced();
        let holders = |place: &'static str| {
            let known = self
                .places
                .iter()
                .filter(|(_, it)| **it == Some(place))
                .map(|(key, _)| key.clone());
            let mut keys = Vec::from_iter(known);
            // A chosen namespace that cannot be listed must not hide the holders in the others.
            let others = match is_synced {
                true => shown.get(place),
                false => (view.cached().into_iter())
                    .filter(|it| shown_place(it) == Some(place))
                    .collect(),
            };
            let others = others.iter().map(|it| it.key().clone());
            keys.extend(others.filter(|key| !self.places.contains_key(key)));
            keys.retain(|key| {
                view.part_for(key.namespace()).is_some_and(|part| {
                    !part.has_synced() || part.get(key).is_some_and(|it| counts(&it))
                })
            });
            keys.sort();
            keys
        };
        let reaches = |count: usize, limit: usize| limit != 0 && count >= limit;
        let failed = holders(FAILED);
        if reaches(failed.len(), watch.rollout.max_failures) {
            let message = format!(
                "The upgrade waits, as it has failed for {}",
                first_few(&failed, ", ")
            );
            return Some(Condition::new(ROLLOUT, false, "Stopped", message));
        }
        reaches(holders(UPGRADING).len(), watch.rollout.max_concurrent).then(|| {
            Condition::new(
                ROLLOUT,
                false,
                "Queued",
                "The upgrade waits for those of other releases",
            )
        })
    }
}

impl Rollout {
    fn wake_next(&self, state: &mut State) {
        if let Some((key, _)) = state.waiting.pop_first() {
            // Nobody listens once the controller has stopped.
            let _ = self.wake.unbounded_send(key);
        }
    }

    pub(super) fn forget(&self, key: &Key) {
        let mut state = self.state.lock();
        state.waiting.remove(key);
        if state.places.remove(key).flatten().is_some() {
            self.wake_next(&mut state);
        }
    }
}

impl Default for Rollout {
    fn default() -> Self {
        let (wake, woken) = unbounded();
        Self {
            state: Mutex::default(),
            resources: OnceLock::new(),
            wake,
            woken: Mutex::new(Some(woken)),
        }
    }
}
