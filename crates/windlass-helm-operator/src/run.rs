//! `run`: checks what can be checked without a cluster, then starts the manager.

use anyhow::Result;
use windlass::Manager;

use crate::{
    COMMIT, VERSION, cli::RunFlags, helm::Helm, metrics, overrides::Environment, reconciler,
    watches,
};

pub(crate) async fn run(flags: &RunFlags) -> Result<()> {
    flags.logging.init()?;
    flags.warn_of_deprecations();
    let settings = flags.settings()?;
    let election = flags.replicas.election()?;
    let watches = watches::load(
        &flags.watches_file,
        flags.reconcile_period,
        &Environment::of_process(),
    )?;
    tracing::info!(version = VERSION, commit = COMMIT, namespaces = ?settings.namespaces, "starting");

    let helm = Helm::new(&settings).await?;

    let serving = &flags.serving;
    let mut builder = Manager::builder("windlass-helm-operator")
        .namespaces(&settings.namespaces)
        .probes(serving.health_probe_bind_address.clone())
        .shutdown_timeout(flags.graceful_shutdown_timeout);
    if let Some(path) = &settings.kubeconfig {
        builder = builder.kubeconfig(path);
    }
    if let Some(election) = election {
        builder = builder.election(election);
    }
    if !serving.metrics_secure {
        builder = builder.metrics(serving.metrics_address().clone());
    }
    if serving.debug_route {
        builder = builder.debug_route();
    }
    let manager = builder.build().await?;

    metrics::register(&manager, &watches);
    reconciler::register(&manager, &settings, watches, &helm)?;
    if serving.metrics_secure {
        metrics::serve_securely(&manager, serving).await?;
    }
    Ok(manager.run().await?)
}
