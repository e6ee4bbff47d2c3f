//! `plan`: says what `run` would do with the same flags, and writes nothing.

mod forecast;

use std::{
    io::{self, Write},
    time::Duration,
};

use anyhow::{Context, Result};
use clap::{Args, ValueEnum};
use windlass::{
    Logs, Manager,
    cache::{Detail, View},
    object::Selector,
};

pub(crate) use self::forecast::{Change, Course, Field, Forecast};
use crate::{
    VERSION,
    cli::RunFlags,
    names::PROGRAM,
    reconciler::{Forecasts, register_previews},
};

/// The exit code of an error, as for `diff`.
pub(crate) const FAILURE: u8 = 2;

const POLL: Duration = Duration::from_millis(50);

#[derive(Debug, Args)]
pub(crate) struct PlanFlags {
    /// The form of the report
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    #[command(flatten)]
    run: RunFlags,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Format {
    Text,
    Json,
}

/// Gives the exit code.
pub(crate) async fn plan(PlanFlags { output, run }: &PlanFlags) -> Result<u8> {
    let forecasts = forecasts(run).await?;
    let report = match output {
        Format::Text => forecasts.iter().map(Forecast::to_string).collect(),
        Format::Json => serde_json::to_string_pretty(&forecasts)? + "\n",
    };
    io::stdout().write_all(report.as_bytes())?;
    Ok(forecasts.iter().map(Forecast::exit_code).max().unwrap_or(0))
}

async fn forecasts(flags: &RunFlags) -> Result<Vec<Forecast>> {
    flags.manager.logs(Logs::new().filter("error")).init()?;
    let (settings, watches, helm) = (flags.settings()?, flags.watches()?, flags.renderer().await?);
    // It joins no election and opens no port, so it can run beside the operator.
    let builder = Manager::builder(PROGRAM)
        .version(VERSION)
        .namespaces(flags.manager.namespaces())
        .namespace_selector(flags.manager.namespace_selector());
    let manager = flags
        .manager
        .kubeconfig()
        .into_iter()
        .fold(builder, |it, path| it.kubeconfig(path))
        .build()
        .await?;
    // A controller would wait for a kind that it cannot list.
    for watch in &watches {
        let listed = manager
            .cache()
            .list_live(&watch.query().detail(Detail::Metadata))
            .await;
        listed.with_context(|| format!("cannot read the resources of {}", watch.gvk))?;
    }
    let found = Forecasts::default();
    let views = Vec::from_iter(
        watches
            .iter()
            .map(|watch| manager.cache().watch(watch.query())),
    );
    register_previews(&manager, &settings, watches, &helm, &found)?;
    let is_done = |view: &View| {
        view.has_synced()
            && view
                .list(None, &Selector::everything())
                .iter()
                .all(|it| found.lock().contains_key(&it.id()))
    };
    let done = async {
        while !views.iter().all(is_done) {
            tokio::time::sleep(POLL).await;
        }
    };
    manager.run_until(done).await?;
    let found = std::mem::take(&mut *found.lock());
    Ok(found.into_values().collect())
}
