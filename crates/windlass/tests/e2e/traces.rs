//! A replica that sends its spans to a collector on loopback.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::json;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::TcpListener,
};
use windlass_testenv::{Process, eventually};

use crate::fleet::{Fleet, program};

/// Gives its URL, and keeps each request as text, in which protobuf's strings can be read.
async fn collector() -> (String, Arc<Mutex<String>>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let received = Arc::new(Mutex::new(String::new()));
    let kept = Arc::clone(&received);
    tokio::spawn(async move {
        loop {
            let mut stream = BufReader::new(listener.accept().await.unwrap().0);
            let mut head = String::new();
            while stream.read_line(&mut head).await.unwrap() > "\r\n".len() {}
            let length = head
                .lines()
                .find_map(|it| it.strip_prefix("content-length: "));
            let mut body = vec![0; length.unwrap().parse().unwrap()];
            stream.read_exact(&mut body).await.unwrap();
            *kept.lock() += &(head + &String::from_utf8_lossy(&body));
            let reply = b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n";
            stream.write_all(reply).await.unwrap();
        }
    });
    (url, received)
}

fn start(fleet: &Fleet, variables: &[(&str, &str)]) -> Process {
    let mut command = fleet.plane.command(program());
    command.args(["--health-probe-bind-address=0", "--metrics-bind-address=0"]);
    command.args(["--log-level=debug", "--watch-namespace", &fleet.namespace]);
    command.arg("--kubeconfig").arg(fleet.plane.kubeconfig());
    Process::spawn(command.envs(variables.iter().copied())).unwrap()
}

#[tokio::test]
async fn reconcile_spans_go_out_at_the_shutdown_with_no_secret_value() {
    const PASSWORDS: [(&str, &str); 2] = [("good", "aHVudGVyMg=="), ("bad", "hunter2, not Base64")];
    let (fleet, (url, received)) = (Fleet::new().await, collector().await);
    for (name, password) in PASSWORDS {
        let metadata = json!({"namespace": fleet.namespace, "name": name});
        let data = json!({"want": "child", "password": password});
        let map =
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data});
        fleet.plane.apply(&map).await.unwrap();
    }
    let replica = start(
        &fleet,
        &[
            ("OTEL_EXPORTER_OTLP_ENDPOINT", &url),
            ("OTEL_EXPORTER_OTLP_HEADERS", "x-tenant=shop"),
            ("OTEL_RESOURCE_ATTRIBUTES", "k8s.pod.name=pod-7"),
            ("OTEL_BSP_SCHEDULE_DELAY", "3600000"),
        ],
    );
    let path = format!("/api/v1/namespaces/{}/secrets/good", fleet.namespace);
    let secret = eventually("the Secret", || async {
        fleet.plane.get(&path).await.unwrap()
    })
    .await;
    assert_eq!(secret["data"]["password"], PASSWORDS[0].1);
    replica.wait_for_log("reconcile failed").await.unwrap();
    assert_eq!(*received.lock(), "");

    replica.terminate().unwrap();
    assert!(replica.wait().await.unwrap().success());
    let received = received.lock();
    for wanted in [
        "POST /v1/traces ",
        "application/x-protobuf",
        "x-tenant: shop",
        "pod-7",
        // A string follows its field's tag and its length.
        "service.name\x12\x09\x0a\x07replica",
        "\x2a\x09reconcile",
        &format!("{}/good", fleet.namespace),
        "reconcile failed",
    ] {
        assert!(received.contains(wanted), "{wanted:?} in {received:?}");
    }
    for value in ["aHVudGVyMg", "hunter2"] {
        assert!(!received.contains(value), "{value:?} in {received:?}");
    }
}

#[tokio::test]
async fn a_setting_that_cannot_work_is_named_at_the_start() {
    let (fleet, (url, _)) = (Fleet::new().await, collector().await);
    for (name, value) in [
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"),
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "10s"),
        (
            "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT",
            &url["http://".len()..],
        ),
    ] {
        let replica = start(
            &fleet,
            &[("OTEL_EXPORTER_OTLP_ENDPOINT", &url), (name, value)],
        );
        assert!(!replica.wait().await.unwrap().success());
        assert!(replica.logs().contains(name), "{}", replica.logs());
    }
}
