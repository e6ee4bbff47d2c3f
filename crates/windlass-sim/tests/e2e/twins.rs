//! Sends the same requests to both servers, and compares what comes back.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use futures::{AsyncBufReadExt, StreamExt, stream::BoxStream};
use jiff::Timestamp;
use serde_json::{Value, json};
use windlass_sim::{Reply, Server, Watch};
use windlass_testenv::ControlPlane;

pub(crate) const APPLY: &str = "application/apply-patch+yaml";
pub(crate) const MERGE: &str = "application/merge-patch+json";
pub(crate) const JSON_PATCH: &str = "application/json-patch+json";
pub(crate) const STRATEGIC: &str = "application/strategic-merge-patch+json";
/// A status that the simulator never gives.
const NO_ANSWER: u16 = 599;
const EVENT_PATIENCE: Duration = Duration::from_secs(60);

/// A request, in which each server's own values replace `$namespace` and `$namespaceUid`, `$uid`
/// and `$version` for the object at the path, `$uid(NAME)`, and `$continue`.
#[derive(Clone)]
pub(crate) struct Step {
    method: &'static str,
    path: String,
    content_type: &'static str,
    pub(crate) accept: &'static str,
    body: Value,
    /// Whether the body is a merge patch that turns the object as last seen into what is sent.
    edits: bool,
}

impl Step {
    pub(crate) fn new(method: &'static str, path: impl Into<String>, body: Value) -> Self {
        Self {
            method,
            path: path.into(),
            content_type: "application/json",
            accept: "application/json",
            body,
            edits: false,
        }
    }

    pub(crate) fn get(path: impl Into<String>) -> Self {
        Self::new("GET", path, Value::Null)
    }

    pub(crate) fn patch(content_type: &'static str, path: impl Into<String>, body: Value) -> Self {
        Self {
            content_type,
            ..Self::new("PATCH", path, body)
        }
    }

    pub(crate) fn on_last_seen(mut self) -> Self {
        self.edits = true;
        self
    }

    pub(crate) fn add_parameter(&mut self, name: &str, value: &str) {
        let sign = if self.path.contains('?') { '&' } else { '?' };
        self.path = format!("{}{sign}{name}={value}", self.path);
    }
}

impl std::fmt::Display for Step {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let media = self.content_type.trim_start_matches("application/");
        let edits = if self.edits {
            "the last seen, with "
        } else {
            ""
        };
        write!(
            f,
            "{} {} {media} {edits}{}",
            self.method, self.path, self.body
        )
    }
}

/// What one server has said.
#[derive(Default)]
struct Side {
    namespace: String,
    /// By name.
    last_seen: BTreeMap<String, Value>,
    token: String,
    /// UIDs, versions and generated names, each in the order in which they appeared.
    aliases: [Vec<String>; 3],
}

impl Side {
    fn request(&self, step: &Step) -> http::Request<Vec<u8>> {
        let path = step.path.replace("$namespace", &self.namespace);
        let mut segments = path.split('?').next().unwrap().rsplit('/');
        let name = segments.find(|it| !["status", "scale"].contains(it));
        let seen = self.last_seen.get(name.unwrap()).unwrap_or(&Value::Null);
        let own = |object: &Value, field: &str| {
            object["metadata"][field].as_str().unwrap_or("2").to_owned()
        };
        let mut body = step.body.clone();
        if step.edits {
            body = seen.clone();
            json_patch::merge(&mut body, &step.body);
        }
        let mut body = match body {
            Value::Null => String::new(),
            body => body.to_string(),
        };
        for (name, object) in &self.last_seen {
            body = body.replace(&format!("$uid({name})"), &own(object, "uid"));
        }
        let namespace = self.last_seen.get("$namespace").unwrap_or(&Value::Null);
        let body = (body.replace("$namespaceUid", &own(namespace, "uid")))
            .replace("$namespace", &self.namespace)
            .replace("$uid", &own(seen, "uid"))
            .replace("$version", &own(seen, "resourceVersion"));
        http::Request::builder()
            .method(step.method)
            .uri(path.replace("$continue", &self.token))
            .header("content-type", step.content_type)
            .header("accept", step.accept)
            .header("user-agent", "twins/1")
            .body(body.into_bytes())
            .unwrap()
    }

