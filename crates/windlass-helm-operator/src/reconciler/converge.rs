//! Does what the release's history calls for until nothing is left, and then repairs.

use std::{sync::atomic::Ordering::Relaxed, time::Duration};

use windlass::{
    actuation::{Readiness, Severity},
    controller::Outcome,
};
use windlass_helm::{Inputs, Next, Operation, Record, State};

use super::{
    begin, claim, fields,
    memory::Attempt,
    repair::repair,
    resource::{Freshness, Resource},
    rollout, sources,
    status::{self, Halt},
    steps::{self, Ending},
    store::Store,
    tenant,
};

pub(super) async fn converge(resource: &Resource<'_>) -> Result<Outcome, Halt> {
    status::show_initialized(resource);
    let ending = deploy_and_repair(resource).await;
    let turn = rollout::settle(resource, &ending);
    status::show_readiness(resource, &ending?);
    // The inventory drops the hooks only in a reconcile that has none. That must not come at rest.
    let tidying = resource
        .has_run_hooks
        .load(Relaxed)
        .then_some(Duration::ZERO);
    let soonest = [resource.options.resync(), turn, tidying]
        .into_iter()
        .flatten()
        .min();
    Ok(soonest.map_or(Outcome::done(), Outcome::resync_after))
}

async fn deploy_and_repair(resource: &Resource<'_>) -> Result<Readiness, Halt> {
    tenant::require(resource, Freshness::Cached).await?;
    let mut store = Store::cached(resource)?;
    let deployment = catch_up(resource, &mut store).await;
    match &deployment {
        Ok(()) => {
            resource.operator.memory.clear_failure(resource.cx.key());
            status::show_no_failure(resource);
        }
        // What is deployed is kept in repair while its successor fails, or lacks its values.
        Err(Halt::Failed(_) | Halt::BackingOff(_)) => {}
        Err(Halt::Refused {
            reason: sources::UNAVAILABLE,
            ..
        }) if stands_deployed(resource, &mut store).await? => {}
        Err(_) => return deployment.map(|()| Readiness::Ready),
    }
    let repaired = repair(resource, &mut store).await;
    status::show_irreconcilable(resource, repaired.as_ref().err());
    deployment?;
    Ok(repaired?)
}

/// The cache can show that there is nothing to do. Every decision to act is made on live reads.
async fn catch_up<'a>(resource: &'a Resource<'a>, store: &mut Store<'a>) -> Result<(), Halt> {
    let mut inputs = resource.inputs(Freshness::Cached).await?;
    if is_as_last_seen(resource, store) {
        let next = store.history().next(
            &inputs,
            resource.now(),
            resource.operator.settings.patience(),
        );
        if matches!(next, Next::Keep) || rollout::still_waits(resource, &inputs) {
            return Ok(());
        }
    }
    if inputs.is_confidential() {
        inputs = resource.inputs(Freshness::Live).await?;
    }
    tenant::require(resource, Freshness::Live).await?;
    *store = Store::read(resource).await?;
    deploy(resource, store, &inputs).await
}

/// Whether the latest revision is the one last repaired, and the records need no edit.
fn is_as_last_seen(resource: &Resource<'_>, store: &Store<'_>) -> bool {
    let history = store.history();
    let known = resource.operator.memory.manifest(resource.cx.key());
    known
        .zip(history.latest())
        .is_some_and(|(known, latest)| known.is_of(latest))
        && history.records().iter().all(Record::is_linked)
        && history.overtaken().is_empty()
}

/// Whether the release is this resource's, with no operation unfinished.
async fn stands_deployed<'a>(
    resource: &'a Resource<'a>,
    store: &mut Store<'a>,
) -> Result<bool, Halt> {
    if !is_as_last_seen(resource, store) {
        *store = Store::read(resource).await?;
    }
    let is_deployed = |latest: &Record| latest.state() == State::Deployed && latest.is_linked();
    Ok(store.history().latest().is_some_and(is_deployed)
        && store.history().is_for(&resource.owner) == Some(true))
}

async fn deploy(
    resource: &Resource<'_>,
    store: &mut Store<'_>,
    inputs: &Inputs,
) -> Result<(), Halt> {
    claim::check(resource, store).await?;
    steps::check_idle(resource, store.history())?;
    if let Some(base) = store
        .history()
        .base()
        .filter(|it| !it.is_stamped() || !it.is_linked())
        .cloned()
    {
        fields::take_from_client_side(resource, &store.content(&base).await?).await?;
    }
    store.link(Some(&resource.owner)).await?;

    let attempt = Attempt::of_deployment(resource, inputs);
    let mut failure = None;
    loop {
        store.supersede().await?;
        let history = store.history().clone();
        let (operation, ending) = match history.next(
            inputs,
            resource.now(),
            resource.operator.settings.patience(),
        ) {
            Next::Keep => return Ok(()),
            Next::Wait(record, left) => return Err(Halt::busy(resource, record, left)),
            Next::Interrupt(record) => {
                resource.cx.subject().confirm().await?;
                tracing::warn!(
                    revision = record.revision(),
                    "marking an unfinished revision as failed"
                );
                store
                    .set_state(record, State::Failed, "Interrupted", None)
                    .await?;
                continue;
            }
            Next::RollBack(deployed) => {
                begin::rollback(resource, store, deployed).await?;
                continue;
            }
            Next::Resume(record) => (record.operation(), finish(resource, store, record).await),
            Next::Compare(_) | Next::Deploy(_) if failure.is_some() => {
                return failure.map_or(Ok(()), Err);
            }
            Next::Compare(_) | Next::Deploy(Operation::Upgrade)
                if rollout::must_wait(resource, store, inputs).await? =>
            {
                return Ok(());
            }
            Next::Compare(record) => {
                attempt.check_wait()?;
                (
                    Operation::Upgrade,
                    begin::takeover(resource, store, inputs, record).await,
                )
            }
            Next::Deploy(operation) => {
                attempt.check_wait()?;
                (
                    operation,
                    begin::deployment(resource, store, inputs, operation).await,
                )
            }
        };
        match ending {
            Ok(Ending::Done) => {}
            Ok(Ending::Failed(cause)) => failure = Some(attempt.fail(operation, cause).await),
            Err(halt) => {
                attempt
                    .last_failure()
                    .inspect(|failure| status::show_failure(resource, failure));
                return Err(halt);
            }
        }
    }
}

/// Carries out a pending revision, and stores how it ended.
async fn finish(
    resource: &Resource<'_>,
    store: &mut Store<'_>,
    record: &Record,
) -> Result<Ending, Halt> {
    let (operation, revision) = (record.operation(), record.revision());
    let release = store.content(record).await?;
    let ending = steps::carry_out(resource, store, record, operation, &release).await?;
    if matches!(ending, Ending::Done) {
        let description = match operation {
            Operation::Rollback => "Rolled back after a failed upgrade".to_owned(),
            _ => format!("{operation:?} complete"),
        };
        store
            .set_state(record, State::Deployed, &description, None)
            .await?;
        tracing::info!(
            revision,
            ?operation,
            chart_version = release.chart_version(),
            "deployed"
        );
        if operation != Operation::Rollback {
            let note = format!("Deployed revision {revision}");
            resource
                .cx
                .subject()
                .event(Severity::Normal, status::success_reason(operation), note)
                .await;
        }
    }
    Ok(ending)
}
