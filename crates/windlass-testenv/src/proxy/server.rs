//! Accepts connections, and takes each request through the rules to the API server.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::Response;
use http::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_TYPE, HOST, TRANSFER_ENCODING};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use kube::Client;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::Instant;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::fault::{Effect, Reply, Stage, expiry_event};
use super::{Request, Rule, State, watch};
use crate::access::Access;
use crate::error::{BoxError, Context, Result};

pub(super) type Body = UnsyncBoxBody<Bytes, BoxError>;

/// Serves on a new thread until the guard is dropped. Returns the port.
pub(super) fn start(upstream: &Access, state: Arc<State>) -> Result<(u16, DropGuard)> {
    let tls = TlsAcceptor::from(Arc::new(upstream.site.credentials.tls_server()?));
    let mut config = upstream.config();
    // Callers bring their own identity, and must see the server's first answer.
    config.auth_info = Default::default();
    config.default_retry = false;

    let stop = CancellationToken::new();
    let stopped = stop.clone();
    let (ready, started) = std::sync::mpsc::channel();
    let report = ready.clone();
    let serve = async move {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let server = Server {
            upstream: Client::try_from(config)?,
            tls,
            state,
        };
        let _ = ready.send(Ok(listener.local_addr()?.port()));
        stopped
            .run_until_cancelled(Arc::new(server).accept(listener))
            .await;
        Ok::<_, BoxError>(())
    };
    let run = move || {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build();
        if let Err(error) = runtime
            .map_err(BoxError::from)
            .and_then(|it| it.block_on(serve))
        {
            let _ = report.send(Err(error));
        }
    };
    let failed = "cannot start the proxy";
    std::thread::Builder::new()
        .name("fault-proxy".to_owned())
        .spawn(run)
        .context(failed)?;
    Ok((
        started.recv().context(failed)?.context(failed)?,
        stop.drop_guard(),
    ))
}

struct Server {
    upstream: Client,
    tls: TlsAcceptor,
    state: Arc<State>,
}

impl Server {
    async fn accept(self: Arc<Self>, listener: TcpListener) {
        loop {
            match listener.accept().await {
                Ok((stream, _)) => drop(tokio::spawn(self.clone().connection(stream))),
                // Out of descriptors, most likely, until some connection ends.
                Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
            }
        }
    }

    async fn connection(self: Arc<Self>, stream: TcpStream) -> Result<(), BoxError> {
        stream.set_nodelay(true)?;
        let stream = TokioIo::new(self.tls.accept(stream).await?);
        let service = service_fn(|request| self.exchange(request));
        Ok(http1::Builder::new()
            .serve_connection(stream, service)
            .await?)
    }

    /// An error closes the connection, which is also what a client sees of a dead server.
    async fn exchange(&self, request: http::Request<Incoming>) -> Result<Response<Body>, BoxError> {
        let (mut head, body) = request.into_parts();
        let request = Request::new(&head, body.collect().await?.to_bytes());
        self.state.log.lock().push(request.clone());
        let rules = self.state.rules.lock().clone();
        let applies = |rule: &Rule| rule.stage() != Stage::Events && rule.takes(&request);
        let mut rules: Vec<_> = rules.into_iter().filter(applies).collect();
        if let Some(intercept) = &self.state.interceptor {
            rules.extend(intercept(request.clone()).await);
        }
        if let Some(answer) = disturb(&rules, Stage::Request, &request).await? {
            return Ok(answer);
        }

        for name in [HOST, ACCEPT_ENCODING, TRANSFER_ENCODING] {
            head.headers.remove(name);
        }
        if request.verb == "watch" {
            head.headers
                .insert(ACCEPT, json_only(&request.accept).parse()?);
        }
        let outgoing = http::Request::from_parts(head, request.body.clone().into());
        let (upstream, logged) = (self.upstream.clone(), request.clone());
        // On a task of its own, so that a write which has left is finished if its client dies.
        let forward = tokio::spawn(async move {
            let reply = upstream.send(outgoing).await;
            reply.inspect(|reply| logged.answered(reply.status().as_u16()))
        });
        let reply = forward.await??;
        if let Some(answer) = disturb(&rules, Stage::Reply, &request).await? {
            return Ok(answer);
        }

        let streams_events = request.verb == "watch" && reply.status().is_success();
        Ok(reply.map(|body| match streams_events {
            true => watch::relay(self.state.clone(), request, body),
            false => body.map_err(BoxError::from).boxed_unsync(),
        }))
    }
}

/// Runs the rules of one stage. Returns the answer that one of them gives, if any.
async fn disturb(
    rules: &[Rule],
    stage: Stage,
    request: &Request,
) -> Result<Option<Response<Body>>, BoxError> {
    for rule in rules.iter().filter(|rule| rule.stage() == stage) {
        let reply = match rule.act(Instant::now()).await {
            Effect::Delay(_) | Effect::Hold => continue,
            Effect::Drop => return Err("dropped by a rule".into()),
            Effect::Answer(reply) => reply.clone(),
            Effect::Gone if request.verb == "watch" => Reply::new(200, expiry_event()),
            Effect::Gone => Reply::status(410),
        };
        request.answered(reply.code);
        let body = Full::new(reply.body).map_err(BoxError::from).boxed_unsync();
        let head = Response::builder()
            .status(reply.code)
            .header(CONTENT_TYPE, "application/json");
        let mut response = head.body(body)?;
        for (name, value) in &reply.headers {
            response
                .headers_mut()
                .insert(name.parse::<http::HeaderName>()?, value.parse()?);
        }
        return Ok(Some(response));
    }
    Ok(None)
}

/// Events are told apart by line. Go's clients prefer Protobuf, but decode whatever comes.
fn json_only(accept: &str) -> String {
    let json: Vec<_> = accept
        .split(',')
        .filter(|media| media.contains("application/json"))
        .collect();
    if json.is_empty() {
        "application/json".to_owned()
    } else {
        json.join(",")
    }
}
