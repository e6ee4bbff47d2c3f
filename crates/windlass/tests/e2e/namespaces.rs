//! Namespaces that are chosen by label, for an account with a role in only some of them.

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use serde_json::{Value, json};
use tokio::sync::watch;
use windlass::prelude::*;
use windlass_testenv::{ControlPlane, Fault, Match, Proxy, User, allow, eventually};

use crate::{
    http::get,
    manager::{any_port, run},
};

const LABEL: &str = "example.com/served";

/// Gives each ConfigMap a Secret with its data, and one for each Secret that is labelled `input`.
struct Copier {
    inputs: View,
    /// While this is true, a reconcile waits before it reads the inputs.
    held: watch::Sender<bool>,
}

#[async_trait]
impl Reconciler for Copier {
    type Object = ConfigMap;

    async fn reconcile(&self, map: Arc<ConfigMap>, cx: &Context) -> Result<Outcome, Error> {
        self.held.subscribe().wait_for(|held| !held).await?;
        let inputs = (self.inputs).list(cx.key().namespace(), &Selector::everything());
        let copies = inputs.iter().map(|it| format!("{}-copy", it.key().name()));
        let mut children = cx.children();
        for name in copies.chain(["data".to_owned()]) {
            children = children.with(json!({
                "apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": map.data,
            }));
        }
        children.apply().await?;
        Ok(Outcome::done())
    }
}

struct World {
    plane: &'static ControlPlane,
    proxy: Proxy,
    user: User,
    /// The label's value, which no other test uses.
    team: String,
    held: watch::Sender<bool>,
}

impl World {
    async fn new() -> Self {
        let plane = ControlPlane::shared().await.unwrap();
        let user = plane.user().await.unwrap();
        let rule = allow(&["list", "watch"], "", &["namespaces"]);
        user.grant(None, [rule]).await.unwrap();
        Self {
            plane,
            proxy: plane.proxy().unwrap(),
            user,
            team: plane.namespace().await.unwrap(),
            held: watch::Sender::new(false),
        }
    }

    /// A namespace with an owner and an input.
    async fn namespace(&self) -> String {
        let namespace = self.plane.namespace().await.unwrap();
        let metadata = json!({"namespace": namespace, "name": "input", "labels": {"input": ""}});
        let input = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata});
        self.plane.apply(&input).await.unwrap();
        self.want(&namespace, "one").await;
        namespace
    }

    async fn want(&self, namespace: &str, text: &str) {
        let metadata = json!({"namespace": namespace, "name": "owner", "labels": {"owner": ""}});
        let data = json!({"text": text});
        let map =
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data});
        self.plane.apply(&map).await.unwrap();
    }

    async fn bind(&self, namespace: &str) {
        let rule = allow(&["*"], "", &["configmaps", "secrets", "events"]);
        self.user.grant(Some(namespace), [rule]).await.unwrap();
    }

    async fn label(&self, namespace: &str, is_chosen: bool) {
        let patch = json!({"metadata": {"labels": {LABEL: is_chosen.then_some(&self.team)}}});
        let path = format!("/api/v1/namespaces/{namespace}");
        self.plane.patch(&path, patch).await.unwrap();
    }

    async fn start(&self) -> windlass::controller::Handle {
        let access = self.proxy.as_user(&self.user).unwrap();
        let selector = format!("{LABEL}={}", self.team).parse().unwrap();
        let builder = Manager::builder("test").config(access.config());
        let builder = builder.namespace_selector(selector).probes(any_port());
        let manager = builder.build().await.unwrap();
        let inputs = Query::of::<Secret>().labels("input".parse().unwrap());
        let copier = Copier {
            inputs: manager.cache().watch(inputs),
            held: self.held.clone(),
        };
        let owners = Query::of::<ConfigMap>().labels("owner".parse().unwrap());
        let controller = manager.controller_for("copier", owners, copier);
        let handle = controller.register().unwrap();
        let (probes, _running) = run(manager);
        eventually("readiness", || async {
            get(probes, "/readyz").await.0 == 200
        })
        .await;
        handle
    }

    async fn child(&self, namespace: &str, name: &str) -> Option<Value> {
        let path = format!("/api/v1/namespaces/{namespace}/secrets/{name}");
        self.plane.get(&path).await.unwrap()
    }

    /// Waits until the child holds this text, in Base64.
    async fn shown(&self, namespace: &str, name: &str, text: &str) -> Value {
        eventually(name, || async {
            (self.child(namespace, name).await).filter(|it| it["data"]["text"] == text)
        })
        .await
    }

    async fn unwatched(&self, namespace: &str) {
        let watches = || self.proxy.open_watches(Match::any().namespace(namespace));
        eventually("the watches stop", || async { watches().is_empty() }).await;
    }
}

