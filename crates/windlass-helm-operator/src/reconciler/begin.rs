//! From the inputs to a pending record. Until that exists, only `crds/` has been written.

use anyhow::Result;
use windlass::{actuation::Severity, manifest};
use windlass_helm::{Inputs, Likeness, Operation, Progress, Record, Release, Request, Step};

use super::{
    blocking, crds,
    objects::{Members, scope_of},
    rehearse::rehearse,
    resource::Resource,
    status::Halt,
    steps::Ending,
    store::Store,
};

/// Takes a revision that someone else deployed as it stands, if it is of these inputs. A new render
/// could change a generated password.
pub(super) async fn takeover(
    resource: &Resource<'_>,
    store: &mut Store<'_>,
    inputs: &Inputs,
    record: &Record,
) -> Result<Ending, Halt> {
    let found = store.content(record).await?;
    let likeness = blocking(|| found.likeness(inputs.chart(), inputs.values()))?;
    if likeness == Likeness::Different {
        return deployment(resource, store, inputs, Operation::Upgrade).await;
    }
    if likeness == Likeness::Unsure {
        let release = match render(resource, store, inputs, Operation::Upgrade).await? {
            Ok(release) => release,
            Err(cause) => return Ok(Ending::Failed(cause)),
        };
        if !blocking(|| release.renders_as(&found))? {
            // Nobody has asked for a change, so what this render lacks is not deleted.
            return lock(resource, store, inputs, Operation::Upgrade, release, None).await;
        }
    }
    store.edit(record, record.take(inputs)).await?;
    tracing::info!(
        revision = record.revision(),
        "took the release as it stands"
    );
    Ok(Ending::Done)
}

pub(super) async fn deployment(
    resource: &Resource<'_>,
    store: &mut Store<'_>,
    inputs: &Inputs,
    operation: Operation,
) -> Result<Ending, Halt> {
    let replaces = store.history().base().map(Record::revision);
    match render(resource, store, inputs, operation).await? {
        Ok(release) => lock(resource, store, inputs, operation, release, replaces).await,
        Err(cause) => Ok(Ending::Failed(cause)),
    }
}

pub(super) async fn rollback(
    resource: &Resource<'_>,
    store: &mut Store<'_>,
    to: &Record,
) -> Result<()> {
    let mut release = store.content(to).await?;
    let progress = Progress::default().begin(|| resource.cx.cache().random().u64());
    let (name, revision) = (&resource.release, store.history().next_revision());
    let secret = blocking(|| {
        to.begin_rollback(
            name,
            &mut release,
            revision,
            &resource.owner,
            progress,
            resource.now(),
        )
    })?;
    store.create(secret, release).await
}

/// The inner error is why the chart cannot be rendered, and is safe to show.
async fn render(
    resource: &Resource<'_>,
    store: &mut Store<'_>,
    inputs: &Inputs,
    operation: Operation,
) -> Result<Result<Release, String>, Halt> {
    let clean = |cause: String| Ok(Err(resource.redactor(inputs.values()).clean(&cause)));
    // What follows can be long, and the renderer has a limit of its own.
    resource.cx.release_worker();
    if let Err(error) = crds::install(resource, inputs).await {
        return clean(format!("crds/: {error:#}"));
    }
    if let Some(base) = store
        .history()
        .base()
        .filter(|_| operation == Operation::Upgrade)
        .cloned()
    {
        drop_unserved_kinds(resource, store, &base).await?;
    }
    let rendered = tokio::select! {
        biased;
        () = resource.cx.stopping().cancelled() => return Err(Halt::Stopping),
        rendered = resource.operator.renderer.render(request(resource, store, inputs, operation)) => rendered,
    };
    // The wait for a turn can be long, and a lagging cache must not bring back old values.
    resource.cx.subject().confirm().await?;
    rendered.map_or_else(|error| clean(error.to_string()), |release| Ok(Ok(release)))
}

/// Creates the record, unless it is plain already that the operation would fail.
async fn lock(
    resource: &Resource<'_>,
    store: &mut Store<'_>,
    inputs: &Inputs,
    operation: Operation,
    mut release: Release,
    replaces: Option<u32>,
) -> Result<Ending, Halt> {
    let request = request(resource, store, inputs, operation);
    let progress = store
        .history()
        .retry_progress(inputs)
        .begin(|| resource.cx.cache().random().u64());
    let prepared = blocking(|| {
        release.objects()?;
        let steps = operation.steps(&release, progress)?;
        Record::begin(
            request,
            &mut release,
            inputs,
            replaces,
            progress,
            resource.now(),
        )
        .map(|secret| (steps, secret))
    });
    let (steps, secret) = match prepared {
        Ok(prepared) => prepared,
        Err(error) => {
            return Ok(Ending::Failed(
                resource.redactor(inputs.values()).clean(&error.to_string()),
            ));
        }
    };
    // A hook may be what removes an obstacle, so with any, the dry run follows them.
    if operation == Operation::Upgrade
        && matches!(steps.first(), Some(Step::Objects))
        && let Some(cause) = rehearse(resource, &Members::of(resource, &release).await?).await?
    {
        return Ok(Ending::Failed(cause));
    }
    store.create(secret, release).await?;
    let excess = store
        .history()
        .excess(resource.operator.settings.max_history as usize);
    store.delete(&excess).await?;
    announce_overrides(resource).await;
    Ok(Ending::Done)
}

pub(super) fn request<'a>(
    resource: &'a Resource<'_>,
    store: &Store<'_>,
    inputs: &'a Inputs,
    operation: Operation,
) -> Request<'a> {
    let revision = store.history().next_revision();
    let mut request = Request::new(
        &resource.release,
        inputs.chart(),
        inputs.values(),
        operation,
        revision,
    );
    (request.public_values, request.user) = (inputs.public_values(), resource.user());
    request
}

/// Helm will not upgrade from a manifest with a kind that the server no longer serves.
async fn drop_unserved_kinds(
    resource: &Resource<'_>,
    store: &mut Store<'_>,
    base: &Record,
) -> Result<()> {
    let known = resource.operator.memory.manifest(resource.cx.key());
    let listed = match known.filter(|known| known.is_of(base)) {
        Some(known) => known.members().objects()?,
        None => Members::of(resource, &store.content(base).await?)
            .await?
            .objects()?,
    };
    let mut unserved = Vec::new();
    for object in &listed {
        let gvk = manifest::gvk(object)?;
        if !unserved.contains(&gvk) && scope_of(resource, &gvk).await?.is_none() {
            unserved.push(gvk);
        }
    }
    if !unserved.is_empty() {
        tracing::info!(
            revision = base.revision(),
            ?unserved,
            "mending the stored manifest"
        );
        let mend = |release: &mut Release| {
            let mut objects = release.objects()?;
            objects
                .retain(|object| manifest::gvk(object).is_ok_and(|gvk| !unserved.contains(&gvk)));
            release.set_objects(&objects)?;
            Record::set_content(release)
        };
        store.rewrite(base, mend).await?;
    }
    Ok(())
}

async fn announce_overrides(resource: &Resource<'_>) {
    let is_hidden = resource.operator.settings.suppress_override_values;
    for (path, value) in resource.operator.watch.overrides.iter() {
        let value = if is_hidden { "****" } else { value };
        let note =
            format!("Chart value {path:?} overridden to {value:?} by operator's watches.yaml");
        resource
            .cx
            .subject()
            .event(Severity::Warning, "OverrideValuesInUse", note)
            .await;
    }
}
