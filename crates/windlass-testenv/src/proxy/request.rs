use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use bytes::Bytes;
use http::header::{ACCEPT, USER_AGENT};
use http::request::Parts;
use http::{HeaderMap, Method};
use percent_encoding::percent_decode_str;
use serde_json::Value;

use crate::rest::text;

/// A request that a proxy received. A part that it does not have is the empty string.
///
/// `Debug` prints one line, so that a failed assertion on a list of them is easy to read.
#[derive(Clone)]
#[non_exhaustive]
pub struct Request {
    /// As in RBAC: `get`, `list`, `watch`, `create`, `update`, `patch`, `delete` or
    /// `deletecollection`. A server-side apply is a `patch`.
    pub verb: &'static str,
    /// The URL's path.
    pub path: String,
    /// The URL's query, as sent. See [`parameter`](Self::parameter).
    pub query: String,
    /// The API group.
    pub group: String,
    /// The plural name of the resource.
    pub resource: String,
    /// The subresource, such as `status`.
    pub subresource: String,
    /// The namespace.
    pub namespace: String,
    /// The object's name, from the path or from the JSON body of a create.
    pub name: String,
    /// The `User-Agent` header.
    pub user_agent: String,
    /// The `Accept` header.
    pub accept: String,
    /// The body.
    pub body: Bytes,
    /// When it arrived.
    pub at: Instant,
    dry_run: bool,
    code: Arc<OnceLock<u16>>,
}

impl Request {
    pub(super) fn new(head: &Parts, body: Bytes) -> Self {
        let mut request = Self {
            verb: "get",
            path: head.uri.path().to_owned(),
            query: head.uri.query().unwrap_or_default().to_owned(),
            group: String::new(),
            resource: String::new(),
            subresource: String::new(),
            namespace: String::new(),
            name: String::new(),
            user_agent: header(&head.headers, USER_AGENT),
            accept: header(&head.headers, ACCEPT),
            body,
            at: Instant::now(),
            dry_run: false,
            code: Arc::default(),
        };
        request.read_path();
        let collection = request.name.is_empty() && !request.resource.is_empty();
        let watch = request
            .parameter("watch")
            .is_some_and(|it| it != "false" && it != "0");
        request.verb = match head.method {
            Method::POST => "create",
            Method::PUT => "update",
            Method::PATCH => "patch",
            Method::DELETE if collection => "deletecollection",
            Method::DELETE => "delete",
            _ if collection && watch => "watch",
            _ if collection => "list",
            _ => "get",
        };
        if request.verb == "create" && collection {
            request.name = text(&request.json()["metadata"]["name"]).to_owned();
        }
        request.dry_run = request.parameter("dryRun").is_some()
            || (head.method == Method::DELETE && request.json()["dryRun"][0].is_string());
        request
    }

    fn read_path(&mut self) {
        let decode = |segment| percent_decode_str(segment).decode_utf8_lossy().into_owned();
        let segments: Vec<_> = self
            .path
            .split('/')
            .filter(|it| !it.is_empty())
            .map(decode)
            .collect();
        let segments: Vec<_> = segments.iter().map(String::as_str).collect();
        let (group, rest) = match &segments[..] {
            ["api", _version, rest @ ..] => ("", rest),
            ["apis", group, _version, rest @ ..] => (*group, rest),
            ["apis", group] => (*group, &[][..]),
            _ => return,
        };
        let (namespace, rest) = match rest {
            ["namespaces", _] | ["namespaces", _, "status" | "finalize"] => ("", rest),
            ["namespaces", namespace, rest @ ..] => (*namespace, rest),
            _ => ("", rest),
        };
        let part = |index| {
            rest.get(index)
                .copied()
                .map(str::to_owned)
                .unwrap_or_default()
        };
        (self.resource, self.name, self.subresource) = (part(0), part(1), part(2));
        (self.group, self.namespace) = (group.to_owned(), namespace.to_owned());
    }

