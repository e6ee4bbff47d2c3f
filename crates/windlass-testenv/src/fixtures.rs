//! What most tests set up first.

use serde::Serialize;
use serde_json::{Value, json};

use crate::access::Access;
use crate::error::{Error, Result};
use crate::rest::{Rest, items, segment, text, to_json, version_path};
use crate::wait::{PATIENCE, try_eventually};

impl Access {
    /// Creates a namespace that no other test uses, and returns its name.
    pub async fn namespace(&self) -> Result<String> {
        let name = self.site.unique_name("test");
        self.rest()?
            .post("/api/v1/namespaces", &json!({"metadata": {"name": name}}))
            .await?;
        Ok(name)
    }

    /// Creates or updates CustomResourceDefinitions, and waits until discovery shows them.
    ///
    /// Tests may install the same one at the same time. The garbage collector takes up to 30
    /// seconds more: see [`refresh_garbage_collector`](crate::ControlPlane::refresh_garbage_collector).
    pub async fn install_crds(&self, crds: impl IntoIterator<Item = impl Serialize>) -> Result<()> {
        let crds = crds
            .into_iter()
            .map(|crd| to_json(&crd))
            .collect::<Result<_>>()?;
        install(&self.rest()?, crds).await
    }
}

/// A CustomResourceDefinition whose objects may have any fields, for [`Access::install_crds`].
///
/// The kind is namespaced, is served as `v1`, and has the status subresource. Its plural is its
/// name in lower case, with an `s`. For anything else, edit the result.
pub fn schemaless_crd(group: &str, kind: &str) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{
                "name": "v1", "served": true, "storage": true,
                "subresources": {"status": {}}, "schema": {"openAPIV3Schema": schema},
            }],
        },
    })
}

pub(crate) async fn install(rest: &Rest, crds: Vec<Value>) -> Result<()> {
    for crd in &crds {
        rest.apply(crd).await?;
    }
    for crd in &crds {
        let what = format!("CRD {} is served", text(&crd["metadata"]["name"]));
        try_eventually(&what, PATIENCE, || ensure_served(rest, crd)).await?;
    }
    Ok(())
}

async fn ensure_served(rest: &Rest, crd: &Value) -> Result<()> {
    let name = segment(text(&crd["metadata"]["name"]));
    let path = format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{name}");
    let conditions = &rest.get(&path).await?["status"]["conditions"];
    if !items(conditions).any(|it| it["type"] == "Established" && it["status"] == "True") {
        return Err(Error::new(format!("conditions {conditions}")));
    }

    // The server fills its two kinds of discovery separately.
    let (group, plural) = (text(&crd["spec"]["group"]), &crd["spec"]["names"]["plural"]);
    let aggregated = rest.discovery("/apis").await?;
    for version in items(&crd["spec"]["versions"]) {
        let name = text(&version["name"]);
        let in_aggregated = items(&aggregated["items"])
            .filter(|item| item["metadata"]["name"] == group)
            .flat_map(|item| items(&item["versions"]))
            .filter(|item| item["version"] == name)
            .flat_map(|item| items(&item["resources"]))
            .any(|resource| resource["resource"] == *plural);
        let legacy = rest
            .find(&version_path(&format!("{group}/{name}")))
            .await?
            .unwrap_or_default();
        let in_legacy = items(&legacy["resources"]).any(|resource| resource["name"] == *plural);
        if [in_aggregated, in_legacy] != [version["served"] == true; 2] {
            return Err(Error::new(format!(
                "discovery is out of date for version {name}"
            )));
        }
    }
    Ok(())
}
