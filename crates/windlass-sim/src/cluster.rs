//! The simulated cluster, as a test sees it.

use std::fmt::{self, Debug};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use http::Method;
use parking_lot::MutexGuard;
use serde::Serialize;
use serde_json::{Value, json};
use windlass_object::Propagation;

use crate::error::{Error, Result};
use crate::kinds::Resource;
use crate::network::{Connection, Ending, Fault, Network, Request, Shared};
use crate::process::{Host, Process, connect};
use crate::server::{APPLY, Handler, JSON, MERGE, Origin};
use crate::store::Author;
use crate::{json, workloads};

/// The start of 2030.
const EPOCH: Duration = Duration::from_secs(1_893_456_000);
const QUIET_PERIOD: Duration = Duration::from_secs(30);
const PATIENCE: Duration = Duration::from_secs(3600);

/// A simulated cluster. Clones share it.
///
/// Its methods act at once, as the user, and meet no faults. They name a kind as `Deployment` or
/// `Deployment.apps`, and an object as `namespace/name`, or as `name` if it is in `default` or in
/// no namespace.
#[derive(Clone)]
pub struct Cluster {
    pub(crate) network: Shared,
}

impl Cluster {
    /// A cluster whose clock starts in 2030. [`test()`](crate::test()) makes one on paused time.
    ///
    /// # Panics
    /// Outside a tokio runtime.
    pub fn new(seed: u64) -> Self {
        Self::starting_at(seed, SystemTime::UNIX_EPOCH + EPOCH)
    }

    /// The same, with a clock that starts at `time`.
    pub fn starting_at(seed: u64, time: SystemTime) -> Self {
        let network = Network::start(seed, time);
        Self { network }
    }

    /// Starts a controller, which must take its client, clock and randomness from the [`Host`].
    pub fn start<F>(&self, run: impl FnOnce(Host) -> F) -> Process
    where
        F: Future<Output: Debug> + Send + 'static,
    {
        Process::start(&self.network, "host", run)
    }

    /// A new client, whose namespace is `default`.
    pub fn client(&self) -> kube::Client {
        kube::Client::new(self.connection(), "default")
    }

    /// The service behind a client, to put layers or a socket in front of.
    pub fn connection(&self) -> Connection {
        connect(&self.network, "client")
    }

    /// The server's time.
    pub fn now(&self) -> SystemTime {
        self.network.lock().now()
    }

    /// Lets time pass until no client has written anything but Leases for 30 seconds.
    ///
    /// # Errors
    /// If that takes over an hour, or a controller has panicked or returned an error.
    pub async fn settle(&self) -> Result<()> {
        let began = self.network.lock().elapsed();
        loop {
            let (now, last) = {
                let network = self.lock();
                for link in &network.links {
                    let how = match &link.ending {
                        Some(Ending::Panicked) => "panicked".to_owned(),
                        Some(Ending::Returned(it)) if it.starts_with("Err(") => {
                            format!("gave {it}")
                        }
                        _ => continue,
                    };
                    return Err(Error::unclassified(format!("{} {how}", link.name)));
                }
                (network.elapsed(), network.last_write.max(began))
            };
            if now >= last + QUIET_PERIOD {
                return Ok(());
            }
            if now > began + PATIENCE {
                return Err(Error::unclassified("the writes go on after an hour"));
            }
            tokio::time::sleep(last + QUIET_PERIOD - now).await;
        }
    }

    /// Creates or updates an object by forced server-side apply, as the field manager `test`.
    ///
    /// # Errors
    /// Here and below, the server's refusal.
    pub fn apply(&self, object: &impl Serialize) -> Result<Value> {
        let object = serde_json::to_value(object).map_err(Error::bad_request)?;
        let resource = self.lock().server.resource_of(&object)?;
        let namespace = object["metadata"]["namespace"].as_str();
        let path = resource.path(namespace.unwrap_or("default"), json::name(&object));
        let path = format!("{path}?fieldManager=test&force=true");
        self.send(Method::PATCH, &path, APPLY, &object)
    }

    /// The object, or null if it or its kind does not exist.
    pub fn get(&self, kind: &str, name: &str) -> Value {
        let path = self.path(kind, name);
        let found = path.and_then(|path| self.send(Method::GET, &path, JSON, &Value::Null));
        found.unwrap_or_default()
    }

    /// The objects of a kind, in every namespace.
    pub fn all(&self, kind: &str) -> Vec<Value> {
        let server = &self.lock().server;
        let list = |resource: Arc<Resource>| {
            let stored = server.store.list(&resource.collection);
            stored.map(|it| Value::clone(&resource.show(it))).collect()
        };
        server.resource(kind).map(list).unwrap_or_default()
    }

    /// Sends a JSON merge patch.
    pub fn patch(&self, kind: &str, name: &str, patch: Value) -> Result<Value> {
        self.send(Method::PATCH, &self.path(kind, name)?, MERGE, &patch)
    }

