//! Asks the server what a deletion would take with it, or cut short.

use windlass_cache::{Cache, Detail, Object, Query};
use windlass_object::{Gvk, Scope};
use windlass_ownership::is_kept;
use windlass_plan::{Contents, defined_kind, has_run, is_definition, is_namespace};

use crate::{error::Error, shared::label_in};

const JOB_UID_LABEL: &str = "batch.kubernetes.io/controller-uid";

pub(crate) async fn of(cache: &Cache, object: &Object) -> Result<Contents, Error> {
    match object.gvk() {
        kind if is_namespace(kind) => of_namespace(cache, object.key().name()).await,
        kind if is_definition(kind) => of_definition(cache, object).await,
        _ => claims_of(cache, object).await,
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
    let objects = match cache.mapper().preferred(&kind).await {
        Err(error) if error.is_no_such_kind() => None,
        mapping => {
            visible(
                cache,
                Query::new(mapping?.gvk().clone()).detail(Detail::Metadata),
            )
            .await?
        }
    };
    Ok(Contents {
        defined: Some(kind),
        ..kept_among(objects)
    })
}

async fn claims_of(cache: &Cache, owner: &Object) -> Result<Contents, Error> {
    let query =
        Query::new(Gvk::new("", "v1", "PersistentVolumeClaim")).namespaces(owner.key().namespace());
    let mut claims = visible(cache, query.detail(Detail::Metadata)).await?;
    let is_owned = |claim: &Object| claim.meta().owners().any(|it| it.uid == owner.meta().uid());
    claims.iter_mut().for_each(|all| all.retain(is_owned));
    let owns_claims = claims
        .as_ref()
        .map_or(owner.gvk().kind() == "StatefulSet", |it| !it.is_empty());
    Ok(Contents {
        owns_claims,
        ..kept_among(claims)
    })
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
        Err(error) if error.is_forbidden() || error.is_no_such_kind() => Ok(None),
        result => Ok(Some(result?)),
    }
}
