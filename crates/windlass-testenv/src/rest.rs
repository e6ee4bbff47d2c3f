use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{AsyncBufReadExt, StreamExt};
use http::Method;
use http::header::{ACCEPT, CONTENT_TYPE};
use kube::core::Status;
use kube::{Client, Config};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use serde_json::Value;

use crate::error::{BoxError, Context, Error, Result};

const JSON: &str = "application/json";
const DISCOVERY: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

/// Untyped requests. They spare every user of this crate the compile time of typed ones.
#[derive(Clone)]
pub(crate) struct Rest(Client);

impl Rest {
    pub(crate) fn new(config: Config) -> Result<Self> {
        Client::try_from(config)
            .map(Self)
            .context("cannot make a client")
    }

    pub(crate) async fn get(&self, path: &str) -> Result<Value> {
        self.json(Method::GET, path, JSON, None).await
    }

    pub(crate) async fn find(&self, path: &str) -> Result<Option<Value>> {
        match self.get(path).await {
            Err(error) if error.has_code(404) => Ok(None),
            found => found.map(Some),
        }
    }

    pub(crate) async fn post(&self, path: &str, object: &Value) -> Result<Value> {
        self.json(Method::POST, path, JSON, Some(object)).await
    }

    pub(crate) async fn merge(&self, path: &str, patch: &Value) -> Result<Value> {
        self.json(
            Method::PATCH,
            path,
            "application/merge-patch+json",
            Some(patch),
        )
        .await
    }

    pub(crate) async fn delete(&self, path: &str) -> Result<()> {
        self.send(Method::DELETE, path, JSON, None).await.map(drop)
    }

    pub(crate) async fn apply(&self, object: &Value) -> Result<Value> {
        let path = format!(
            "{}?fieldManager=testenv&force=true",
            self.path_of(object).await?
        );
        self.json(
            Method::PATCH,
            &path,
            "application/apply-patch+yaml",
            Some(object),
        )
        .await
    }

    /// The events of the collection at `path` that come after `version`.
    pub(crate) async fn watch(
        &self,
        path: &str,
        version: &str,
    ) -> Result<BoxStream<'static, Result<Value>>> {
        let failed = "a watch failed";
        let request = http::Request::get(format!("{path}?watch=true&resourceVersion={version}"));
        let request = request.body(Vec::new()).context(failed)?;
        let lines = self
            .0
            .request_stream(request)
            .await
            .context(failed)?
            .lines();
        let event = move |line: std::io::Result<String>| {
            serde_json::from_str(&line.context(failed)?).context(failed)
        };
        Ok(lines.map(event).boxed())
    }

    /// The aggregated discovery document at `/api` or `/apis`.
    pub(crate) async fn discovery(&self, path: &str) -> Result<Value> {
        self.json(Method::GET, path, DISCOVERY, None).await
    }

    async fn path_of(&self, object: &Value) -> Result<String> {
        let field = |pointer: &str| {
            let missing = || Error::new(format!("the object to apply has no {}", &pointer[1..]));
            object
                .pointer(pointer)
                .and_then(Value::as_str)
                .ok_or_else(missing)
        };
        let (version, kind) = (field("/apiVersion")?, field("/kind")?);
        let name = segment(field("/metadata/name")?);
        let base = version_path(version);
        let served = self.find(&base).await?.unwrap_or_default();
        let resource = items(&served["resources"])
            .find(|resource| resource["kind"] == kind && !text(&resource["name"]).contains('/'))
            .ok_or_else(|| Error::new(format!("the server has no kind {kind} in {version}")))?;
        let plural = text(&resource["name"]);
        Ok(if resource["namespaced"] == true {
            let namespace = segment(field("/metadata/namespace").unwrap_or("default"));
            format!("{base}/namespaces/{namespace}/{plural}/{name}")
        } else {
            format!("{base}/{plural}/{name}")
        })
    }

    async fn json(
        &self,
        method: Method,
        path: &str,
        media: &str,
        body: Option<&Value>,
    ) -> Result<Value> {
        let reply = self.send(method, path, media, body).await?;
        serde_json::from_slice(&reply).context(format_args!("the reply from {path} is not JSON"))
    }

    /// `media` is the type of the body, or without a body, the type to ask for.
    pub(crate) async fn send(
        &self,
        method: Method,
        path: &str,
        media: &str,
        body: Option<&Value>,
    ) -> Result<Bytes> {
        let exchange = async {
            let request = http::Request::builder()
                .method(&method)
                .uri(path)
                .header(if body.is_some() { CONTENT_TYPE } else { ACCEPT }, media)
                .body(
                    body.map(Value::to_string)
                        .unwrap_or_default()
                        .into_bytes()
                        .into(),
                )?;
            let response = self.0.send(request).await?;
            let code = response.status();
            let reply = response.into_body().collect_bytes().await?;
            if code.is_success() {
                return Ok(reply);
            }
            let status: Status = serde_json::from_slice(&reply)
                .unwrap_or_else(|_| Status::failure(&String::from_utf8_lossy(&reply), ""));
            Err(BoxError::from(status.with_code(code.as_u16())))
        };
        exchange
            .await
            .context(format_args!("{method} {path} failed"))
    }
}

pub(crate) fn version_path(api_version: &str) -> String {
    match api_version.split_once('/') {
        Some((group, version)) => format!("/apis/{}/{}", segment(group), segment(version)),
        None => format!("/api/{}", segment(api_version)),
    }
}

/// `name` as one segment of a URL's path.
pub(crate) fn segment(name: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.');
    utf8_percent_encode(name, RESERVED).to_string()
}

pub(crate) fn to_json(object: &impl Serialize) -> Result<Value> {
    serde_json::to_value(object).context("the object cannot be written as JSON")
}

/// The elements of an array, and none of anything else.
pub(crate) fn items(value: &Value) -> std::slice::Iter<'_, Value> {
    value
        .as_array()
        .map(Vec::as_slice)
        .unwrap_or_default()
        .iter()
}

/// The content of a string, and the empty string for anything else.
pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
