//! A small controller that polls, and the mistakes that it can make on purpose.
//!
//! The ConfigMap `list` names the Secrets that should exist.

use std::time::Duration;

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::api::{DeleteParams, ListParams, Patch, PatchParams, Preconditions, VersionMatch};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};

use crate::Host;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mistake {
    None,
    TrustsACache,
    TakesAFailedListForAnEmptyOne,
    PrunesCopies,
    IgnoresKeep,
    KnowsItsOwnerByUid,
    RemembersItsChildren,
    AlwaysWrites,
    WritesAtEachStart,
}

pub(super) fn list(names: &[&str]) -> Value {
    let data: Value = names.iter().map(|name| (*name, "")).collect();
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "list"}, "data": data})
}

pub(super) async fn run(host: Host, mistake: Mistake) {
    let mut made = Vec::new();
    let work = async {
        loop {
            // The next pass is the retry.
            let _ = pass(&host, mistake, &mut made).await;
            tokio::time::sleep(Duration::from_millis(2000 + host.random().u64() % 500)).await;
        }
    };
    host.shutdown().run_until_cancelled(work).await;
}

async fn pass(host: &Host, mistake: Mistake, made: &mut Vec<String>) -> kube::Result<()> {
    let secrets = Api::<Secret>::default_namespaced(host.client());
    let children = secrets
        .list(&ListParams::default().labels("mirror"))
        .await?;
    let freshness = match mistake {
        Mistake::TrustsACache => ListParams::default()
            .at("0")
            .matching(VersionMatch::NotOlderThan),
        _ => ListParams::default(),
    };
    let owner = match Api::<ConfigMap>::default_namespaced(host.client())
        .list(&freshness)
        .await
    {
        Err(_) if mistake == Mistake::TakesAFailedListForAnEmptyOne => None,
        listed => listed?.items.pop(),
    };
    let ConfigMap { metadata, data, .. } = owner.unwrap_or_default();
    let (wanted, owner) = (data.unwrap_or_default(), metadata.uid.unwrap_or_default());

    for child in &children {
        let name = child.name_any();
        let is_ours = child.labels()["mirror"] == name || mistake == Mistake::PrunesCopies;
        let is_kept = child.labels().contains_key("keep") && mistake != Mistake::IgnoresKeep;
        let is_known = made.contains(&name) || mistake != Mistake::RemembersItsChildren;
        let is_stale = mistake == Mistake::KnowsItsOwnerByUid
            && child.labels().get("owner").is_some_and(|it| *it != owner);
        if is_ours && !is_kept && is_known && (is_stale || !wanted.contains_key(&name)) {
            let (uid, resource_version) = (child.uid(), child.resource_version());
            let options = DeleteParams::default().preconditions(Preconditions {
                resource_version,
                uid,
            });
            secrets.delete(&name, &options).await?;
        }
    }
    for name in wanted.keys() {
        let writes_anyway = mistake == Mistake::AlwaysWrites
            || (mistake == Mistake::WritesAtEachStart && !made.contains(name));
        if writes_anyway || !children.iter().any(|it| it.name_any() == *name) {
            let metadata = json!({"name": name, "labels": {"mirror": name, "owner": owner}});
            let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata});
            made.push(name.clone());
            (secrets.patch(name, &PatchParams::apply("mirror"), &Patch::Apply(secret))).await?;
        }
    }
    Ok(())
}
