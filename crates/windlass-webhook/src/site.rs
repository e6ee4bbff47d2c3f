//! Answers the API server's requests.

use std::collections::BTreeMap;
use std::io;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::Body;
use tokio::net::TcpStream;
use tokio::time::Instant;
use tokio_rustls::server::TlsStream;
use windlass_listener::{Exchange, Incoming};

use crate::Served;
use crate::certificate::Certificate;
use crate::hook::{Hook, Phase};
use crate::review::{Answer, Review};

/// A review holds two objects, and the API server takes none over 3 MiB.
pub(crate) const MAX_BODY_BYTES: usize = 8 << 20;

type Observer = Box<dyn Fn(&Served<'_>) + Send + Sync>;
type Refusal = (StatusCode, String);

/// What all connections share.
pub(crate) struct Site {
    pub(crate) certificate: Certificate,
    pub(crate) routes: BTreeMap<String, (Hook, Phase)>,
    pub(crate) observers: Vec<Observer>,
}

impl windlass_listener::Site for Site {
    type Stream = TlsStream<TcpStream>;

    async fn open(&self, stream: TcpStream) -> io::Result<Self::Stream> {
        self.certificate.acceptor().await.accept(stream).await
    }

    async fn respond(&self, request: Request<Incoming>, exchange: &Exchange) -> Response<Bytes> {
        let started = Instant::now();
        let Some((path, (hook, phase))) = self.routes.get_key_value(request.uri().path()) else {
            return response(Err((StatusCode::NOT_FOUND, "no such hook".to_owned())));
        };
        let outcome = async {
            let body = read_body(request).await?;
            exchange.received();
            admit(hook.clone(), *phase, &body).await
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

fn response(outcome: Result<String, Refusal>) -> Response<Bytes> {
    let (status, media, body) = match outcome {
        Ok(review) => (StatusCode::OK, "application/json", review),
        Err((status, message)) => (status, "text/plain; charset=utf-8", message),
    };
    let mut response = Response::new(Bytes::from(body));
    *response.status_mut() = status;
    let media = HeaderValue::from_static(media);
    response.headers_mut().insert(CONTENT_TYPE, media);
    response
}
