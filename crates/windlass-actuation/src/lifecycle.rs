//! What happens before and after the reconciler: the gate, the finalizer and `Ready`.

use std::time::Duration;

use futures::future::BoxFuture;
use windlass_gate::{DeletionPolicy, PausedBy, Verdict, jitter};
use windlass_plan::{Desired, Goal, Hold, Inventory};
use windlass_status::{
    Condition,
    reason::{DELETE_FAILED, DELETING, UPDATE_FAILED, UPDATING},
};

use crate::{
    driver::{Access, Driven, drive},
    error::Error,
    events, ready, status_writer,
    turn::{GUESSED, Turn},
};

const DEFAULT_INTERVAL: Duration = Duration::from_secs(600);
/// A reconcile that read what is no longer so is repeated after this, and then twice this, and so on.
const FIRST_REPEAT: Duration = Duration::from_millis(500);
/// After so many repeats, in half a minute, a view that has not listed is shown as a failure.
const QUIET_REPEATS: u32 = 6;

/// What a controller does between [`begin`](crate::Subject::begin) and [`finish`](crate::Subject::finish).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Course {
    /// It calls the reconciler.
    Reconcile,
    /// It calls the reconciler's clean-up.
    CleanUp,
    /// It tells the reconciler that there is to be no clean-up: the deletion abandons or orphans.
    Abandon,
    /// Nothing.
    Rest,
}

/// How a [`Course`] ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Progress<'a> {
    /// Nothing is left to do.
    Done,
    /// Nothing is left to do, and the caller sets the timer for the next routine run.
    Scheduled,
    /// The caller will call it again to go on.
    Unfinished,
    /// It failed, with this message.
    Failed(&'a str),
}

pub(crate) fn begin(turn: &Turn) -> BoxFuture<'_, Result<Course, Error>> {
    Box::pin(async move {
        let (shared, object) = (&turn.owner.shared, turn.owner.object());
        let has_cleanup = turn.findings.lock().has_cleanup;
        let is_ending = object.meta().is_deleting() && shared.signature.holds(object.meta());
        let verdict = match shared.policy.is_manual {
            true if !(has_cleanup && is_ending) => None,
            true => Some(turn.verdict().await?).filter(|it| matches!(it, Verdict::Delete(_))),
            false => Some(turn.verdict().await?),
        };
        turn.findings.lock().verdict.clone_from(&verdict);
        if let Some(verdict) = &verdict
            && shared.sets_conditions().await?
        {
            turn.edits.show_verdict(verdict);
        }
        if has_cleanup && matches!(verdict, None | Some(Verdict::Run { .. } | Verdict::Skip)) {
            let held = turn
                .owner
                .patch_metadata(|meta| Ok(shared.signature.hold(meta, true)))
                .await?;
            // A deletion that came first leaves no way to clean up after this reconcile.
            if held.is_none()
                || turn.owner.object().meta().is_deleting() != object.meta().is_deleting()
            {
                turn.findings.lock().is_outdated = true;
                return Ok(Course::Rest);
            }
        }
        match verdict {
            None | Some(Verdict::Run { .. }) => Ok(Course::Reconcile),
            Some(Verdict::Delete(_)) if has_cleanup && is_ending => {
                match turn.heed(before_cleanup(turn).await) {
                    Err(error) if error.is_outdated() => Ok(Course::Rest),
                    Err(error) => ready::show_failure(turn, DELETE_FAILED, &error.to_string())
                        .await
                        .and(Err(error)),
                    course => course,
                }
            }
            Some(_) => Ok(Course::Rest),
        }
    })
}

/// A clean-up is a deletion too, so the server has to confirm that it is wanted.
async fn before_cleanup(turn: &Turn) -> Result<Course, Error> {
    turn.owner.confirm(false).await?;
    Ok(match guard(turn).await?.hold {
        None => Course::CleanUp,
        Some(_) => Course::Abandon,
    })
}

pub(crate) async fn finish(
    turn: &Turn,
    mut progress: Progress<'_>,
) -> Result<Option<Duration>, Error> {
    let memory = turn.owner.memory();
    if turn.outset.has_read_unsynced() {
        let is_lasting = memory.lock().outdated_runs >= QUIET_REPEATS;
        turn.findings.lock().is_outdated |= !is_lasting;
        progress = Progress::Failed(GUESSED);
    }
    let is_outdated = || turn.findings.lock().is_outdated;
    let timer = if is_outdated() {
        Ok(None)
    } else {
        turn.heed(conclude(turn, progress).await)
    };
    let mask = turn.findings.lock().warning_mask.take();
    events::record_warnings(&turn.owner, mask).await;
    if is_outdated() || progress == Progress::Failed(GUESSED) {
        let runs = &mut memory.lock().outdated_runs;
        let delay = FIRST_REPEAT * (1 << QUIET_REPEATS.min(*runs));
        *runs = runs.saturating_add(1);
        return Ok(Some(delay));
    }
    memory.lock().end_repeats();
    Ok(timer?
        .into_iter()
        .chain(turn.findings.lock().next_round)
        .min())
}

