//! The API server, as a state machine that is told the time.

mod admission;
mod call;
mod catalog;
mod collector;
mod definitions;
mod delete;
mod discovery;
mod draft;
mod namespaces;
mod read;
mod restore;
mod scale;
mod services;
mod watch;
mod write;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http::header::{CONTENT_TYPE, USER_AGENT, WARNING};
use http::{HeaderValue, Method, Request, Response, StatusCode};
use serde_json::{Value, json};

pub(crate) use self::admission::Handler;
pub(crate) use self::call::{APPLY, JSON, MERGE, Target};
use self::call::{Call, Verb};
use self::catalog::Catalog;
pub use self::watch::Watch;
use crate::error::{Error, Result};
use crate::json;
use crate::kinds::{Resource, TRAFFIC_POLICY};
use crate::store::{Author, Store};

/// The most that the real server reads of a request.
const BODY_LIMIT: usize = 3 << 20;

/// An API server with no I/O and no clock. The same calls give the same answers.
///
/// Most tests want a [`Cluster`](crate::Cluster), which drives one.
pub struct Server {
    pub(crate) store: Store,
    catalog: Catalog,
    random: fastrand::Rng,
    /// By UID, what etcd holds differently from how it reads back. A write that changes nothing
    /// but this still makes a new version.
    quirks: BTreeMap<String, Value>,
    pub(crate) handlers: Vec<Handler>,
}

/// The answer to a request.
#[derive(Debug)]
pub enum Reply {
    /// All of it.
    Whole(Response<Bytes>),
    /// A watch has begun. [`Server::poll`] gives its events.
    Watch(Watch),
}

/// What the server knows of a request besides its content.
#[derive(Clone, Copy)]
pub(crate) struct Origin {
    pub(crate) author: Author,
    pub(crate) now: SystemTime,
    /// How far behind etcd the cache of this client's API server is.
    pub(crate) lag: Duration,
}

struct Answer {
    code: u16,
    body: Arc<Value>,
    warnings: Vec<String>,
}

enum Outcome {
    Answer(Answer),
    Watch(Watch),
}

impl Server {
    /// A server that has only its own namespaces. UIDs and generated names follow from `seed`.
    pub fn new(seed: u64, now: SystemTime) -> Self {
        let mut server = Self {
            store: Store::default(),
            catalog: Catalog::default(),
            random: fastrand::Rng::with_seed(seed),
            quirks: BTreeMap::new(),
            handlers: Vec::new(),
        };
        for name in ["default", "kube-node-lease", "kube-public", "kube-system"] {
            let namespace = json!({"metadata": {"name": name}});
            server.act(now, Method::POST, "/api/v1/namespaces", JSON, &namespace);
        }
        server
    }

    /// Carries out a request.
    pub fn handle(&mut self, request: &Request<Bytes>, now: SystemTime) -> Reply {
        self.handle_from(request, Origin::of(Author::Client, now))
    }

    /// Lets the garbage collector take one pass, as well as the controllers that empty terminating
    /// namespaces and definitions. It says whether anything changed.
    pub fn run_controllers(&mut self, now: SystemTime) -> bool {
        let before = self.store.revision();
        self.collect_garbage(now);
        self.empty_namespaces(now);
        self.empty_definitions(now);
        self.store.revision() != before
    }

    pub(crate) fn handle_from(&mut self, request: &Request<Bytes>, origin: Origin) -> Reply {
        if let Some(document) = self.aggregated_discovery(request) {
            return Reply::Whole(encoded(200, discovery::AGGREGATED, document));
        }
        match self.dispatch(request, origin) {
            Ok(Outcome::Watch(watch)) => Reply::Watch(watch),
            Ok(Outcome::Answer(answer)) => {
                let mut response = respond(answer.code, &answer.body);
                for warning in answer.warnings {
                    let header = HeaderValue::try_from(format!("299 - {}", Value::from(warning)));
                    (response.headers_mut()).extend(header.map(|it| (WARNING, it)));
                }
                Reply::Whole(response)
            }
            Err(error) => Reply::Whole(respond(error.code(), error.status())),
        }
    }

