//! Async hooks on a built-in kind.

use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use kube::{Api, ResourceExt};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use windlass::{
    Webhooks,
    object::Gvk,
    webhook::{Admission, Denial, Hook},
};
use windlass_testenv::{ControlPlane, eventually};

use crate::hooked::Program;

/// Knows only some of a ConfigMap's fields.
#[derive(Deserialize, Serialize)]
struct Owned {
    data: Data,
}

#[derive(Deserialize, Serialize)]
struct Data {
    team: Option<String>,
}

fn hook(namespaces: Api<Namespace>) -> Hook {
    Hook::for_resource(Gvk::new("", "v1", "ConfigMap"), "configmaps")
        .mutate(move |mut map: Admission<Owned>| {
            let namespaces = namespaces.clone();
            async move {
                let namespace = namespaces.get(map.namespace().unwrap()).await?;
                map.object.data.team = namespace.labels().get("steps-team").cloned();
                Ok(map.object)
            }
        })
        .validate(async |map: Admission<Value>| {
            assert!(map.object["data"]["panic"].is_null(), "a bug");
            map.warn(format!("by {}", map.username()));
            match map
                .old
                .is_some_and(|old| old["data"]["size"] != map.object["data"]["size"])
            {
                true => Err(Denial::invalid([windlass::prelude::FieldError::immutable(
                    "data.size",
                )])),
                false => Ok(()),
            }
        })
        .validate_delete(async |map: Admission<ConfigMap>| {
            Err(Denial::forbidden(format!(
                "{} is in use",
                map.object.name_any()
            )))
        })
        .namespace_selector(
            json!({"matchExpressions": [{"key": "steps-team", "operator": "Exists"}]}),
        )
        .object_selector(json!({"matchLabels": {"guarded": "true"}}))
        .timeout_seconds(30)
}

#[tokio::test]
async fn steps_look_things_up_and_guard_deletions_of_what_their_selectors_pick() {
    let plane = ControlPlane::shared().await.unwrap();
    let webhooks = Webhooks::new().hook(hook(Api::all(plane.client())));
    let program = Program::new(&webhooks).await;
    let (inside, outside) = (&program.name, &plane.namespace().await.unwrap());
    let team = json!({"metadata": {"labels": {"steps-team": "red"}}});
    plane
        .patch(&format!("/api/v1/namespaces/{inside}"), team)
        .await
        .unwrap();
    let _replica = program
        .start(program.builder(), &webhooks, &[])
        .await
        .unwrap();

    let path = |namespace, name| format!("/api/v1/namespaces/{namespace}/configmaps/{name}");
    let apply = async |namespace: &str, name: &str, guarded: &str| {
        let metadata =
            json!({"namespace": namespace, "name": name, "labels": {"guarded": guarded}});
        let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"size": "1"}});
        plane.apply(&map).await.unwrap()["data"].take()
    };
    let refusal = eventually("both hooks are called", || async {
        (apply(inside, "a", "true").await == json!({"size": "1", "team": "red"})).then_some(())?;
        plane.delete(&path(inside, "a")).await.err()
    });
    let refusal = refusal.await;
    let status = refusal.status().unwrap();
    assert!(
        status.code == 403 && status.message.ends_with("a is in use"),
        "{status:?}"
    );

    for (data, code) in [(json!({"size": "2"}), 422), (json!({"panic": ""}), 500)] {
        let refusal = plane.patch(&path(inside, "a"), json!({"data": data})).await;
        assert_eq!(refusal.unwrap_err().status().unwrap().code, code);
    }
    let mut kubectl = plane.command(plane.kubectl());
    kubectl.args(["annotate", "configmap", "a", "x=y", "-n", inside]);
    let kubectl = windlass_testenv::Process::spawn(&mut kubectl).unwrap();
    kubectl.wait().await.unwrap();
    assert!(
        kubectl.logs().contains("Warning: by "),
        "{}",
        kubectl.logs()
    );

    for (namespace, guarded) in [(inside, "false"), (outside, "true")] {
        assert_eq!(apply(namespace, "b", guarded).await, json!({"size": "1"}));
        plane.delete(&path(namespace, "b")).await.unwrap();
    }
}
