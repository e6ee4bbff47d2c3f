//! A simulated cluster, and a controller of its ConfigMaps.

use std::{sync::Arc, time::Duration};

use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::{Value, json};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use windlass_cache::{Cache, Query};
use windlass_controller::{
    Controller, ControllerBuilder, ControllerError, Error, Handle, KeyReport,
};
use windlass_object::{Key, Random};
use windlass_sim::{Cluster, Fault};
use windlass_testenv::eventually;

use crate::puppet::{Log, Puppet};

pub(crate) const HOUR: Duration = Duration::from_secs(3600);
const SEED: u64 = 0;

pub(crate) struct Rig {
    pub(crate) cluster: Cluster,
    pub(crate) cache: Cache,
    pub(crate) log: Arc<Log>,
}

pub(crate) struct Running {
    pub(crate) handle: Handle,
    shutdown: CancellationToken,
    task: JoinHandle<Result<(), ControllerError>>,
}

impl Rig {
    pub(crate) fn new() -> Self {
        let cluster = Cluster::new(SEED);
        let cache = Cache::builder(cluster.client()).namespaces(["default"]);
        Self {
            cluster,
            cache: cache.random(Random::with_seed(SEED)).build(),
            log: Log::new(),
        }
    }

    /// Has each request for a resource meet `fault`, until the cluster is healed.
    pub(crate) fn disturb(&self, resource: &'static str, fault: Fault) {
        (self.cluster).disturb(move |it| (it.resource() == resource).then_some(fault));
    }

    pub(crate) fn builder(&self) -> ControllerBuilder {
        self.builder_of(Query::of::<ConfigMap>())
    }

    pub(crate) fn builder_of(&self, query: Query) -> ControllerBuilder {
        Controller::builder("puppet", &self.cache, query, Puppet(self.log.clone()))
            .observer(self.log.clone())
    }

    pub(crate) fn key(&self, name: &str) -> Key {
        Key::namespaced("default", name)
    }

    /// Creates or changes the ConfigMap that tells the puppet what to do.
    pub(crate) fn put(&self, name: &str, act: &str) -> Value {
        let metadata = json!({"name": name});
        let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"act": act}});
        self.cluster.apply(&map).unwrap()
    }

    pub(crate) fn put_child(&self, owner: &Value, api_version: &str, kind: &str, label: &str) {
        let Value::Object(meta) = &owner["metadata"] else {
            panic!("no metadata in {owner}")
        };
        let reference = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": meta["name"], "uid": meta["uid"], "controller": true});
        let metadata =
            json!({"name": "child", "labels": {"mark": label}, "ownerReferences": [reference]});
        let child = json!({"apiVersion": api_version, "kind": kind, "metadata": metadata});
        self.cluster.apply(&child).unwrap();
    }

    pub(crate) fn put_secret(&self, owner: &Value, label: &str) {
        self.put_child(owner, "v1", "Secret", label);
    }

    /// Returns once a controller with one worker has handled every earlier change of a ConfigMap.
    pub(crate) async fn flush(&self) {
        let name = format!("flush-{}", self.log.names().len());
        self.put(&name, "done");
        self.log.run(&name, 1).await;
    }
}

impl Running {
    pub(crate) fn start(builder: ControllerBuilder) -> Self {
        let (controller, shutdown) = (builder.build().unwrap(), CancellationToken::new());
        Self {
            handle: controller.handle(),
            task: tokio::spawn(controller.run(shutdown.clone())),
            shutdown,
        }
    }

    pub(crate) async fn report(&self, key: &Key, wanted: impl Fn(&KeyReport) -> bool) -> KeyReport {
        eventually("the key's report", || async {
            let report = self.handle.inspect(key);
            report.clone().filter(&wanted).ok_or(report)
        })
        .await
    }

    pub(crate) async fn stop(self) -> Result<(), ControllerError> {
        self.shutdown.cancel();
        self.task.await.unwrap()
    }

    /// The error that it ends with by itself, with its causes.
    pub(crate) async fn failure(self) -> String {
        Error::from(self.task.await.unwrap().unwrap_err()).to_string()
    }
}
