use futures::{AsyncBufReadExt, TryStreamExt};
use serde_json::Value;
use windlass_testenv::ControlPlane;

use crate::{config_map, config_maps, shared};

#[tokio::test]
async fn a_server_that_cannot_start_gives_its_reason_in_the_first_line() {
    for (flag, reason) in [
        ("--nonsense", "unknown flag: --nonsense"),
        ("--feature-gates=Nope=true", "feature gate: Nope"),
        ("--enable-admission-plugins=Nope", "Nope"),
        ("--audit-policy-file=/absent.yaml", "/absent.yaml"),
    ] {
        let start = ControlPlane::builder().api_server_arg(flag).start();
        let error = start.await.unwrap_err().to_string();
        assert!(error.lines().next().unwrap().contains(reason), "{error}");
    }
}

#[tokio::test]
async fn streaming_lists_are_served_where_kubernetes_turns_them_on() {
    let (plane, namespace) = shared().await;
    plane.apply(&config_map(&namespace, "a")).await.unwrap();
    let query = "watch=true&sendInitialEvents=true&resourceVersionMatch=NotOlderThan&allowWatchBookmarks=true";
    let request = http::Request::get(format!("{}?{query}", config_maps(&namespace)));
    let client = plane.client();
    let stream = client
        .request_stream(request.body(Vec::new()).unwrap())
        .await;

    let version = plane.get("/version").await.unwrap().unwrap();
    if version["minor"] == "33" {
        let refusal = stream.err().unwrap().to_string();
        assert!(refusal.contains("WatchList feature gate"), "{refusal}");
        return;
    }
    let mut lines = Box::pin(stream.unwrap().lines());
    let mut next = async || -> Value {
        serde_json::from_str(&lines.try_next().await.unwrap().unwrap()).unwrap()
    };
    assert_eq!(next().await["object"]["metadata"]["name"], "a");
    let annotations = next().await["object"]["metadata"]["annotations"].take();
    assert_eq!(annotations["k8s.io/initial-events-end"], "true");
}
