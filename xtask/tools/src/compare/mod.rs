//! Installs, upgrades and uninstalls a chart with Helm 3 and with the operator, each on a control
//! plane of its own, and compares the live objects after every step.

mod difference;
mod installer;
mod snapshot;

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use tokio::signal::ctrl_c;
use windlass_manifest::yaml;

use self::{
    difference::differences,
    installer::{Installer, Site},
};
use crate::stage::{built_operator, other_values};

/// In a chart's folder: one YAML document of values for the install, and one for each upgrade.
const VALUES_FILE: &str = "compare-values.yaml";
const OWN_CHARTS: [&str; 2] = [
    concat!(env!("CARGO_MANIFEST_DIR"), "/compare/chart"),
    crate::demo::CHART,
];

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// Chart folders [default: the project's own]
    #[arg(value_name = "CHART")]
    charts: Vec<PathBuf>,
    /// Use this operator in place of the one built with this program
    #[arg(long, value_name = "BINARY")]
    operator: Option<PathBuf>,
}

pub(crate) async fn run(flags: Flags) -> Result<()> {
    let operator = std::path::absolute(flags.operator.map_or_else(built_operator, Ok)?)?;
    let charts = match flags.charts.is_empty() {
        true => OWN_CHARTS.map(PathBuf::from).to_vec(),
        false => flags.charts,
    };
    let (mut failed, mut sites) = (Vec::new(), None);
    for chart in &charts {
        println!("{}", chart.display());
        // Ending by a return, also on Ctrl-C, stops the servers and removes their files.
        let outcome = tokio::select! {
            biased;
            outcome = compare(chart, &operator, &mut sites) => outcome,
            _ = ctrl_c() => bail!("interrupted"),
        };
        if let Err(error) = outcome {
            println!("  FAILED: {error:#}");
            failed.push(chart.display().to_string());
        }
    }
    ensure!(failed.is_empty(), "it failed for {}", failed.join(", "));
    println!("No difference.");
    Ok(())
}

/// `sites` are left for the next chart only if both releases have been uninstalled.
async fn compare(chart: &Path, operator: &Path, sites: &mut Option<(Site, Site)>) -> Result<()> {
    let values = values_of_each_revision(chart)?;
    let start = |installer| Site::start(installer, operator);
    let (mut plain, mut operated) = match sites.take() {
        Some(sites) => sites,
        None => tokio::try_join!(start(Installer::Helm), start(Installer::Operator))?,
    };
    let (helm, ours) = tokio::try_join!(plain.run(chart, &values), operated.run(chart, &values))?;
    let mut found = differences(&helm, &helm, &ours);
    if found.iter().any(|lines| !lines.is_empty()) {
        // A second run of Helm shows which of them are random.
        found = differences(&helm, &plain.run(chart, &values).await?, &ours);
    }
    *sites = Some((plain, operated));
    let mut count = 0;
    for (step, lines) in found.iter().enumerate() {
        let (name, objects) = (step_name(step, &values), ours[step].len());
        println!("  {name}: {objects} objects, {} differences", lines.len());
        lines.iter().for_each(|line| println!("    {line}"));
        count += lines.len();
    }
    ensure!(count == 0, "{count} differences");
    Ok(())
}

fn step_name(step: usize, values: &[Value]) -> String {
    match step {
        0 => "install".into(),
        _ if step < values.len() => format!("upgrade {step}"),
        _ => "uninstall".into(),
    }
}

/// With no file: the defaults, one changed value, and the defaults again.
fn values_of_each_revision(chart: &Path) -> Result<Vec<Value>> {
    let read = |name| {
        let path = chart.join(name);
        let documents = || -> Result<_> {
            match path.exists() {
                true => Ok(yaml::documents(&fs::read(&path)?)?),
                false => Ok(Vec::new()),
            }
        };
        documents().with_context(|| format!("cannot read {}", path.display()))
    };
    let given = read(VALUES_FILE)?;
    if given.is_empty() {
        let defaults = read("values.yaml")?.pop().unwrap_or_default();
        return Ok(vec![json!({}), other_values(&defaults), json!({})]);
    }
    ensure!(
        given.iter().all(Value::is_object) && given.windows(2).all(|it| it[0] != it[1]),
        "each document of {VALUES_FILE} must be a mapping that differs from the one before it"
    );
    Ok(given)
}
