//! The manager's client: how it reaches the server, and what it adds to each request.

mod cluster;
mod warnings;

use std::{
    env::consts::{ARCH, OS},
    sync::Arc,
    task::{Context, Poll},
};

use futures::{FutureExt, future::BoxFuture};
use http::{HeaderValue, Request, Response, header::USER_AGENT};
use kube::{Client, client::ClientBuilder};
use tower::{Service, layer::layer_fn, service_fn};

pub(crate) use self::cluster::Cluster;
use self::{cluster::Connection, warnings::Warnings};
use crate::ManagerError;
#[cfg(feature = "metrics")]
use crate::{Metrics, metrics::Requests};

pub(crate) async fn connect(
    cluster: Cluster,
    user_agent: HeaderValue,
    #[cfg(feature = "metrics")] metrics: &Metrics,
) -> Result<Client, ManagerError> {
    let connection = cluster.connection().await?;
    let shared = Arc::new(Shared {
        user_agent,
        warnings: Warnings::default(),
        #[cfg(feature = "metrics")]
        requests: Requests::new(metrics, connection.host()),
    });
    match connection {
        Connection::Client(client) => {
            let namespace = client.default_namespace().to_owned();
            let inner = service_fn(move |request| {
                let client = client.clone();
                async move { client.send(request).await }
            });
            Ok(Client::new(Observed { inner, shared }, namespace))
        }
        Connection::Config(mut config) => {
            config.default_retry = false;
            let observe = layer_fn(|inner| Observed {
                inner,
                shared: Arc::clone(&shared),
            });
            let builder = ClientBuilder::try_from(*config);
            let builder = builder.map_err(|error| ManagerError::Client(error.into()))?;
            Ok(builder.with_layer(&observe).build())
        }
    }
}

/// As client-go's, in which the API server takes what precedes the `/` for the program's name.
pub(crate) fn user_agent(program: &str, version: Option<&str>) -> HeaderValue {
    let token = |text: &str| {
        text.replace(
            |it: char| !it.is_ascii_alphanumeric() && !"-._+".contains(it),
            "-",
        )
    };
    let (program, version) = (token(program), token(version.unwrap_or("unknown")));
    let ours = env!("CARGO_PKG_VERSION");
    let text = format!("{program}/{version} ({OS}/{ARCH}) windlass/{ours}");
    HeaderValue::try_from(text).unwrap_or(HeaderValue::from_static("windlass"))
}

struct Shared {
    user_agent: HeaderValue,
    warnings: Warnings,
    #[cfg(feature = "metrics")]
    requests: Requests,
}

/// Names the program in each request, and counts each answer and logs its warnings.
struct Observed<S> {
    inner: S,
    shared: Arc<Shared>,
}

impl<S, In, Out> Service<Request<In>> for Observed<S>
where
    S: Service<Request<In>, Response = Response<Out>, Future: Send + 'static>,
{
    type Response = S::Response;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<S::Response, S::Error>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, mut request: Request<In>) -> Self::Future {
        let shared = Arc::clone(&self.shared);
        let user_agent = request.headers_mut().entry(USER_AGENT);
        user_agent.or_insert_with(|| shared.user_agent.clone());
        let (method, uri) = (request.method().clone(), request.uri().clone());
        let reply = self.inner.call(request);
        async move {
            let reply = reply.await;
            #[cfg(feature = "metrics")]
            (shared.requests).count(&method, reply.as_ref().ok().map(Response::status));
            if let Ok(response) = &reply {
                for warning in shared.warnings.new_in(response.headers()) {
                    tracing::warn!(warning, %method, path = uri.path(), "the API server warns");
                }
            }
            reply
        }
        .boxed()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_name_makes_a_valid_user_agent() {
        let agent = user_agent("my op/é\r\n", Some("1.2.0+x"));
        let text = agent.to_str().unwrap();
        assert!(text.starts_with("my-op----/1.2.0+x ("), "{text}");
    }
}
