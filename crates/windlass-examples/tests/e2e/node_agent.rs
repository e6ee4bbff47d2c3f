use serde_json::json;
use windlass_testenv::{Certificate, eventually, free_port};

use crate::tour::Tour;

/// A free port and a new certificate, which must outlive the program.
pub(crate) fn webhook_flags() -> ([String; 3], Certificate) {
    let certificate = Certificate::generate().unwrap();
    let address = format!("127.0.0.1:{}", free_port().unwrap());
    let flags = [
        format!("--certificates={}", certificate.folder().display()),
        format!("--webhook-bind-address={address}"),
        format!("--webhook-url=https://{address}"),
    ];
    (flags, certificate)
}

#[tokio::test]
async fn tour() {
    let tour = Tour::begin().await;
    let (flags, _certificates) = webhook_flags();
    let mut flags = Vec::from_iter(flags.iter().map(String::as_str));
    flags.extend([
        "--leader-elect",
        "--leader-election-namespace",
        &tour.namespace,
    ]);
    let controller = tour
        .start(env!("CARGO_BIN_EXE_node-agent"), "nodeagents", &flags)
        .await;
    let elsewhere = tour.plane.namespace().await.unwrap();
    let name = format!("node-agent.{}.logs", tour.namespace);
    let agent = tour.path("apis/example.com/v1", "nodeagents/logs");
    let daemon_set = tour.path("apis/apps/v1", "daemonsets/logs");
    let role = format!("/apis/rbac.authorization.k8s.io/v1/clusterroles/{name}");
    let announcement = format!("/api/v1/namespaces/{elsewhere}/configmaps/{name}");

    println!("Creating a NodeAgent with port 80");
    let privileged = tour.resource("NodeAgent", "", json!({"image": "agent:1", "port": 80}));
    let mut attempts = 0..;
    let refusal = eventually("the webhook refuses it", || {
        let mut agent = privileged.clone();
        agent["metadata"]["name"] = format!("try-{}", attempts.next().unwrap()).into();
        async move {
            let refusal = tour
                .plane
                .apply(&agent)
                .await
                .err()?
                .status()?
                .message
                .clone();
            refusal.contains("must be at least 1024").then_some(refusal)
        }
    });
    println!("  {}", refusal.await);

    println!("Creating the NodeAgent `logs`");
    let spec = json!({"image": "agent:1", "announceIn": elsewhere});
    tour.plane
        .apply(&tour.resource("NodeAgent", "logs", spec))
        .await
        .unwrap();
    tour.sees(&agent, "/spec/port", 9100).await;
    tour.sees(&announcement, "/data/port", "9100").await;
    tour.sees(&agent, "/status/conditions/0/reason", "Updating")
        .await;
    println!("Finishing the DaemonSet's rollout");
    tour.plane.finish_rollout(&daemon_set).await.unwrap();
    tour.sees(&agent, "/status/conditions/0/reason", "UpToDate")
        .await;

    tour.delete(&role).await;
    tour.sees(&role, "/rules/0/resources/0", "nodes").await;

    tour.patch(
        &agent,
        json!({"spec": {"image": "agent:2", "announceIn": null}}),
    )
    .await;
    tour.sees(
        &daemon_set,
        "/spec/template/spec/containers/0/image",
        "agent:2",
    )
    .await;
    tour.sees_gone(&announcement).await;

    tour.delete(&agent).await;
    for path in [&agent, &role, &daemon_set] {
        tour.sees_gone(path).await;
    }
    controller.terminate().unwrap();
    assert!(controller.wait().await.unwrap().success());
    tour.check_role();
}