const ONE: &str = "b25l";
const TWO: &str = "dHdv";

#[tokio::test]
async fn a_namespace_comes_goes_and_returns_with_its_label_and_loses_nothing() {
    let world = World::new().await;
    let namespace = &world.namespace().await;
    world.bind(namespace).await;
    let controller = world.start().await;
    assert!(controller.keys().is_empty());

    world.label(namespace, true).await;
    let copy = world.shown(namespace, "input-copy", ONE).await;
    let data = world.shown(namespace, "data", ONE).await;

    // The label goes in the middle of a reconcile, which then finds no inputs.
    world.held.send_replace(true);
    world.want(namespace, "two").await;
    eventually("a reconcile", || async { world.held.receiver_count() == 1 }).await;
    world.label(namespace, false).await;
    eventually("the drop", || async { controller.keys().is_empty() }).await;
    world.held.send_replace(false);
    world.unwatched(namespace).await;
    assert_eq!(world.child(namespace, "data").await, Some(data));
    assert_eq!(
        world.child(namespace, "input-copy").await.as_ref(),
        Some(&copy)
    );

    // It returns, and its owner is reconciled before the inputs have been listed.
    let of_inputs = Match::lists()
        .resource("secrets")
        .when(|it| it.query.contains("labelSelector=input"));
    let unlisted = world.proxy.add(of_inputs, Fault::hold());
    world.label(namespace, true).await;
    let owner = Key::namespaced(namespace, "owner");
    eventually("a reconcile that is repeated", || async {
        (controller.inspect(&owner)?.last_error).filter(|it| it.contains("a view was read"))
    })
    .await;
    unlisted.remove();
    let returned = world.shown(namespace, "input-copy", TWO).await;
    assert_eq!(returned["metadata"]["uid"], copy["metadata"]["uid"]);
}

#[tokio::test]
async fn a_chosen_namespace_with_no_role_holds_up_no_other_and_is_served_once_it_has_one() {
    let world = World::new().await;
    let (bound, unbound) = (&world.namespace().await, &world.namespace().await);
    let unchosen = &world.namespace().await;
    world.bind(bound).await;
    world.bind(unchosen).await;
    world.label(bound, true).await;
    world.label(unbound, true).await;
    let controller = world.start().await;
    world.shown(bound, "input-copy", ONE).await;
    assert_eq!(controller.keys(), [Key::namespaced(bound, "owner")]);

    world.bind(unbound).await;
    world.shown(unbound, "input-copy", ONE).await;
    assert_eq!(world.child(unchosen, "data").await, None);
}

#[tokio::test]
async fn no_permission_on_namespaces_ends_the_manager_with_the_cause() {
    let user = ControlPlane::shared().await.unwrap().user().await.unwrap();
    let builder = Manager::builder("test").config(user.config());
    let builder = builder.namespace_selector(LABEL.parse().unwrap());
    let manager = builder.build().await.unwrap();
    manager
        .controller(crate::manager::Obedient)
        .register()
        .unwrap();
    let error = manager.run_until(std::future::pending()).await.unwrap_err();
    let error = Error::from(error).to_string();
    assert!(error.contains("cannot list namespaces"), "{error}");
}