    fn hear(&mut self, step: &Step, code: u16, body: &[u8]) -> Value {
        let mut body: Value = serde_json::from_slice(body).unwrap_or_default();
        if code >= 300 {
            let causes = body["details"]["causes"].as_array().into_iter().flatten();
            let conflicts = causes.filter(|it| it["reason"] == "FieldManagerConflict");
            let mut fields: Vec<_> = conflicts.map(|it| it["field"].to_string()).collect();
            fields.sort();
            return self.anonymous(json!({"code": code, "conflicts": fields}));
        }
        if body["items"].is_array() {
            let token = body["metadata"]["continue"].as_str().unwrap_or_default();
            self.token = form_urlencoded::byte_serialize(token.as_bytes()).collect();
            body["metadata"] = (!token.is_empty()).into();
        }
        let is_dry_run = format!("{step}").contains("dryRun");
        if let Some(name) = body["metadata"]["name"].as_str()
            && body["kind"] != "Scale"
            && !is_dry_run
        {
            let is_ours = body["kind"] == "Namespace" && name == self.namespace;
            let name = if is_ours { "$namespace" } else { name };
            self.last_seen.insert(name.to_owned(), body.clone());
        }
        let mut heard = self.anonymous(json!({"code": code, "body": body}));
        // Generated names are in another order on each server.
        if let Some(Value::Array(items)) = heard.pointer_mut("/body/items") {
            let name = |it: &Value| it["metadata"]["name"].as_str().map(str::to_owned);
            items.sort_by_key(|it| name(it).filter(|it| it.starts_with("<name")));
        }
        heard
    }

    /// Numbers what each server chooses for itself, so that only its pattern is compared.
    fn anonymous(&mut self, mut value: Value) -> Value {
        if value["type"] == "BOOKMARK" {
            // It is the whole server's, which other tests advance.
            value["object"]["metadata"]["resourceVersion"].take();
        }
        self.number(&mut value);
        let mut text = value.to_string();
        for (sort, aliases) in [("uid", &self.aliases[0]), ("name", &self.aliases[2])] {
            for (number, alias) in aliases.iter().enumerate() {
                text = text.replace(alias, &format!("<{sort} {number}>"));
            }
        }
        serde_json::from_str(&text).unwrap()
    }

    fn number(&mut self, value: &mut Value) {
        for item in value.as_array_mut().into_iter().flatten() {
            self.number(item);
        }
        for (name, field) in value.as_object_mut().into_iter().flatten() {
            let text = field.as_str().unwrap_or_default().to_owned();
            let sort = match name.as_str() {
                "uid" if text.len() == 36 => 0,
                "resourceVersion" => 1,
                "name" if text.starts_with("z-") => 2,
                "clusterIP" | "clusterIPs" | "nodePort" | "healthCheckNodePort" => {
                    *field = field.to_string().contains("None").into();
                    continue;
                }
                _ => {
                    self.number(field);
                    continue;
                }
            };
            let aliases = &mut self.aliases[sort];
            if !aliases.contains(&text) {
                aliases.push(text.clone());
            }
            if sort == 1 {
                *field = aliases.iter().position(|it| *it == text).into();
            }
        }
    }
}

pub(crate) struct Twins {
    client: kube::Client,
    pub(crate) server: Server,
    /// The real server's, and the simulator's.
    sides: [Side; 2],
    watches: Option<(BoxStream<'static, String>, Watch)>,
    now: SystemTime,
    /// Whether the clock passed a second during a request, so that timestamps may differ.
    pub(crate) straddled: bool,
    /// Whether a request is sent only in the first half of a second.
    pub(crate) waits_for_the_second: bool,
    pub(crate) transcript: Vec<String>,
}

impl Twins {
    /// Both servers get a namespace of this name.
    pub(crate) async fn new(plane: &ControlPlane, namespace: &str) -> Self {
        let (now, mut config) = (SystemTime::now(), plane.config());
        config.default_retry = false;
        let mut twins = Self {
            client: config.try_into().unwrap(),
            server: Server::new(fastrand::u64(..), now),
            sides: Default::default(),
            watches: None,
            now,
            straddled: false,
            waits_for_the_second: false,
            transcript: Vec::new(),
        };
        (twins.sides.iter_mut()).for_each(|side| side.namespace = namespace.to_owned());
        let namespace = json!({"metadata": {"name": namespace}});
        let [real, _] = (twins.exchange(&Step::new("POST", "/api/v1/namespaces", namespace))).await;
        assert_eq!(real["code"], 201);
        twins
    }

    /// Gives the simulator alone a definition that the real server has already.
    pub(crate) fn define(&mut self, definition: Value) {
        let path = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
        let (code, body) = self.simulate(&Step::new("POST", path, definition));
        assert_eq!(code, 201, "{body:?}");
    }

    fn simulate(&mut self, step: &Step) -> (u16, Bytes) {
        let request = self.sides[1].request(step).map(Bytes::from);
        match self.server.handle(&request, self.now) {
            Reply::Whole(response) => (response.status().as_u16(), response.into_body()),
            Reply::Watch(_) => panic!("{step} is a watch"),
        }
    }

