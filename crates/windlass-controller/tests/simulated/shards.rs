//! What replicas hold in their caches.

use std::{sync::Arc, time::Duration};

use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;
use windlass_cache::{Cache, Query};
use windlass_controller::{Context, Controller, Error, Outcome, Reconciler};
use windlass_lease::{Config, Elector};

use crate::rig::{Rig, Running};

fn object(kind: &str, name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}})
}

/// Gives each ConfigMap a Secret.
struct Namesakes;

#[async_trait::async_trait]
impl Reconciler for Namesakes {
    type Object = Value;

    async fn reconcile(&self, _: Arc<Value>, cx: &Context) -> Result<Outcome, Error> {
        let child = object("Secret", cx.key().name());
        cx.children().with(child).apply().await?;
        Ok(Outcome::done())
    }
}

struct Replica {
    cache: Cache,
    running: Running,
    leave: CancellationToken,
}

impl Replica {
    fn start(rig: &Rig, name: &str) -> Self {
        let (cache, leave) = (Cache::new(rig.cluster.client()), CancellationToken::new());
        let config = Config::new("default", "namesakes").shards(12).replica(name);
        let elector = Elector::new(rig.cluster.client(), config).unwrap();
        let builder = Controller::builder("namesakes", &cache, Query::of::<ConfigMap>(), Namesakes);
        let running = Running::start(builder.shards(elector.shards()));
        tokio::spawn(elector.run(leave.clone()));
        Self {
            cache,
            running,
            leave,
        }
    }

    /// How many owners it is in charge of, which must be what it caches of them and their children.
    fn load(&self) -> usize {
        let (stats, keys) = (self.cache.stats(), self.running.handle.keys().len());
        for kind in ["ConfigMap", "Secret"] {
            let watches = stats.iter().filter(|it| it.gvk.kind() == kind);
            assert_eq!(watches.map(|it| it.objects).sum::<usize>(), keys, "{kind}");
        }
        keys
    }
}

#[tokio::test(start_paused = true)]
async fn a_replica_caches_only_the_owners_of_its_shards_and_their_children() {
    const OWNERS: usize = 90;
    let rig = Rig::new();
    for number in 0..OWNERS {
        rig.put(&format!("owner-{number}"), "done");
    }
    let loads = async |replicas: &[Replica]| {
        tokio::time::sleep(Duration::from_secs(120)).await;
        assert_eq!(rig.cluster.all("Secret").len(), OWNERS);
        let loads = Vec::from_iter(replicas.iter().map(Replica::load));
        assert_eq!(loads.iter().sum::<usize>(), OWNERS);
        loads
    };
    let mut replicas = vec![Replica::start(&rig, "first")];
    loads(&replicas).await;
    rig.cluster.take_requests();

    replicas.extend(["second", "third"].map(|name| Replica::start(&rig, name)));
    assert!(loads(&replicas).await.iter().all(|it| *it < OWNERS / 2));
    replicas[0].leave.cancel();
    assert_eq!(loads(&replicas).await[0], 0);
    let mut writes = rig.cluster.take_requests();
    writes.retain(|it| it.is_write() && it.resource() != "leases");
    assert_eq!(writes, []);
}
