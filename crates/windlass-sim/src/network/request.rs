//! A request as the log and the faults see it.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{Method, Uri};

use crate::server::Target;

/// A request that reached the server. It prints without its body, which may hold a secret.
#[derive(Clone, PartialEq, Eq)]
pub struct Request {
    at: Duration,
    client: Arc<str>,
    method: Method,
    uri: Uri,
    resource: String,
    body: Bytes,
    fault: Option<Fault>,
    code: Option<u16>,
}

/// What can happen to a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// It is answered with this status, and not carried out.
    Refuse(u16),
    /// The connection breaks before it is carried out.
    LoseRequest,
    /// It is carried out late, even if its client has given up by then.
    Delay(Duration),
    /// It is carried out, and then the connection breaks.
    LoseReply,
    /// It is carried out, and answered with this status.
    ReplaceReply(u16),
    /// It is carried out at once, and answered late.
    DelayReply(Duration),
    /// Its process crashes, and it is not carried out.
    CrashBefore,
    /// It is carried out, and its process crashes.
    CrashAfter,
}

impl Request {
    pub(super) fn new(at: Duration, client: Arc<str>, sent: &http::Request<Bytes>) -> Self {
        Self {
            at,
            client,
            method: sent.method().clone(),
            uri: sent.uri().clone(),
            resource: Target::of(sent.uri().path()).unwrap_or_default().plural,
            body: sent.body().clone(),
            fault: None,
            code: None,
        }
    }

    pub(super) fn with_fault(self, fault: Option<Fault>) -> Self {
        Self { fault, ..self }
    }

    pub(super) fn answered(&mut self, code: u16) {
        self.code = Some(code);
    }

    /// When it arrived, counted from the cluster's start.
    pub fn at(&self) -> Duration {
        self.at
    }

    /// The [name](crate::Host::name) of the host that sent it.
    pub fn client(&self) -> &str {
        &self.client
    }

    /// The HTTP method.
    pub fn method(&self) -> &Method {
        &self.method
    }

    /// The path and the query.
    pub fn uri(&self) -> &Uri {
        &self.uri
    }

    /// The resource's plural, such as `pods`. It is empty for discovery.
    pub fn resource(&self) -> &str {
        &self.resource
    }

    /// What was sent.
    pub fn body(&self) -> &[u8] {
        &self.body
    }

    /// The server's status, if it has carried the request out.
    pub fn code(&self) -> Option<u16> {
        self.code
    }

    /// Whether it asks for a change, which a dry run does not.
    pub fn is_write(&self) -> bool {
        let mut parameters = self.uri.query().unwrap_or_default().split('&');
        self.method != Method::GET && !parameters.any(|it| it == "dryRun=All")
    }

    pub(crate) fn is_watch(&self) -> bool {
        (self.uri.query()).is_some_and(|it| it.contains("watch=true"))
    }

    pub(crate) fn is_for_lease(&self) -> bool {
        self.resource == "leases"
    }
}

impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (at, client) = (self.at.as_secs_f64(), &self.client);
        write!(f, "{at:.3}s {client} {} {}", self.method, self.uri)?;
        if let Some(code) = self.code {
            write!(f, " -> {code}")?;
        }
        self.fault.map_or(Ok(()), |fault| write!(f, " [{fault:?}]"))
    }
}
