//! `run`: checks what can be checked without a cluster, then starts the manager.

use anyhow::Result;
use windlass::Manager;

use crate::{COMMIT, VERSION, cli::RunFlags, metrics, names::PROGRAM, reconciler};

pub(crate) async fn run(flags: &RunFlags) -> Result<()> {
    flags.logging.init(&flags.manager)?;
    let settings = flags.settings()?;
    let watches = flags.watches()?;
    tracing::info!(version = VERSION, commit = COMMIT, namespaces = ?flags.manager.namespaces(), "starting");

    let helm = flags.renderer().await?;
    let mut standard = flags.manager.clone();
    let secure_metrics = (flags.serving.metrics_secure).then(|| standard.take_metrics_address());
    let builder = Manager::builder(PROGRAM).version(VERSION);
    let manager = builder.flags(standard).build().await?;

    metrics::register(&manager, &watches);
    reconciler::register(&manager, &settings, watches, &helm)?;
    if let Some(address) = secure_metrics {
        metrics::serve_securely(&manager, &address, &flags.serving).await?;
    }
    Ok(manager.run().await?)
}
