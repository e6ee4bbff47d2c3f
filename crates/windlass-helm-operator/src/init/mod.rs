//! `init`: writes a project that deploys an operator for one chart.

mod manifests;
mod mentions;
mod names;
mod permissions;
mod project;
mod render;
mod schema;

use std::{fmt::Write, fs, path::PathBuf};

use anyhow::{Context, Result};
use clap::Args;
use serde_json::{Map, Value, json};
use windlass::ownership::{manifest, yaml};
use windlass_helm::{Chart, merge, read_values};

use self::{names::Names, permissions::Permissions, project::Project, render::Renderer};
use crate::{VERSION, watches::check_name};

#[derive(Debug, Args)]
pub(crate) struct InitFlags {
    /// The chart, as a folder or an archive
    #[arg(long, value_name = "DIR")]
    chart: PathBuf,
    /// The project's folder
    #[arg(long, value_name = "DIR", default_value = ".")]
    output: PathBuf,
    /// The custom resource's API group
    #[arg(long, default_value = "charts.example.com")]
    group: String,
    /// The custom resource's API version
    #[arg(long, default_value = "v1alpha1")]
    version: String,
    /// The custom resource's kind [default: the chart's name in CamelCase]
    #[arg(long)]
    kind: Option<String>,
    /// Make the custom resource cluster-scoped
    #[arg(long)]
    cluster_scoped: bool,
    /// The operator's namespace [default: CHART-operator]
    #[arg(long)]
    namespace: Option<String>,
    /// The image that the Dockerfile will become [default: CHART-operator:latest]
    #[arg(long)]
    image: Option<String>,
    /// Values for the sample and for finding permissions; repeatable
    #[arg(long, value_name = "FILE")]
    values: Vec<PathBuf>,
    /// APIs that the chart should find in .Capabilities, such as monitoring.coreos.com/v1
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    api_versions: Vec<String>,
    /// Grant nothing for features that the values leave switched off
    #[arg(long)]
    no_optional_features: bool,
    /// Write each release as this ServiceAccount of its namespace, and not as the operator
    #[arg(long, value_name = "NAME")]
    service_account: Option<String>,
    /// The Helm program
    #[arg(long, value_name = "PROGRAM", default_value = "helm")]
    helm: PathBuf,
    /// Replace files that exist
    #[arg(long)]
    force: bool,
}

/// Returns what to tell the user.
pub(crate) fn init(flags: &InitFlags) -> Result<String> {
    let chart = Chart::load(&flags.chart)?;
    let names = Names::new(flags, chart.name())?;
    let given = read_files(&flags.values)?;

    let renderer = Renderer {
        helm: &flags.helm,
        chart: &chart,
        api_versions: &flags.api_versions,
    };
    let mut rendered = renderer.with_values(&given)?;
    if !flags.no_optional_features {
        renderer.add_optional_features(&given, &mut rendered)?;
        rendered
            .objects
            .extend(mentions::objects_in(&chart.templates()?)?);
    }
    let mut permissions = Permissions::derive(&names, &rendered.objects, &chart.templates()?)?;
    let mut spec = chart.default_values()?;
    merge(&mut spec, &given);

    let chart_path = format!("helm-charts/{}", chart.name());
    let mut watch = json!([{"group": names.group, "version": names.version, "kind": names.kind, "chart": chart_path}]);
    if let Some(account) = &flags.service_account {
        check_name(account, "-.").context("--service-account")?;
        permissions.act_as(account);
        watch[0]["serviceAccount"] = account.as_str().into();
    }
    let mut project = Project::new(&flags.output, &chart, &chart_path)?;
    project.add("watches.yaml", yaml::to_string(&watch)?);
    project.add(
        "sample.yaml",
        yaml::to_string(&manifests::sample(&names, spec))?,
    );
    project.add(
        "Dockerfile",
        include_str!("Dockerfile.in").replace("@VERSION@", VERSION),
    );
    project.add(
        "config/crd.yaml",
        yaml::to_string(&manifests::crd(&names, spec_schema(&chart)?))?,
    );
    project.add(
        "config/rbac.yaml",
        manifest::write(&manifests::rbac(&names, permissions.rules()))?,
    );
    project.add(
        "config/operator.yaml",
        manifest::write(&manifests::operator(&names))?,
    );
    project.add(
        "config/kustomization.yaml",
        yaml::to_string(&manifests::kustomization(&names))?,
    );
    project.write(flags.force)?;

    let mut report = format!(
        "Wrote an operator for {} to {}.\n",
        names.kind,
        flags.output.display()
    );
    if !rendered.untried.is_empty() {
        let switches = rendered.untried.join(", ");
        writeln!(
            report,
            "The chart does not render with these switched on, so config/rbac.yaml may lack what they need (give working values with --values): {switches}"
        )?;
    }
    let image = &names.image;
    writeln!(
        report,
        "Review config/rbac.yaml. Then, in that folder:\n  docker build -t {image} .\n  kubectl apply -k config\n  kubectl apply -f sample.yaml"
    )?;
    Ok(report)
}

fn spec_schema(chart: &Chart) -> Result<Value> {
    let files = chart.files()?;
    let written = read_values(files.get("values.schema.json").unwrap_or_default())
        .context("values.schema.json")?;
    Ok(schema::of_values(&written.into()))
}

fn read_files(paths: &[PathBuf]) -> Result<Map<String, Value>> {
    let mut values = Map::new();
    for path in paths {
        let read = || anyhow::Ok(read_values(&fs::read(path)?)?);
        merge(
            &mut values,
            &read().with_context(|| format!("--values {}", path.display()))?,
        );
    }
    Ok(values)
}
