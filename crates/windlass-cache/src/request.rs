//! One HTTP exchange with the API server, as raw bytes.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::{Method, Response, StatusCode, header};
use http_body_util::BodyExt;
use kube::{
    Client,
    client::Body,
    core::{Status, response::StatusDetails},
};
use serde::{Deserialize, de};

use crate::{error::Cause, query::Filter, warnings_in};

/// The server gives up on a request after 60 s by default.
const TIMEOUT: Duration = Duration::from_secs(70);
const REPLY_LIMIT: usize = 128 << 20;
const PLAIN_MESSAGE_CHARACTERS: usize = 500;
/// As in client-go.
const THROTTLED_RETRIES: u32 = 10;
const DEFAULT_RETRY_AFTER: Duration = Duration::from_secs(1);
pub(crate) const JSON: &str = "application/json";

pub(crate) struct Request {
    method: Method,
    path: String,
    parameters: Vec<(&'static str, String)>,
    accept: &'static str,
    user: Option<Arc<str>>,
    body: Option<(&'static str, Bytes)>,
    expected_bytes: usize,
}

pub(crate) struct Reply {
    pub(crate) created: bool,
    pub(crate) warnings: Vec<String>,
    pub(crate) body: Vec<u8>,
}

impl Reply {
    /// Checking the text first and whole is quicker than checking each field as it is read.
    pub(crate) fn parse<'a, T: Deserialize<'a>>(&'a self) -> serde_json::Result<T> {
        serde_json::from_str(str::from_utf8(&self.body).map_err(de::Error::custom)?)
    }
}

impl Request {
    pub(crate) fn new(method: Method, path: String) -> Self {
        Self {
            method,
            path,
            parameters: Vec::new(),
            accept: JSON,
            user: None,
            body: None,
            expected_bytes: 0,
        }
    }

    /// An empty value is left out.
    pub(crate) fn parameter(mut self, name: &'static str, value: impl ToString) -> Self {
        let value = value.to_string();
        if !value.is_empty() {
            self.parameters.push((name, value));
        }
        self
    }

    pub(crate) fn filter(self, filter: &Filter) -> Self {
        self.parameter("labelSelector", &filter.labels)
            .parameter("fieldSelector", &filter.fields)
    }

    pub(crate) fn accept(self, accept: &'static str) -> Self {
        Self { accept, ..self }
    }

    /// Makes room for a reply of about this size at once.
    pub(crate) fn expecting(self, expected_bytes: usize) -> Self {
        Self {
            expected_bytes,
            ..self
        }
    }

    pub(crate) fn acting_as(self, user: Option<Arc<str>>) -> Self {
        Self { user, ..self }
    }

    pub(crate) fn body(self, content_type: &'static str, body: String) -> Self {
        Self {
            body: Some((content_type, body.into())),
            ..self
        }
    }

    /// Sends the request and reads the whole reply.
    pub(crate) async fn fetch(&self, client: &Client) -> Result<Reply, Cause> {
        within(TIMEOUT, async {
            let response = self.open(client).await?;
            Ok(Reply {
                created: response.status() == StatusCode::CREATED,
                warnings: warnings_in(response.headers()),
                body: read(response.into_body(), self.expected_bytes).await?,
            })
        })
        .await
    }

    /// As [`fetch`](Self::fetch), but waits out a 429.
    pub(crate) async fn fetch_patiently(&self, client: &Client) -> Result<Reply, Cause> {
        let mut throttling = Throttling::default();
        loop {
            match self.fetch(client).await {
                Err(cause) if throttling.wait_out(&cause).await => {}
                result => return result,
            }
        }
    }

    /// Sends the request, and returns once a successful reply begins. It has no deadline.
    pub(crate) async fn open(&self, client: &Client) -> Result<Response<Body>, Cause> {
        let response = client.send(self.build()?).await.map_err(Cause::transport)?;
        if response.status().is_success() {
            return Ok(response);
        }
        let (head, body) = response.into_parts();
        Err(Cause::Refused(
            refusal(&head, &read(body, 0).await?).boxed(),
        ))
    }

    fn build(&self) -> Result<http::Request<Body>, Cause> {
        let mut uri = String::with_capacity(self.path.len() + 128);
        uri.push_str(&self.path);
        if !self.parameters.is_empty() {
            uri.push('?');
            let start = uri.len();
            form_urlencoded::Serializer::for_suffix(&mut uri, start).extend_pairs(&self.parameters);
        }
        let request = http::Request::builder()
            .method(&self.method)
            .uri(uri)
            .header(header::ACCEPT, self.accept);
        let request =
            (self.user.iter()).fold(request, |it, user| it.header("Impersonate-User", &**user));
        match &self.body {
            Some((content_type, body)) => request
                .header(header::CONTENT_TYPE, *content_type)
                .body(body.clone().into()),
            None => request.body(Body::empty()),
        }
        .map_err(|error| Cause::BadRequest(error.to_string()))
    }
}

/// Counts the 429s of one request. The server did nothing, so any request is safe to repeat.
#[derive(Default)]
pub(crate) struct Throttling {
    retries: u32,
}

impl Throttling {
    /// If the request is to be sent again, waits as long as the server asked and says so.
    pub(crate) async fn wait_out(&mut self, cause: &Cause) -> bool {
        if cause.code() != Some(429) || self.retries == THROTTLED_RETRIES {
            return false;
        }
        self.retries += 1;
        tokio::time::sleep(cause.retry_after().unwrap_or(DEFAULT_RETRY_AFTER)).await;
        true
    }
}

pub(crate) async fn within<T>(
    limit: Duration,
    work: impl Future<Output = Result<T, Cause>>,
) -> Result<T, Cause> {
    tokio::time::timeout(limit, work)
        .await
        .unwrap_or(Err(Cause::TimedOut(limit)))
}

/// Each frame is let go at once, so that the connection reuses its buffer.
async fn read(mut body: Body, expected_bytes: usize) -> Result<Vec<u8>, Cause> {
    let mut whole = Vec::with_capacity(expected_bytes);
    while let Some(frame) = body.frame().await {
        let data = frame.map_err(Cause::transport)?.into_data();
        let data = data.unwrap_or_default();
        if whole.len() + data.len() > REPLY_LIMIT {
            return Err(Cause::TooLarge(REPLY_LIMIT));
        }
        whole.extend_from_slice(&data);
    }
    Ok(whole)
}

/// Proxies, and the server's own rate limiter and router, answer in plain text.
fn refusal(head: &http::response::Parts, body: &[u8]) -> Status {
    let mut status: Status = serde_json::from_slice(body).unwrap_or_default();
    status.code = head.status.as_u16();
    if status.message.is_empty() {
        let text = String::from_utf8_lossy(body);
        let text: String = text.trim().chars().take(PLAIN_MESSAGE_CHARACTERS).collect();
        status.message = format!("the server answered {}: {text:?}", head.status);
    }
    let retry_after = head.headers.get(header::RETRY_AFTER);
    if let Some(seconds) = retry_after.and_then(|value| value.to_str().ok()?.parse().ok()) {
        let details = status.details.get_or_insert_with(|| StatusDetails {
            name: String::new(),
            group: String::new(),
            kind: String::new(),
            uid: String::new(),
            causes: Vec::new(),
            retry_after_seconds: 0,
        });
        details.retry_after_seconds = seconds;
    }
    status
}
