//! A strategy and the server side by side.

use std::collections::{BTreeMap, BTreeSet};

use http::{Method, header};
use kube::Client;
use serde_json::{Value, json};
use windlass_object::{Gvk, Scope};
use windlass_strategy::{
    DeleteOptions, FieldPath, Outcome, Propagation, Request, Strategy, create, delete, update,
    update_status,
};
use windlass_testenv::ControlPlane;

use crate::unmodelled;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Write {
    Create,
    Update,
    Status,
    /// With its propagation and its grace period.
    Delete(Option<Propagation>, Option<i64>),
}

pub(crate) struct Twins<'a> {
    strategy: &'a dyn Strategy,
    client: Client,
    namespace: String,
    collection: String,
    codes: BTreeMap<u16, usize>,
    skipped: usize,
    disagreements: Vec<String>,
}

impl<'a> Twins<'a> {
    pub(crate) async fn new(plane: &ControlPlane, strategy: &'a dyn Strategy) -> Self {
        let namespace = plane.namespace().await.unwrap();
        let gvk = strategy.gvk();
        let root = if gvk.group().is_empty() {
            "api"
        } else {
            "apis"
        };
        let base = format!("/{root}/{}", gvk.api_version());
        let plural = format!("{}s", gvk.kind().to_lowercase());
        Self {
            strategy,
            client: plane.client(),
            collection: match strategy.scope() {
                Scope::Namespaced => format!("{base}/namespaces/{namespace}/{plural}"),
                Scope::Cluster => format!("{base}/{plural}"),
            },
            namespace,
            codes: BTreeMap::new(),
            skipped: 0,
            disagreements: Vec::new(),
        }
    }

    /// Gives what the server now stores, null if that is nothing, or `None` if it refused.
    pub(crate) async fn send(
        &mut self,
        write: Write,
        mut object: Value,
        stored: &Value,
    ) -> Option<Value> {
        let (code, mut warnings, mut reply) = self.ask_server(write, &object, stored).await;
        if matches!(write, Write::Status | Write::Delete(..)) {
            unmodelled::hide_unused_traffic_policy(&mut reply);
        }
        // The server drops a field that it does not know, where a strategy keeps it on purpose.
        warnings.retain(|warning| {
            let unknown = warning.strip_prefix("unknown field ");
            unknown
                .map(|path| FieldPath::from(path.trim_matches('"')).remove(&mut object))
                .is_none()
        });
        warnings.retain(|warning| !unmodelled::is_warning(warning));
        if unmodelled::is_refusal(&reply, &object) {
            self.skipped += 1;
            return None;
        }
        *self.codes.entry(code).or_default() += 1;
        let accepted = code < 300;
        // The garbage collector is about to edit or remove such an object.
        let mut finalizers = reply["metadata"]["finalizers"]
            .as_array()
            .into_iter()
            .flatten();
        let collected = finalizers.any(|name| name == "orphan")
            && !reply["metadata"]["deletionTimestamp"].is_null();
        let gone = accepted
            && !collected
            && !matches!(write, Write::Create)
            && self
                .exchange(Method::GET, &self.path(stored), &Value::Null)
                .await
                .0
                == 404;
        let outcome = match write {
            Write::Create => Outcome::Created,
            _ if gone => Outcome::Deleted,
            _ if same_content(&reply, stored) => Outcome::Unchanged,
            _ => Outcome::Updated,
        };
        let mut real = match accepted {
            true => acceptance(outcome, &warnings, &reply),
            false => refusal(&reply),
        };
        let predicted = self.ask_strategy(write, object.clone(), stored);
        unmodelled::forget_allocations(&mut real, &predicted, stored);
        if predicted != real {
            let differences = json_patch::diff(&real, &predicted);
            let (name, message) = (&object["metadata"]["name"], &reply["message"]);
            let gvk = self.gvk();
            self.disagreements.push(format!(
                "{write:?} of {gvk} {name}\n  to turn the server's answer into ours: {differences}\n  \
                 the server: {code} {message} {warnings:?}\n  sent: {object}\n  stored: {stored}"
            ));
        }
        accepted.then_some(if gone || collected {
            Value::Null
        } else {
            reply
        })
    }

    pub(crate) fn gvk(&self) -> Gvk {
        self.strategy.gvk()
    }

    /// The writes on which the two disagreed, and any outcome that was too rare to count as tried.
    pub(crate) fn faults(self) -> Vec<String> {
        let (gvk, codes) = (self.gvk(), &self.codes);
        let writes: usize = codes.values().sum();
        let (differing, skipped) = (self.disagreements.len(), self.skipped);
        eprintln!(
            "{gvk}: {differing} of {writes} writes differ, {skipped} more left out; by code: {codes:?}"
        );
        let rare = [200, 201, 422]
            .into_iter()
            .filter(|code| codes.get(code).unwrap_or(&0) * 100 < writes);
        let rare = rare.map(|code| format!("{gvk}: few writes end in {code}"));
        self.disagreements.into_iter().chain(rare).collect()
    }

