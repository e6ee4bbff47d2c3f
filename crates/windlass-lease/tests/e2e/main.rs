//! Elections on a real API server.

#![cfg(test)]

mod format;
mod leader;
mod shards;

use std::time::Duration;

use serde_json::Value;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use windlass_lease::{Claim, Config, Elector, Error, Shards, Timings};
use windlass_testenv::{Access, ControlPlane, Match, Proxy, eventually};

const RETRY: Duration = Duration::from_millis(100);

/// An election in a namespace of its own.
struct Election {
    plane: &'static ControlPlane,
    namespace: String,
}

struct Replica {
    identity: String,
    shards: Shards,
    shutdown: CancellationToken,
    task: JoinHandle<Result<(), Error>>,
}

impl Election {
    async fn new() -> Self {
        let plane = ControlPlane::shared().await.unwrap();
        let namespace = plane.namespace().await.unwrap();
        Self { plane, namespace }
    }

    /// These Leases never expire within a test, so any hand-over was a release.
    fn config(&self) -> Config {
        let [duration, deadline] = [3600, 1800].map(Duration::from_secs);
        Config::new(&self.namespace, "lock")
            .timings(Timings::new(duration, deadline, RETRY).unwrap())
    }

    fn join(&self) -> Replica {
        Replica::start(self.plane, self.config())
    }

    fn leases(&self) -> String {
        format!(
            "/apis/coordination.k8s.io/v1/namespaces/{}/leases",
            self.namespace
        )
    }

    fn lock(&self) -> String {
        format!("{}/lock", self.leases())
    }

    async fn spec(&self) -> Value {
        self.plane.get(&self.lock()).await.unwrap().unwrap()["spec"].take()
    }
}

impl Replica {
    fn start(access: &Access, config: Config) -> Self {
        let elector = Elector::new(access.client(), config).unwrap();
        let shutdown = CancellationToken::new();
        Self {
            identity: elector.identity().to_owned(),
            shards: elector.shards(),
            task: tokio::spawn(elector.run(shutdown.clone())),
            shutdown,
        }
    }

    async fn leads(&self) -> Claim {
        eventually("leadership", || async { self.shards.claim(0) }).await
    }

    async fn leave(self) -> Result<(), Error> {
        self.shutdown.cancel();
        self.ended().await
    }

    async fn ended(self) -> Result<(), Error> {
        eventually("the elector's end", || async { self.task.is_finished() }).await;
        self.task.await.unwrap()
    }
}

/// Waits until the replica behind `proxy` has had a few more looks at the Lease.
async fn more_rounds(proxy: &Proxy) {
    proxy.clear_log();
    eventually("three requests", || async {
        proxy.requests(Match::any()).len() >= 3
    })
    .await;
}
