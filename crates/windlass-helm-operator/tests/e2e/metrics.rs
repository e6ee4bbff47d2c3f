//! Metrics and probes.

use rustls::pki_types::{CertificateDer, pem::PemObject};
use serde_json::json;
use windlass_testenv::{Access, Certificate, eventually};

use crate::world::{GROUP, World, address, fetch};

#[tokio::test]
async fn the_metrics_of_operator_sdk_and_the_probes_are_served() {
    let world = World::new().await;
    let operator = world
        .start(&["--health-probe-bind-address=127.0.0.1:0"])
        .await;
    world.deploy(json!({})).await;
    let probes = address(&operator.process, "probes").unwrap();
    for path in ["/healthz", "/readyz"] {
        fetch(&probes, path).await.unwrap();
    }

    let namespace = &world.namespace;
    let created = format!(
        r#"resource_created_at_seconds{{group="{GROUP}",kind="App",name="web",namespace="{namespace}",version="v1"}} "#
    );
    let metrics = operator.metrics().await;
    for series in [
        &created,
        "helm_operator_build_info{commit=",
        r#"controller_runtime_reconcile_total{controller="app-controller""#,
    ] {
        assert!(metrics.contains(series), "{series} is not in {metrics}");
    }
    world.remove("web").await;
    eventually("the series to go", || async {
        !operator.metrics().await.contains(&created)
    })
    .await;
}

/// The status of a scrape with the token of `caller`, trusting only `certificate`.
async fn scrape(address: &str, certificate: Option<&[u8]>, caller: Option<&Access>) -> u16 {
    let mut config = kube::Config::new(format!("https://{address}").parse().unwrap());
    config.root_cert = certificate.map(|der| vec![der.to_vec()]);
    config.accept_invalid_certs = certificate.is_none();
    config.auth_info = caller
        .map(|caller| caller.config().auth_info)
        .unwrap_or_default();
    let request = http::Request::get("/metrics")
        .body(Vec::new().into())
        .unwrap();
    kube::Client::try_from(config)
        .unwrap()
        .send(request)
        .await
        .unwrap()
        .status()
        .as_u16()
}

#[tokio::test]
async fn secure_metrics_need_tls_a_known_caller_and_permission() {
    let world = World::new().await;
    let certificate = Certificate::generate().unwrap();
    let trusted = CertificateDer::from_pem_file(certificate.file()).unwrap();
    let operator = world
        .start(&[
            "--metrics-secure",
            "--metrics-require-rbac",
            &format!("--metrics-cert-path={}", certificate.folder().display()),
        ])
        .await;
    let scrape = |caller| scrape(&operator.metrics_address, Some(&trusted), caller);

    let user = world.plane.user().await.unwrap();
    assert!(fetch(&operator.metrics_address, "/metrics").await.is_err());
    assert_eq!(scrape(None).await, 401);
    assert_eq!(scrape(Some(&user)).await, 403);
    user.grant(
        None,
        [json!({"nonResourceURLs": ["/metrics"], "verbs": ["get"]})],
    )
    .await
    .unwrap();
    assert_eq!(scrape(Some(&user)).await, 200);
}

#[tokio::test]
async fn secure_metrics_sign_their_own_certificate_if_given_none() {
    let world = World::new().await;
    let operator = world.start(&["--metrics-secure", "--enable-http2"]).await;
    assert_eq!(scrape(&operator.metrics_address, None, None).await, 200);
}
