//! Lists every served kind.

use std::{collections::BTreeMap, sync::Arc};

use futures::future::join_all;

use crate::{
    Mapping,
    document::{Document, Group},
    documents::{Documents, Location},
    error::Failure,
};

pub(crate) async fn all(documents: &Documents) -> Result<Vec<Mapping>, Failure> {
    let mut by_kind = BTreeMap::new();
    for path in ["/api", "/apis"] {
        let index = read_afresh(documents, Location::Index(path)).await?;
        let groups = join_all(index.groups.iter().map(|it| in_group(documents, it))).await;
        for mapping in groups.into_iter().flatten().flatten() {
            let kind = mapping.gvk().group_kind().clone();
            by_kind.entry(kind).or_insert(mapping);
        }
    }
    Ok(by_kind.into_values().collect())
}

/// The group's kinds, most preferred version first, or none if any version is unavailable.
async fn in_group(documents: &Documents, group: &Group) -> Option<Vec<Mapping>> {
    let mut mappings = Vec::new();
    for version in &group.versions {
        match &version.resources {
            _ if version.is_stale => return None,
            Some(resources) => mappings.extend_from_slice(resources),
            None => {
                let (group, version) = (group.name.clone(), version.name.clone());
                let document = read_afresh(documents, Location::Version { group, version }).await;
                mappings.extend_from_slice(&document.ok()?.resources);
            }
        }
    }
    Some(mappings)
}

async fn read_afresh(documents: &Documents, location: Location) -> Result<Arc<Document>, Failure> {
    let asked = tokio::time::Instant::now();
    let mut seen = documents.get(&location);
    loop {
        documents.replace(location.clone(), seen).await;
        seen = documents.get(&location);
        // A request that someone else began earlier may have missed a new kind.
        let fresh = seen.as_ref().filter(|it| it.answers_until >= asked);
        match fresh.map(|it| (&it.failure, &it.last_read)) {
            Some((Some(failure), _)) => return Err(failure.clone()),
            Some((None, Some(read))) => return Ok(Arc::clone(&read.document)),
            _ => {}
        }
    }
}
