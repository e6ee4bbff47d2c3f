//! `watches.yaml`: which kinds of custom resource the operator serves, and with which charts.

mod status_field;
#[cfg(test)]
mod tests;

use std::{
    collections::BTreeMap,
    fs::File,
    io::Read,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use windlass::object::{Gvk, Selector};
use windlass::ownership::yaml;
use windlass::{actuation::Ignore, cache::Query};
use windlass_helm::ChartSource;

pub(crate) use self::status_field::StatusField;
use crate::{
    duration,
    overrides::{Environment, Overrides},
};

const MAX_BYTES: u64 = 4 << 20;

/// One kind of custom resource, and its chart.
#[derive(Clone, Debug)]
pub struct Watch {
    pub(crate) gvk: Gvk,
    pub(crate) chart: ChartSource,
    pub(crate) watch_dependent_resources: bool,
    pub(crate) overrides: Overrides,
    pub(crate) selector: Selector,
    /// Zero means no timer.
    pub(crate) reconcile_period: Duration,
    pub(crate) upgrade_crds: bool,
    pub(crate) ignore_fields: Vec<Ignore>,
    pub(crate) track_readiness: bool,
    pub(crate) service_account: Option<String>,
    pub(crate) status_fields: Vec<StatusField>,
    pub(crate) rollout: RolloutLimits,
}

/// The brake on upgrades to a new chart or new overrides.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct RolloutLimits {
    /// The releases that are upgraded at a time; 0 for any number.
    pub(crate) max_concurrent: usize,
    /// No more are begun while this many have failed; 0 for any number.
    pub(crate) max_failures: usize,
}

impl Default for RolloutLimits {
    fn default() -> Self {
        Self {
            max_concurrent: 10,
            max_failures: 3,
        }
    }
}

impl Watch {
    /// The watch that names only a kind and a chart, with no timer.
    pub fn new(gvk: Gvk, chart: ChartSource) -> Self {
        Self {
            gvk,
            chart,
            watch_dependent_resources: true,
            overrides: Overrides::default(),
            selector: Selector::everything(),
            reconcile_period: Duration::ZERO,
            upgrade_crds: false,
            ignore_fields: Vec::new(),
            track_readiness: false,
            service_account: None,
            status_fields: Vec::new(),
            rollout: RolloutLimits::default(),
        }
    }

    fn deploys_as(&self, other: &Self) -> bool {
        self.chart.path() == other.chart.path()
            && self.selector == other.selector
            && self.service_account == other.service_account
            && self.overrides.iter().eq(other.overrides.iter())
    }

    /// The custom resources that it serves.
    pub fn query(&self) -> Query {
        Query::new(self.gvk.clone()).labels(self.selector.clone())
    }
}

// Go matches keys in any case, and its own field names are the spelling that people use. The doc
// comments go into the schema.
/// One kind of custom resource, and its chart.
#[derive(Deserialize, JsonSchema)]
#[schemars(rename = "Watch", extend("required" = ["version", "kind", "chart"]))]
#[serde(
    rename_all = "camelCase",
    expecting = "a watch with group, version, kind and chart"
)]
struct Entry {
    /// The custom resource's API group.
    #[serde(alias = "Group")]
    group: Option<String>,
    /// Its version.
    #[serde(alias = "Version")]
    version: Option<String>,
    /// Its kind.
    #[serde(alias = "Kind")]
    kind: Option<String>,
    /// A folder or an archive, relative to the working directory.
    #[serde(alias = "Chart")]
    chart: Option<PathBuf>,
    /// With false, drift is found only each period.
    #[serde(alias = "WatchDependentResources")]
    watch_dependent_resources: Option<bool>,
    /// Templates, by --set path, that win over the spec.
    #[serde(alias = "OverrideValues")]
    override_values: Option<BTreeMap<String, Option<String>>>,
    /// A label selector on the custom resources.
    #[serde(alias = "Selector")]
    #[schemars(with = "Option<serde_json::Map<String, Value>>")]
    selector: Option<Selector>,
    /// A Go duration, such as 5m.
    #[serde(alias = "ReconcilePeriod")]
    reconcile_period: Option<String>,
    /// It tunes a trial render, and this operator makes none: `lookup` always sees the cluster.
    #[serde(rename = "dryRunOption", alias = "DryRunOption")]
    _dry_run_option: Option<String>,
    /// Whether an upgrade updates the objects under crds/.
    #[serde(rename = "upgradeCRDs")]
    upgrade_crds: Option<bool>,
    /// Fields to leave to others, as `[Kind[/name]:]/json/pointer`.
    ignore_fields: Option<Vec<String>>,
    /// Whether Ready waits for the workloads.
    track_readiness: Option<bool>,
    /// The account, in each release's namespace, whose rights the release is written with.
    #[serde(alias = "serviceAccountName")]
    service_account: Option<String>,
    /// Fields of status, each copied from an object of the release: `Kind[/name]:/json/pointer`.
    status_fields: Option<BTreeMap<String, String>>,
    /// The brake on upgrades to a new chart or new overrides.
    rollout: Option<RolloutLimits>,
}

#[derive(Default)]
struct Document {
    entries: Vec<Entry>,
    unknown_keys: Vec<String>,
}

/// The file's JSON Schema, for editors.
pub(crate) fn schema() -> String {
    let mut schema = schemars::schema_for!(Vec<Entry>);
    schema.insert("title".into(), "watches.yaml".into());
    format!("{:#}\n", schema.as_value())
}