    /// Whether it can change the cluster. Dry runs, and access and token reviews, cannot.
    pub fn is_write(&self) -> bool {
        let read = matches!(self.verb, "get" | "list" | "watch");
        let review = matches!(
            &*self.group,
            "authorization.k8s.io" | "authentication.k8s.io"
        );
        !(read || review || self.dry_run)
    }

    /// Whether it asks for a dry run.
    pub fn is_dry_run(&self) -> bool {
        self.dry_run
    }

    /// The decoded value of a query parameter, such as `resourceVersion`.
    pub fn parameter(&self, name: &str) -> Option<String> {
        let mut parameters = form_urlencoded::parse(self.query.as_bytes());
        parameters
            .find(|(key, _)| key == name)
            .map(|(_, value)| value.into_owned())
    }

    /// The body as JSON, or null.
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    /// The HTTP status that the server gave, or that a fault gave without asking the server.
    pub fn code(&self) -> Option<u16> {
        self.code.get().copied()
    }

    pub(super) fn answered(&self, code: u16) {
        let _ = self.code.set(code);
    }
}

impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.verb, self.path)?;
        if !self.query.is_empty() {
            write!(f, "?{}", self.query)?;
        }
        if self.verb == "create" && !self.name.is_empty() {
            write!(f, " ({})", self.name)?;
        }
        match self.code() {
            Some(code) => write!(f, " -> {code}"),
            None => f.write_str(" -> no answer"),
        }
    }
}

fn header(headers: &HeaderMap, name: http::HeaderName) -> String {
    headers
        .get(name)
        .and_then(|value| value.to_str().ok())
        .unwrap_or_default()
        .to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn request(line: &str, body: &'static str) -> Request {
        let (method, uri) = line.split_once(' ').unwrap();
        let head = http::Request::builder()
            .method(method)
            .uri(uri)
            .body(())
            .unwrap();
        Request::new(&head.into_parts().0, body.into())
    }

    #[test]
    fn paths_are_read_as_the_server_reads_them() {
        for (line, expected) in [
            ("GET /version", "get|||||"),
            ("GET /apis/apps", "get|apps||||"),
            ("GET /api/v1/pods?watch=true", "watch|||pods||"),
            ("GET /api/v1/pods?watch=false", "list|||pods||"),
            ("GET /api/v1/namespaces", "list|||namespaces||"),
            ("GET /api/v1/namespaces/a", "get|||namespaces|a|"),
            (
                "PUT /api/v1/namespaces/a/finalize",
                "update|||namespaces|a|finalize",
            ),
            (
                "DELETE /api/v1/namespaces/a/pods",
                "deletecollection||a|pods||",
            ),
            (
                "PATCH /apis/apps/v1/namespaces/a/deployments/b/scale",
                "patch|apps|a|deployments|b|scale",
            ),
            (
                "DELETE /apis/g/v1/roles/system%3Ab",
                "delete|g||roles|system:b|",
            ),
        ] {
            let it = request(line, "");
            let parts = [
                it.verb,
                &it.group,
                &it.namespace,
                &it.resource,
                &it.name,
                &it.subresource,
            ];
            assert_eq!(parts.join("|"), expected, "{line}");
        }
    }

    #[test]
    fn a_create_is_named_by_its_body() {
        assert_eq!(
            request("POST /api/v1/nodes", r#"{"metadata":{"name":"n"}}"#).name,
            "n"
        );
    }

    #[test]
    fn dry_runs_and_reviews_are_not_writes() {
        assert!(request("DELETE /api/v1/nodes/n", r#"{"dryRun":[]}"#).is_write());
        assert!(!request("DELETE /api/v1/nodes/n", r#"{"dryRun":["All"]}"#).is_write());
        assert!(!request("PATCH /api/v1/nodes/n?dryRun=All", "").is_write());
        assert!(!request("POST /apis/authentication.k8s.io/v1/tokenreviews", "").is_write());
    }
}
