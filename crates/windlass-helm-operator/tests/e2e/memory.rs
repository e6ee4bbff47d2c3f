//! Memory does not depend on objects that are none of the operator's business.

use serde_json::json;

use crate::{
    objects::*,
    world::{Operator, World},
};

const RELEASES: u64 = 10;

fn peak_kilobytes(operator: &Operator) -> u64 {
    let status =
        std::fs::read_to_string(format!("/proc/{}/status", operator.process.id())).unwrap();
    let line = status
        .lines()
        .find(|line| line.starts_with("VmHWM:"))
        .unwrap();
    line.split_whitespace().nth(1).unwrap().parse().unwrap()
}

#[tokio::test]
async fn unrelated_secrets_cost_no_memory() {
    let world = World::new().await;
    let flags = ["--reconcile-period=1s"];
    let operator = world.start(&flags).await;
    let names: Vec<_> = (0..RELEASES)
        .map(|number| format!("web-{number}"))
        .collect();
    for name in &names {
        let secret = object(
            "v1",
            "Secret",
            name,
            json!({"stringData": {"key": "value"}}),
        );
        world
            .apply(name, json!({"spec": {"objects": [secret]}}))
            .await;
    }
    for name in &names {
        world.ready(name).await;
    }
    let before = peak_kilobytes(&operator);

    // 200 MB, labelled as Helm labels the records of other people's releases.
    let (client, secrets) = (world.plane.client(), world.path("secrets", ""));
    let data = "A".repeat(666_664);
    for number in 0..400 {
        let body = format!(
            r#"{{"metadata":{{"name":"other-{number}","labels":{{"owner":"helm"}}}},"data":{{"release":"{data}"}}}}"#
        );
        let request = http::Request::post(&secrets).header(
            "accept",
            "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1",
        );
        client
            .request_text(request.body(body.into_bytes()).unwrap())
            .await
            .unwrap();
    }
    operator.reconcile(RELEASES).await;
    let running = peak_kilobytes(&operator);
    operator.stop().await;
    let operator = world.start(&flags).await;
    operator.reconcile(2 * RELEASES).await;
    let restarted = peak_kilobytes(&operator);
    eprintln!("peak kB: {before} before, {running} after, {restarted} on a restart");
    assert!(running.max(restarted) < before + 10_000);

    let request = http::Request::delete(format!("{secrets}?labelSelector=owner%3Dhelm,!name"))
        .header(
            "accept",
            "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1",
        );
    client
        .request_text(request.body(Vec::new()).unwrap())
        .await
        .unwrap();
}