/// Reads the file at `path`. A watch that sets no period gets `default_period`.
pub(crate) fn load(
    path: &Path,
    default_period: Duration,
    environment: &Environment,
) -> Result<Vec<Watch>> {
    let load = || {
        let document = Document::read(path)?;
        for key in &document.unknown_keys {
            tracing::warn!(file = %path.display(), key, "ignoring an unknown key");
        }
        document.into_watches(default_period, environment)
    };
    load().with_context(|| path.display().to_string())
}

impl Document {
    fn read(path: &Path) -> Result<Self> {
        let mut bytes = Vec::new();
        let file =
            File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes));
        let length = file.context("cannot read the watches file")?;
        ensure!(
            length as u64 <= MAX_BYTES,
            "a watches file may hold at most {} MiB",
            MAX_BYTES >> 20
        );
        Ok(yaml::document::<Option<Self>>(&bytes)?.unwrap_or_default())
    }

    fn into_watches(
        self,
        default_period: Duration,
        environment: &Environment,
    ) -> Result<Vec<Watch>> {
        ensure!(!self.entries.is_empty(), "it lists no watches");
        let mut watches: Vec<Watch> = Vec::new();
        for (index, entry) in self.entries.into_iter().enumerate() {
            let watch = entry.into_watch(index, default_period, environment)?;
            if let Some(first) = watches.iter().position(|other| other.gvk == watch.gvk) {
                bail!("[{index}]: {} is already watched by [{first}]", watch.gvk);
            }
            // Two controllers of the same objects would undo each other's upgrades for ever.
            match watches
                .iter()
                .position(|other| other.gvk.group_kind() == watch.gvk.group_kind())
            {
                None => watches.push(watch),
                Some(first) if watches[first].deploys_as(&watch) => {
                    tracing::warn!(
                        "[{index}]: {} is served through the version of [{first}]",
                        watch.gvk
                    );
                }
                Some(first) => bail!(
                    "[{index}]: [{first}] watches the same objects in another version, with another chart, selector, serviceAccount or overrideValues"
                ),
            }
        }
        Ok(watches)
    }
}

impl<'de> Deserialize<'de> for Document {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut unknown_keys = Vec::new();
        let entries =
            serde_ignored::deserialize(deserializer, |path| unknown_keys.push(spell(&path)))?;
        Ok(Self {
            entries,
            unknown_keys,
        })
    }
}

/// `[0].selector.matchLabel`, as the other errors name a field.
fn spell(path: &serde_ignored::Path<'_>) -> String {
    use serde_ignored::Path;
    match path {
        Path::Root => String::new(),
        Path::Seq { parent, index } => format!("{}[{index}]", spell(parent)),
        Path::Map { parent, key } => format!("{}.{key}", spell(parent)),
        Path::Some { parent }
        | Path::NewtypeStruct { parent }
        | Path::NewtypeVariant { parent } => spell(parent),
    }
}

impl Entry {
    fn into_watch(
        self,
        index: usize,
        default_period: Duration,
        environment: &Environment,
    ) -> Result<Watch> {
        let field = |name: &str| format!("[{index}].{name}");
        let group = self.group.unwrap_or_default();
        let version = self.version.unwrap_or_default();
        let kind = self.kind.unwrap_or_default();
        if !group.is_empty() {
            check_name(&group, "-.").with_context(|| field("group"))?;
        }
        check_name(&version, "-").with_context(|| field("version"))?;
        check_name(&kind.to_ascii_lowercase(), "-").with_context(|| field("kind"))?;

        let period = self
            .reconcile_period
            .as_deref()
            .map(duration::parse)
            .transpose();
        let period = period.with_context(|| field("reconcilePeriod"))?;
        let written = self.override_values.into_iter().flatten();
        let written = written
            .map(|(path, text)| (path, text.unwrap_or_default()))
            .collect();
        let chart = self.chart.filter(|path| !path.as_os_str().is_empty());
        let chart = chart
            .context("it is missing")
            .with_context(|| field("chart"))?;
        let rules = self
            .ignore_fields
            .iter()
            .flatten()
            .map(|rule| rule.parse::<Ignore>());
        if let Some(account) = &self.service_account {
            check_name(account, "-.").with_context(|| field("serviceAccount"))?;
        }
        let status_fields = self.status_fields.iter().flatten().map(|(name, rule)| {
            StatusField::new(name, rule).with_context(|| field(&format!("statusFields.{name}")))
        });
        Ok(Watch {
            gvk: Gvk::new(&group, &version, &kind),
            chart: ChartSource::open(&chart).with_context(|| field("chart"))?,
            watch_dependent_resources: self.watch_dependent_resources.unwrap_or(true),
            overrides: Overrides::expand(written, environment)
                .with_context(|| field("overrideValues"))?,
            selector: self.selector.unwrap_or_else(Selector::everything),
            reconcile_period: period
                .filter(|period| !period.is_zero())
                .unwrap_or(default_period),
            upgrade_crds: self.upgrade_crds.unwrap_or(false),
            ignore_fields: rules
                .collect::<Result<_, _>>()
                .with_context(|| field("ignoreFields"))?,
            track_readiness: self.track_readiness.unwrap_or(false),
            service_account: self.service_account,
            status_fields: status_fields.collect::<Result<_>>()?,
            rollout: self.rollout.unwrap_or_default(),
        })
    }
}

/// No server serves a name with other characters, so the operator would wait for it for ever.
pub(crate) fn check_name(name: &str, punctuation: &str) -> Result<()> {
    ensure!(!name.is_empty(), "it is missing");
    match name
        .chars()
        .find(|c| !c.is_ascii_lowercase() && !c.is_ascii_digit() && !punctuation.contains(*c))
    {
        Some(stray) => bail!("{name:?} may not contain {stray:?}"),
        None => Ok(()),
    }
}
