//! A controller whose objects list their own children, in a namespace of its own.

use std::{
    ops::Deref,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use futures::channel::mpsc;
use serde_json::{Value, json};
use tokio::{task::JoinHandle, time::Instant};
use tokio_util::sync::CancellationToken;
use windlass_actuation::{Actuator, Policy, StandardStatus, Subject};
use windlass_cache::{Cache, Detail, Query};
use windlass_controller::{Context, Controller, Error, Handle, Outcome, Reconciler, Source};
use windlass_handler::Predicate;
use windlass_object::{Gvk, Key, ObjectId, Selector};
use windlass_testenv::{Access, Process, eventually};

use super::{
    manifests::{plain, secret},
    servers::{GROUP, Real, Server, Simulated},
};

pub(super) const INTERVAL: &str = "cnrm.cloud.google.com/reconcile-interval-in-seconds";
pub(super) const DELETION_POLICY: &str = "cnrm.cloud.google.com/deletion-policy";
pub(super) const PAUSED: &str = "windlass.dev/paused";

#[derive(Default)]
pub(super) struct Calls {
    pub(super) reconciles: AtomicUsize,
    pub(super) cleanups: AtomicUsize,
    pub(super) abandons: AtomicUsize,
    pub(super) cleanup_fails: AtomicBool,
}

static NONE: Vec<Value> = Vec::new();

#[derive(serde::Deserialize, serde::Serialize)]
struct Shown {
    #[serde(flatten)]
    standard: StandardStatus,
    #[serde(skip_serializing_if = "Option::is_none")]
    url: Option<String>,
}

struct Bundles(Policy, Arc<Calls>);

#[async_trait::async_trait]
impl Reconciler for Bundles {
    type Object = Value;

    fn policy(&self) -> Policy {
        self.0.clone()
    }

    async fn reconcile(&self, bundle: Arc<Value>, cx: &Context) -> Result<Outcome, Error> {
        self.1.reconciles.fetch_add(1, SeqCst);
        let spec = &bundle["spec"];
        if !cx.object().has_body() {
            cx.children()
                .with(plain(bundle["metadata"]["name"].as_str().unwrap()))
                .apply()
                .await?;
        }
        if let Some(failure) = spec["fail"].as_str() {
            return Err(failure.into());
        }
        if let Some(shown) = spec.get("shown") {
            cx.status()
                .set_fields(serde_json::from_value::<Shown>(shown.clone())?);
        }
        let Some(listed) = spec["children"]
            .as_array()
            .or(spec["stages"].as_array().map(|_| &NONE))
        else {
            return Ok(Outcome::done());
        };
        let recreates = spec["recreate"] == true;
        let mut children = (cx.children().with_all(listed))
            .respect_autoscalers()
            .recreate_if(move |_| recreates);
        for stage in spec["stages"].as_array().into_iter().flatten() {
            children = children.then_all(stage.as_array().unwrap());
        }
        if spec["adopt"] == true {
            children = children.adopt();
        }
        if spec["readiness"] == true {
            children = children.await_readiness();
        }
        if spec["partial"] == true {
            children = children.partial();
        }
        if spec["password"] == true {
            let fresh = self.1.reconciles.load(SeqCst).to_string();
            let login = secret("login", json!({"password": fresh}));
            children = children
                .with(login)
                .ignore("Secret:/stringData/password".parse()?);
        }
        children.apply().await?;
        if let Some(count) = spec.get("count") {
            cx.status().set_field("count", count.clone());
        }
        Ok(spec["resync"].as_u64().map_or(Outcome::done(), |it| {
            Outcome::resync_after(Duration::from_secs(it))
        }))
    }
}

/// Has a `cleanup`, and asks for nothing in its policy.
struct Tidy(Bundles);

#[derive(serde::Deserialize)]
struct Typed {
    spec: TypedSpec,
}

#[derive(serde::Deserialize)]
struct TypedSpec {
    children: Vec<Value>,
}

#[async_trait::async_trait]
impl Reconciler for Tidy {
    type Object = Typed;

    fn policy(&self) -> Policy {
        self.0.policy()
    }

    async fn reconcile(&self, bundle: Arc<Typed>, cx: &Context) -> Result<Outcome, Error> {
        (self.0)
            .reconcile(
                Arc::new(json!({"spec": {"children": bundle.spec.children}})),
                cx,
            )
            .await
    }

    async fn abandon(&self, _: Arc<Typed>, _: &Context) -> Result<Outcome, Error> {
        self.0.1.abandons.fetch_add(1, SeqCst);
        Ok(Outcome::done())
    }

    async fn cleanup(&self, _: Arc<Typed>, _: &Context) -> Result<Outcome, Error> {
        self.0.1.cleanups.fetch_add(1, SeqCst);
        match self.0.1.cleanup_fails.load(SeqCst) {
            true => Err("the bucket is not empty".into()),
            false => Ok(Outcome::done()),
        }
    }
}

struct Running {
    handle: Handle,
    pokes: mpsc::UnboundedSender<Key>,
    stop: CancellationToken,
    task: JoinHandle<()>,
}

pub(super) type World = WorldOn<Real>;
pub(super) type SimulatedWorld = WorldOn<Simulated>;

pub(super) struct WorldOn<S> {
    server: S,
    pub(super) namespace: String,
    pub(super) calls: Arc<Calls>,
    pub(super) policy: Policy,
    /// `Bundle`, `Strict` (its schema prunes most of the status) or `Flat` (no status subresource).
    pub(super) kind: &'static str,
    pub(super) user: Option<Access>,
    pub(super) has_cleanup: bool,
    pub(super) program: Option<&'static str>,
    pub(super) selector: Selector,
    pub(super) detail: Detail,
    running: Option<Running>,
}

impl<S> Deref for WorldOn<S> {
    type Target = S;

    fn deref(&self) -> &S {
        &self.server
    }
}

impl World {
    /// With `--cascade=foreground` or `orphan`. It does not wait.
    pub(super) async fn delete_owner(&self, cascade: &str) {
        let mut delete = self.plane.command(self.plane.kubectl());
        delete.args(["delete", "--wait=false", &format!("--cascade={cascade}")]);
        delete.args(["-n", &self.namespace, &format!("bundles.{GROUP}/owner")]);
        Process::run(&mut delete).await.unwrap();
    }
}

impl<S: Server> WorldOn<S> {
    /// The controller is not started yet.
    pub(super) async fn idle() -> Self {
        let (server, namespace) = S::open().await;
        Self {
            server,
            namespace,
            calls: Arc::default(),
            policy: Policy::default(),
            kind: "Bundle",
            user: None,
            has_cleanup: false,
            program: None,
            detail: Detail::Body,
            selector: Selector::everything(),
            running: None,
        }
    }

    pub(super) async fn new() -> Self {
        let mut world = Self::idle().await;
        world.start();
        world
    }

    /// A world whose owner has these children, and is ready.
    pub(super) async fn with(children: impl Into<Value>) -> Self {
        let world = Self::new().await;
        world.converge(children).await;
        world
    }

    pub(super) fn gvk(&self) -> Gvk {
        Gvk::new(GROUP, "v1", self.kind)
    }

    fn key(&self) -> Key {
        Key::namespaced(&self.namespace, "owner")
    }

    pub(super) fn start(&mut self) {
        let cache =
            Cache::new((self.user.as_ref()).map_or_else(|| self.logged_client(), Access::client));
        let query = Query::new(self.gvk())
            .namespaces([&self.namespace])
            .labels(self.selector.clone())
            .detail(self.detail);
        let reconciler = Bundles(self.policy.clone(), self.calls.clone());
        let (pokes, keys) = mpsc::unbounded();
        let builder = match self.has_cleanup {
            true => Controller::builder(&self.namespace, &cache, query, Tidy(reconciler)),
            false => Controller::builder(&self.namespace, &cache, query, reconciler),
        };
        // The filter shows that the gate's annotations get through by themselves.
        let controller = self
            .program
            .into_iter()
            .fold(builder, |it, name| it.program(name))
            .filter(Predicate::generation_changed())
            .watch(Source::stream("pokes", keys))
            .build()
            .unwrap();
        let (handle, stop) = (controller.handle(), CancellationToken::new());
        let run = controller.run(stop.clone());
        let task = tokio::spawn(async { run.await.unwrap() });
        self.running = Some(Running {
            handle,
            pokes,
            stop,
            task,
        });
    }

    pub(super) async fn stop(&mut self) {
        let running = self.running.take().unwrap();
        running.stop.cancel();
        running.task.await.unwrap();
    }

    pub(super) async fn restart(&mut self) {
        self.stop().await;
        self.start();
    }

    /// The owner, to act on with no controller.
    pub(super) async fn subject(&self) -> Subject {
        self.subject_and_cache().await.0
    }

    pub(super) async fn subject_and_cache(&self) -> (Subject, Cache) {
        let cache = Cache::new(self.logged_client());
        let owner = cache
            .read_live(&ObjectId::new(self.gvk(), self.key()))
            .await;
        let actuator = Actuator::new(
            &cache,
            &self.namespace,
            self.gvk(),
            Policy::default(),
            |_| {},
        );
        (
            actuator.subject(cache.writer(&self.namespace), owner.unwrap().unwrap()),
            cache,
        )
    }

    /// Has the owner reconciled from now, and waits for the end of that.
    pub(super) async fn reconcile(&self) {
        let (running, key) = (self.running.as_ref().unwrap(), self.key());
        let report = || running.handle.inspect(&key);
        eventually("the owner is cached", || async { report() }).await;
        // In virtual time, an earlier run may have begun at this very instant.
        tokio::time::sleep(Duration::from_millis(1)).await;
        let asked = Instant::now();
        running.pokes.unbounded_send(key.clone()).unwrap();
        eventually("a reconcile ends", || async {
            report().filter(|it| it.last_run >= Some(asked) && !it.in_progress)
        })
        .await;
    }

    pub(super) fn next_run_in(&self) -> Option<Duration> {
        let report = self.running.as_ref()?.handle.inspect(&self.key());
        report?.next_run_in
    }

    /// More reconciles make no write and no read but watches, and neither does a restart write.
    pub(super) async fn assert_quiet(&mut self) {
        for _ in 0..2 {
            self.reconcile().await;
        }
        self.forget_requests();
        self.reconcile().await;
        let requests = self.logged_requests();
        assert!(requests.is_empty(), "at rest: {requests:#?}");
        self.assert_no_write_across_restart().await;
    }

    pub(super) async fn assert_no_write_across_restart(&mut self) {
        self.reconcile().await;
        self.forget_requests();
        self.reconcile().await;
        self.restart().await;
        for _ in 0..2 {
            self.reconcile().await;
        }
        let mut writes = self.logged_requests();
        writes.retain(|(is_write, _)| *is_write);
        assert_eq!(writes, []);
    }

    pub(super) fn owner_path(&self) -> String {
        let plural = self.kind.to_lowercase();
        format!(
            "/apis/{GROUP}/v1/namespaces/{}/{plural}s/owner",
            self.namespace
        )
    }

    /// The path of `configmaps/a` or `deployments/b` in the world's namespace.
    pub(super) fn path(&self, object: &str) -> String {
        let api = match object.split('/').next().unwrap() {
            _ if object.starts_with('/') => return object.to_owned(),
            "clusterroles" => return format!("/apis/rbac.authorization.k8s.io/v1/{object}"),
            "deployments" | "daemonsets" | "statefulsets" => "apis/apps/v1",
            "jobs" => "apis/batch/v1",
            _ => "api/v1",
        };
        format!("/{api}/namespaces/{}/{object}", self.namespace)
    }

    pub(super) async fn find(&self, object: &str) -> Option<Value> {
        self.read(&self.path(object)).await
    }

    pub(super) async fn get(&self, object: &str) -> Value {
        self.find(object).await.expect(object)
    }

    pub(super) async fn patch(&self, object: &str, patch: Value) -> Value {
        self.merge(&self.path(object), patch).await
    }

    pub(super) async fn delete(&self, object: &str) {
        self.remove(&self.path(object)).await;
    }

    /// Waits until a field, given as a JSON pointer, has this value. Null stands for none.
    pub(super) async fn until(
        &self,
        object: &str,
        pointer: &str,
        value: impl Into<Value>,
    ) -> Value {
        let value = value.into();
        eventually(&format!("{object}{pointer} is {value}"), || async {
            match self.find(object).await {
                Some(it) if *it.pointer(pointer).unwrap_or(&Value::Null) == value => Ok(it),
                other => Err(other),
            }
        })
        .await
    }

    pub(super) async fn until_gone(&self, object: &str) {
        eventually(&format!("{object} is gone"), || async {
            self.find(object).await.map_or(Ok(()), Err)
        })
        .await;
    }

    pub(super) async fn declare(&self, spec: Value) {
        let metadata = json!({"namespace": self.namespace, "name": "owner"});
        let version = format!("{GROUP}/v1");
        let owner =
            json!({"apiVersion": version, "kind": self.kind, "metadata": metadata, "spec": spec});
        self.store(&owner).await;
    }

    pub(super) async fn converge(&self, children: impl Into<Value>) {
        self.declare(json!({"children": children.into()})).await;
        self.condition("Ready", "UpToDate").await;
    }

    pub(super) async fn annotate(&self, key: &str, value: impl Into<Value>) {
        let patch = json!({"metadata": {"annotations": {key: value.into()}}});
        self.patch(&self.owner_path(), patch).await;
    }

    pub(super) async fn owner(&self) -> Value {
        self.get(&self.owner_path()).await
    }

    /// Waits for a condition about the current generation, and returns its message.
    pub(super) async fn condition(&self, kind: &str, reason: &str) -> String {
        eventually(&format!("{kind} has reason {reason}"), || async {
            let owner = self.owner().await;
            let generation = &owner["metadata"]["generation"];
            condition(&owner, kind)
                .filter(|it| it["reason"] == reason && it["observedGeneration"] == *generation)
                .map(|it| it["message"].as_str().unwrap().to_owned())
                .ok_or(owner["status"].clone())
        })
        .await
    }

    pub(super) async fn no_condition(&self, kind: &str) {
        eventually(&format!("{kind} is cleared"), || async {
            condition(&self.owner().await, kind).is_none()
        })
        .await;
    }

    pub(super) async fn events(&self, reason: &str) -> Vec<Value> {
        let list = self
            .get(&format!("events?fieldSelector=reason={reason}"))
            .await;
        list["items"].as_array().unwrap().clone()
    }
}

pub(super) fn condition<'a>(object: &'a Value, kind: &str) -> Option<&'a Value> {
    let conditions = object["status"]["conditions"].as_array()?;
    conditions.iter().find(|it| it["type"] == kind)
}
