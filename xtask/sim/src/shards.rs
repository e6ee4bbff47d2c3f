//! Three replicas that each cache only their own shards, while those move.

use std::collections::BTreeSet;
use std::time::Duration;

use kube::{CustomResource, CustomResourceExt};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::json;
use windlass::prelude::*;
use windlass_sim::{Check, Cluster, Host, State};

use crate::examples::resource;

const SHARDS: u32 = 4;
/// Some in each shard.
const OWNERS: [&str; 6] = ["a", "b", "c", "d", "e", "f"];
/// Long enough for a hand-over to find a reconcile under way.
const WORK: Duration = Duration::from_millis(700);

#[derive(Clone, Debug, CustomResource, Deserialize, Serialize, schemars::JsonSchema)]
#[kube(group = "example.com", version = "v1", kind = "Spread")]
#[kube(namespaced, status = "StandardStatus")]
struct SpreadSpec {
    /// Each gets a ConfigMap. One in another namespace has no owner reference.
    namespaces: Vec<String>,
}

/// What all replicas of a run are doing.
#[derive(Default)]
struct Turns {
    running: BTreeSet<Key>,
    have_overlapped: bool,
}

struct Spreads(Arc<Mutex<Turns>>);

struct Turn<'a>(&'a Mutex<Turns>, &'a Key);

impl<'a> Turn<'a> {
    fn begin(turns: &'a Mutex<Turns>, key: &'a Key) -> Self {
        let mut all = turns.lock();
        all.have_overlapped |= !all.running.insert(key.clone());
        Self(turns, key)
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.0.lock().running.remove(self.1);
    }
}

#[async_trait]
impl Reconciler for Spreads {
    type Object = Spread;

    async fn reconcile(&self, spread: Arc<Spread>, cx: &Context) -> Result<Outcome, Error> {
        let _turn = Turn::begin(&self.0, cx.key());
        tokio::time::sleep(WORK).await;
        let maps = spread.spec.namespaces.iter().map(|namespace| {
            let metadata = json!({"namespace": namespace, "name": cx.key().name()});
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})
        });
        cx.children().with_all(maps).apply().await?;
        Ok(Outcome::done())
    }
}

async fn run(host: Host, turns: Arc<Mutex<Turns>>) -> anyhow::Result<()> {
    let manager = crate::check::manager("spreads", &host, Some(SHARDS)).await?;
    let controller = manager.controller(Spreads(turns));
    controller.concurrency(OWNERS.len()).register()?;
    Ok(manager.run_until(host.shutdown().cancelled_owned()).await?)
}

pub(crate) fn scenario() -> anyhow::Result<Check> {
    let ask = |namespaces: &'static [&str]| {
        let spread = move |name| resource("Spread", name, json!({"namespaces": namespaces}));
        move |it: &Cluster| (OWNERS.iter()).try_for_each(|name| it.apply(&spread(name)).map(drop))
    };
    let has = |each| move |it: &State| it.all("ConfigMap").count() == each * OWNERS.len();
    let turns = Arc::<Mutex<Turns>>::default();
    let (earlier, watched) = (Arc::clone(&turns), Arc::clone(&turns));
    Ok(Check::of(move |host| run(host, Arc::clone(&turns)))
        .replicas(3)
        .given(move |it| {
            *earlier.lock() = Turns::default();
            it.apply(&Spread::crd())
        })
        .invariant("no key is reconciled twice at once", move |_, _| {
            !watched.lock().have_overlapped
        })
        .step("create", ask(&["default", "kube-public"]))
        .until(has(2))
        .step("drop the near child", ask(&["kube-public"]))
        .until(has(1))
        .step("want it again", ask(&["default", "kube-public"]))
        .until(has(2))
        .step("delete", |it| {
            OWNERS.iter().try_for_each(|name| it.delete("Spread", name))
        })
        .until(|it| it.all("ConfigMap").chain(it.all("Spread")).count() == 0))
}
