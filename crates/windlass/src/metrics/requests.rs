//! `rest_client_requests_total`: a layer on the client that counts its answers.

use std::task::{Context, Poll};

use futures::{FutureExt, future::BoxFuture};
use http::{Request, Response};
use kube::{Client, Config, client::ClientBuilder};
use prometheus_client::metrics::{counter::Counter, family::Family};
use tower::{Service, layer::layer_fn};

use super::Metrics;

type Requests = Family<[(&'static str, String); 3], Counter>;

impl Metrics {
    pub(crate) fn counting_client(&self, config: Config) -> kube::Result<Client> {
        let requests = Requests::default();
        self.register(
            "rest_client_requests",
            "Requests to the API server",
            requests.clone(),
        );
        let url = &config.cluster_url;
        let host = match (url.host().unwrap_or_default(), url.port()) {
            (host, Some(port)) => format!("{host}:{port}"),
            (host, None) => host.to_owned(),
        };
        let counting = layer_fn(|inner| Counting {
            inner,
            host: host.clone(),
            requests: requests.clone(),
        });
        Ok(ClientBuilder::try_from(config)?
            .with_layer(&counting)
            .build())
    }
}

struct Counting<S> {
    inner: S,
    host: String,
    requests: Requests,
}

impl<S, In, Out> Service<Request<In>> for Counting<S>
where
    S: Service<Request<In>, Response = Response<Out>, Future: Send + 'static>,
{
    type Response = S::Response;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<S::Response, S::Error>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, request: Request<In>) -> Self::Future {
        let (host, requests) = (self.host.clone(), self.requests.clone());
        let method = request.method().to_string();
        let reply = self.inner.call(request);
        async move {
            let reply = reply.await;
            let code = match &reply {
                Ok(response) => response.status().as_str().to_owned(),
                Err(_) => "<error>".to_owned(),
            };
            let labels = [("code", code), ("host", host), ("method", method)];
            requests.get_or_create(&labels).inc();
            reply
        }
        .boxed()
    }
}