    fn ask_strategy(&self, write: Write, object: Value, stored: &Value) -> Value {
        let (strategy, request) = (
            self.strategy,
            &Request::new().with_namespace(&self.namespace),
        );
        let verdict = match write {
            Write::Create => create(strategy, request, object),
            Write::Update => update(strategy, request, object, Some(stored)),
            Write::Status => update_status(strategy, request, object, stored),
            Write::Delete(policy, grace) => {
                let options = policy
                    .into_iter()
                    .fold(DeleteOptions::new(), DeleteOptions::propagation);
                let options = grace.into_iter().fold(options, DeleteOptions::grace_period);
                delete(strategy, request, stored, &options)
            }
        };
        match verdict {
            Ok(it) => acceptance(it.outcome(), it.warnings(), it.object()),
            Err(rejection) => refusal(&rejection.to_status()),
        }
    }

    async fn ask_server(&self, write: Write, object: &Value, stored: &Value) -> Reply {
        let (method, path, body) = match write {
            Write::Create => (Method::POST, self.collection.clone(), object),
            Write::Update => (Method::PUT, self.path(stored), object),
            Write::Status => (Method::PUT, self.path(stored) + "/status", object),
            Write::Delete(policy, grace) => {
                let policy = policy.map(|policy| format!("{policy:?}"));
                (
                    Method::DELETE,
                    self.path(stored),
                    &json!({"propagationPolicy": policy, "gracePeriodSeconds": grace}),
                )
            }
        };
        self.exchange(method, &path, body).await
    }

    fn path(&self, stored: &Value) -> String {
        format!(
            "{}/{}",
            self.collection,
            stored["metadata"]["name"].as_str().unwrap()
        )
    }

    async fn exchange(&self, method: Method, path: &str, body: &Value) -> Reply {
        let request = http::Request::builder().method(method).uri(path);
        let request = request.header(header::CONTENT_TYPE, "application/json");
        let request = request.body(body.to_string().into_bytes().into()).unwrap();
        let (head, body) = self.client.send(request).await.unwrap().into_parts();
        let warnings = head.headers.get_all(header::WARNING).iter().map(|header| {
            serde_json::from_slice(header.as_bytes().strip_prefix(b"299 - ").unwrap()).unwrap()
        });
        let warnings = warnings.collect();
        let body = body.collect_bytes().await.unwrap();
        (
            head.status.as_u16(),
            warnings,
            serde_json::from_slice(&body).unwrap_or_default(),
        )
    }
}

/// The status code, the warnings and the body.
type Reply = (u16, Vec<String>, Value);

fn acceptance(outcome: Outcome, warnings: &[String], object: &Value) -> Value {
    let paths = warnings
        .iter()
        .map(|warning| warning.split(' ').next().unwrap().trim_end_matches(':'));
    // A Job has its UID in its labels, and a new Pod the time in its condition.
    let uid = object["metadata"]["uid"].as_str().unwrap_or("no uid");
    let mut object = without_nulls(&object.to_string().replace(uid, "uid").parse().unwrap());
    if let (Outcome::Created, Some(time)) = (
        outcome,
        object.pointer_mut("/status/conditions/0/lastTransitionTime"),
    ) {
        *time = "set".into();
    }
    let metadata = object["metadata"].as_object_mut().unwrap();
    for field in [
        "uid",
        "resourceVersion",
        "creationTimestamp",
        "managedFields",
    ] {
        metadata.remove(field);
    }
    if let Some(time) = metadata.get_mut("deletionTimestamp") {
        *time = "set".into();
    }
    json!({
        "outcome": format!("{outcome:?}"),
        "warned": Value::from_iter(paths.map(|path| (path, true))),
        "stored": (outcome != Outcome::Deleted).then_some(object),
    })
}

/// The version also moves when the field managers change, and when a default is first stored.
fn same_content(left: &Value, right: &Value) -> bool {
    let [left, right] = [left, right].map(|object| {
        let mut object = object.clone();
        object["metadata"]["resourceVersion"].take();
        object["metadata"]["managedFields"].take();
        object
    });
    left == right
}

fn refusal(status: &Value) -> Value {
    let causes = status["details"]["causes"].as_array().into_iter().flatten();
    let causes: BTreeSet<_> = causes
        .filter(|cause| status["code"] == 422 && !unmodelled::is_cause(cause))
        .map(|cause| {
            [&cause["field"], &cause["reason"]]
                .map(|part| part.as_str().unwrap_or_default())
                .join(" ")
        })
        .collect();
    json!({"code": status["code"], "causes": Value::from_iter(causes.into_iter().map(|cause| (cause, true)))})
}

/// Go writes some absent lists and times as null.
fn without_nulls(value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(without_nulls).collect(),
        Value::Object(fields) => {
            let present = fields.iter().filter(|(_, value)| !value.is_null());
            present
                .map(|(name, value)| (name, without_nulls(value)))
                .collect()
        }
        _ => value.clone(),
    }
}
