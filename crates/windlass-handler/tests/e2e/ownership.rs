use futures::{StreamExt, TryStreamExt};
use kube::core::{Request, WatchEvent, params::WatchParams};
use serde_json::{Value, json};
use windlass_handler::Handler;
use windlass_object::{Event, Key, Meta, Scope};
use windlass_ownership::{Dependent, Injector, KEEP_ANNOTATION, Owner, manifest};
use windlass_restmapper::Mapper;
use windlass_testenv::{ControlPlane, eventually};

use crate::crd;

struct Cluster {
    plane: &'static ControlPlane,
    mapper: Mapper,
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
            mapper: Mapper::new(plane.client()),
            namespace: plane.namespace().await.unwrap(),
        }
    }

    async fn create(&self, object: &Value) -> Stored {
        let value = self.plane.apply(object).await.unwrap();
        let mapping = self
            .mapper
            .mapping(&manifest::gvk(object).unwrap())
            .await
            .unwrap();
        let key = meta(&value).key().clone();
        Stored {
            path: mapping.path(key.namespace(), Some(key.name())),
            value,
        }
    }

    async fn create_owned(&self, owner: &Stored, object: Value) -> Stored {
        let mut dependent = Dependent::new(object.clone(), self.scope(&object).await).unwrap();
        Injector::new(owner.as_owner())
            .inject(&mut dependent)
            .unwrap();
        self.create(dependent.value()).await
    }

    async fn scope(&self, object: &Value) -> Scope {
        self.mapper
            .mapping(&manifest::gvk(object).unwrap())
            .await
            .unwrap()
            .scope()
    }

    async fn handler_for(&self, owner: &Stored) -> Handler<Meta> {
        Handler::owned_by(
            owner.as_owner().gvk().group_kind().clone(),
            self.scope(&owner.value).await,
        )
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

    async fn uid(&self, object: &Stored) -> Option<Value> {
        Some(self.plane.get(&object.path).await.unwrap()?["metadata"]["uid"].take())
    }

    async fn wait_until_collected(&self, object: &Stored) {
        eventually(&format!("{} is collected", object.path), || async {
            self.uid(object).await.is_none()
        })
        .await;
    }
}

impl Stored {
    fn as_owner(&self) -> Owner {
        Owner::of(&manifest::gvk(&self.value).unwrap(), &meta(&self.value)).unwrap()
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
        .install_crds([crd("owners.example.com", "Shop", &[("v1", true)])])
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
    let keys = cluster
        .handler_for(&owner)
        .await
        .keys(&cluster.next_event(&role).await);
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
    let keys = cluster
        .handler_for(&owner)
        .await
        .keys(&cluster.next_event(&child).await);
    assert_eq!(keys, [Key::cluster(&cluster.namespace)]);
}

#[tokio::test]
async fn a_child_with_no_namespace_is_collected_with_its_owner_unless_kept() {
    let cluster = Cluster::new().await;
    let owner = cluster
        .create(&config_map(
            json!({"namespace": cluster.namespace, "name": "owner"}),
        ))
        .await;
    let kept = cluster
        .create_owned(
            &owner,
            config_map(json!({"name": "kept", "annotations": {KEEP_ANNOTATION: "Keep"}})),
        )
        .await;
    let child = cluster
        .create_owned(&owner, config_map(json!({"name": "child"})))
        .await;
    assert_eq!(child.value["metadata"]["namespace"], cluster.namespace);
    assert_eq!(
        child.value["metadata"]["ownerReferences"],
        json!([owner.as_owner().reference()])
    );

    cluster.plane.delete(&owner.path).await.unwrap();
    cluster.wait_until_collected(&child).await;
    assert_eq!(
        cluster.uid(&kept).await.unwrap(),
        kept.value["metadata"]["uid"]
    );
}

#[tokio::test]
async fn a_child_in_another_namespace_survives_where_a_reference_is_fatal() {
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
    assert_eq!(child.value["metadata"].get("ownerReferences"), None);

    // The collector sees objects in order, so this one's end shows that it has seen the child.
    let references = [owner.as_owner().reference()];
    let control = cluster
        .create(&config_map(
            json!({"namespace": other, "name": "control", "ownerReferences": references}),
        ))
        .await;
    cluster.wait_until_collected(&control).await;
    assert_eq!(
        cluster.uid(&child).await.unwrap(),
        child.value["metadata"]["uid"]
    );
    let keys = cluster
        .handler_for(&owner)
        .await
        .keys(&Event::create(meta(&child.value)));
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
    let handler = cluster.handler_for(&a).await;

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
    let handler = cluster.handler_for(&owner).await;
    for _ in 0..3 {
        let namespace = cluster.plane.namespace().await.unwrap();
        let child = config_map(json!({"namespace": namespace, "name": "child"}));
        let child = cluster.create_owned(&owner, child).await;
        cluster.plane.delete(&child.path).await.unwrap();
        let keys = handler.keys(&cluster.next_event(&child).await);
        assert_eq!(keys, [Key::cluster(&cluster.namespace)]);
    }
}
