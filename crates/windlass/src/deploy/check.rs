use std::{
    collections::BTreeSet,
    env, fs,
    io::{Read, Write},
    path::PathBuf,
    sync::Arc,
};

use http::{Method, Uri};
use http_body_util::BodyExt;
use kube::{Client, client::Body};
use parking_lot::Mutex;
use serde_json::Value;
use tower::service_fn;

use super::{DeployError, Problem, needs::needs, request::Request, role::Role};

/// Works out the least role from a program's requests in a test, and fails if the printed one falls
/// short. Clones share what they record.
///
/// It counts what a test may never meet, too: a child's repair and deletion, a list after a broken
/// watch, Events, and what admission plugins ask. `WINDLASS_ROLE=add` appends what is missing to the
/// role's file.
#[derive(Clone, Debug)]
pub struct RoleCheck {
    printed: Arc<[Value]>,
    file: PathBuf,
    requests: Arc<Mutex<BTreeSet<Request>>>,
}

impl RoleCheck {
    /// Checks the [`objects`](super::Manifests::objects) that a program prints. `file` is the one
    /// that it includes as its [`role`](super::Manifests::role).
    pub fn new(printed: Vec<Value>, file: impl Into<PathBuf>) -> Self {
        Self {
            printed: printed.into(),
            file: file.into(),
            requests: Arc::default(),
        }
    }

    /// A client that records each request, and sends it through `client`.
    pub fn client(&self, client: Client) -> Client {
        let (check, namespace) = (self.clone(), client.default_namespace().to_owned());
        let service = service_fn(move |request: http::Request<Body>| {
            let (check, client) = (check.clone(), client.clone());
            async move {
                let (head, body) = request.into_parts();
                let body = body.collect().await?.to_bytes();
                check.record(&head.method, &head.uri, &body);
                let request = http::Request::from_parts(head, Body::from(body));
                client.send(request).await
            }
        });
        Client::new(service, namespace)
    }

    /// Records a request that was seen elsewhere, such as in a proxy.
    pub fn record(&self, method: &Method, uri: &Uri, body: &[u8]) {
        let request = Request::parse(method, uri, body);
        self.requests.lock().extend(request);
    }

    /// Compares the printed role with what the requests so far need.
    ///
    /// # Errors
    ///
    /// If it falls short, with the missing rules, or if nothing was recorded.
    pub fn finish(&self) -> Result<(), DeployError> {
        let adds = env::var_os("WINDLASS_ROLE").is_some_and(|it| it == "add");
        Ok(self.compare(adds)?)
    }

    /// As [`finish`](Self::finish), for a test that makes the program do all of its work.
    ///
    /// # Errors
    ///
    /// Also if the file allows more than was needed.
    pub fn finish_exactly(&self) -> Result<(), DeployError> {
        self.finish()?;
        let text = fs::read_to_string(&self.file).map_err(|it| self.file_problem(it))?;
        let surplus = Role::parse(&text)?.beyond(&self.needs()?);
        if surplus.is_empty() {
            return Ok(());
        }
        let (rules, file) = (surplus.lines(), self.file.clone());
        Err(Problem::Surplus { rules, file }.into())
    }

    pub(super) fn compare(&self, adds: bool) -> Result<(), Problem> {
        let missing = self.needs()?.beyond(&self.printed_role(&["ClusterRole"])?);
        match (missing.is_empty(), adds) {
            (true, _) => Ok(()),
            (false, true) => self.append(&missing),
            (false, false) => Err(Problem::Short {
                rules: missing.lines(),
                file: self.file.clone(),
            }),
        }
    }

    pub(super) fn needs(&self) -> Result<Role, Problem> {
        let requests = self.requests.lock();
        if requests.is_empty() {
            return Err(Problem::NothingRecorded);
        }
        let account = (self.printed.iter()).find(|it| it["kind"] == "ServiceAccount");
        let program = account.and_then(|it| it["metadata"]["name"].as_str());
        let printed = self.printed_role(&["ClusterRole", "Role"])?;
        Ok(needs(&requests, program.unwrap_or_default(), &printed))
    }

    fn printed_role(&self, kinds: &[&str]) -> Result<Role, Problem> {
        let roles = (self.printed.iter()).filter(|it| kinds.iter().any(|kind| it["kind"] == *kind));
        Role::of_rules(roles.filter_map(|it| it["rules"].as_array()).flatten())
    }

    /// It only appends, so comments and rules that were written by hand stay.
    fn append(&self, missing: &Role) -> Result<(), Problem> {
        let failed = |cause| self.file_problem(cause);
        let file = fs::File::options().read(true).append(true).open(&self.file);
        let (mut file, mut text) = (file.map_err(failed)?, String::new());
        // Tests run at once, and each adds its own part.
        file.lock().map_err(failed)?;
        file.read_to_string(&mut text).map_err(failed)?;
        let mut lines = missing.beyond(&Role::parse(&text)?).lines();
        if !text.is_empty() && !text.ends_with('\n') {
            lines.insert(0, '\n');
        }
        if Role::parse(&(text + &lines)).is_err() {
            let advice = "to add to it, start each rule with `- ` at the start of a line";
            return Err(Problem::Role(advice.to_owned()));
        }
        file.write_all(lines.as_bytes()).map_err(failed)
    }

    fn file_problem(&self, cause: std::io::Error) -> Problem {
        let file = self.file.clone();
        Problem::File { file, cause }
    }
}
