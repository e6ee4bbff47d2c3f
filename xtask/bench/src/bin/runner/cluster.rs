//! A control plane that counts what the sides ask of it.

use std::{
    collections::HashSet,
    fs::{self, File},
    io::{BufRead, BufReader, Seek},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use serde::Deserialize;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::time::{Instant, sleep, timeout};
use windlass::cache::{Cache, Notice, Object, View, Write, Writer};
use windlass_testenv::{ControlPlane, User, allow, schemaless_crd};

/// How long a side may go without progress.
pub(crate) const PATIENCE: Duration = Duration::from_secs(600);

pub(crate) struct Cluster {
    pub(crate) plane: ControlPlane,
    /// Whom the sides act as.
    pub(crate) user: User,
    pub(crate) cache: Cache,
    pub(crate) writer: Writer,
    pub(crate) folder: TempDir,
    audit: BufReader<File>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Traffic {
    pub(crate) requests: usize,
    /// Dry runs aside.
    pub(crate) writes: usize,
}

impl Cluster {
    /// The audit log counts requests with no proxy in the way, so each side picks its own protocol.
    pub(crate) async fn start() -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let [policy, log] = ["policy.json", "audit.log"].map(|name| folder.path().join(name));
        let rules = json!({
            "apiVersion": "audit.k8s.io/v1",
            "kind": "Policy",
            "omitStages": ["ResponseStarted", "ResponseComplete"],
            "rules": [{"level": "Metadata", "userGroups": ["system:serviceaccounts"]}],
        });
        fs::write(&policy, rules.to_string())?;
        fs::write(&log, "")?;
        let plane = ControlPlane::builder()
            .api_server_arg(format!("--audit-policy-file={}", policy.display()))
            .api_server_arg(format!("--audit-log-path={}", log.display()))
            .api_server_arg("--audit-log-maxsize=100000")
            .start()
            .await?;
        let user = plane.user().await?;
        user.grant(None, [allow(&["*"], "*", &["*"])]).await?;
        let cache = Cache::new(plane.client());
        Ok(Self {
            writer: cache.writer("bench-runner"),
            audit: BufReader::new(File::open(log)?),
            plane,
            user,
            cache,
            folder,
        })
    }

    pub(crate) async fn write_all(&self, writes: impl IntoIterator<Item = Write>) -> Result<()> {
        let results = stream::iter(writes).map(|write| self.writer.write(write));
        let results = results.buffer_unordered(8);
        Ok(results.try_for_each(|_| async { Ok(()) }).await?)
    }

    /// What the sides have sent since the last call.
    pub(crate) fn traffic(&mut self) -> Result<Traffic> {
        #[derive(Deserialize)]
        struct Entry {
            verb: String,
            #[serde(rename = "requestURI")]
            uri: String,
        }
        let (mut traffic, mut line) = (Traffic::default(), String::new());
        while self.audit.read_line(&mut line)? > 0 && line.ends_with('\n') {
            let Entry { verb, uri } = serde_json::from_str(&std::mem::take(&mut line))?;
            let is_read = matches!(&*verb, "get" | "list" | "watch") || uri.contains("dryRun=");
            traffic.requests += 1;
            traffic.writes += usize::from(!is_read);
        }
        // A line that is still being written is read again next time.
        Seek::seek_relative(&mut self.audit, -i64::try_from(line.len())?)?;
        Ok(traffic)
    }

    /// Waits for a second with no request, and gives the traffic up to then.
    pub(crate) async fn quiet(&mut self) -> Result<Traffic> {
        let (mut total, start) = (self.traffic()?, Instant::now());
        loop {
            sleep(Duration::from_secs(1)).await;
            let more = self.traffic()?;
            if more.requests == 0 {
                return Ok(total);
            }
            total.requests += more.requests;
            total.writes += more.writes;
            ensure!(start.elapsed() < PATIENCE, "the requests do not end");
        }
    }
}

/// Waits until `count` of a view's objects have passed `test`.
pub(crate) async fn until(
    view: &View,
    count: usize,
    test: impl Fn(&Object) -> Result<bool>,
) -> Result<()> {
    let (mut notices, mut passed) = (view.subscribe(), HashSet::new());
    let mut progress = Instant::now();
    while passed.len() < count {
        let notice = timeout(PATIENCE.saturating_sub(progress.elapsed()), notices.next()).await;
        let notice = notice.with_context(|| format!("{view:?}: {} of {count}", passed.len()))?;
        if let Some(Notice::Event(event)) = notice
            && test(event.object())?
            && passed.insert(event.object().key().clone())
        {
            progress = Instant::now();
        }
    }
    Ok(())
}

/// A namespaced kind of the benchmarks' group that takes any content.
pub(crate) fn crd(kind: &str) -> Value {
    schemaless_crd("bench.windlass.dev", kind)
}

/// An object of a kind from [`crd`].
pub(crate) fn custom(kind: &str, namespace: &str, name: &str, spec: Value) -> Value {
    let metadata = json!({"namespace": namespace, "name": name});
    json!({"apiVersion": "bench.windlass.dev/v1", "kind": kind, "metadata": metadata, "spec": spec})
}
