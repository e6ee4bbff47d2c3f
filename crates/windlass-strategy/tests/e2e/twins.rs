//! A strategy and the server side by side.

use std::collections::{BTreeMap, BTreeSet};

use http::{Method, header};
use kube::Client;
use serde_json::{Value, json};
use windlass_object::Scope;
use windlass_strategy::{
    DeleteOptions, FieldPath, Outcome, Propagation, Request, Strategy, create, delete, update,
    update_status,
};
use windlass_testenv::ControlPlane;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Write {
    Create,
    Update,
    Status,
    Delete(Option<Propagation>),
}

pub(crate) struct Twins<'a> {
    strategy: &'a dyn Strategy,
    client: Client,
    namespace: String,
    collection: String,
    codes: BTreeMap<u16, usize>,
    disagreements: Vec<String>,
}

impl<'a> Twins<'a> {
    pub(crate) async fn new(
        plane: &ControlPlane,
        strategy: &'a dyn Strategy,
        plural: &str,
    ) -> Self {
        let namespace = plane.namespace().await.unwrap();
        let base = format!("/apis/{}", strategy.gvk().api_version());
        Self {
            strategy,
            client: plane.client(),
            collection: match strategy.scope() {
                Scope::Namespaced => format!("{base}/namespaces/{namespace}/{plural}"),
                Scope::Cluster => format!("{base}/{plural}"),
            },
            namespace,
            codes: BTreeMap::new(),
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
        let (code, mut warnings, reply) = self.ask_server(write, &object, stored).await;
        // The server drops a field that it does not know, where a strategy keeps it on purpose.
        warnings.retain(|warning| {
            let unknown = warning.strip_prefix("unknown field ");
            unknown
                .map(|path| FieldPath::from(path.trim_matches('"')).remove(&mut object))
                .is_none()
        });
        *self.codes.entry(code).or_default() += 1;
        let accepted = code < 300;
        let gone = match write {
            Write::Create => false,
            _ => {
                accepted
                    && self
                        .exchange(Method::GET, &self.path(stored), &Value::Null)
                        .await
                        .0
                        == 404
            }
        };
        let version = |object: &Value| object["metadata"]["resourceVersion"].clone();
        let outcome = match write {
            Write::Create => Outcome::Created,
            _ if gone => Outcome::Deleted,
            _ if version(&reply) == version(stored) => Outcome::Unchanged,
            _ if only_managers_differ(&reply, stored) => Outcome::Unchanged,
            _ => Outcome::Updated,
        };
        let real = match accepted {
            true => acceptance(outcome, &warnings, &reply),
            false => refusal(&reply),
        };
        let predicted = self.ask_strategy(write, object.clone(), stored);
        if predicted != real {
            let differences = json_patch::diff(&real, &predicted);
            let (name, message) = (&object["metadata"]["name"], &reply["message"]);
            self.disagreements.push(format!(
                "{write:?} of {name}\n  to turn the server's answer into ours: {differences}\n  \
                 the server: {code} {message} {warnings:?}\n  sent: {object}"
            ));
        }
        accepted.then_some(if gone { Value::Null } else { reply })
    }

    #[track_caller]
    pub(crate) fn assert_agreement(&self) {
        let (writes, codes) = (self.codes.values().sum::<usize>(), &self.codes);
        let summary = format!("{} of {writes} writes differ", self.disagreements.len());
        eprintln!("{}: {summary}; by code: {codes:?}", self.strategy.gvk());
        assert!(
            self.disagreements.is_empty(),
            "{}\n{summary}",
            self.disagreements.join("\n")
        );
        for code in [200, 201, 422] {
            let share = codes.get(&code).unwrap_or(&0) * 100 / writes;
            assert!(share >= 2, "few writes end in {code}: {codes:?}");
        }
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
            Write::Delete(policy) => {
                let options = policy
                    .into_iter()
                    .fold(DeleteOptions::new(), DeleteOptions::propagation);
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
            Write::Delete(policy) => {
                let policy = policy.map(|policy| format!("{policy:?}"));
                (
                    Method::DELETE,
                    self.path(stored),
                    &json!({"propagationPolicy": policy}),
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
        .map(|warning| warning.split(": ").next().unwrap());
    let mut object = without_nulls(object);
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

/// Field managers are the server's affair.
fn only_managers_differ(left: &Value, right: &Value) -> bool {
    let [left, right] = [left, right].map(|object| {
        let mut object = object.clone();
        object["metadata"]["resourceVersion"].take();
        (object["metadata"]["managedFields"].take(), object)
    });
    left.0 != right.0 && left.1 == right.1
}

fn refusal(status: &Value) -> Value {
    let causes = status["details"]["causes"].as_array().into_iter().flatten();
    let causes: BTreeSet<_> = causes
        .filter(|_| status["code"] == 422)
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