    /// Sends a JSON merge patch of the object's `status`.
    pub fn patch_status(&self, kind: &str, name: &str, status: Value) -> Result<Value> {
        let path = format!("{}/status", self.path(kind, name)?);
        self.send(Method::PATCH, &path, MERGE, &json!({"status": status}))
    }

    /// Deletes an object as kubectl does, with its dependents in the background. It does not wait.
    pub fn delete(&self, kind: &str, name: &str) -> Result<()> {
        self.delete_with(kind, name, Propagation::Background)
    }

    /// The same, with a choice of what happens to dependents.
    pub fn delete_with(&self, kind: &str, name: &str, propagation: Propagation) -> Result<()> {
        let (path, options) = (
            self.path(kind, name)?,
            json!({"propagationPolicy": propagation}),
        );
        self.send(Method::DELETE, &path, JSON, &options).map(drop)
    }

    /// Rolls out a Deployment, StatefulSet, DaemonSet or ReplicaSet, makes a Pod ready, completes a
    /// Job or binds a PersistentVolumeClaim. Only the status is written: no Pod is made.
    pub fn make_ready(&self, kind: &str, name: &str) -> Result<Value> {
        let object = self.send(Method::GET, &self.path(kind, name)?, JSON, &Value::Null)?;
        self.patch_status(kind, name, workloads::ready(&object, self.now())?)
    }

    /// Fails a Job, a Pod or a Deployment's rollout.
    pub fn make_fail(&self, kind: &str, name: &str) -> Result<Value> {
        let object = self.send(Method::GET, &self.path(kind, name)?, JSON, &Value::Null)?;
        self.patch_status(kind, name, workloads::failed(&object, self.now())?)
    }

    /// From now on, [makes ready](Self::make_ready) every workload soon after it changes.
    pub fn play_workloads(&self) {
        self.lock().play_workloads();
    }

    /// Accepts writes of a built-in kind whose rules the simulator lacks, such as Ingress. Its
    /// types, metadata and managed fields are handled, but it gets no defaults and no validation.
    pub fn store_unchecked(&self, api_version: &str, kind: &str) -> Result<()> {
        let server = &mut self.lock().server;
        let resource = server.resource_of(&json!({"apiVersion": api_version, "kind": kind}))?;
        server.store_unchecked(&resource);
        Ok(())
    }

    /// Stands for a mutating webhook on creates and updates. It must not use the cluster.
    pub fn mutate(&self, kind: &str, mutate: impl Fn(&mut Value) + Send + 'static) -> Result<()> {
        let server = &mut self.lock().server;
        let collection = server.resource(kind)?.collection.clone();
        (server.handlers).push(Handler::Mutating(collection, Box::new(mutate)));
        Ok(())
    }

    /// Stands for a validating webhook, which gets the object and any old one. It must not use the
    /// cluster.
    pub fn validate(
        &self,
        kind: &str,
        validate: impl Fn(&Value, Option<&Value>) -> Result<(), String> + Send + 'static,
    ) -> Result<()> {
        let server = &mut self.lock().server;
        let collection = server.resource(kind)?.collection.clone();
        (server.handlers).push(Handler::Validating(collection, Box::new(validate)));
        Ok(())
    }

    /// Lets `rule` choose a fault for each request as it arrives. It must not use the cluster.
    pub fn disturb(&self, rule: impl FnMut(&Request) -> Option<Fault> + Send + 'static) {
        self.lock().rules.push(Box::new(rule));
    }

    /// Holds back the watch events of a resource, such as `pods`, from the clients that there are.
    pub fn withhold_events(&self, resource: &str) {
        (self.lock().links.iter_mut()).for_each(|it| it.deaf_to = Some(resource.to_owned()));
    }

    /// Removes every rule, and lets events that were withheld through.
    pub fn heal(&self) {
        let mut network = self.lock();
        network.rules.clear();
        network.links.iter_mut().for_each(|it| it.deaf_to = None);
    }

    /// Breaks the connection of every watch.
    pub fn cut_watches(&self) {
        self.lock().end_watches(None, false);
    }

    /// Forgets the history of changes, and ends every watch with a 410.
    pub fn expire_watches(&self) {
        let mut network = self.lock();
        network.server.store.compact(0);
        network.end_watches(None, true);
    }

    /// The clients' requests since the last call, in the order in which they arrived.
    pub fn take_requests(&self) -> Vec<Request> {
        self.lock().take_log()
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, Network> {
        let mut network = self.network.lock();
        network.interrupt();
        network
    }

    fn path(&self, kind: &str, name: &str) -> Result<String> {
        let (namespace, name) = name.split_once('/').unwrap_or(("default", name));
        Ok(self.lock().server.resource(kind)?.path(namespace, name))
    }

    fn send(&self, method: Method, path: &str, media: &str, body: &Value) -> Result<Value> {
        let mut network = self.lock();
        let origin = Origin::of(Author::Test, network.now());
        let reply = network.server.send(origin, method, path, media, body);
        reply.map(Arc::unwrap_or_clone)
    }
}

impl Debug for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cluster").finish_non_exhaustive()
    }
}
