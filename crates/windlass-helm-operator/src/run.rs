//! `run`: checks what can be checked without a cluster, then starts the manager.

use std::sync::Arc;

use anyhow::{Context, Result};
use windlass::Manager;
use windlass_helm::Renderer;

use crate::{COMMIT, VERSION, cli::RunFlags, metrics, overrides::Environment, reconciler, watches};

pub(crate) async fn run(flags: &RunFlags) -> Result<()> {
    flags.logging.init(&flags.manager)?;
    let settings = flags.settings()?;
    let watches = watches::load(
        &flags.watches_file,
        flags.reconcile_period,
        &Environment::of_process(),
    )?;
    tracing::info!(version = VERSION, commit = COMMIT, namespaces = ?flags.manager.namespaces(), "starting");

    let helm = flags.helm();
    let version = helm
        .version()
        .await
        .context("put Helm on PATH, or name it with --helm")?;
    tracing::info!(version, "found Helm");
    let helm: Arc<dyn Renderer> = Arc::new(helm);

    let mut standard = flags.manager.clone();
    let secure_metrics = (flags.serving.metrics_secure).then(|| standard.take_metrics_address());
    let builder = Manager::builder("windlass-helm-operator").version(VERSION);
    let manager = builder.flags(standard).build().await?;

    metrics::register(&manager, &watches);
    reconciler::register(&manager, &settings, watches, &helm)?;
    if let Some(address) = secure_metrics {
        metrics::serve_securely(&manager, &address, &flags.serving).await?;
    }
    Ok(manager.run().await?)
}