    fn dispatch(&mut self, request: &Request<Bytes>, origin: Origin) -> Result<Outcome> {
        if request.body().len() > BODY_LIMIT {
            let message = format!("Request entity too large: limit is {BODY_LIMIT}");
            return Err(Error::new(413, "RequestEntityTooLarge", message));
        }
        let Some(target) = Target::of(request.uri().path()) else {
            let document = self.discover(request)?;
            return Ok(Outcome::Answer(Answer::new(200, document)));
        };
        let resource = self.catalog.route(&target, request.method())?;
        let call = Call::new(request, target, resource, origin)?;
        let mut answer = match call.verb {
            Verb::Watch => return self.watch(&call).map(Outcome::Watch),
            Verb::List => return self.list(&call).map(Outcome::Answer),
            _ if call.target.subresource == "scale" => self.scale(&call)?,
            Verb::Get => self.get(&call)?,
            Verb::Create | Verb::Update | Verb::Patch => self.write(&call)?,
            Verb::Delete => self.delete(&call)?,
            Verb::DeleteCollection => self.delete_collection(&call)?,
        };
        if call.target.subresource.is_empty() && call.resource.is_external_name(&answer.body) {
            json::remove(Arc::make_mut(&mut answer.body), TRAFFIC_POLICY);
        }
        if call.wants_metadata && answer.body["metadata"].get("uid").is_some() {
            answer.body = Arc::new(read::metadata_of(&answer.body));
        }
        Ok(Outcome::Answer(answer))
    }

    /// A request from within the process, which skips the encoding of the reply.
    pub(crate) fn send(
        &mut self,
        origin: Origin,
        method: Method,
        path: &str,
        content_type: &str,
        body: &Value,
    ) -> Result<Arc<Value>> {
        let agent = match origin.author {
            Author::ControlPlane => "kube-controller-manager",
            _ => "test",
        };
        let request = Request::builder().method(method).uri(path);
        let request = (request.header(CONTENT_TYPE, content_type)).header(USER_AGENT, agent);
        let request = request.body(Bytes::from(body.to_string()));
        match self.dispatch(&request.map_err(Error::bad_request)?, origin)? {
            Outcome::Answer(answer) => Ok(answer.body),
            Outcome::Watch(_) => Err(Error::bad_request("a watch has no single answer")),
        }
    }

    /// A write by one of the control plane's controllers. If it is refused, their next pass tries
    /// again.
    fn act(&mut self, now: SystemTime, method: Method, path: &str, media: &str, body: &Value) {
        let origin = Origin::of(Author::ControlPlane, now);
        let _ = self.send(origin, method, path, media, body);
    }

    /// The resource of a kind, named as `Kind` or `Kind.group`.
    pub(crate) fn resource(&self, kind: &str) -> Result<Arc<Resource>> {
        self.catalog.named(kind)
    }

    pub(crate) fn resource_of(&self, object: &Value) -> Result<Arc<Resource>> {
        let (api_version, kind) = (json::text(&object["apiVersion"]), &object["kind"]);
        let missing = || {
            let message = format!("the server has no kind {kind} in {api_version:?}");
            Error::new(404, "NotFound", message)
        };
        (self.catalog.of_kind(api_version, json::text(kind))).ok_or_else(missing)
    }

    pub(crate) fn store_unchecked(&mut self, resource: &Resource) {
        self.catalog.allow(resource);
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Server(at revision {})", self.store.revision())
    }
}

impl Origin {
    pub(crate) fn of(author: Author, now: SystemTime) -> Self {
        let lag = Duration::ZERO;
        Self { author, now, lag }
    }
}

impl Answer {
    fn new(code: u16, body: impl Into<Arc<Value>>) -> Self {
        Self {
            code,
            body: body.into(),
            warnings: Vec::new(),
        }
    }
}

pub(crate) fn respond(code: u16, body: &Value) -> Response<Bytes> {
    encoded(code, JSON, serde_json::to_vec(body).unwrap_or_default())
}

fn encoded(code: u16, media: &'static str, body: impl Into<Bytes>) -> Response<Bytes> {
    let mut response = Response::new(body.into());
    *response.status_mut() = StatusCode::from_u16(code).unwrap_or(StatusCode::BAD_GATEWAY);
    (response.headers_mut()).insert(CONTENT_TYPE, HeaderValue::from_static(media));
    response
}
