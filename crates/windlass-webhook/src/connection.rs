//! One client's connection, from the handshake to its last reply.

use std::collections::HashMap;
use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::{Body, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use crate::Served;
use crate::certificate::Certificate;
use crate::hook::{Hook, Phase};
use crate::review::{Answer, Review};

/// A review holds two objects, and the API server takes none over 3 MiB.
pub(crate) const MAX_BODY_BYTES: usize = 8 << 20;
/// The longest that the API server can be told to wait for a webhook.
const HOOK_TIMEOUT: Duration = Duration::from_secs(30);
/// The API server closes an idle connection after 90 s. Closing first would race its next request.
const IDLE_TIMEOUT: Duration = Duration::from_secs(100);

type Observer = Box<dyn Fn(&Served<'_>) + Send + Sync>;
type Refusal = (StatusCode, String);
/// The time allowed for the step that a connection has just begun.
type Allowance = watch::Sender<Duration>;

/// What all connections share.
pub(crate) struct Site {
    pub(crate) certificate: Certificate,
    pub(crate) routes: HashMap<String, (Hook, Phase)>,
    pub(crate) observers: Vec<Observer>,
    pub(crate) client_timeout: Duration,
}

impl Site {
    pub(crate) async fn serve(self: Arc<Self>, stream: TcpStream, shutdown: CancellationToken) {
        let (allowance, mut allowed) = watch::channel(self.client_timeout);
        let overrun = async {
            loop {
                let limit = *allowed.borrow_and_update();
                if timeout(limit, allowed.changed()).await.is_err() {
                    break;
                }
            }
        };
        tokio::select! {
            () = overrun => tracing::debug!("dropped a stalled or idle webhook connection"),
            ended = self.converse(stream, &allowance, &shutdown) => {
                if let Err(error) = ended {
                    tracing::debug!(%error, "a webhook connection failed");
                }
            }
        }
    }

    async fn converse(
        &self,
        stream: TcpStream,
        allowance: &Allowance,
        shutdown: &CancellationToken,
    ) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
        stream.set_nodelay(true)?;
        let handshake = self.certificate.acceptor().await.accept(stream);
        let Some(stream) = shutdown.run_until_cancelled(handshake).await.transpose()? else {
            return Ok(());
        };
        let service = service_fn(|request| async {
            Ok::<_, Infallible>(self.respond(request, allowance).await)
        });
        let mut connection =
            pin!(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
        if let Some(ended) = shutdown.run_until_cancelled(&mut connection).await {
            return Ok(ended?);
        }
        connection.as_mut().graceful_shutdown();
        Ok(timeout(HOOK_TIMEOUT, connection).await??)
    }

    async fn respond(
        &self,
        request: Request<Incoming>,
        allowance: &Allowance,
    ) -> Response<Full<Bytes>> {
        let started = Instant::now();
        let Some((path, (hook, phase))) = self.routes.get_key_value(request.uri().path()) else {
            return response(Err((StatusCode::NOT_FOUND, "no such hook".to_owned())));
        };
        let outcome = async {
            allowance.send_replace(self.client_timeout);
            let body = read_body(request).await?;
            allowance.send_replace(HOOK_TIMEOUT);
            let review = admit(hook.clone(), *phase, &body).await?;
            allowance.send_replace(IDLE_TIMEOUT);
            Ok(review)
        };
        let response = response(outcome.await);
        let served = Served {
            path,
            code: response.status().as_u16(),
            took: started.elapsed(),
        };
        for observer in &self.observers {
            observer(&served);
        }
        response
    }
}

async fn read_body(request: Request<Incoming>) -> Result<Bytes, Refusal> {
    if request.method() != Method::POST {
        let message = "POST an AdmissionReview".to_owned();
        return Err((StatusCode::METHOD_NOT_ALLOWED, message));
    }
    let too_large = || {
        let message = format!("the limit of a review is {MAX_BODY_BYTES} bytes");
        (StatusCode::PAYLOAD_TOO_LARGE, message)
    };
    let body = request.into_body();
    if body.size_hint().lower() > MAX_BODY_BYTES as u64 {
        return Err(too_large());
    }
    match Limited::new(body, MAX_BODY_BYTES).collect().await {
        Ok(body) => Ok(body.to_bytes()),
        Err(error) if error.is::<LengthLimitError>() => Err(too_large()),
        Err(error) => Err((StatusCode::BAD_REQUEST, error.to_string())),
    }
}

async fn admit(hook: Hook, phase: Phase, body: &[u8]) -> Result<String, Refusal> {
    let Review { request } = serde_json::from_slice(body).map_err(|error| {
        let message = format!("the body is not an AdmissionReview: {error}");
        (StatusCode::BAD_REQUEST, message)
    })?;
    let (uid, name) = (request.uid.clone(), hook.name());
    // On a thread of its own, a slow strategy holds up no other request, and a panic ends there.
    let answer = tokio::task::spawn_blocking(move || hook.admit(phase, &request)).await;
    let answer = answer.unwrap_or_else(|_| {
        // The panic's message may quote the object, so it stays out of the reply.
        tracing::error!(hook = name, uid, "the strategy panicked");
        Answer::failure(format!("the strategy of {name} panicked"))
    });
    Ok(answer.into_review(&uid).to_string())
}

fn response(outcome: Result<String, Refusal>) -> Response<Full<Bytes>> {
    let (status, media, body) = match outcome {
        Ok(review) => (StatusCode::OK, "application/json", review),
        Err((status, message)) => (status, "text/plain; charset=utf-8", message),
    };
    let mut response = Response::new(Full::from(body));
    *response.status_mut() = status;
    let media = HeaderValue::from_static(media);
    response.headers_mut().insert(CONTENT_TYPE, media);
    response
}
