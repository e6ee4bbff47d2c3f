use serde_json::json;
use windlass_testenv::{JobOutcome, PodState, Process, allow, eventually, schemaless_crd};

use crate::{config_map, config_maps, shared};

#[tokio::test]
async fn a_new_kind_is_usable_at_once_and_its_dependents_are_collected() {
    let (plane, namespace) = shared().await;
    plane
        .install_crds([schemaless_crd("example.com", "Parent")])
        .await
        .unwrap();
    let metadata = json!({"namespace": namespace, "name": "a"});
    let mut reference = json!({"apiVersion": "example.com/v1", "kind": "Parent"});
    let mut parent = reference.clone();
    parent["metadata"] = metadata;
    reference["uid"] = plane.apply(&parent).await.unwrap()["metadata"]["uid"].take();
    reference["name"] = "a".into();
    let mut child = config_map(&namespace, "child");
    child["metadata"]["ownerReferences"] = json!([reference]);
    plane.apply(&child).await.unwrap();

    plane.refresh_garbage_collector().await.unwrap();
    let parent = format!("/apis/example.com/v1/namespaces/{namespace}/parents/a");
    plane.delete(&parent).await.unwrap();
    let child = config_maps(&namespace) + "/child";
    eventually("the child is collected", || async {
        plane.get(&child).await.unwrap().is_none()
    })
    .await;
}

#[tokio::test]
async fn a_deleted_namespace_goes_with_its_content() {
    let (plane, namespace) = shared().await;
    plane.apply(&config_map(&namespace, "a")).await.unwrap();
    let path = format!("/api/v1/namespaces/{namespace}");
    plane.delete(&path).await.unwrap();
    eventually("it is gone", || async {
        plane.get(&path).await.unwrap().is_none()
    })
    .await;
}

#[tokio::test]
async fn a_user_may_do_only_what_is_granted_and_only_until_it_is_revoked() {
    let (plane, namespace) = shared().await;
    let (user, proxy) = (plane.user().await.unwrap(), plane.proxy().unwrap());
    let through_proxy = proxy.as_user(&user).unwrap();
    let may_list = async |namespace: &str| match through_proxy.get(&config_maps(namespace)).await {
        Ok(_) => true,
        Err(error) => {
            assert_eq!(error.status().unwrap().code, 403);
            false
        }
    };
    assert!(!may_list(&namespace).await);
    let rule = allow(&["list"], "", &["configmaps"]);
    let grant = user.grant(Some(&namespace), [rule]).await.unwrap();
    assert!(may_list(&namespace).await && !may_list("default").await);
    assert!(user.apply(&config_map(&namespace, "a")).await.is_err());
    user.revoke(grant).await.unwrap();
    assert!(!may_list(&namespace).await);
}

#[tokio::test]
async fn kubectl_accepts_the_status_written_for_pods_jobs_and_rollouts() {
    let (plane, namespace) = shared().await;
    let kubectl = async |line: &str| {
        let mut command = plane.command("kubectl");
        command.args(["-n", &namespace]).args(line.split(' '));
        Process::run(&mut command).await.unwrap()
    };
    kubectl("run a --image=a").await;
    plane
        .set_pod_state(&namespace, "a", PodState::Ready)
        .await
        .unwrap();
    kubectl("wait --for=condition=Ready pod/a").await;

    for (name, outcome) in [
        ("complete", JobOutcome::Complete),
        ("failed", JobOutcome::Failed),
    ] {
        kubectl(&format!("create job {name} --image=a")).await;
        plane.finish_job(&namespace, name, outcome).await.unwrap();
        kubectl(&format!("wait --for=condition={name} job/{name}")).await;
    }

    let labels = json!({"app": "a"});
    let pod = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "a", "image": "a"}]}});
    for kind in ["Deployment", "StatefulSet", "DaemonSet"] {
        let workload = json!({
            "apiVersion": "apps/v1",
            "kind": kind,
            "metadata": {"namespace": namespace, "name": "a"},
            "spec": {"selector": {"matchLabels": labels}, "template": pod},
        });
        plane.apply(&workload).await.unwrap();
        let rest = format!("{}s/a", kind.to_lowercase());
        let path = format!("/apis/apps/v1/namespaces/{namespace}/{rest}");
        plane.finish_rollout(&path).await.unwrap();
        kubectl(&format!("rollout status --timeout=120s {rest}")).await;
    }
}

#[tokio::test]
async fn helm_4_is_on_the_path_and_reaches_this_cluster() {
    let (plane, _) = shared().await;
    let helm = async |args: [&str; 2]| {
        Process::run(plane.command("helm").args(args))
            .await
            .unwrap()
    };
    assert!(helm(["version", "--short"]).await.starts_with("v4."));
    assert_eq!(helm(["list", "--output=json"]).await.trim(), "[]");
}
