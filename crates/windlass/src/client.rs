//! The manager's client: how it reaches the server, and what it adds to each request.

mod cluster;
#[cfg(feature = "http2")]
mod http2;
mod proxy;
mod warnings;

use std::{
    env::consts::{ARCH, OS},
    sync::Arc,
};

use http::{HeaderValue, Request, Response, header::USER_AGENT};
use kube::{Client, client::Body};
use tower::service_fn;

pub(crate) use self::cluster::Cluster;
use self::{
    cluster::{Connection, Reply},
    warnings::Warnings,
};
use crate::ManagerError;
#[cfg(feature = "metrics")]
use crate::{Metrics, metrics::Requests};

pub(crate) async fn connect(
    cluster: Cluster,
    user_agent: HeaderValue,
    #[cfg(feature = "metrics")] metrics: &Metrics,
) -> Result<Client, ManagerError> {
    let connection = cluster.connect().await?;
    let namespace = connection.client.default_namespace().to_owned();
    let valid_until = *connection.client.valid_until();
    let sender = Arc::new(Sender {
        user_agent,
        warnings: Warnings::default(),
        #[cfg(feature = "metrics")]
        requests: Requests::new(metrics, connection.host()),
        connection,
    });
    let service = service_fn(move |request| Arc::clone(&sender).send(request));
    Ok(Client::new(service, namespace).with_valid_until(valid_until))
}

struct Sender {
    connection: Connection,
    user_agent: HeaderValue,
    warnings: Warnings,
    #[cfg(feature = "metrics")]
    requests: Requests,
}

impl Sender {
    async fn send(self: Arc<Self>, mut request: Request<Body>) -> kube::Result<Response<Reply>> {
        let user_agent = request.headers_mut().entry(USER_AGENT);
        user_agent.or_insert_with(|| self.user_agent.clone());
        let (method, uri) = (request.method().clone(), request.uri().clone());
        let reply = self.connection.send(request).await;
        #[cfg(feature = "metrics")]
        (self.requests).count(&method, reply.as_ref().ok().map(Response::status));
        let response = reply?;
        for warning in self.warnings.new_in(response.headers()) {
            // One about a write can quote what was written. That of a deprecated API never does.
            let is_safe = method.is_safe() || warning.contains(" is deprecated in v1.");
            let warning = if is_safe {
                &warning
            } else {
                "(withheld: it may quote the object)"
            };
            tracing::warn!(warning, %method, path = uri.path(), "the API server warns");
        }
        Ok(response)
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
