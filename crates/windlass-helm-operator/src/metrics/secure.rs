//! `/metrics` over TLS.

use std::{
    convert::Infallible,
    io,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result};
use bytes::Bytes;
use http::{HeaderValue, Request, Response, StatusCode, header};
use parking_lot::Mutex;
use rustls::{
    ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use tokio::net::TcpStream;
use tokio_rustls::{TlsAcceptor, server::TlsStream};
use windlass::{Address, Manager, Metrics};
use windlass_listener::{Exchange, Incoming, Listener, Site};

use super::access::Reviewer;
use crate::cli::ServingFlags;

const RELOAD_PERIOD: Duration = Duration::from_secs(10);

pub(crate) async fn serve_securely(
    manager: &Manager,
    address: &Address,
    flags: &ServingFlags,
) -> Result<()> {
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
    let config = Arc::new(Mutex::new(tls.load()?));
    tracing::info!(what = "metrics", address = %listener.local_addr()?, tls = true, "serving");

    let site = Scrapes {
        config: Arc::clone(&config),
        metrics: manager.metrics().clone(),
        reviewer: (flags.metrics_require_rbac).then(|| Reviewer::new(manager.client().clone())),
    };
    let listener = match Listener::new(listener) {
        listener if tls.http2 => listener.http2(),
        listener => listener,
    };
    manager.task("secure metrics", move |stop| async move {
        // A scrape that is under way need not hold up the shutdown.
        tokio::select! {
            biased;
            () = stop.cancelled() => Ok(()),
            () = listener.serve(site, stop.clone()) => Ok(()),
            never = tls.follow_rotation(&config) => match never {},
        }
    });
    Ok(())
}

struct Scrapes {
    config: Arc<Mutex<Arc<ServerConfig>>>,
    metrics: Metrics,
    reviewer: Option<Reviewer>,
}

impl Site for Scrapes {
    type Stream = TlsStream<TcpStream>;

    async fn open(&self, stream: TcpStream) -> io::Result<Self::Stream> {
        let config = Arc::clone(&self.config.lock());
        TlsAcceptor::from(config).accept(stream).await
    }

    async fn respond(&self, request: Request<Incoming>, exchange: &Exchange) -> Response<Bytes> {
        exchange.received();
        let admitted = match &self.reviewer {
            _ if request.uri().path() != "/metrics" => Err(StatusCode::NOT_FOUND),
            Some(reviewer) => reviewer.admit(request.headers()).await,
            None => Ok(()),
        };
        let mut response = Response::new(Bytes::new());
        match admitted {
            Ok(()) => *response.body_mut() = self.metrics.encode().into(),
            Err(status) => *response.status_mut() = status,
        }
        let media = HeaderValue::from_static(Metrics::CONTENT_TYPE);
        response.headers_mut().insert(header::CONTENT_TYPE, media);
        response
    }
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

    async fn follow_rotation(&self, config: &Mutex<Arc<ServerConfig>>) -> Infallible {
        while self.folder.is_some() {
            tokio::time::sleep(RELOAD_PERIOD).await;
            match self.load() {
                Ok(loaded) => *config.lock() = loaded,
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
