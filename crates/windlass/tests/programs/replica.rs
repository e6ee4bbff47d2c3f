//! The process that the tests and the benchmark start, stop and kill.
//!
//! It copies each ConfigMap's `data.want` to `data.have`, and logs when each reconcile starts and
//! ends. Some values of `want` do otherwise: `child` owns a Secret with any `data.password`, `hang`
//! never returns, and `block` cannot even be dropped.

use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::{Value, json};
use windlass::{cache::Writer, prelude::*};

#[derive(clap::Parser)]
struct Arguments {
    #[command(flatten)]
    manager: Flags,
    /// How long each reconcile waits, as if for another service.
    #[arg(long, default_value_t = 0)]
    wait_ms: u64,
    #[arg(long, default_value_t = 8)]
    concurrency: usize,
    /// While leading, keep writing to a Secret in this namespace.
    #[arg(long)]
    heartbeat: Option<String>,
}

struct Copier {
    wait: Duration,
}

/// Logs the end of a reconcile, even of one that is dropped.
struct Ending(Key);

impl Drop for Ending {
    fn drop(&mut self) {
        tracing::info!(name = self.0.name(), "end");
    }
}

#[async_trait]
impl Reconciler for Copier {
    type Object = Value;

    async fn reconcile(&self, map: Arc<Value>, cx: &Context) -> Result<Outcome, Error> {
        tracing::info!(name = cx.key().name(), "start");
        let _ending = Ending(cx.key().clone());
        let want = &map["data"]["want"];
        match want.as_str() {
            Some("hang") => std::future::pending().await,
            Some("block") => tokio::task::block_in_place(|| std::thread::sleep(Duration::MAX)),
            Some("child") => {
                let metadata = json!({"name": cx.key().name()});
                let mut child = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata});
                if let Some(password) = map["data"].get("password") {
                    child["data"] = json!({"password": password});
                }
                cx.children().with(child).apply().await?;
                return Ok(Outcome::done());
            }
            _ => tokio::time::sleep(self.wait).await,
        }
        if map["data"]["have"] != *want {
            let patch = Write::merge_patch(cx.object().id(), json!({"data": {"have": want}}));
            let version = cx.object().meta().resource_version();
            cx.writer().write(patch.if_version(version)).await?;
        }
        Ok(Outcome::done())
    }
}

/// Ignores errors, so that only the fence keeps a former leader from writing.
async fn beat(writer: Writer, namespace: String) {
    let metadata = json!({"namespace": namespace, "name": "heartbeat"});
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata});
    loop {
        let _ = writer.write(Write::apply(&secret)).await;
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

#[tokio::main(worker_threads = 2)]
async fn main() -> anyhow::Result<()> {
    let arguments = Arguments::parse();
    let manager = Manager::builder("replica")
        .version("1.2.3")
        .flags(arguments.manager)
        .build()
        .await?;
    let wait = Duration::from_millis(arguments.wait_ms);
    let copier = manager.controller_for("copier", Query::of::<ConfigMap>(), Copier { wait });
    copier.concurrency(arguments.concurrency).register()?;
    if let Some(namespace) = arguments.heartbeat {
        let writer = manager.cache().writer("heartbeat");
        manager.leader_task("heartbeat", move |stop, fence| {
            // It outlives its term on purpose, as a careless task might.
            tokio::spawn(beat(writer.clone().fenced(fence), namespace.clone()));
            async move {
                stop.cancelled().await;
                Ok(())
            }
        });
    }
    Ok(manager.run().await?)
}
