//! Carries out an operation's steps from where its record says, until one has to wait.

use std::{sync::atomic::Ordering::Relaxed, time::Duration};

use anyhow::{Result, anyhow};
use windlass::{
    actuation::{self, Action, Child, Children, Plan, Readiness, Severity},
    object::{Meta, ObjectId},
    ownership::marks,
};
use windlass_helm::{History, Hook, Operation, Progress, Record, Release, State, Step};

use super::{
    blocking, crds, fields,
    objects::{self, Members, is_hook, prepare},
    rehearse::{describe, rehearse},
    resource::Resource,
    status::{self, Halt},
    store::Store,
    uninstall,
};
use crate::names::TIMEOUT;

/// How an operation, or its beginning, has ended.
pub(super) enum Ending {
    Done,
    /// With a cause that is safe to show.
    Failed(String),
}

/// Where a step stands. The texts may quote values.
pub(super) enum Standing {
    Done,
    Waiting(String),
    /// A request has failed in a way that may pass.
    Hindered(String),
    Failed(String),
}

/// After a failure, the record says so and holds where the next try starts.
pub(super) async fn carry_out(
    resource: &Resource<'_>,
    store: &mut Store<'_>,
    record: &Record,
    operation: Operation,
    release: &Release,
) -> Result<Ending, Halt> {
    let mut progress = record.progress().unwrap_or_default();
    let steps = blocking(|| operation.steps(release, progress))?;
    let members = Members::of(resource, release).await?;
    let mut record = record.clone();
    while let Some(step) = steps.get(progress.done()) {
        let standing = match step {
            Step::Hook(hook) => run_hook(resource, store, release, &members, hook).await?,
            Step::Discard(hooks) => {
                // Once they are gone, only the record shows that they have run.
                record = save(resource, store, record, progress).await?;
                discard(resource, release, hooks).await?
            }
            Step::Objects if operation == Operation::Uninstall => {
                uninstall::remove_objects(resource, store, &members).await?
            }
            Step::Objects => {
                apply_objects(resource, &members, operation, progress.done() > 0).await?
            }
        };
        if matches!(standing, Standing::Done) {
            progress = progress.advance();
            continue;
        }
        record = save(resource, store, record, progress).await?;
        let timeout = resource
            .options
            .timeout()
            .unwrap_or(resource.operator.settings.helm_timeout);
        let left = timeout.checked_sub(record.idle_time(resource.now()));
        // An uninstall waits for its objects only on request, and then for as long as they take.
        let is_unlimited = operation == Operation::Uninstall
            && matches!((step, &standing), (Step::Objects, Standing::Waiting(_)));
        let left = if is_unlimited {
            Some(Duration::MAX)
        } else {
            left
        };
        let say = |cause: &str| explain(resource, &members, step, cause);
        let (cause, is_timeout) = match (standing, left) {
            (Standing::Waiting(what), Some(left)) => return Err(Halt::Waiting(say(&what)?, left)),
            (Standing::Hindered(cause), Some(_)) => return Err(anyhow!(say(&cause)?).into()),
            (Standing::Waiting(cause) | Standing::Hindered(cause), None) => (
                format!(
                    "timed out after {timeout:?} (see {TIMEOUT} and --helm-timeout): {}",
                    say(&cause)?
                ),
                true,
            ),
            (Standing::Failed(cause), _) => (say(&cause)?, false),
            (Standing::Done, _) => continue,
        };
        let retry = progress.after_failure(&steps, is_timeout);
        let (state, retry) = match (operation, step) {
            // As with Helm, once the objects are gone nothing holds the release.
            (Operation::Uninstall, _) if progress.is_past_objects(&steps) => {
                let reason = status::error_reason(operation);
                resource
                    .cx
                    .subject()
                    .event(Severity::Warning, reason, cause)
                    .await;
                return Ok(Ending::Done);
            }
            (Operation::Uninstall, Step::Objects) => {
                (State::Uninstalling, retry.skip_to_objects(&steps))
            }
            (Operation::Uninstall, _) => (State::Uninstalling, retry),
            _ => (State::Failed, retry),
        };
        store.set_state(&record, state, &cause, Some(retry)).await?;
        // A Job that has timed out may still be at work, and needs the hooks before it.
        if !is_timeout
            && let Err(error) =
                discard(resource, release, &progress.discarded_on_failure(&steps)).await
        {
            tracing::warn!(
                error = format!("{error:#}"),
                "cannot delete the hooks of a failed event"
            );
        }
        return Ok(Ending::Failed(cause));
    }
    Ok(Ending::Done)
}

/// Halts while another client is at work on the release.
pub(super) fn check_idle(resource: &Resource<'_>, history: &History) -> Result<(), Halt> {
    let left = history.foreign_operation(resource.now(), resource.operator.settings.patience());
    history.latest().zip(left).map_or(Ok(()), |(latest, left)| {
        Err(Halt::busy(resource, latest, left))
    })
}

