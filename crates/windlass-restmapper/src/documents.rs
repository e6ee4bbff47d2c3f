//! Fetches discovery documents and keeps the latest of each.

use std::{borrow::Cow, sync::Arc, time::Duration};

use dashmap::DashMap;
use futures::future::BoxFuture;
use http::{HeaderValue, Request, Response, StatusCode, header};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use kube::{Client, client::Body, core::discovery::v2::ACCEPT_AGGREGATED_DISCOVERY_V2};
use tokio::{
    sync::Mutex,
    time::{Instant, sleep, sleep_until, timeout},
};

use crate::{
    document::Document,
    error::{Failure, FetchError},
    mapping::{index_path, version_path},
};

/// Covers the client's own retries of a 503, which would otherwise go on for minutes.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
const MIN_REQUEST_GAP: Duration = Duration::from_millis(100);
const DEFAULT_RETRY_AFTER: Duration = Duration::from_secs(1);
const MAX_DOCUMENT_BYTES: usize = 64 << 20;

pub(crate) struct Documents {
    client: Client,
    snapshots: DashMap<Location, Arc<Snapshot>>,
    /// One lock per document, so that a slow API holds up no other. It guards the earliest time
    /// of the next request.
    turns: DashMap<Location, Arc<Mutex<Instant>>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Location {
    Index(&'static str),
    Version { group: String, version: String },
}

/// The outcome of the latest request for a document.
pub(crate) struct Snapshot {
    /// Lookups that began before this need not ask again. For a success it is when the request
    /// began; for a failure when it ended, so that those who waited do not each wait once more.
    pub(crate) answers_until: Instant,
    pub(crate) failure: Option<Failure>,
    /// Survives a failure, so that known kinds keep working through an outage.
    pub(crate) last_read: Option<Read>,
}

#[derive(Clone)]
pub(crate) struct Read {
    pub(crate) began: Instant,
    pub(crate) document: Arc<Document>,
    etag: Option<HeaderValue>,
}

impl Location {
    pub(crate) fn index_of(group: &str) -> Self {
        Self::Index(index_path(group))
    }

    fn path(&self) -> Cow<'static, str> {
        match self {
            Self::Index(path) => Cow::Borrowed(path),
            Self::Version { group, version } => Cow::Owned(version_path(group, version)),
        }
    }
}

impl Documents {
    pub(crate) fn new(client: Client) -> Self {
        Self {
            client,
            snapshots: DashMap::new(),
            turns: DashMap::new(),
        }
    }

    pub(crate) fn get(&self, location: &Location) -> Option<Arc<Snapshot>> {
        self.snapshots.get(location).map(|entry| entry.clone())
    }

    /// Returns once there is a snapshot other than `seen`, whoever made the request.
    pub(crate) fn replace(
        &self,
        location: Location,
        seen: Option<Arc<Snapshot>>,
    ) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            let new_turn = || Arc::new(Mutex::new(Instant::now()));
            let turn = self
                .turns
                .entry(location.clone())
                .or_insert_with(new_turn)
                .clone();
            let mut next_request = turn.lock().await;
            if self.get(&location).as_ref().map(Arc::as_ptr) != seen.as_ref().map(Arc::as_ptr) {
                return;
            }
            sleep_until(*next_request).await;
            *next_request = Instant::now() + MIN_REQUEST_GAP;

            let last_read = seen.and_then(|snapshot| snapshot.last_read.clone());
            let reply = timeout(REQUEST_TIMEOUT, self.fetch(&location, last_read.as_ref())).await;
            let snapshot = match reply.unwrap_or(Err(FetchError::TimedOut(REQUEST_TIMEOUT))) {
                Ok(read) => Snapshot {
                    answers_until: read.began,
                    failure: None,
                    last_read: Some(read),
                },
                Err(error) => Snapshot {
                    answers_until: Instant::now(),
                    failure: Some(Failure::Fetch {
                        path: location.path().into_owned(),
                        source: Arc::new(error),
                    }),
                    last_read,
                },
            };
            self.snapshots.insert(location, Arc::new(snapshot));
        })
    }

    /// Waits out each 429, for as long as the caller does.
    async fn send(&self, request: Request<()>) -> Result<Response<Body>, FetchError> {
        loop {
            let attempt = self.client.send(request.clone().map(|()| Body::empty()));
            let response = attempt.await.map_err(transport)?;
            if response.status() != StatusCode::TOO_MANY_REQUESTS {
                return Ok(response);
            }
            let seconds = response.headers().get(header::RETRY_AFTER);
            let seconds = seconds.and_then(|value| value.to_str().ok()?.parse().ok());
            drop(response);
            sleep(Duration::from_secs(seconds.unwrap_or(0)).max(DEFAULT_RETRY_AFTER)).await;
        }
    }

    async fn fetch(&self, location: &Location, last: Option<&Read>) -> Result<Read, FetchError> {
        let began = Instant::now();
        let accept = match location {
            Location::Index(_) => ACCEPT_AGGREGATED_DISCOVERY_V2,
            Location::Version { .. } => "application/json",
        };
        let mut request = Request::get(&*location.path()).header(header::ACCEPT, accept);
        // A large cluster's index runs to megabytes, and callers poll for kinds yet to come.
        if let Some(etag) = last.and_then(|read| read.etag.as_ref()) {
            request = request.header(header::IF_NONE_MATCH, etag);
        }
        let request = request.body(()).map_err(transport)?;
        let (head, body) = self.send(request).await?.into_parts();

        let document = match (head.status, location, last) {
            (StatusCode::NOT_MODIFIED, _, Some(last)) => {
                return Ok(Read {
                    began,
                    ..last.clone()
                });
            }
            (StatusCode::NOT_FOUND, Location::Version { .. }, _) => Document::default(),
            (StatusCode::OK, Location::Index(_), _) => Document::index(&read_body(body).await?)?,
            (StatusCode::OK, Location::Version { group, version }, _) => {
                Document::version(&read_body(body).await?, group, version)?
            }
            (status, ..) => return Err(FetchError::Status(status)),
        };
        Ok(Read {
            began,
            document: Arc::new(document),
            etag: head.headers.get(header::ETAG).cloned(),
        })
    }
}

async fn read_body(body: Body) -> Result<Vec<u8>, FetchError> {
    match Limited::new(body, MAX_DOCUMENT_BYTES).collect().await {
        Ok(collected) => Ok(collected.to_bytes().into()),
        Err(error) if error.is::<LengthLimitError>() => {
            Err(FetchError::TooLarge(MAX_DOCUMENT_BYTES))
        }
        Err(error) => Err(FetchError::Transport(error)),
    }
}

fn transport(error: impl std::error::Error + Send + Sync + 'static) -> FetchError {
    FetchError::Transport(Box::new(error))
}
