//! Does what the release's history calls for until nothing is left, and then repairs.

use windlass::{actuation::Severity, controller::Outcome};
use windlass_helm::{Inputs, Next, Operation, Record, State};

use super::{
    begin, claim, fields,
    memory::Attempt,
    repair::repair,
    resource::Resource,
    status::{self, Halt},
    steps::{self, Ending},
    store::Store,
};

pub(super) async fn converge(resource: &Resource<'_>) -> Result<Outcome, Halt> {
    status::show_initialized(resource);
    let inputs = resource.inputs().map_err(Halt::invalid)?;
    let mut store = Store::cached(resource)?;
    let mut deployment = Ok(());
    if !is_at_rest(resource, &store, &inputs) {
        store = Store::read(resource).await?;
        deployment = deploy(resource, &mut store, &inputs).await;
    }
    match deployment {
        Ok(()) => {
            resource.operator.memory.clear_failure(resource.cx.key());
            status::show_no_failure(resource);
        }
        // What is deployed is kept in repair while its successor fails.
        Err(Halt::Failed(_) | Halt::BackingOff(_)) => {}
        Err(halt) => return Err(halt),
    }
    let repaired = repair(resource, &mut store).await;
    status::show_irreconcilable(resource, repaired.as_ref().err());
    deployment?;
    status::show_readiness(resource, &repaired?);
    Ok(resource
        .options
        .resync()
        .map_or(Outcome::done(), Outcome::resync_after))
}

/// Whether the cache shows the revision last seen, and nothing to do. Every decision to act is made
/// on a live read.
fn is_at_rest(resource: &Resource<'_>, store: &Store<'_>, inputs: &Inputs) -> bool {
    let history = store.history();
    let known = resource.operator.memory.manifest(resource.cx.key());
    known
        .zip(history.latest())
        .is_some_and(|(known, latest)| known.is_of(latest))
        && matches!(
            history.next(
                inputs,
                resource.now(),
                resource.operator.settings.patience()
            ),
            Next::Keep
        )
        && history.records().iter().all(Record::is_linked)
        && history.overtaken().is_empty()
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
