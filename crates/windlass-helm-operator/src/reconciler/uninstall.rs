//! What the finalizer stands for. It needs neither the chart nor the `spec`.

use std::time::Duration;

use anyhow::{Result, anyhow};
use serde_json::Value;
use windlass::{
    actuation::{Children, Severity},
    controller::Outcome,
    object::ObjectId,
    ownership::Relation,
};
use windlass_helm::{HOOK_ANNOTATION, Operation, Record, Release, State, Step, check_name};

use super::{
    blocking, claim,
    memory::Attempt,
    objects::{self, Members, is_hook, prepare},
    resource::Resource,
    status::{self, Halt},
    steps::{self, Ending, Standing, standing},
    store::Store,
    tenant,
};

pub(super) async fn uninstall(resource: &Resource<'_>) -> Result<Outcome, Halt> {
    let attempt = Attempt::of_uninstall(resource);
    attempt.check_wait()?;
    tenant::outlive(resource).await?;
    let mut store = own_records(resource).await?;
    // With no tenant, what its records say must not be carried out.
    let ending = match store
        .history()
        .base()
        .filter(|_| !resource.has_lost_tenant())
        .cloned()
    {
        Some(base) => take_down(resource, &mut store, &base).await?,
        // A namespace's deletion takes the records first.
        None => ending_of(remove(resource, Vec::new()).await?)?,
    };
    if let Ending::Failed(cause) = ending {
        return Err(attempt.fail(Operation::Uninstall, cause).await);
    }
    let records = store.history().records().to_vec();
    store.delete(&records).await?;
    if !records.is_empty() {
        tracing::info!("uninstalled");
        let reason = status::success_reason(Operation::Uninstall);
        resource
            .cx
            .subject()
            .event(Severity::Normal, reason, "Uninstalled the release")
            .await;
    }
    status::show_uninstalled(resource);
    Ok(Outcome::done())
}

/// Leaves a release that plain Helm can manage.
pub(super) async fn abandon(resource: &Resource<'_>) -> Result<()> {
    tenant::outlive(resource).await?;
    let mut store = own_records(resource).await?;
    // Another program's objects may refer to the resource, and have yet to become children. The plan
    // deletes nothing of an owner that abandons it: it takes the reference away.
    if let Some(base) = store
        .history()
        .base()
        .filter(|base| !base.is_linked())
        .cloned()
    {
        let release = store.content(&base).await?;
        let ids = [
            Members::of(resource, &release).await?.ids,
            hook_ids(resource, &release).await?,
        ];
        ids.concat()
            .into_iter()
            .fold(named_by_owner(resource), Children::retire)
            .apply()
            .await?;
    }
    store.link(None).await
}

/// The objects' step. Whatever else is a child goes when the finalizer does.
pub(super) async fn remove_objects(
    resource: &Resource<'_>,
    store: &mut Store<'_>,
    members: &Members,
) -> Result<Standing> {
    let mut ids = members.removable.clone();
    let history = store.history();
    let unfinished = history.latest().filter(|latest| {
        history
            .base()
            .is_some_and(|base| base.revision() != latest.revision())
    });
    if let Some(record) = unfinished.cloned() {
        ids.extend(
            Members::of(resource, &store.content(&record).await?)
                .await?
                .removable,
        );
    }
    remove(resource, ids).await
}

/// Of those that have names, and kinds that are served. Tests are plain Helm's to run.
pub(super) async fn hook_ids(resource: &Resource<'_>, release: &Release) -> Result<Vec<ObjectId>> {
    let mut ids = Vec::new();
    let is_test = |hook: &Value| {
        matches!(
            hook["metadata"]["annotations"][HOOK_ANNOTATION].as_str(),
            Some("test" | "test-success")
        )
    };
    for object in blocking(|| release.hook_objects())?
        .into_iter()
        .filter(|it| !is_test(it))
    {
        ids.extend(
            prepare(resource, release, object)
                .await?
                .1
                .filter(|id| !id.key().name().is_empty()),
        );
    }
    Ok(ids)
}

/// Empty if the release of this name is someone else's.
async fn own_records<'a>(resource: &'a Resource<'a>) -> Result<Store<'a>> {
    if check_name(resource.release.name()).is_ok() {
        let mut store = Store::read(resource).await?;
        if claim::is_own(resource, &mut store).await? {
            return Ok(store);
        }
    }
    Ok(Store::of(resource, Vec::new()))
}

