//! The mapper against a real server's discovery.

#![cfg(test)]

use futures::{FutureExt, future::join_all};
use serde_json::{Value, json};
use windlass_object::{GroupKind, Gvk, Scope};
use windlass_restmapper::Mapper;
use windlass_testenv::{ControlPlane, Fault, Match, Proxy, Reply, eventually, schemaless_crd};

/// A namespaced kind with `(version, is served)` pairs. The first version is the stored one.
fn crd(group: &str, kind: &str, versions: &[(&str, bool)]) -> Value {
    let mut crd = schemaless_crd(group, kind);
    let schema = crd["spec"]["versions"][0]["schema"].take();
    let version = |&(name, served): &(&str, bool)| json!({"name": name, "served": served, "storage": name == versions[0].0, "schema": schema});
    crd["spec"]["versions"] = versions.iter().map(version).collect();
    crd
}

async fn setup() -> (&'static ControlPlane, Proxy, Mapper) {
    let plane = ControlPlane::shared().await.unwrap();
    let proxy = plane.proxy().unwrap();
    let mapper = Mapper::new(proxy.client());
    (plane, proxy, mapper)
}

fn paths(proxy: &Proxy) -> Vec<String> {
    proxy
        .requests(Match::any())
        .into_iter()
        .map(|request| request.path)
        .collect()
}

#[tokio::test]
async fn two_requests_map_every_built_in_kind_and_back() {
    let (_, proxy, mapper) = setup().await;
    assert!(paths(&proxy).is_empty());

    let daemon_set = mapper
        .mapping(&Gvk::new("apps", "v1", "DaemonSet"))
        .await
        .unwrap();
    assert_eq!(
        daemon_set.path(Some("n"), Some("a")),
        "/apis/apps/v1/namespaces/n/daemonsets/a"
    );
    assert!(
        daemon_set.supports("watch")
            && daemon_set.has_subresource("status")
            && !daemon_set.has_subresource("scale")
    );
    for name in [
        "daemonsets",
        "DaemonSet",
        "ds",
        "ds.apps",
        "daemonsets.v1.apps",
    ] {
        assert_eq!(mapper.resource(name).await.unwrap(), daemon_set, "{name}");
    }

    let node = mapper.resource("nodes.v1.").await.unwrap();
    assert_eq!(
        (node.scope(), node.path(Some("n"), None).as_str()),
        (Scope::Cluster, "/api/v1/nodes")
    );
    assert_eq!(mapper.resource("events").await.unwrap().gvk().group(), "");
    let autoscaler = mapper
        .preferred(&GroupKind::new("autoscaling", "HorizontalPodAutoscaler"))
        .await;
    assert_eq!(autoscaler.unwrap().gvk().version(), "v2");
    assert_eq!(paths(&proxy), ["/apis", "/api"]);
}

#[tokio::test]
async fn unaggregated_discovery_gives_the_same_mappings() {
    let (plane, _other_proxy, aggregated) = setup().await;
    let proxy = plane.proxy().unwrap();
    // Without the Accept header of aggregated discovery, the server answers as an old one does.
    for index in ["/api", "/apis"] {
        let body = plane.get(index).await.unwrap().unwrap().to_string();
        let reply = Reply::new(200, body);
        proxy.add(
            Match::any().when(move |request| request.path == index),
            Fault::reply(reply),
        );
    }
    let mapper = Mapper::new(proxy.client());
    for name in [
        "po",
        "deployments.apps",
        "hpa.autoscaling",
        "clusterrole.rbac.authorization.k8s.io",
    ] {
        assert_eq!(
            mapper.resource(name).await.unwrap(),
            aggregated.resource(name).await.unwrap()
        );
    }
    assert!(paths(&proxy).contains(&"/apis/apps/v1".to_owned()));
}

#[tokio::test]
async fn a_new_version_of_a_known_group_is_found() {
    let (plane, _proxy, mapper) = setup().await;
    let group = "versions.example.com";
    plane
        .install_crds([crd(group, "Old", &[("v1", true)])])
        .await
        .unwrap();
    mapper.mapping(&Gvk::new(group, "v1", "Old")).await.unwrap();

    plane
        .install_crds([crd(group, "New", &[("v2", true)])])
        .await
        .unwrap();
    let mapping = mapper.mapping(&Gvk::new(group, "v2", "New")).await.unwrap();
    let namespace = plane.namespace().await.unwrap();
    let object = json!({"apiVersion": format!("{group}/v2"), "kind": "New", "metadata": {"namespace": namespace, "name": "a"}});
    plane.apply(&object).await.unwrap();
    assert!(
        plane
            .get(&mapping.path(Some(&namespace), Some("a")))
            .await
            .unwrap()
            .is_some()
    );
}

