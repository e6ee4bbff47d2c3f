//! Every object that a release has left in a cluster, without what the server or the operator adds.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use http::header::ACCEPT;
use serde_json::{Value, json};
use windlass_testenv::{Access, try_eventually};

use crate::{items, stage::PATIENCE, text};

/// Objects by kind, namespace and name.
pub(super) type Snapshot = BTreeMap<String, Value>;

const DISCOVERY: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";
/// Reports, allocations, and the operator's own custom resource.
const OTHER_KINDS: [&str; 3] = ["Event", "IPAddress", "App"];
const SERVER_METADATA: [&str; 4] = [
    "uid",
    "resourceVersion",
    "creationTimestamp",
    "managedFields",
];
const OPERATOR_MARKS: [&str; 3] = [
    "helm.sdk.operatorframework.io/chart",
    "operator-sdk/primary-resource",
    "operator-sdk/primary-resource-type",
];

pub(super) struct Camera {
    /// The control plane's own objects.
    background: BTreeSet<String>,
}

impl Camera {
    pub(super) async fn new(cluster: &Access) -> Result<Self> {
        let background = list_all(cluster).await?.iter().map(describe).collect();
        Ok(Self { background })
    }

    /// `hooks` have run since the last snapshot. Most are gone by now, so they are added to it.
    pub(super) async fn take(&self, cluster: &Access, hooks: Vec<Value>) -> Result<Snapshot> {
        let mut objects = try_eventually("deletions have ended", PATIENCE, || async {
            let objects = list_all(cluster).await?;
            ensure_settled(&objects).map(|()| objects)
        })
        .await?;
        objects.retain(|it| !self.background.contains(&describe(it)) && !is_incidental(it));
        // Generated names are numbered by age.
        objects.sort_by_key(|it| text(&it["metadata"]["resourceVersion"]).parse::<u64>().ok());
        let mut snapshot = Snapshot::new();
        for object in objects.into_iter().map(normalize) {
            let mut names = (1..).map(|number| match number {
                1 => describe(&object),
                _ => format!("{} (number {number})", describe(&object)),
            });
            let name = names.find(|name| !snapshot.contains_key(name));
            snapshot.insert(name.unwrap_or_default(), object);
        }
        for (position, mut hook) in hooks.into_iter().enumerate() {
            hook["status"].take();
            snapshot.insert(format!("Hook run number {}", position + 1), normalize(hook));
        }
        Ok(snapshot)
    }
}

/// Every object of every kind, with no status where that is a subresource.
async fn list_all(cluster: &Access) -> Result<Vec<Value>> {
    let mut objects = Vec::new();
    for root in ["/api", "/apis"] {
        let request = http::Request::get(root).header(ACCEPT, DISCOVERY);
        let groups: Value = cluster.client().request(request.body(Vec::new())?).await?;
        for group in items(&groups["items"]) {
            let mut listed = BTreeSet::new();
            // A chart's APIService has no server behind it here, and so is stale.
            for version in items(&group["versions"]).filter(|it| it["freshness"] != "Stale") {
                let api_version = [&group["metadata"]["name"], &version["version"]].map(text);
                let api_version = api_version.join("/");
                let api_version = api_version.trim_start_matches('/');
                for resource in items(&version["resources"]) {
                    let plural = text(&resource["resource"]);
                    if items(&resource["verbs"]).any(|it| it == "list") && listed.insert(plural) {
                        let path = format!("{root}/{api_version}/{plural}");
                        objects.extend(list(cluster, &path, resource).await?);
                    }
                }
            }
        }
    }
    Ok(objects)
}

async fn list(cluster: &Access, path: &str, resource: &Value) -> Result<Vec<Value>> {
    let kind = &resource["responseKind"]["kind"];
    // Listing it makes the server probe ports on loopback.
    if kind == "ComponentStatus" {
        return Ok(Vec::new());
    }
    let list = cluster.get(path).await?;
    let list = list.with_context(|| format!("{path} is in discovery, but is not served"))?;
    let has_status = items(&resource["subresources"]).any(|it| it["subresource"] == "status");
    let complete = |mut object: Value| {
        object["kind"] = kind.clone();
        if has_status {
            object["status"].take();
        }
        object
    };
    Ok(items(&list["items"]).cloned().map(complete).collect())
}

fn ensure_settled(objects: &[Value]) -> Result<()> {
    let uids: BTreeSet<_> = objects
        .iter()
        .map(|it| text(&it["metadata"]["uid"]))
        .collect();
    for object in objects {
        let metadata = &object["metadata"];
        let mut owners = items(&metadata["ownerReferences"]);
        let is_garbage = owners.any(|owner| !uids.contains(text(&owner["uid"])));
        let is_going = is_garbage || metadata["deletionTimestamp"].is_string();
        ensure!(!is_going, "{} is still there", describe(object));
    }
    Ok(())
}

fn is_incidental(object: &Value) -> bool {
    // The server registers an APIService for each definition.
    let registered = &object["metadata"]["labels"]["kube-aggregator.kubernetes.io/automanaged"];
    OTHER_KINDS.contains(&text(&object["kind"])) || registered.is_string()
}

fn describe(object: &Value) -> String {
    let (kind, name) = (text(&object["kind"]), text(&object["metadata"]["name"]));
    match object["metadata"]["namespace"].as_str() {
        Some(namespace) => format!("{kind} {namespace}/{name}"),
        None => format!("{kind} {name}"),
    }
}

fn normalize(mut object: Value) -> Value {
    if object["type"] == "helm.sh/release.v1" {
        let metadata = &object["metadata"];
        let name = json!({"namespace": metadata["namespace"], "name": metadata["name"]});
        return json!({"kind": "Secret", "metadata": name, "status": metadata["labels"]["status"]});
    }
    // A Job repeats both in its labels.
    let [uid, name] = ["uid", "name"].map(|field| object["metadata"][field].clone());
    replace(&mut object, &uid, "(its uid)");
    if let Some(prefix) = object["metadata"]["generateName"].as_str() {
        let stand_in = format!("{prefix}*");
        replace(&mut object, &name, &stand_in);
    }
    if object["kind"] == "Service" && object["spec"]["clusterIP"] != "None" {
        let address = object["spec"]["clusterIP"].clone();
        replace(&mut object, &address, "(its address)");
    }
    if let Some(metadata) = object["metadata"].as_object_mut() {
        metadata.retain(|field, value| {
            match value {
                Value::Object(entries) => entries.retain(|key, _| !is_operator_mark(key)),
                Value::Array(entries) => entries.retain(|it| it["kind"] != "App"),
                _ => {}
            }
            !SERVER_METADATA.contains(&field.as_str()) && *value != json!({}) && *value != json!([])
        });
    }
    object
}

fn is_operator_mark(key: &str) -> bool {
    OPERATOR_MARKS.contains(&key) || key.contains("windlass.dev/")
}

fn replace(value: &mut Value, old: &Value, new: &str) {
    match value {
        Value::Object(fields) => fields.values_mut().for_each(|it| replace(it, old, new)),
        Value::Array(items) => items.iter_mut().for_each(|it| replace(it, old, new)),
        Value::String(_) if value == old => *value = new.into(),
        _ => {}
    }
}
