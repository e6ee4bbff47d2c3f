use serde_json::{Value, json};
use windlass::{
    object::{Gvk, Scope},
    prelude::*,
    strategy::{CustomResource, FieldError},
    webhook::{Configuration, Hook, Server},
};
use windlass_testenv::{Certificate, Fault, Match, eventually, schemaless_crd};

use crate::{
    fleet::Fleet,
    manager::{builder, run},
};

const GROUP: &str = "manager.windlass.dev";

#[tokio::test]
async fn a_replica_that_does_not_lead_serves_its_webhooks_and_counts_their_requests() {
    let fleet = Fleet::new().await;
    let certificate = Certificate::generate().unwrap();
    let strategy = CustomResource::new(Gvk::new(GROUP, "v1", "Knot"), Scope::Namespaced)
        .with_validation(|_: &Value, _| vec![FieldError::invalid("spec.turns", 0, "too loose")]);
    let hook = Hook::new(strategy, "knots");
    let server = Server::builder(certificate.file(), certificate.key_file()).hook(hook.clone());
    let server = server.bind(([127, 0, 0, 1], 0).into()).await.unwrap();
    let url = format!("https://{}", server.local_addr());

    let proxy = fleet.plane.proxy().unwrap();
    proxy.add(Match::any().resource("leases"), Fault::hold());
    let election = Election::new().namespace(&fleet.namespace);
    let manager = builder(&fleet, &proxy)
        .election(election)
        .build()
        .await
        .unwrap();
    manager.webhook(server);
    let metrics = manager.metrics().clone();
    let _running = run(manager);

    let crd = schemaless_crd(GROUP, "Knot");
    fleet.plane.install_crds([crd]).await.unwrap();
    let configuration = Configuration::at_url("knots", &url).ca_bundle(certificate.ca_bundle());
    for object in configuration.objects([&hook]) {
        fleet.plane.apply(&object).await.unwrap();
    }
    let metadata = json!({"namespace": fleet.namespace, "name": "granny"});
    let knot = json!({"apiVersion": format!("{GROUP}/v1"), "kind": "Knot", "metadata": metadata});
    let path = format!(
        "/apis/{GROUP}/v1/namespaces/{}/knots/granny",
        fleet.namespace
    );
    eventually("the webhook's refusal", || async {
        let Err(error) = fleet.plane.apply(&knot).await else {
            // The API server has not read the configuration yet.
            fleet.plane.delete(&path).await.unwrap();
            return false;
        };
        format!("{error:?}").contains("too loose")
    })
    .await;

    let text = metrics.encode();
    assert!(text.contains(r#"controller_runtime_webhook_requests_total{code="200",webhook="/"#));
    let bounds = text.lines().filter_map(|line| {
        let labels = line.strip_prefix("controller_runtime_webhook_latency_seconds_bucket")?;
        labels
            .split_once("le=\"")?
            .1
            .split('"')
            .next()?
            .parse::<f64>()
            .ok()
    });
    let of_controller_runtime = [
        1e-8,
        1e-7,
        1e-6,
        9.999999999999999e-6,
        9.999999999999999e-5,
        1e-3,
        0.01,
        0.1,
        1.0,
        10.0,
        100.0,
        1e3,
    ];
    assert_eq!(Vec::from_iter(bounds.take(12)), of_controller_runtime);
    assert!(text.contains(r#"controller_runtime_webhook_latency_seconds_count{webhook="/"#));
}
