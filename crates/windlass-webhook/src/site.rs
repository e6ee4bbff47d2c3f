//! Answers the API server's requests.

use std::collections::BTreeMap;
use std::io;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::Body;
use tokio::net::TcpStream;
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::Instant;
use tokio_rustls::server::TlsStream;
use windlass_listener::{Exchange, Incoming};

use crate::certificate::Certificate;
use crate::review::{Answer, Phase, Review};
use crate::{Conversion, Hook, Served};

/// A review holds two objects, and the API server takes none over 3 MiB.
pub(crate) const MAX_BODY_BYTES: usize = 8 << 20;
/// A conversion may be of a whole list.
const MAX_CONVERSION_BYTES: usize = 64 << 20;

type Observer = Box<dyn Fn(&Served<'_>) + Send + Sync>;
type Refusal = (StatusCode, String);

/// What all connections share.
pub(crate) struct Site {
    pub(crate) certificate: Certificate,
    pub(crate) routes: BTreeMap<String, Route>,
    pub(crate) observers: Vec<Observer>,
}

pub(crate) enum Route {
    Admit(Hook, Phase),
    Convert(Conversion),
}

impl windlass_listener::Site for Site {
    type Stream = TlsStream<TcpStream>;

    async fn open(&self, stream: TcpStream) -> io::Result<Self::Stream> {
        self.certificate.acceptor().await.accept(stream).await
    }

    async fn respond(&self, request: Request<Incoming>, exchange: &Exchange) -> Response<Bytes> {
        let started = Instant::now();
        let Some((path, route)) = self.routes.get_key_value(request.uri().path()) else {
            return response(Err((StatusCode::NOT_FOUND, "no such hook".to_owned())));
        };
        let outcome = async {
            let limit = match route {
                Route::Admit(..) => MAX_BODY_BYTES,
                Route::Convert(_) => MAX_CONVERSION_BYTES,
            };
            let body = read_body(request, limit).await?;
            exchange.received();
            match route {
                Route::Admit(hook, phase) => admit(hook.clone(), *phase, &body).await,
                Route::Convert(conversion) => convert(conversion.clone(), body).await,
            }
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

async fn read_body(request: Request<Incoming>, limit: usize) -> Result<Bytes, Refusal> {
    if request.method() != Method::POST {
        let message = "POST a review".to_owned();
        return Err((StatusCode::METHOD_NOT_ALLOWED, message));
    }
    let too_large = || {
        let message = format!("the limit of a review is {limit} bytes");
        (StatusCode::PAYLOAD_TOO_LARGE, message)
    };
    let body = request.into_body();
    if body.size_hint().lower() > limit as u64 {
        return Err(too_large());
    }
    match Limited::new(body, limit).collect().await {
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
    // A panic ends in the task, and dropping the set cancels a hook that nobody waits for.
    let mut task = JoinSet::new();
    task.spawn(async move { hook.answer(phase, request).await });
    let answer = task.join_next().await.and_then(|it| it.ok()?.ok());
    let answer = answer.unwrap_or_else(|| {
        // The panic's message may quote the object, so it stays out of the reply.
        tracing::error!(hook = name, uid, "the hook panicked");
        Answer::failure(format!("the hook {name} panicked"))
    });
    Ok(answer.into_review(&uid).to_string())
}

async fn convert(conversion: Conversion, body: Bytes) -> Result<String, Refusal> {
    match spawn_blocking(move || conversion.review(&body).map(|it| it.to_string())).await {
        Ok(Ok(review)) => Ok(review),
        Ok(Err(error)) => {
            let message = format!("the body is not a ConversionReview: {error}");
            Err((StatusCode::BAD_REQUEST, message))
        }
        Err(_) => {
            tracing::error!("a conversion panicked");
            let message = "the conversion panicked".to_owned();
            Err((StatusCode::INTERNAL_SERVER_ERROR, message))
        }
    }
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