#[tokio::test]
async fn lookups_with_no_version_find_later_kinds_in_the_servers_order_and_share_a_refresh() {
    let (plane, proxy, mapper) = setup().await;
    let group = "later.example.com";
    plane
        .install_crds([crd(group, "First", &[("v1", true)])])
        .await
        .unwrap();
    mapper
        .preferred(&GroupKind::new(group, "First"))
        .await
        .unwrap();

    let versions = [("v1alpha1", true), ("v2beta1", true), ("v1beta3", true)];
    plane
        .install_crds([crd(group, "Second", &versions)])
        .await
        .unwrap();
    proxy.clear_log();
    let second = GroupKind::new(group, "Second");
    for found in join_all((0..50).map(|_| mapper.preferred(&second))).await {
        assert_eq!(found.unwrap().gvk().version(), "v2beta1");
    }
    assert_eq!(paths(&proxy), ["/apis"]);
}

#[tokio::test]
async fn a_version_that_is_no_longer_served_takes_no_other_with_it() {
    let (plane, proxy, mapper) = setup().await;
    let group = "retired.example.com";
    let (v1, v2) = (Gvk::new(group, "v1", "Pair"), Gvk::new(group, "v2", "Pair"));
    plane
        .install_crds([crd(group, "Pair", &[("v1", true), ("v2", true)])])
        .await
        .unwrap();
    let retired = mapper.mapping(&v2).await.unwrap().path(None, None);

    plane
        .install_crds([crd(group, "Pair", &[("v1", true), ("v2", false)])])
        .await
        .unwrap();
    eventually("the version answers 404", || async {
        plane.get(&retired).await.is_ok_and(|found| found.is_none())
    })
    .await;
    mapper.invalidate(&v2);

    proxy.clear_log();
    let served = mapper.mapping(&v1).await.unwrap();
    assert!(paths(&proxy).is_empty(), "the other version is still a hit");
    assert!(plane.get(&served.path(None, None)).await.unwrap().is_some());
    assert!(mapper.mapping(&v2).await.unwrap_err().is_no_such_kind());
    assert_eq!(mapper.preferred(v1.group_kind()).await.unwrap().gvk(), &v1);
}

#[tokio::test]
async fn a_removed_kind_expires_when_invalidated_and_its_misses_are_cheap() {
    let (plane, proxy, mapper) = setup().await;
    let gone = Gvk::new("removed.example.com", "v1", "Gone");
    plane
        .install_crds([crd(gone.group(), "Gone", &[("v1", true)])])
        .await
        .unwrap();
    mapper.mapping(&gone).await.unwrap();

    plane
        .delete("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/gones.removed.example.com")
        .await
        .unwrap();
    eventually("the kind is unknown", || async {
        mapper.invalidate_group(gone.group());
        mapper
            .mapping(&gone)
            .await
            .is_err_and(|error| error.is_no_such_kind())
    })
    .await;

    proxy.clear_log();
    for _ in 0..100 {
        assert!(mapper.mapping(&gone).await.unwrap_err().is_no_such_kind());
    }
    assert!(paths(&proxy).len() < 50, "{:?}", paths(&proxy));
}

#[tokio::test]
async fn a_hit_does_not_wait_for_a_refresh() {
    let (_, proxy, mapper) = setup().await;
    let job = Gvk::new("batch", "v1", "Job");
    mapper.mapping(&job).await.unwrap();

    let held = proxy.add(Match::discovery(), Fault::hold());
    let miss = tokio::spawn({
        let mapper = mapper.clone();
        async move { mapper.resource("absent.batch").await }
    });
    held.wait_for_hits(1).await.unwrap();
    let hit = mapper.mapping(&job).now_or_never();
    assert_eq!(hit.unwrap().unwrap().plural(), "jobs");
    held.remove();
    assert!(miss.await.unwrap().is_err());
}

#[tokio::test]
async fn an_unavailable_api_is_not_a_missing_kind_and_disturbs_no_other_group() {
    let (plane, proxy, mapper) = setup().await;
    // The Service does not exist, so the server dials nothing.
    let api = json!({
        "apiVersion": "apiregistration.k8s.io/v1",
        "kind": "APIService",
        "metadata": {"name": "v1.dead.example.com"},
        "spec": {
            "group": "dead.example.com", "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 100,
            "service": {"namespace": "default", "name": "absent"},
        },
    });
    plane.apply(&api).await.unwrap();
    let dead = Gvk::new("dead.example.com", "v1", "Reading");
    eventually("the server reports the API as unavailable", || async {
        let error = mapper.mapping(&dead).await.unwrap_err();
        std::error::Error::source(&error).is_some_and(|cause| {
            cause
                .to_string()
                .contains("dead.example.com/v1 is unavailable")
        })
    })
    .await;
    assert!(
        !mapper
            .preferred(dead.group_kind())
            .await
            .unwrap_err()
            .is_no_such_kind()
    );

    mapper
        .mapping(&Gvk::new("apps", "v1", "Deployment"))
        .await
        .unwrap();
    assert!(
        mapper
            .mapping(&Gvk::new("apps", "v1", "Absent"))
            .await
            .unwrap_err()
            .is_no_such_kind()
    );
    assert!(
        paths(&proxy).iter().all(|path| path == "/apis"),
        "{:?}",
        paths(&proxy)
    );
    plane
        .delete("/apis/apiregistration.k8s.io/v1/apiservices/v1.dead.example.com")
        .await
        .unwrap();
}