async fn save(
    resource: &Resource<'_>,
    store: &mut Store<'_>,
    record: Record,
    progress: Progress,
) -> Result<Record> {
    match record.progress() == Some(progress) {
        true => Ok(record),
        false => {
            store
                .edit(&record, Record::set_progress(progress, resource.now()))
                .await
        }
    }
}

fn explain(resource: &Resource<'_>, members: &Members, step: &Step, cause: &str) -> Result<String> {
    let mut redactor = members.redactor(resource)?;
    let Step::Hook(hook) = step else {
        return Ok(redactor.clean(cause));
    };
    redactor.learn(hook.object());
    Ok(format!("{} hook {}", hook.event(), redactor.clean(cause)))
}

async fn apply_objects(
    resource: &Resource<'_>,
    members: &Members,
    operation: Operation,
    follows_hooks: bool,
) -> Result<Standing> {
    if operation == Operation::Upgrade
        && follows_hooks
        && let Some(cause) = rehearse(resource, members).await?
    {
        return Ok(Standing::Failed(cause));
    }
    if resource.options.forces(operation) {
        fields::take_all(resource, &members.ids).await?;
    }
    standing(objects::changes(resource, members)?.apply().await)
}

async fn run_hook(
    resource: &Resource<'_>,
    store: &mut Store<'_>,
    release: &Release,
    members: &Members,
    hook: &Hook,
) -> Result<Standing> {
    resource.has_run_hooks.store(true, Relaxed);
    let (object, id) = prepare(resource, release, hook.object().clone()).await?;
    if id.is_none() {
        // Its definition may be among the objects that would follow it.
        let kind = windlass::manifest::gvk(&object)?;
        let defines_it =
            |it: &serde_json::Value| crds::defined_kind(it).as_ref() == Some(kind.group_kind());
        let definitions = members.objects()?.into_iter().filter(defines_it);
        match standing(
            objects::members(resource)
                .with_all(definitions)
                .partial()
                .apply()
                .await,
        )? {
            Standing::Done => {}
            unfinished => return Ok(unfinished),
        }
    }
    let apply = |is_listed: bool| {
        let mut child = Child::new(&object);
        if hook.replaces_its_predecessor() {
            child = child.once_for(hook.run());
        }
        let children = objects::children(resource)
            .claim_if(move |live| is_hook(live) && (is_listed || is_marked(live)));
        match hook.is_permanent() {
            true => children.adopt().with(child.spare()),
            false => children.with(child),
        }
        .partial()
        .apply()
    };
    let mut applied = apply(false).await;
    if applied
        .as_ref()
        .is_err_and(|error| error.reason() == "ManagementConflict")
    {
        if hook.is_permanent() {
            // It exists, which is all that the hook was for.
            return Ok(Standing::Done);
        }
        if let Some(id) = &id
            && is_earlier_hook(resource, store, id).await?
        {
            applied = apply(true).await;
        }
    }
    standing(applied)
}

/// Such as the hook of a predecessor of this name. Those of other owners are never offered.
fn is_marked(live: &Meta) -> bool {
    live.labels().get(marks::IDENTITY_LABEL).is_some()
}

/// Plain Helm leaves no mark on a hook, so only its records can tell.
async fn is_earlier_hook(
    resource: &Resource<'_>,
    store: &mut Store<'_>,
    id: &ObjectId,
) -> Result<bool> {
    let records = store.history().records().to_vec();
    // The last is the one under way, unless that is an uninstall.
    let earlier = records
        .iter()
        .rev()
        .skip(usize::from(!resource.cx.object().meta().is_deleting()));
    for record in earlier.filter(|record| record.state() != State::Failed || !record.is_stamped()) {
        if uninstall::hook_ids(resource, &store.content(record).await?)
            .await?
            .contains(id)
        {
            return Ok(true);
        }
    }
    Ok(false)
}

async fn discard(resource: &Resource<'_>, release: &Release, hooks: &[Hook]) -> Result<Standing> {
    let mut children = objects::children(resource).partial();
    for hook in hooks {
        children = prepare(resource, release, hook.object().clone())
            .await?
            .1
            .into_iter()
            .fold(children, Children::retire);
    }
    Ok(match standing(children.apply().await)? {
        // The next hook of that name waits for it.
        Standing::Waiting(_) => Standing::Done,
        other => other,
    })
}

pub(super) fn standing(applied: Result<Plan, actuation::Error>) -> Result<Standing> {
    let plan = match applied {
        Ok(plan) => plan,
        Err(error) => error.plan().cloned().ok_or(error)?,
    };
    let refused = Vec::from_iter(
        plan.steps()
            .iter()
            .filter(|step| step.action() == Action::Refuse),
    );
    Ok(match plan.progress() {
        _ if refused.iter().any(|step| !step.is_transient()) => {
            Standing::Failed(describe(&refused))
        }
        _ if !refused.is_empty() => Standing::Hindered(describe(&refused)),
        Readiness::Failed(why) => Standing::Failed(why),
        Readiness::Waiting(why) => Standing::Waiting(why),
        _ => Standing::Done,
    })
}
