//! The service account that a watch has the operator act as.

use anyhow::Result;
use windlass::{
    cache::{Detail, Query},
    object::Gvk,
};

use super::{
    resource::{Freshness, Resource},
    status::Halt,
};

/// The user's name for an account.
pub(super) fn user(namespace: &str, account: &str) -> String {
    format!("system:serviceaccount:{namespace}:{account}")
}

/// Halts if the account is gone. The server would go on honouring the bindings that name it.
pub(super) async fn require(resource: &Resource<'_>, freshness: Freshness) -> Result<(), Halt> {
    match missing(resource, freshness).await? {
        None => Ok(()),
        Some(account) => Err(Halt::Refused {
            reason: "ServiceAccountMissing",
            message: format!(
                "ServiceAccount {}/{account} does not exist, and the release is written only as that",
                resource.namespace()
            ),
            retry: None,
        }),
    }
}

/// For a deletion. If the account is gone, as with its namespace, the operator takes over.
pub(super) async fn outlive(resource: &Resource<'_>) -> Result<()> {
    if missing(resource, Freshness::Live).await?.is_some() {
        resource.lose_tenant();
    }
    Ok(())
}

async fn missing<'a>(resource: &Resource<'a>, freshness: Freshness) -> Result<Option<&'a str>> {
    let Some(account) = &resource.operator.watch.service_account else {
        return Ok(None);
    };
    let query = Query::new(Gvk::new("", "v1", "ServiceAccount"))
        .named(account)
        .detail(Detail::Metadata);
    Ok(resource
        .read_beside(query, freshness)
        .await?
        .is_empty()
        .then_some(account))
}
