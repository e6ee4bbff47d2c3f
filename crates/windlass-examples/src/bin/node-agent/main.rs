//! A production controller: each `NodeAgent` has a DaemonSet, the permissions that it needs, and a
//! ConfigMap in another namespace that tells others where it is. A webhook defaults and checks it.
//!
//! Its certificate is mounted, so name it when printing: `manifests -- --certificates=DIR --webhook-url=URL`.

mod api;
mod children;

use std::{net::SocketAddr, path::PathBuf};

use kube::CustomResourceExt;
use windlass::{prelude::*, webhook::Server};

use crate::api::NodeAgent;

/// Runs an agent on every node for each NodeAgent.
#[derive(clap::Parser)]
struct Arguments {
    /// The folder with the webhook's tls.crt, tls.key and ca.crt
    #[arg(long, value_name = "DIR")]
    certificates: PathBuf,
    /// Where to serve the webhook
    #[arg(long, value_name = "ADDRESS", default_value = "0.0.0.0:9443")]
    webhook_bind_address: SocketAddr,
    /// Where the API server finds the webhook, such as https://node-agent.system.svc:9443
    #[arg(long, value_name = "URL")]
    webhook_url: String,
    #[command(flatten)]
    manager: Flags,
}

struct Agents;

#[async_trait]
impl Reconciler for Agents {
    type Object = NodeAgent;

    async fn reconcile(&self, agent: Arc<NodeAgent>, cx: &Context) -> Result<Outcome, Error> {
        cx.children()
            .with_all(children::permissions(cx.key()))
            .with(children::daemon_set(cx.key(), &agent.spec))
            .with_all(children::announcement(cx.key(), &agent.spec))
            .await_readiness()
            .apply()
            .await?;
        Ok(Outcome::done())
    }
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let arguments: Arguments = Manifests::new("node-agent")
        .definition(NodeAgent::crd())
        .role(include_str!("role.yaml"))
        .parse_or_print();
    let builder = Manager::builder("node-agent").flags(arguments.manager.clone());
    let manager = builder.build().await?;
    manager.install(NodeAgent::crd()).await?;
    add_webhook(&manager, &arguments).await?;

    // The spec is all that the reconciler reads, so other changes need not wake it.
    let agents = manager
        .controller(Agents)
        .filter(Predicate::generation_changed());
    agents.concurrency(8).register()?;
    Ok(manager.run().await?)
}

async fn add_webhook(manager: &Manager, arguments: &Arguments) -> anyhow::Result<()> {
    let file = |name| arguments.certificates.join(name);
    let hook = NodeAgent::hook(api::strategy());
    let configuration =
        windlass::webhook::Configuration::at_url("nodeagents.example.com", &arguments.webhook_url)
            .ca_bundle(tokio::fs::read(file("ca.crt")).await?);
    for object in configuration.objects([&hook]) {
        manager.install(object).await?;
    }
    let server = Server::builder(file("tls.crt"), file("tls.key")).hook(hook);
    manager.webhook(server.bind(arguments.webhook_bind_address).await?);
    Ok(())
}
