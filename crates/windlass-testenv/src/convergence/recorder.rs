//! Follows every resource that a run writes to, from before its first write there.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::TryStreamExt;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::state::{Change, State, uid};
use crate::error::{Error, Result};
use crate::proxy::Request;
use crate::rest::{Rest, items, segment, text};

/// Dropping it ends its watches.
pub(super) struct Recorder {
    history: Arc<History>,
    runtime: Handle,
    /// Whether each collection, by path, is being followed right now.
    collections: Mutex<HashMap<String, watch::Receiver<bool>>>,
    followers: Mutex<JoinSet<()>>,
}

struct History {
    rest: Rest,
    namespace: String,
    /// The collection and name of each object that was written.
    written: Mutex<HashSet<(String, String)>>,
    /// The UIDs of what was there before the run wrote to its collection.
    older: Mutex<HashSet<String>>,
    log: Mutex<Log>,
}

struct Log {
    entries: Vec<Entry>,
    state: State,
    changed: Option<Instant>,
}

struct Entry {
    version: u64,
    object: Value,
    deleted: bool,
}

impl Recorder {
    pub(super) fn new(rest: Rest, namespace: &str) -> Self {
        Self {
            history: Arc::new(History {
                rest,
                namespace: namespace.to_owned(),
                written: Mutex::default(),
                older: Mutex::default(),
                log: Mutex::new(Log {
                    entries: Vec::new(),
                    state: State::new(namespace),
                    changed: None,
                }),
            }),
            runtime: Handle::current(),
            collections: Mutex::default(),
            followers: Mutex::default(),
        }
    }

    /// Returns once the effect of `request`, if it is a write, cannot be missed.
    pub(super) async fn prepare_for(&self, request: &Request) {
        if !request.is_write() || matches!(&*request.resource, "" | "events" | "leases") {
            return;
        }
        let path = collection_of(request);
        self.history
            .written
            .lock()
            .insert((path.clone(), request.name.clone()));
        let mut followed = (self.collections.lock().entry(path))
            .or_insert_with_key(|path| {
                let (sender, followed) = watch::channel(false);
                let follow = self.history.clone().follow(path.clone(), sender);
                self.followers.lock().spawn_on(follow, &self.runtime);
                followed
            })
            .clone();
        let _ = followed.wait_for(|followed| *followed).await;
    }

    /// When an object last changed.
    pub(super) fn changed(&self) -> Option<Instant> {
        self.history.log.lock().changed
    }

    /// The state as the watches have it, which is cheap but may lag.
    pub(super) fn recorded(&self) -> State {
        self.history.log.lock().state.clone()
    }

    pub(super) async fn live(&self) -> Result<State> {
        let mut state = State::new(&self.history.namespace);
        for (_, object) in self.list_all().await? {
            state.insert(object);
        }
        Ok(state)
    }

