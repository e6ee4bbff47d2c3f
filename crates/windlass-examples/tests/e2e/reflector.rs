use serde_json::json;

use crate::tour::Tour;

#[tokio::test]
async fn tour() {
    let tour = Tour::begin().await;
    let _controller = tour
        .start(env!("CARGO_BIN_EXE_reflector"), "reflections", &[])
        .await;
    let far = tour.plane.namespace().await.unwrap();
    let (namespace, secret) = (
        format!("/api/v1/namespaces/{far}"),
        tour.path("api/v1", "secrets/login"),
    );
    let (copy, reflection) = (
        format!("{namespace}/secrets/login"),
        "/apis/example.com/v1/reflections/login",
    );
    let label = |value: Option<&str>| json!({"metadata": {"labels": {"example.com/login": value}}});

    println!("Creating the Reflection `login`, before its Secret");
    let spec = json!({"namespace": tour.namespace, "name": "login", "namespaceLabels": {"example.com/login": "yes"}});
    let object = json!({"apiVersion": "example.com/v1", "kind": "Reflection", "metadata": {"name": "login"}, "spec": spec});
    tour.plane.apply(&object).await.unwrap();
    let missing = format!("Secret {}/login does not exist", tour.namespace);
    tour.sees(reflection, "/status/conditions/0/message", missing)
        .await;

    println!("Creating the Secret");
    let metadata = json!({"namespace": tour.namespace, "name": "login"});
    let object = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": {"key": "MQ=="}});
    tour.plane.apply(&object).await.unwrap();
    tour.patch(&namespace, label(Some("yes"))).await;
    tour.sees(&copy, "/data/key", "MQ==").await;

    tour.patch(&secret, json!({"data": {"key": "Mg=="}})).await;
    tour.sees(&copy, "/data/key", "Mg==").await;

    tour.patch(&namespace, label(None)).await;
    tour.sees_gone(&copy).await;
    tour.delete(reflection).await;
    tour.sees_gone(reflection).await;
    tour.sees(&secret, "/data/key", "Mg==").await;
    tour.check_role();
}
