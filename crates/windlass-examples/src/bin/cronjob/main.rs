//! Runs a Job on a schedule. The kind has two versions, and webhooks that convert, default and check it.

mod api;
mod reconciler;
mod rules;

use windlass::{Versions, WebhookFlags, Webhooks, prelude::*};

use crate::api::{v1, v2};

/// Runs the Jobs of each CronJob.
#[derive(clap::Parser)]
struct Arguments {
    #[command(flatten)]
    manager: Flags,
    #[command(flatten)]
    webhooks: WebhookFlags,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let versions = Versions::hub::<v1::CronJob>().spoke::<v2::CronJob, v1::CronJob>();
    let hook = v1::CronJob::hook(rules::strategy());
    let webhooks = Webhooks::new().versions(versions).hook(hook);
    let manifests = Manifests::new("cronjob").webhooks(webhooks.clone());
    let arguments: Arguments = manifests.role(include_str!("role.yaml")).parse_or_print();
    let builder = Manager::builder("cronjob").flags(arguments.manager);
    let manager = builder.build().await?;
    manager
        .serve_webhooks(webhooks, &arguments.webhooks)
        .await?;
    manager.controller(reconciler::CronJobs).register()?;
    Ok(manager.run().await?)
}
