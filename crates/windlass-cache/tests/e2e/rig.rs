//! A namespace, a proxy and a cache for one test.

use std::time::Duration;

use futures::StreamExt;
use kube::Client;
use serde_json::{Value, json};
use tokio::sync::OnceCell;
use windlass_cache::{Cache, CacheBuilder, Notice, Object, Query, Subscription, View};
use windlass_object::{Change, Gvk, Key, ObjectId, Selector};
use windlass_testenv::{Access, ControlPlane, Match, Proxy, eventually, schemaless_crd};

const GROUP: &str = "cache.windlass.dev";

pub(crate) struct Rig {
    pub(crate) plane: &'static ControlPlane,
    pub(crate) proxy: Proxy,
    pub(crate) namespace: String,
    pub(crate) cache: Cache,
}

impl Rig {
    pub(crate) async fn new() -> Self {
        Self::with(|builder| builder).await
    }

    pub(crate) async fn with(settings: impl FnOnce(CacheBuilder) -> CacheBuilder) -> Self {
        static INSTALLED: OnceCell<()> = OnceCell::const_new();
        let plane = ControlPlane::shared().await.unwrap();
        let install = || plane.install_crds([schemaless_crd(GROUP, "Widget")]);
        INSTALLED.get_or_try_init(install).await.unwrap();
        let (proxy, namespace) = (plane.proxy().unwrap(), plane.namespace().await.unwrap());
        let cache = settings(Cache::builder(client(&proxy)).namespaces([&namespace])).build();
        Self {
            plane,
            proxy,
            namespace,
            cache,
        }
    }

    /// A synced view, whose watch is open.
    pub(crate) async fn view(&self, query: Query) -> View {
        let view = self.cache.watch(query);
        soon(view.synced()).await.unwrap();
        view
    }

    /// A view of the widgets, and its changes from now on.
    pub(crate) async fn follow(&self) -> (View, Subscription) {
        let view = self.view(widgets()).await;
        let mut notices = view.subscribe();
        until(&mut notices, "synced").await;
        (view, notices)
    }

    pub(crate) fn key(&self, name: &str) -> Key {
        Key::namespaced(&self.namespace, name)
    }

    pub(crate) fn id(&self, name: &str) -> ObjectId {
        ObjectId::new(widgets().gvk().clone(), self.key(name))
    }

    pub(crate) fn widget(&self, name: &str, spec: Value) -> Value {
        let metadata = json!({"namespace": self.namespace, "name": name});
        json!({"apiVersion": format!("{GROUP}/v1"), "kind": "Widget", "metadata": metadata, "spec": spec})
    }

    /// A built-in object of the core group, with these fields.
    pub(crate) fn core(&self, kind: &str, name: &str, mut fields: Value) -> Value {
        (fields["apiVersion"], fields["kind"]) = (json!("v1"), json!(kind));
        fields["metadata"]["namespace"] = json!(self.namespace);
        fields["metadata"]["name"] = json!(name);
        fields
    }

    /// Someone else sets a widget's size, and gets its new version.
    pub(crate) async fn put(&self, name: &str, size: i64) -> String {
        let widget = self.widget(name, json!({"size": size}));
        let stored = self.plane.apply(&widget).await.unwrap();
        let version = stored["metadata"]["resourceVersion"].as_str();
        version.unwrap().to_owned()
    }

    pub(crate) async fn patch(&self, name: &str, patch: Value) {
        self.plane.patch(&self.path(name), patch).await.unwrap();
    }

    pub(crate) async fn remove(&self, name: &str) {
        self.plane.delete(&self.path(name)).await.unwrap();
    }

    pub(crate) fn count(&self, requests: Match) -> usize {
        self.proxy.requests(requests).len()
    }

    fn path(&self, name: &str) -> String {
        let namespace = &self.namespace;
        format!("/apis/{GROUP}/v1/namespaces/{namespace}/widgets/{name}")
    }
}

pub(crate) fn client(access: &Access) -> Client {
    let mut config = access.config();
    config.default_retry = false;
    config.try_into().unwrap()
}

/// Lists, but not the question for the server's version that comes before a broken watch resumes.
pub(crate) fn whole_lists() -> Match {
    Match::lists().when(|list| list.parameter("limit").as_deref() != Some("1"))
}

pub(crate) fn widgets() -> Query {
    Query::new(Gvk::new(GROUP, "v1", "Widget"))
}

pub(crate) fn core(kind: &str) -> Query {
    Query::new(Gvk::new("", "v1", kind))
}

pub(crate) async fn soon<T>(work: impl Future<Output = T>) -> T {
    let patience = Duration::from_secs(120);
    tokio::time::timeout(patience, work).await.unwrap()
}

pub(crate) async fn next(notices: &mut Subscription) -> Notice {
    soon(notices.next()).await.unwrap()
}

/// The notices before `last`, in words such as `Relist delete a`.
pub(crate) async fn until(notices: &mut Subscription, last: &str) -> Vec<String> {
    let mut seen = Vec::new();
    loop {
        match describe(&next(notices).await) {
            text if text == last => return seen,
            text => seen.push(text),
        }
    }
}

pub(crate) fn describe(notice: &Notice) -> String {
    let Notice::Event(event) = notice else {
        return format!("{notice:?}").to_lowercase();
    };
    let verb = match event.change() {
        Change::Create(_) => "create",
        Change::Update { .. } => "update",
        Change::Delete(_) => "delete",
        Change::Generic(_) => panic!("a cache makes no generic event"),
    };
    let name = event.object().key().name();
    format!("{:?} {verb} {name}", event.origin())
}

pub(crate) fn names(objects: Vec<Object>) -> Vec<String> {
    objects.iter().map(|o| o.key().name().to_owned()).collect()
}

pub(crate) fn all(view: &View) -> Vec<String> {
    names(view.list(None, &Selector::everything()))
}

pub(crate) async fn comes_to_hold(view: &View, expected: &[&str]) {
    eventually(&format!("{view:?} holds {expected:?}"), || async {
        let held = all(view);
        if held == expected { Ok(()) } else { Err(held) }
    })
    .await;
}

pub(crate) fn body(object: &Object) -> Value {
    object.decode().unwrap()
}
