//! Keeps the deployed revision's objects as it made them, and prunes the rest, with no Helm process.

use std::{collections::BTreeSet, sync::Arc};

use anyhow::{Result, anyhow, bail};
use windlass::{actuation::Readiness, object::ObjectId};
use windlass_helm::{Record, Release};

use super::{
    objects::{self, Members},
    resource::Resource,
    status, status_fields,
    store::Store,
};
use crate::names::UPGRADE_REQUEST;

/// What is remembered of a deployed revision.
pub(super) struct Manifest {
    record_uid: String,
    pub(super) chart: String,
    pub(super) chart_version: String,
    members: Members,
}

impl Manifest {
    async fn of(resource: &Resource<'_>, record: &Record, release: &Release) -> Result<Self> {
        Ok(Self {
            record_uid: record.meta().uid().to_owned(),
            chart: release.chart_name().to_owned(),
            chart_version: release.chart_version().to_owned(),
            members: Members::of(resource, release).await?,
        })
    }

    pub(super) fn is_of(&self, record: &Record) -> bool {
        self.record_uid == record.meta().uid()
    }

    pub(super) fn members(&self) -> &Members {
        &self.members
    }
}

/// Gives the objects' readiness, if it is tracked.
pub(super) async fn repair(resource: &Resource<'_>, store: &mut Store<'_>) -> Result<Readiness> {
    let Some(record) = store.history().deployed().cloned() else {
        status::show_not_deployed(resource);
        return Ok(Readiness::Ready);
    };
    let (memory, key) = (&resource.operator.memory, resource.cx.key());
    let (manifest, dropped) = match memory.manifest(key).filter(|known| known.is_of(&record)) {
        Some(known) => (known, Vec::new()),
        None => {
            let manifest = Manifest::of(resource, &record, &store.content(&record).await?).await?;
            let dropped = dropped_by(resource, store, &record, &manifest.members).await?;
            (Arc::new(manifest), dropped)
        }
    };
    let members = &manifest.members;
    let has_dropped = !dropped.is_empty();
    let mut children = objects::whole(resource, members, dropped)?;
    // After an unfinished upgrade, the objects are put back whatever the drift policy.
    if store
        .history()
        .latest()
        .is_some_and(|latest| latest.revision() == record.revision())
    {
        children = children.only_repair();
    }
    if resource.options.track_readiness || status_fields::follow_status(resource) {
        children = children.await_readiness();
    }
    let applied = children.apply().await;
    if let Some(gvk) = &members.unserved {
        bail!(
            "the release has a {gvk}, which the server no longer serves; the annotation {UPGRADE_REQUEST} renders the chart again"
        );
    }
    // The status lists the dropped objects until they are gone.
    if applied.is_ok() || !has_dropped {
        status::show_release(resource, &record, &manifest);
        memory.keep_manifest(key, Arc::clone(&manifest));
    }
    if let Some(plan) = applied.as_ref().map_or_else(|error| error.plan(), Some) {
        status_fields::show(resource, plan, members, resource.is_confidential(&record))?;
    }
    match applied {
        // A workload's conditions can quote its spec.
        Ok(plan) if resource.options.track_readiness => Ok(match plan.readiness() {
            Readiness::Waiting(what) => {
                Readiness::Waiting(members.redactor(resource)?.clean(&what))
            }
            Readiness::Failed(what) => Readiness::Failed(members.redactor(resource)?.clean(&what)),
            ready => ready,
        }),
        Ok(_) => Ok(Readiness::Ready),
        Err(error) => Err(anyhow!(
            members
                .redactor(resource)?
                .clean(&format!("cannot repair: {:#}", anyhow!(error)))
        )),
    }
}

/// The objects of the revision before that this one lacks. Pruning finds only those that have been
/// children, and another program may have made them.
pub(super) async fn dropped_by(
    resource: &Resource<'_>,
    store: &mut Store<'_>,
    record: &Record,
    members: &Members,
) -> Result<Vec<ObjectId>> {
    let stored = resource.stored_status();
    let mut former = status::listed_objects(&stored);
    let is_listed = |revision: u32| stored["deployedRelease"]["revision"] == revision;
    let mut records = store.history().records().iter();
    let replaced = records
        .find(|it| Some(it.revision()) == record.replaces())
        .cloned();
    if let Some(replaced) =
        replaced.filter(|it| !is_listed(it.revision()) && !is_listed(record.revision()))
    {
        former.extend(
            Members::of(resource, &store.content(&replaced).await?)
                .await?
                .removable,
        );
    }
    Ok(lacking(members, former))
}

/// Those of `former` that are not among `members`, each once.
pub(super) fn lacking(
    members: &Members,
    former: impl IntoIterator<Item = ObjectId>,
) -> Vec<ObjectId> {
    let identity = |id: &ObjectId| (id.gvk().group_kind().clone(), id.key().clone());
    let mut seen: BTreeSet<_> = members.ids.iter().map(identity).collect();
    former
        .into_iter()
        .filter(|id| seen.insert(identity(id)))
        .collect()
}
