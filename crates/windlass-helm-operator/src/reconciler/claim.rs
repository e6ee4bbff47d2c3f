//! Whose a release is.

use anyhow::Result;

use super::{blocking, resource::Resource, status::Halt, store::Store};
use crate::names::{ADOPT_RELEASE, DELETION_POLICY};

/// Whether the release was made for this resource, or for one of its kind and name.
pub(super) async fn is_own(resource: &Resource<'_>, store: &mut Store<'_>) -> Result<bool> {
    let Some(base) = store.history().base().cloned() else {
        return Ok(true);
    };
    Ok(match store.history().is_for(&resource.owner) {
        // Windlass 0.1 gave the owner's kind only in the manifest.
        Some(false) if !base.is_linked() => {
            let release = store.content(&base).await?;
            blocking(|| release.names_owner(&resource.owner))?
        }
        Some(is_for_it) => is_for_it,
        // Only operator-sdk writes a manifest there, and only of a release that it manages.
        None => resource.stored_status()["deployedRelease"]["manifest"].is_string(),
    })
}

/// Refuses a release of the same name that is someone else's, or of another chart.
pub(super) async fn check(resource: &Resource<'_>, store: &mut Store<'_>) -> Result<(), Halt> {
    let Some(base) = store.history().base().cloned() else {
        return Ok(());
    };
    let found = match base.chart() {
        Some(chart) => chart.to_owned(),
        None => store.content(&base).await?.chart_name().to_owned(),
    };
    let (chart, adopts) = (
        resource.operator.watch.chart.name(),
        resource.options.adopt_release,
    );
    let adopt = format!("set the annotation {ADOPT_RELEASE} to \"true\"");
    let obstacle = match (is_own(resource, store).await?, found == chart) {
        (true, true) => return Ok(()),
        (true, false) if adopts => return Ok(()),
        (true, false) => format!("is of the chart {found:?}; to upgrade it to {chart:?}, {adopt}"),
        (false, false) => format!("exists, and is of the chart {found:?}, not {chart:?}"),
        (false, true) if base.is_linked() => format!(
            "belongs to a resource of another kind; to move it, delete that one with the annotation {DELETION_POLICY} at \"abandon\""
        ),
        (false, true) if adopts => return Ok(()),
        (false, true) => {
            format!("exists, and was not made for this resource; to take it over, {adopt}")
        }
    };
    Err(Halt::Refused {
        reason: "ManagementConflict",
        message: format!("the release {} {obstacle}", resource.release),
        retry: None,
    })
}
