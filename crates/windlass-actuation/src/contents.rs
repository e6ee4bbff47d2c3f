//! Asks the server what a deletion would take with it, or cut short.

use std::collections::{BTreeMap, btree_map::Entry};

use windlass_cache::{Cache, Detail, Object, Query};
use windlass_object::{Gvk, Key, ObjectId, Scope};
use windlass_ownership::is_kept;
use windlass_plan::{Contents, defined_kind, has_run, is_definition, is_namespace};

use crate::{error::Error, shared::label_in};

const JOB_UID_LABEL: &str = "batch.kubernetes.io/controller-uid";

/// The claims of each namespace, listed once in a run. There are none where that is not allowed.
#[derive(Default)]
pub(crate) struct Claims(BTreeMap<Option<String>, Option<Vec<Object>>>);

pub(crate) async fn of(
    cache: &Cache,
    object: &Object,
    claims: &mut Claims,
) -> Result<Contents, Error> {
    match object.gvk() {
        kind if is_namespace(kind) => of_namespace(cache, object.key().name()).await,
        kind if is_definition(kind) => of_definition(cache, object).await,
        _ => claims_of(cache, object, claims).await,
    }
}

/// Whether a container of the Job has run. If its Pods cannot be seen, one may have.
pub(crate) async fn has_job_run(cache: &Cache, job: &Object) -> Result<bool, Error> {
    let query = Query::new(Gvk::new("", "v1", "Pod")).namespaces(job.key().namespace());
    let pods = visible(
        cache,
        query.labels(label_in(JOB_UID_LABEL, [job.meta().uid()])?),
    )
    .await?;
    let has_pod_run = |pod: &Object| pod.decode().map_or(true, |it| has_run(&it));
    Ok(pods.is_none_or(|pods| pods.is_empty() || pods.iter().any(has_pod_run)))
}

async fn of_namespace(cache: &Cache, name: &str) -> Result<Contents, Error> {
    for mapping in cache.mapper().all().await? {
        let is_stored = mapping.supports("list")
            && mapping.supports("delete")
            && mapping.gvk().kind() != "Event";
        if mapping.scope() == Scope::Namespaced && is_stored {
            let query = Query::new(mapping.gvk().clone()).namespaces([name]);
            let contents = kept_among(visible(cache, query.detail(Detail::Metadata)).await?);
            if contents.kept.is_some() {
                return Ok(contents);
            }
        }
    }
    Ok(Contents::default())
}

async fn of_definition(cache: &Cache, definition: &Object) -> Result<Contents, Error> {
    let whole = cache
        .read_live(&definition.id())
        .await?
        .map(|it| it.decode())
        .transpose()?;
    let Some(kind) = whole.as_ref().and_then(defined_kind) else {
        return Ok(Contents::default());
    };
    // Its objects go in every namespace, and not just in those that the controller watches.
    let unconfined = Cache::builder(cache.client().clone())
        .mapper(cache.mapper().clone())
        .build();
    let objects = match cache.mapper().preferred(&kind).await {
        Err(error) if error.is_no_such_kind() => Some(Vec::new()),
        mapping => {
            visible(
                &unconfined,
                Query::new(mapping?.gvk().clone()).detail(Detail::Metadata),
            )
            .await?
        }
    };
    Ok(Contents {
        defined: Some(kind),
        is_unseen: objects.is_none(),
        ..kept_among(objects)
    })
}

async fn claims_of(cache: &Cache, owner: &Object, known: &mut Claims) -> Result<Contents, Error> {
    let namespace = owner.key().namespace();
    let query = Query::new(Gvk::new("", "v1", "PersistentVolumeClaim")).namespaces(namespace);
    let claims = match known.0.entry(namespace.map(str::to_owned)) {
        Entry::Occupied(entry) => entry.into_mut(),
        Entry::Vacant(entry) => entry.insert(visible(cache, query.detail(Detail::Metadata)).await?),
    };
    let mut owned = Vec::new();
    for claim in claims.iter().flatten() {
        if goes_with(cache, claim, owner).await {
            owned.push(claim.clone());
        }
    }
    Ok(Contents {
        owns_claims: claims.is_none() || !owned.is_empty(),
        ..kept_among(Some(owned))
    })
}

/// Directly, or by way of a StatefulSet. One that cannot be read may be the owner's.
async fn goes_with(cache: &Cache, claim: &Object, owner: &Object) -> bool {
    let is_owned = |object: &Object| {
        object
            .meta()
            .owners()
            .any(|it| it.uid == owner.meta().uid())
    };
    let sets = Gvk::new("apps", "v1", "StatefulSet");
    let set = claim
        .meta()
        .owners()
        .find(|it| it.kind == sets.kind() && *owner.gvk() != sets);
    let Some(set) = set.filter(|_| !is_owned(claim)) else {
        return is_owned(claim);
    };
    let set = ObjectId::new(sets, Key::new(claim.key().namespace(), set.name));
    cache
        .read_live(&set)
        .await
        .map_or(true, |it| it.as_ref().is_some_and(is_owned))
}

fn kept_among(objects: Option<Vec<Object>>) -> Contents {
    let kept = objects
        .iter()
        .flatten()
        .find(|it| is_kept(it.meta()) && !it.meta().is_deleting());
    Contents {
        kept: kept.map(Object::id),
        ..Contents::default()
    }
}

/// Gives none for a kind that the controller may not list. It can have no child of that kind.
async fn visible(cache: &Cache, query: Query) -> Result<Option<Vec<Object>>, Error> {
    match cache.list_live(&query).await {
        Err(error) if error.is_forbidden() => Ok(None),
        Err(error) if error.is_no_such_kind() => Ok(Some(Vec::new())),
        result => Ok(Some(result?)),
    }
}
