//! Posts to the collector with `kube`'s client, which has the TLS stack that the application chose.

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use http::{Request, Response, Uri, uri::Scheme};
use http_body_util::{BodyExt, Limited};
use kube::{Client, Config};
use opentelemetry_http::HttpClient;

use super::setting;
use crate::BoxError;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const LARGEST_REPLY: usize = 4 << 20;

#[derive(Debug)]
pub(super) struct Collector {
    /// The endpoint's scheme, host and port.
    origin: Uri,
    timeout: Duration,
}

impl Collector {
    pub(super) fn from_env() -> Result<Self, BoxError> {
        let (name, endpoint) = setting("ENDPOINT").unwrap_or_default();
        let origin = origin_of(&endpoint)
            .ok_or_else(|| format!("{name} is not a URL such as http://collector:4318"))?;
        let timeout = match setting("TIMEOUT") {
            None => DEFAULT_TIMEOUT,
            Some((name, text)) => (text.parse().map(Duration::from_millis))
                .map_err(|_| format!("{name} is {text:?}, not a number of milliseconds"))?,
        };
        Ok(Self { origin, timeout })
    }

    async fn post(&self, mut request: Request<Bytes>) -> Result<Response<Bytes>, BoxError> {
        let mut config = Config::new(self.origin.clone());
        config.default_retry = false;
        if self.origin.scheme() == Some(&Scheme::HTTP) {
            // An image need not have root certificates for plain HTTP.
            config.root_cert = Some(Vec::new());
        }
        *request.uri_mut() =
            (request.uri().path_and_query().cloned()).map_or_else(Uri::default, Uri::from);
        let response = Client::try_from(config)?
            .send(request.map(Into::into))
            .await?;
        let (head, body) = response.into_parts();
        let body = Limited::new(body, LARGEST_REPLY).collect().await?;
        Ok(Response::from_parts(head, body.to_bytes()))
    }
}

#[async_trait]
impl HttpClient for Collector {
    /// The SDK calls this on a thread of its own, which has no runtime and is there to be blocked.
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, BoxError> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let reply = runtime
            .block_on(async { tokio::time::timeout(self.timeout, self.post(request)).await? });
        // A lookup of the host's name may still be running.
        runtime.shutdown_background();
        reply.inspect_err(|error| tracing::warn!(error, "the collector of traces did not answer"))
    }
}

fn origin_of(endpoint: &str) -> Option<Uri> {
    let parts = endpoint.parse::<Uri>().ok()?.into_parts();
    let scheme = (parts.scheme).filter(|it| [Scheme::HTTP, Scheme::HTTPS].contains(it))?;
    let origin = Uri::builder().scheme(scheme).authority(parts.authority?);
    origin.path_and_query("/").build().ok()
}
