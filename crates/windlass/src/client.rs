//! The manager's client: how it reaches the server, and what it adds to each request.

mod cluster;
#[cfg(feature = "http2")]
mod http2;
mod proxy;
mod warnings;

use std::{
    env::consts::{ARCH, OS},
    sync::Arc,
    task::{Context, Poll},
};

use bytes::Bytes;
use futures::{FutureExt, TryFutureExt, future::BoxFuture};
use http::{HeaderValue, Method, Request, Response, Uri, header::USER_AGENT};
use http_body_util::{BodyExt, combinators::UnsyncBoxBody};
use kube::{Client, client::Body};
use tower::{Service, layer::layer_fn, util::BoxService};

pub(crate) use self::cluster::Cluster;
use self::warnings::Warnings;
use crate::{BoxError, ManagerError};
#[cfg(feature = "metrics")]
use crate::{Metrics, metrics::Requests};

type Reply = Response<UnsyncBoxBody<Bytes, BoxError>>;
type Transport = BoxService<Request<Body>, Reply, BoxError>;
type Answer = BoxFuture<'static, Result<Reply, BoxError>>;

pub(crate) async fn connect(
    cluster: Cluster,
    user_agent: HeaderValue,
    #[cfg(feature = "metrics")] metrics: &Metrics,
) -> Result<Client, ManagerError> {
    let connection = cluster.connect().await?;
    let duties = Arc::new(Duties {
        user_agent,
        warnings: Warnings::default(),
        #[cfg(feature = "metrics")]
        requests: Requests::new(metrics, connection.host()),
        #[cfg(feature = "http2")]
        watches: http2::Watches::new(connection.config),
    });
    // A layer, since a client around a client would cost each request a second hop between tasks.
    let sender = layer_fn(|transport| Sender {
        transport,
        duties: Arc::clone(&duties),
    });
    Ok(connection.builder.with_layer(&sender).build())
}

struct Sender {
    transport: Transport,
    duties: Arc<Duties>,
}

struct Duties {
    user_agent: HeaderValue,
    warnings: Warnings,
    #[cfg(feature = "metrics")]
    requests: Requests,
    #[cfg(feature = "http2")]
    watches: http2::Watches,
}

impl Service<Request<Body>> for Sender {
    type Response = Reply;
    type Error = BoxError;
    type Future = Answer;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        self.transport.poll_ready(cx)
    }

    fn call(&mut self, mut request: Request<Body>) -> Answer {
        let duties = Arc::clone(&self.duties);
        let user_agent = request.headers_mut().entry(USER_AGENT);
        user_agent.or_insert_with(|| duties.user_agent.clone());
        let (method, uri) = (request.method().clone(), request.uri().clone());
        #[cfg(feature = "http2")]
        let answer = duties.watches.route(request, &mut self.transport);
        #[cfg(not(feature = "http2"))]
        let answer = self.transport.call(request);
        let noted = answer.inspect(move |reply| duties.note(&method, &uri, reply.as_ref().ok()));
        noted.boxed()
    }
}

impl Duties {
    fn note(&self, method: &Method, uri: &Uri, reply: Option<&Reply>) {
        #[cfg(feature = "metrics")]
        self.requests.count(method, reply.map(Response::status));
        for warning in (reply.iter()).flat_map(|it| self.warnings.new_in(it.headers())) {
            // One about a write can quote what was written. That of a deprecated API never does.
            let is_safe = method.is_safe() || warning.contains(" is deprecated in v1.");
            let warning = if is_safe {
                &warning
            } else {
                "(withheld: it may quote the object)"
            };
            tracing::warn!(warning, %method, path = uri.path(), "the API server warns");
        }
    }
}

/// Sends a request through another client.
fn send_through(client: Client, request: Request<Body>) -> Answer {
    let boxed = |body: Body| body.map_err(BoxError::from).boxed_unsync();
    let answer = async move { client.send(request).await };
    answer.map_ok(move |it| it.map(boxed)).err_into().boxed()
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
