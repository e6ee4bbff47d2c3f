//! A release's life with no server: records are kept as JSON, and edits are merged into them.

mod history;
mod operation;
mod release;

use std::{
    fs,
    sync::Arc,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use serde_json::{Value, json};
use tempfile::TempDir;
use windlass_object::{Gvk, Key};
use windlass_ownership::Owner;

use crate::*;

fn now() -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(1_800_000_000)
}

fn name() -> Key {
    Key::namespaced("team", "web")
}

fn owner(kind: &str, uid: &str) -> Owner {
    Owner::new(Gvk::new("example.com", "v1", kind), name(), uid).unwrap()
}

/// The chart `web`, with these further files.
fn chart(files: &[(&str, &str)]) -> (TempDir, Arc<Chart>) {
    let folder = TempDir::new().unwrap();
    for (name, text) in [("Chart.yaml", "name: web\nversion: 1.0.0")]
        .iter()
        .chain(files)
    {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    let chart = Chart::load(folder.path()).unwrap();
    (folder, Arc::new(chart))
}

fn values(word: &str) -> Values {
    Values::from_iter([("word".to_owned(), word.into())])
}

fn inputs(uid: &str, word: &str) -> Inputs {
    Inputs::new(owner("App", uid), chart(&[]).1, values(word))
}

fn release_of(objects: Vec<Value>) -> Release {
    let (name, inputs) = (name(), inputs("uid", "a"));
    let request = Request::new(
        &name,
        inputs.chart(),
        inputs.values(),
        Operation::Install,
        1,
    );
    Release::of_objects(request, objects).unwrap()
}

/// The Secret of a revision that has begun.
fn begun(operation: Operation, revision: u32, inputs: &Inputs) -> Value {
    let name = name();
    let request = Request::new(&name, inputs.chart(), inputs.values(), operation, revision);
    let progress = Progress::default().begin(|| 7);
    Record::begin(
        request,
        &mut release_of(Vec::new()),
        inputs,
        None,
        progress,
        now(),
    )
    .unwrap()
}

fn ended(mut secret: Value, state: State, progress: Option<Progress>) -> Value {
    let mut release = Release::from_secret(&secret).unwrap();
    patch(
        &mut secret,
        Record::set_state(&mut release, state, "", progress, now()).unwrap(),
    );
    secret
}

fn patch(target: &mut Value, changes: Value) {
    let Value::Object(fields) = changes else {
        return *target = changes;
    };
    for (key, value) in fields {
        match value {
            Value::Null => drop(target.as_object_mut().map(|target| target.remove(&key))),
            value => patch(&mut target[key], value),
        }
    }
}

fn record(secret: &Value) -> Record {
    Record::new(serde_json::from_value(secret["metadata"].clone()).unwrap()).unwrap()
}

fn object(api_version: &str, kind: &str, name: &str) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}})
}
