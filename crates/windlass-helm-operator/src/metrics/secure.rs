//! `/metrics` over TLS.

use std::{
    convert::Infallible,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result};
use axum::{Router, routing::get};
use axum_server::tls_rustls::RustlsConfig;
use http::{HeaderMap, StatusCode, header};
use rustls::{
    ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use windlass::{Manager, Metrics};

use super::access::Reviewer;
use crate::cli::ServingFlags;

const RELOAD_PERIOD: Duration = Duration::from_secs(10);

pub(crate) async fn serve_securely(manager: &Manager, flags: &ServingFlags) -> Result<()> {
    let address = flags.metrics_address();
    let listener = address
        .bind()
        .await
        .with_context(|| format!("cannot serve metrics on {address}"))?;
    let Some(listener) = listener else {
        return Ok(());
    };
    let tls = Tls {
        folder: flags.metrics_cert_path.clone().or_else(mounted_folder),
        http2: flags.enable_http2,
    };
    let config = RustlsConfig::from_config(tls.load()?);
    tracing::info!(what = "metrics", address = %listener.local_addr()?, tls = true, "serving");

    let metrics = manager.metrics().clone();
    let reviewer = flags
        .metrics_require_rbac
        .then(|| Arc::new(Reviewer::new(manager.client().clone())));
    let scrape = move |headers: HeaderMap| async move {
        if let Some(reviewer) = reviewer {
            reviewer.admit(&headers).await?;
        }
        Ok::<_, StatusCode>((
            [(header::CONTENT_TYPE, Metrics::CONTENT_TYPE)],
            metrics.encode(),
        ))
    };
    let routes = Router::new().route("/metrics", get(scrape));
    let server = axum_server::from_tcp_rustls(listener.into_std()?, config.clone())?;
    let server = if tls.http2 {
        server
    } else {
        server.http1_only()
    };
    manager.task("secure metrics", move |stop| async move {
        tokio::select! {
            served = server.serve(routes.into_make_service()) => Ok(served?),
            never = tls.follow_rotation(config) => match never {},
            () = stop.cancelled() => Ok(()),
        }
    });
    Ok(())
}

/// Where controller-runtime looks, so a mount made for it goes on working.
fn mounted_folder() -> Option<PathBuf> {
    let folder = std::env::temp_dir().join("k8s-metrics-server/serving-certs");
    (folder.join("tls.crt").exists() && folder.join("tls.key").exists()).then_some(folder)
}

struct Tls {
    /// Without one, the certificate is self-signed.
    folder: Option<PathBuf>,
    http2: bool,
}

type Identity = (Vec<CertificateDer<'static>>, PrivateKeyDer<'static>);

impl Tls {
    fn load(&self) -> Result<Arc<ServerConfig>> {
        match &self.folder {
            Some(folder) => read_identity(folder)
                .and_then(|identity| self.configure(identity))
                .with_context(|| {
                    format!(
                        "cannot load the metrics certificate in {}",
                        folder.display()
                    )
                }),
            None => self.configure(self_signed()?),
        }
    }

    fn configure(&self, (chain, key): Identity) -> Result<Arc<ServerConfig>> {
        #[expect(
            deprecated,
            reason = "kube uses ring too, and the alternative is a long C build"
        )]
        let provider = rustls::crypto::ring::default_provider();
        let mut config = ServerConfig::builder_with_provider(Arc::new(provider))
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, key)?;
        config.alpn_protocols = self
            .http2
            .then(|| b"h2".to_vec())
            .into_iter()
            .chain([b"http/1.1".to_vec()])
            .collect();
        Ok(Arc::new(config))
    }

    async fn follow_rotation(&self, config: RustlsConfig) -> Infallible {
        while self.folder.is_some() {
            tokio::time::sleep(RELOAD_PERIOD).await;
            match self.load() {
                Ok(loaded) => config.reload_from_config(loaded),
                Err(error) => tracing::warn!(
                    error = format!("{error:#}"),
                    "keeping the last metrics certificate"
                ),
            }
        }
        std::future::pending().await
    }
}

fn read_identity(folder: &Path) -> Result<Identity> {
    let chain = CertificateDer::pem_file_iter(folder.join("tls.crt")).and_then(Iterator::collect);
    Ok((
        chain.context("tls.crt")?,
        PrivateKeyDer::from_pem_file(folder.join("tls.key")).context("tls.key")?,
    ))
}

fn self_signed() -> Result<Identity> {
    let made =
        rcgen::generate_simple_self_signed(["localhost".to_owned(), "127.0.0.1".to_owned()])?;
    Ok((
        vec![made.cert.der().clone()],
        PrivateKeyDer::Pkcs8(made.signing_key.serialize_der().into()),
    ))
}