fn conclude<'a>(
    turn: &'a Turn,
    progress: Progress<'a>,
) -> BoxFuture<'a, Result<Option<Duration>, Error>> {
    Box::pin(async move {
        let (shared, object) = (&turn.owner.shared, turn.owner.object());
        let (verdict, has_planned) = {
            let findings = turn.findings.lock();
            (findings.verdict.clone(), findings.has_planned)
        };
        let is_held = shared.signature.holds(object.meta());
        let guarded = match verdict {
            Some(Verdict::Delete(policy)) if is_held => {
                return finish_deletion(turn, policy, progress).await.map(|()| None);
            }
            None | Some(Verdict::Paused(PausedBy::Controller)) => Ok(()),
            Some(_)
                if has_planned || !(turn.has_inventory() || (is_held && turn.was_orphaned())) =>
            {
                Ok(())
            }
            Some(_) => guard(turn).await.map(drop),
        };
        let Some(Verdict::Run { interval, .. }) = verdict else {
            status_writer::write(&turn.owner, &turn.edits).await?;
            return guarded.map(|()| None);
        };
        if !turn.findings.lock().is_outdated {
            finish_run(turn, progress).await?;
        }
        let usual = shared
            .policy
            .interval
            .or(turn.is_actuated().then_some(DEFAULT_INTERVAL));
        let mean = interval
            .or(usual.filter(|_| !matches!(progress, Progress::Scheduled | Progress::Unfinished)));
        guarded.map(|()| mean.and_then(|it| jitter(it, shared.cache.random())))
    })
}

/// Keeps the garbage collector from what is kept, paused or abandoned, where no set was applied.
async fn guard(turn: &Turn) -> Result<Driven, Error> {
    let (shared, object) = (&turn.owner.shared, turn.owner.object());
    let mut desired = Desired::default();
    turn.complete(&mut desired);
    // An object that has never been reconciled has nothing to clean up yet.
    desired.has_cleanup = false;
    desired.is_unwatched =
        Inventory::read(object.meta(), &shared.signature)?.is_some_and(|it| it.is_unwatched());
    let is_watched = !desired.is_unwatched && !object.meta().is_deleting();
    let selector = is_watched.then(|| shared.children_selector()).transpose()?;
    drive(
        turn,
        &desired,
        Access {
            selector,
            ..Access::default()
        },
    )
    .await
}

async fn finish_run(turn: &Turn, progress: Progress<'_>) -> Result<(), Error> {
    let has_inventory = turn.has_inventory();
    let (plan, obstacle, has_left_early) = {
        let mut findings = turn.findings.lock();
        let has_children = has_inventory || (findings.has_declared && !findings.has_compared);
        (
            findings.plan.take(),
            findings.obstacle.take(),
            has_children && !findings.has_applied,
        )
    };
    if let Some(plan) = plan
        && turn.owner.shared.sets_conditions().await?
    {
        turn.edits.show_drift(plan.drift());
    }
    let condition = match (progress, obstacle) {
        (Progress::Failed(message), obstacle) => {
            let reason = obstacle
                .as_ref()
                .map(Condition::reason)
                .filter(|it| *it != UPDATING);
            return ready::show_failure(turn, reason.unwrap_or(UPDATE_FAILED), message).await;
        }
        (_, Some(obstacle)) => obstacle,
        (Progress::Unfinished, None) => Condition::not_ready(UPDATING, "Update in progress"),
        _ if has_left_early => {
            Condition::not_ready(UPDATING, "The reconciler has not applied the children")
        }
        _ => Condition::up_to_date(),
    };
    match ready::show(turn, condition).await {
        // Without the edits that the schema refuses, the status can at least say so.
        Err(error) if error.is_invalid() => {
            turn.edits.clear();
            ready::show_failure(turn, UPDATE_FAILED, &error.to_string())
                .await
                .and(Err(error))
        }
        result => result,
    }
}

async fn finish_deletion(
    turn: &Turn,
    policy: DeletionPolicy,
    progress: Progress<'_>,
) -> Result<(), Error> {
    let deleting = Condition::not_ready(DELETING, "Deletion in progress");
    match progress {
        Progress::Failed(message) => {
            return ready::show_failure(turn, DELETE_FAILED, message).await;
        }
        Progress::Unfinished | Progress::Scheduled => return ready::show(turn, deleting).await,
        Progress::Done => {}
    }
    match dispose_of_children(turn, policy).await {
        Err(error) if error.is_outdated() => return Err(error),
        Err(error) => {
            return ready::show_failure(turn, DELETE_FAILED, &error.to_string())
                .await
                .and(Err(error));
        }
        Ok(hold) => tracing::info!(?hold, "finalized"),
    }
    // Another finalizer may keep the object in sight. Its status must not hold ours.
    if let Err(error) = ready::show(turn, deleting).await {
        tracing::warn!(%error, "the status does not show the deletion");
    }
    // A manual reconciler has yet to hear of the deletion, and the echo of this would not wake it.
    turn.findings
        .lock()
        .run_again_within(turn.owner.shared.policy.is_manual.then_some(Duration::ZERO));
    let_go(turn).await
}

/// Deletes or releases the children of a deleted object, and then lets it go.
pub(crate) async fn finalize(turn: &Turn, policy: DeletionPolicy) -> Result<(), Error> {
    dispose_of_children(turn, policy).await?;
    turn.heed(let_go(turn).await)
}

async fn dispose_of_children(turn: &Turn, policy: DeletionPolicy) -> Result<Option<Hold>, Error> {
    let mut desired = Desired::default();
    turn.complete(&mut desired);
    desired.goal = Goal::Finalize;
    desired.hold = match policy {
        _ if turn.was_orphaned() => Some(Hold::Orphan),
        DeletionPolicy::Delete => None,
        _ => Some(Hold::Abandon),
    };
    let Driven { plan, hold } = drive(turn, &desired, Access::default()).await?;
    if plan.has_refusals() {
        Err(Error::children(plan))
    } else {
        Ok(hold)
    }
}

/// The garbage collector is next, so a pause or policy that was set since the read must stop this.
async fn let_go(turn: &Turn) -> Result<(), Error> {
    let owner = &turn.owner;
    let patch = |meta: &_| {
        owner
            .check(meta, true)
            .map(|()| owner.shared.signature.hold(meta, false))
    };
    owner.patch_metadata(patch).await.map(drop)
}