    /// The real server's answer, and the simulator's.
    pub(crate) async fn exchange(&mut self, step: &Step) -> [Value; 2] {
        while self.waits_for_the_second && Timestamp::now().subsec_millisecond() >= 500 {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        let began = Timestamp::now().as_second();
        let request = self.sides[0].request(step).map(Into::into);
        let real = match self.client.send(request).await {
            Ok(response) => {
                let code = response.status().as_u16();
                (code, response.into_body().collect_bytes().await.unwrap())
            }
            // The server closes the connection when its handler panics.
            Err(_) => (NO_ANSWER, Bytes::new()),
        };
        let ended = Timestamp::now().as_second();
        self.straddled |= began != ended;
        // The simulator is told the second that the real server wrote down.
        let seconds = (began..=ended).map(|second| Timestamp::from_second(second).unwrap());
        let is_shown =
            |time: &Timestamp| String::from_utf8_lossy(&real.1).contains(&time.to_string());
        let shown = seconds.clone().rfind(is_shown);
        self.now = shown.or(seconds.min()).unwrap().into();

        let answers = [real, self.simulate(step)];
        let [real, simulated] = answers.each_ref().map(|(code, body)| {
            let status: Value = serde_json::from_slice(body).unwrap_or_default();
            format!("{code} {}", status["message"].as_str().unwrap_or_default())
        });
        (self.transcript).push(format!(
            "{step}\n    real: {real}\n    simulated: {simulated}"
        ));
        [0, 1].map(|side| self.sides[side].hear(step, answers[side].0, &answers[side].1))
    }

    /// Gives the answer, or how the simulator's differs.
    pub(crate) async fn send(&mut self, step: &Step) -> Result<Value, String> {
        agree(self.exchange(step).await)
    }

    /// Begins to watch what `path` selects.
    pub(crate) async fn watch(&mut self, path: &str) {
        let request = self.sides[0].request(&Step::get(path));
        let list: Value = self.client.request(request).await.unwrap();
        let version = list["metadata"]["resourceVersion"].as_str().unwrap();
        let path = format!("{path}&watch=true");
        let real = Step::get(format!("{path}&resourceVersion={version}"));
        self.open([real, Step::get(path)]).await;
    }

    /// Begins a streaming list of `path`.
    pub(crate) async fn stream(&mut self, path: &str) {
        let query = "watch=true&sendInitialEvents=true&allowWatchBookmarks=true";
        let path = format!("{path}?{query}&resourceVersionMatch=NotOlderThan");
        self.open([Step::get(&path), Step::get(path)]).await;
    }

    async fn open(&mut self, [real, simulated]: [Step; 2]) {
        let real = self.client.request_stream(self.sides[0].request(&real));
        let real = real.await.unwrap().lines().map(Result::unwrap).boxed();
        let request = self.sides[1].request(&simulated).map(Bytes::from);
        let Reply::Watch(simulated) = self.server.handle(&request, self.now) else {
            panic!("the simulator refuses {simulated}");
        };
        self.watches = Some((real, simulated));
    }

    /// Compares the simulator's events so far with as many of the real server's.
    pub(crate) async fn compare_events(&mut self) -> Result<usize, String> {
        let (mut real, mut simulated) = self.watches.take().unwrap();
        let lines = String::from_utf8(self.server.poll(&mut simulated, self.now)).unwrap();
        for (number, line) in lines.lines().enumerate() {
            let expected = tokio::time::timeout(EVENT_PATIENCE, real.next()).await;
            let expected = (expected.ok().flatten()).ok_or(format!("event {number} is extra"))?;
            let events = [(0, &*expected), (1, line)].map(|(side, line)| {
                self.sides[side].anonymous(serde_json::from_str(line).unwrap())
            });
            agree(events).map_err(|difference| format!("event {number}: {difference}"))?;
        }
        Ok(lines.lines().count())
    }

    /// Lets the simulator's controllers finish.
    pub(crate) fn run_controllers(&mut self) {
        while self.server.run_controllers(self.now) {}
    }
}

pub(crate) fn agree([real, simulated]: [Value; 2]) -> Result<Value, String> {
    if real == simulated {
        return Ok(real);
    }
    let changes = json_patch::diff(&real, &simulated).0;
    let lines = changes.iter().take(8).map(|change| {
        let path = change.path().as_str();
        let [real, simulated] = [&real, &simulated].map(|it| {
            it.pointer(path)
                .map_or("nothing".to_owned(), Value::to_string)
        });
        format!("\n    {path}: {simulated:.300}, in place of {real:.300}")
    });
    Err(lines.collect())
}
