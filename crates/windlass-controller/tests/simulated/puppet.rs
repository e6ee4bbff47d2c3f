//! A reconciler that does what its object's `data.act` says, and notes each run.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use async_trait::async_trait;
use k8s_openapi::api::core::v1::Secret;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;
use tokio::sync::Semaphore;
use windlass_actuation::Policy;
use windlass_cache::{Query, View, Write, Writer};
use windlass_controller::{
    Context, Ending, Error, Observer, Outcome, QueueObserver, Reconciler, Source, Wake,
};
use windlass_object::Key;
use windlass_testenv::eventually;

const SOON: Duration = Duration::from_millis(1);

pub(crate) struct Puppet(pub(crate) Arc<Log>);

pub(crate) struct Log {
    runs: Mutex<Vec<Run>>,
    pub(crate) forgotten: Mutex<Vec<String>>,
    pub(crate) endings: Mutex<Vec<Ending>>,
    secrets: OnceLock<View>,
    /// Each permit lets one `Act::Hold` go on.
    pub(crate) gate: Semaphore,
}

#[derive(Clone, Debug)]
pub(crate) struct Run {
    pub(crate) name: String,
    pub(crate) wake: Wake,
    pub(crate) attempt: u32,
    pub(crate) writer: Writer,
}

#[derive(Deserialize)]
pub(crate) struct Script {
    data: Data,
}

#[derive(Deserialize)]
struct Data {
    act: Act,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Act {
    Done,
    Again,
    Resync,
    Fail,
    Terminal,
    Panic,
    Hang,
    Hold,
    HoldAside,
    FinishWhenStopping,
    CountAndFail,
    WatchSecrets,
    ReadSecret,
    Log,
    NoChildren,
}

#[async_trait]
impl Reconciler for Puppet {
    type Object = Script;

    /// Short timeouts must not be spent on listing namespaces.
    fn policy(&self) -> Policy {
        Policy::default().without_namespace_pause()
    }

    async fn reconcile(&self, script: Arc<Script>, cx: &Context) -> Result<Outcome, Error> {
        self.0.runs.lock().push(Run {
            name: cx.key().name().to_owned(),
            wake: cx.wake().clone(),
            attempt: cx.attempt(),
            writer: cx.writer().clone(),
        });
        match script.data.act {
            Act::Done => {}
            Act::Again => return Ok(Outcome::again_after(Duration::ZERO)),
            Act::Resync => return Ok(Outcome::resync_after(SOON)),
            Act::Fail => Err("out of rope")?,
            Act::Terminal => return Err(Error::terminal("no such knot")),
            Act::Panic => panic!("a bug"),
            Act::Hang => std::future::pending().await,
            Act::Hold => self.0.gate.acquire().await?.forget(),
            Act::HoldAside => {
                cx.release_worker();
                self.0.gate.acquire().await?.forget();
            }
            Act::FinishWhenStopping => {
                cx.stopping().cancelled().await;
                note(cx, "finished").await?;
            }
            Act::CountAndFail => {
                note(cx, &cx.attempt().to_string()).await?;
                Err("out of rope")?;
            }
            Act::WatchSecrets => cx.watch(Source::owned(Query::of::<Secret>())),
            Act::NoChildren => drop(cx.children().apply().await?),
            Act::ReadSecret => {
                let secrets = || cx.cache().watch(Query::of::<Secret>());
                let secret = Key::new(cx.key().namespace(), "child");
                let found = self.0.secrets.get_or_init(secrets).get(&secret);
                found.ok_or_else(|| Error::terminal("there is no Secret"))?;
            }
            Act::Log => tracing::info!("at work"),
        }
        Ok(Outcome::done())
    }

    fn forget(&self, key: &Key) {
        self.0.forgotten.lock().push(key.name().to_owned());
    }
}

async fn note(cx: &Context, text: &str) -> Result<(), Error> {
    let patch = Write::merge_patch(cx.object().id(), json!({"data": {"note": text}}));
    let version = cx.object().meta().resource_version();
    cx.writer().write(patch.if_version(version)).await?;
    Ok(())
}

impl QueueObserver for Log {}

impl Observer for Log {
    fn reconcile_ended(&self, ending: Ending, _: Duration) {
        self.endings.lock().push(ending);
    }
}

impl Log {
    pub(crate) fn new() -> Arc<Self> {
        Arc::new(Self {
            runs: Mutex::default(),
            forgotten: Mutex::default(),
            endings: Mutex::default(),
            secrets: OnceLock::new(),
            gate: Semaphore::new(0),
        })
    }

    pub(crate) fn names(&self) -> Vec<String> {
        self.runs
            .lock()
            .iter()
            .map(|run| run.name.clone())
            .collect()
    }

    pub(crate) fn runs(&self, name: &str) -> Vec<Run> {
        let runs = self.runs.lock();
        runs.iter()
            .filter(|run| run.name == name)
            .cloned()
            .collect()
    }

    /// Waits until the object's run of this number has begun. The first is 1.
    pub(crate) async fn run(&self, name: &str, number: usize) -> Run {
        let what = format!("run {number} of {name}");
        eventually(&what, || async { self.runs(name).get(number - 1).cloned() }).await
    }

    pub(crate) async fn ended(&self, ending: Ending, count: usize) {
        let seen = || {
            self.endings
                .lock()
                .iter()
                .filter(|it| **it == ending)
                .count()
        };
        eventually(&format!("{count} of {ending:?}"), || async {
            seen() >= count
        })
        .await;
    }
}