    async fn list_all(&self) -> Result<Vec<(String, Value)>> {
        let paths: Vec<_> = self.collections.lock().keys().cloned().collect();
        let mut all = Vec::new();
        for path in paths {
            match self.history.list(&path).await {
                Ok((objects, _)) => all.extend(objects.into_iter().map(|it| (path.clone(), it))),
                Err(error) if is_unlistable(&error) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(all)
    }

    /// Goes through the changes in the server's order, until `look` finds something.
    pub(super) fn replay<T>(&self, look: impl Fn(&State, &Change<'_>) -> Option<T>) -> Option<T> {
        let mut log = self.history.log.lock();
        // One etcd numbers the writes to all resources.
        log.entries.sort_by_key(|entry| entry.version);
        let mut state = State::new(&self.history.namespace);
        log.entries.iter().find_map(|entry| {
            let (old, new) = match entry.deleted {
                true => (state.remove(&entry.object), &Value::Null),
                false => (state.insert(entry.object.clone()), &entry.object),
            };
            look(
                &state,
                &Change {
                    old: &old.unwrap_or_default(),
                    new,
                },
            )
        })
    }

    /// Deletes what the run created, finalizers or not, so that the next run starts alike.
    pub(super) async fn clean_up(&self) -> Result<()> {
        let History { rest, older, .. } = &*self.history;
        for (collection, object) in self.list_all().await? {
            if older.lock().contains(uid(&object)) {
                continue;
            }
            let path = format!(
                "{collection}/{}",
                segment(text(&object["metadata"]["name"]))
            );
            let deleted = async {
                if object["metadata"]["finalizers"].is_array() {
                    rest.merge(&path, &json!({"metadata": {"finalizers": null}}))
                        .await?;
                }
                rest.delete(&path).await
            };
            match deleted.await {
                Err(error) if !error.has_code(404) && !error.has_code(409) => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }
}

impl History {
    async fn follow(self: Arc<Self>, path: String, followed: watch::Sender<bool>) {
        let mut known = None;
        loop {
            let outcome = self.list_and_watch(&path, &mut known, &followed).await;
            // A write to a kind that is not served must get its answer all the same.
            let unlistable = outcome.is_err_and(|error| is_unlistable(&error));
            if unlistable {
                known.get_or_insert_with(|| State::new(&self.namespace));
            }
            followed.send_replace(unlistable);
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    }

    async fn list_and_watch(
        &self,
        path: &str,
        known: &mut Option<State>,
        followed: &watch::Sender<bool>,
    ) -> Result<()> {
        let (objects, version) = self.list(path).await?;
        let known = known.get_or_insert_with(|| {
            self.older
                .lock()
                .extend(objects.iter().map(|it| uid(it).to_owned()));
            State::new(&self.namespace)
        });
        let mut missing = known.clone();
        for object in objects {
            if missing.remove(&object).as_ref() != Some(&object) {
                self.record(known, object, false);
            }
        }
        for mut object in missing.objects().cloned() {
            object["metadata"]["resourceVersion"] = version.as_str().into();
            self.record(known, object, true);
        }

        let mut events = self.rest.watch(path, &version).await?;
        followed.send_replace(true);
        while let Some(mut event) = events.try_next().await? {
            let object = event["object"].take();
            match text(&event["type"]) {
                "ERROR" => break,
                _ if !self.belongs(path, &object) => {}
                kind => self.record(known, object, kind == "DELETED"),
            }
        }
        Ok(())
    }

    fn record(&self, known: &mut State, object: Value, deleted: bool) {
        let log = &mut *self.log.lock();
        for state in [known, &mut log.state] {
            match deleted {
                true => state.remove(&object),
                false => state.insert(object.clone()),
            };
        }
        let version = text(&object["metadata"]["resourceVersion"])
            .parse()
            .unwrap_or_default();
        log.entries.push(Entry {
            version,
            object,
            deleted,
        });
        log.changed = Some(Instant::now());
    }

    /// The run's objects in a collection, and the version of the list.
    async fn list(&self, path: &str) -> Result<(Vec<Value>, String)> {
        let list = self.rest.get(path).await?;
        let kind = text(&list["kind"]).strip_suffix("List").unwrap_or_default();
        let objects = items(&list["items"])
            .filter(|it| self.belongs(path, it))
            .map(|object| {
                let mut object = object.clone();
                // The items of a built-in kind's list come without these.
                object["apiVersion"] = list["apiVersion"].clone();
                if object["kind"].is_null() {
                    object["kind"] = kind.into();
                }
                object
            });
        Ok((
            objects.collect(),
            text(&list["metadata"]["resourceVersion"]).to_owned(),
        ))
    }

    fn belongs(&self, path: &str, object: &Value) -> bool {
        let metadata = &object["metadata"];
        let written = (path.to_owned(), text(&metadata["name"]).to_owned());
        metadata["namespace"] == *self.namespace
            || self.written.lock().contains(&written)
            || metadata.to_string().contains(&self.namespace)
    }
}

fn is_unlistable(error: &Error) -> bool {
    error.has_code(404) || error.has_code(405)
}

fn collection_of(request: &Request) -> String {
    let steps = match request.verb {
        _ if !request.subresource.is_empty() => 2,
        "create" | "deletecollection" => 0,
        _ => 1,
    };
    let mut parts = request.path.trim_end_matches('/').rsplitn(steps + 1, '/');
    parts.nth(steps).unwrap_or_default().to_owned()
}
