use futures::{StreamExt, TryStreamExt};
use kube::core::{Request, WatchEvent, params::WatchParams};
use serde_json::{Value, json};
use windlass_handler::Handler;
use windlass_object::{Event, Key, Meta, Scope};
use windlass_ownership::{Dependent, Injector, Owner, manifest};
use windlass_testenv::{ControlPlane, schemaless_crd};

struct Cluster {
    plane: &'static ControlPlane,
    namespace: String,
}

/// An object as the server stored it.
struct Stored {
    path: String,
    value: Value,
}

impl Cluster {
    async fn new() -> Self {
        let plane = ControlPlane::shared().await.unwrap();
        Self {
            plane,
            namespace: plane.namespace().await.unwrap(),
        }
    }

    async fn create(&self, object: &Value) -> Stored {
        let value = self.plane.apply(object).await.unwrap();
        let base = match value["apiVersion"].as_str().unwrap() {
            "v1" => "/api/v1".to_owned(),
            version => format!("/apis/{version}"),
        };
        let plural = value["kind"].as_str().unwrap().to_lowercase() + "s";
        let key = meta(&value).key().clone();
        let within = key.namespace().map(|it| format!("/namespaces/{it}"));
        let within = within.unwrap_or_default();
        Stored {
            path: format!("{base}{within}/{plural}/{}", key.name()),
            value,
        }
    }

    async fn create_owned(&self, owner: &Stored, object: Value) -> Stored {
        let mut dependent = Dependent::new(object.clone(), scope(&object)).unwrap();
        Injector::new(owner.as_owner())
            .inject(&mut dependent)
            .unwrap();
        self.create(dependent.value()).await
    }

    /// The server's first event on an object after the state given.
    async fn next_event(&self, object: &Stored) -> Event<Meta> {
        let old = meta(&object.value);
        let (collection, name) = object.path.rsplit_once('/').unwrap();
        let only_it = WatchParams::default()
            .fields(&format!("metadata.name={name}"))
            .disable_bookmarks();
        let request = Request::new(collection)
            .watch(&only_it, old.resource_version())
            .unwrap();
        let client = self.plane.client();
        let mut events = client
            .request_events::<Value>(request)
            .await
            .unwrap()
            .boxed();
        match events.try_next().await.unwrap().unwrap() {
            WatchEvent::Modified(new) => Event::update(old, meta(&new)),
            WatchEvent::Deleted(last) => Event::delete(meta(&last)),
            other => panic!("unexpected {other:?}"),
        }
    }
}

impl Stored {
    fn handler(&self) -> Handler<Meta> {
        let kind = self.as_owner().gvk().group_kind().clone();
        Handler::owned_by(kind, scope(&self.value))
    }

    fn as_owner(&self) -> Owner {
        Owner::of(&manifest::gvk(&self.value).unwrap(), &meta(&self.value)).unwrap()
    }
}

fn scope(object: &Value) -> Scope {
    match object["kind"].as_str() {
        Some("ClusterRole") => Scope::Cluster,
        _ => Scope::Namespaced,
    }
}

fn meta(object: &Value) -> Meta {
    serde_json::from_value(object["metadata"].clone()).unwrap()
}

fn config_map(metadata: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})
}

fn cluster_role(name: &str) -> Value {
    json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": name}})
}

#[tokio::test]
async fn deleting_a_cluster_scoped_child_wakes_its_namespaced_owner() {
    let cluster = Cluster::new().await;
    cluster
        .plane
        .install_crds([schemaless_crd("owners.example.com", "Shop")])
        .await
        .unwrap();
    let metadata = json!({"namespace": cluster.namespace, "name": "x"});
    let owner = cluster
        .create(
            &json!({"apiVersion": "owners.example.com/v1", "kind": "Shop", "metadata": metadata}),
        )
        .await;
    let role = cluster
        .create_owned(&owner, cluster_role(&cluster.namespace))
        .await;
    assert_eq!(role.value["metadata"].get("ownerReferences"), None);

    cluster.plane.delete(&role.path).await.unwrap();
    let keys = owner.handler().keys(&cluster.next_event(&role).await);
    assert_eq!(keys, [Key::namespaced(&cluster.namespace, "x")]);
}

#[tokio::test]
async fn editing_a_namespaced_child_wakes_its_cluster_scoped_owner() {
    let cluster = Cluster::new().await;
    let owner = cluster.create(&cluster_role(&cluster.namespace)).await;
    let child = cluster
        .create_owned(
            &owner,
            config_map(json!({"namespace": cluster.namespace, "name": "child"})),
        )
        .await;

    cluster
        .plane
        .patch(&child.path, json!({"data": {"edited": "yes"}}))
        .await
        .unwrap();
    let keys = owner.handler().keys(&cluster.next_event(&child).await);
    assert_eq!(keys, [Key::cluster(&cluster.namespace)]);
}

#[tokio::test]
async fn a_child_in_another_namespace_wakes_its_owner() {
    let cluster = Cluster::new().await;
    let other = cluster.plane.namespace().await.unwrap();
    let owner = cluster
        .create(&config_map(
            json!({"namespace": cluster.namespace, "name": "owner"}),
        ))
        .await;
    let child = cluster
        .create_owned(
            &owner,
            config_map(json!({"namespace": other, "name": "child"})),
        )
        .await;
    let keys = owner.handler().keys(&Event::create(meta(&child.value)));
    assert_eq!(keys, [Key::namespaced(&cluster.namespace, "owner")]);
}

#[tokio::test]
async fn a_child_that_changes_hands_wakes_both_owners_and_a_released_one_its_last() {
    let cluster = Cluster::new().await;
    let named = |name| config_map(json!({"namespace": cluster.namespace, "name": name}));
    let key = |name| Key::namespaced(&cluster.namespace, name);
    let (a, b) = (
        cluster.create(&named("a")).await,
        cluster.create(&named("b")).await,
    );
    let handler = a.handler();

    // By a reference, and by annotations.
    for child in [named("child"), cluster_role(&cluster.namespace)] {
        let first = cluster.create_owned(&a, child.clone()).await;
        let moved = cluster.create_owned(&b, child.clone()).await;
        let mut keys = handler.keys(&cluster.next_event(&first).await);
        keys.sort();
        assert_eq!(keys, [key("a"), key("b")]);

        cluster.create(&child).await;
        assert_eq!(handler.keys(&cluster.next_event(&moved).await), [key("b")]);
    }
}

#[tokio::test]
async fn children_in_three_namespaces_wake_one_key_of_their_cluster_scoped_owner() {
    let cluster = Cluster::new().await;
    let owner = cluster.create(&cluster_role(&cluster.namespace)).await;
    let handler = owner.handler();
    for _ in 0..3 {
        let namespace = cluster.plane.namespace().await.unwrap();
        let child = config_map(json!({"namespace": namespace, "name": "child"}));
        let child = cluster.create_owned(&owner, child).await;
        cluster.plane.delete(&child.path).await.unwrap();
        let keys = handler.keys(&cluster.next_event(&child).await);
        assert_eq!(keys, [Key::cluster(&cluster.namespace)]);
    }
}