/// Runs the delete hooks of `base` around the removal of its objects. The latest record keeps the progress.
async fn take_down(
    resource: &Resource<'_>,
    store: &mut Store<'_>,
    base: &Record,
) -> Result<Ending, Halt> {
    let mut latest = store.history().latest().unwrap_or(base).clone();
    let is_under_way = latest.state() == State::Uninstalling;
    // That one is most likely our own, and if not, doing it twice does no harm.
    if !is_under_way {
        steps::check_idle(resource, store.history())?;
    }
    let release = store.content(base).await?;
    let members = Members::of(resource, &release).await?;
    let stored = latest.progress().filter(|_| is_under_way);
    let mut progress = stored
        .unwrap_or_default()
        .begin(|| resource.cx.cache().random().u64());
    let steps = blocking(|| Operation::Uninstall.steps(&release, progress))?;
    let has_worked =
        is_under_way || (store.history().has_worked() && latest.state() != State::Uninstalled);

    let ending = if has_worked && steps.len() > 1 {
        if !progress.is_past_objects(&steps)
            && matches!(steps.first(), Some(Step::Hook(_)))
            && is_collected(resource, &members).await?
        {
            progress = progress.skip_to_objects(&steps);
        }
        if stored != Some(progress) {
            latest = store
                .set_state(
                    &latest,
                    State::Uninstalling,
                    "Deletion in progress",
                    Some(progress),
                )
                .await?;
        }
        let ending =
            steps::carry_out(resource, store, &latest, Operation::Uninstall, &release).await?;
        if matches!(ending, Ending::Done) {
            store
                .set_state(&latest, State::Uninstalled, "Uninstallation complete", None)
                .await?;
        }
        ending
    } else {
        match remove_objects(resource, store, &members).await? {
            // It may have failed for want of the very right to read them. What it did make is a child.
            Standing::Failed(_) if !has_worked && base.is_linked() => Ending::Done,
            standing => ending_of(standing)?,
        }
    };
    if matches!(ending, Ending::Done) {
        let mut hooks = hook_ids(resource, &release).await?;
        hooks.retain(|id| !["Namespace", "CustomResourceDefinition"].contains(&id.gvk().kind()));
        let retirement = hooks
            .into_iter()
            .fold(named_by_owner(resource), Children::retire);
        // The operator needs no rights for a hook that it has never run.
        if let Standing::Hindered(cause) = standing(retirement.apply().await)? {
            return Err(anyhow!(cause).into());
        }
    }
    Ok(ending)
}

/// Whether the garbage collector has the objects, as in a foreground deletion. A pre-delete hook
/// would then lack its account and whatever it is to talk to, and could never end.
async fn is_collected(resource: &Resource<'_>, members: &Members) -> Result<bool> {
    if resource
        .cx
        .object()
        .meta()
        .finalizers()
        .any(|name| name == "foregroundDeletion")
    {
        return Ok(true);
    }
    let home = resource.cx.key().namespace();
    let collectable: Vec<_> = members
        .removable
        .iter()
        .filter(|id| home.is_none() || id.key().namespace() == home)
        .collect();
    for id in &collectable {
        if resource
            .cx
            .cache()
            .read_live(id)
            .await?
            .is_some_and(|live| !live.meta().is_deleting())
        {
            return Ok(false);
        }
    }
    Ok(!collectable.is_empty())
}

/// Deletes these and the objects that the status lists, as far as the plan allows.
async fn remove(resource: &Resource<'_>, ids: Vec<ObjectId>) -> Result<Standing> {
    let ids = ids
        .into_iter()
        .chain(status::listed_objects(&resource.stored_status()));
    let named = ids.filter(|id| !id.key().name().is_empty());
    let children = named.fold(objects::members(resource).partial(), Children::retire);
    Ok(match standing(children.apply().await)? {
        Standing::Waiting(_) if !resource.options.wait_for_uninstall => Standing::Done,
        waiting @ Standing::Waiting(_) => {
            status::show_removal_awaited(resource);
            waiting
        }
        other => other,
    })
}

/// A refusal to delete quotes no value.
fn ending_of(standing: Standing) -> Result<Ending, Halt> {
    match standing {
        Standing::Done => Ok(Ending::Done),
        Standing::Waiting(what) => Err(Halt::Waiting(what, Duration::MAX)),
        Standing::Hindered(cause) => Err(anyhow!(cause).into()),
        Standing::Failed(cause) => Ok(Ending::Failed(cause)),
    }
}

/// An empty set in which a hook or member counts as the resource's if it says so itself.
fn named_by_owner<'a>(resource: &Resource<'a>) -> Children<'a> {
    let (owner, release) = (resource.owner.clone(), resource.release.clone());
    objects::children(resource).partial().claim_if(move |live| {
        (is_hook(live) || windlass_helm::is_member(live, &release))
            && matches!(owner.relation(live), Relation::Owned(_))
    })
}
