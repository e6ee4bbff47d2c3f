//! Every object that a release has left in a cluster, without what the server or the operator adds.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use http::header::ACCEPT;
use kube::Client;
use serde_json::{Value, json};
use windlass_testenv::try_eventually;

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

/// The server adds these only to a Job that has no label, and so no mark.
const JOB_LABELS: [&str; 4] = [
    "batch.kubernetes.io/controller-uid",
    "batch.kubernetes.io/job-name",
    "controller-uid",
    "job-name",
];

/// The field in which a listed object carries its URL path.
const PATH: &str = "(path)";

pub(super) struct Camera {
    client: Client,
    /// The control plane's own objects.
    background: BTreeSet<String>,
}

impl Camera {
    pub(super) async fn new(client: Client) -> Result<Self> {
        let background = list_all(&client).await?.iter().map(describe).collect();
        Ok(Self { client, background })
    }

    /// Deletes what the last release has left.
    pub(super) async fn clear(&self) -> Result<()> {
        let cleared = try_eventually("the last release is gone", PATIENCE, || async {
            let mut objects = list_all(&self.client).await?;
            objects.retain(|it| self.is_of_release(it));
            for object in &objects {
                let request = http::Request::delete(format!(
                    "{}?propagationPolicy=Background",
                    text(&object[PATH])
                ));
                self.client.request_text(request.body(Vec::new())?).await?;
            }
            ensure!(objects.is_empty(), "{} objects were left", objects.len());
            Ok(())
        });
        Ok(cleared.await?)
    }

    fn is_of_release(&self, object: &Value) -> bool {
        !self.background.contains(&describe(object)) && !is_incidental(object)
    }

    /// `hooks` have run since the last snapshot. Most are gone by now, so they are added to it.
    pub(super) async fn take(&self, hooks: Vec<Value>) -> Result<Snapshot> {
        let mut objects = try_eventually("deletions have ended", PATIENCE, || async {
            let objects = list_all(&self.client).await?;
            ensure_settled(&objects).map(|()| objects)
        })
        .await?;
        objects.retain(|it| self.is_of_release(it));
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
async fn list_all(client: &Client) -> Result<Vec<Value>> {
    let mut objects = Vec::new();
    for root in ["/api", "/apis"] {
        let request = http::Request::get(root).header(ACCEPT, DISCOVERY);
        let groups: Value = client.request(request.body(Vec::new())?).await?;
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
                        objects.extend(list(client, &path, resource).await?);
                    }
                }
            }
        }
    }
    Ok(objects)
}

async fn list(client: &Client, path: &str, resource: &Value) -> Result<Vec<Value>> {
    let kind = &resource["responseKind"]["kind"];
    // Listing it makes the server probe ports on loopback.
    if kind == "ComponentStatus" {
        return Ok(Vec::new());
    }
    let list = client.request(http::Request::get(path).body(Vec::new())?);
    let list: Value = list.await.with_context(|| format!("cannot list {path}"))?;
    let has_status = items(&resource["subresources"]).any(|it| it["subresource"] == "status");
    let complete = |mut object: Value| {
        let (base, plural) = path.rsplit_once('/').unwrap_or_default();
        let name = text(&object["metadata"]["name"]);
        object[PATH] = match object["metadata"]["namespace"].as_str() {
            Some(namespace) => format!("{base}/namespaces/{namespace}/{plural}/{name}"),
            None => format!("{path}/{name}"),
        }
        .into();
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
    object[PATH].take();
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
    // It also counts changes of annotations, and so of marks.
    if object["kind"] == "Deployment" {
        object["metadata"]["generation"].take();
    }
    let is_job = object["kind"] == "Job";
    let is_due_to_marks = |key: &str| {
        OPERATOR_MARKS.contains(&key)
            || key.contains("windlass.dev/")
            || (is_job && JOB_LABELS.contains(&key))
    };
    if let Some(metadata) = object["metadata"].as_object_mut() {
        metadata.retain(|field, value| {
            match value {
                Value::Object(entries) => entries.retain(|key, _| !is_due_to_marks(key)),
                Value::Array(entries) => entries
                    .retain(|it| it["kind"] != "App" && !it.as_str().is_some_and(is_due_to_marks)),
                _ => {}
            }
            !SERVER_METADATA.contains(&field.as_str()) && *value != json!({}) && *value != json!([])
        });
    }
    object
}

fn replace(value: &mut Value, old: &Value, new: &str) {
    match value {
        Value::Object(fields) => fields.values_mut().for_each(|it| replace(it, old, new)),
        Value::Array(items) => items.iter_mut().for_each(|it| replace(it, old, new)),
        Value::String(_) if value == old => *value = new.into(),
        _ => {}
    }
}
