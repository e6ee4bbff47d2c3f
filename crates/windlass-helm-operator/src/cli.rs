//! The command line. `run` takes every flag of operator-sdk's `helm-operator run`.

mod logging;
#[cfg(test)]
mod tests;

use std::{num::NonZeroUsize, path::PathBuf, thread::available_parallelism, time::Duration};

use anyhow::{Context, Result, ensure};
use clap::{
    Arg, ArgAction, Args, CommandFactory, FromArgMatches, Parser, Subcommand, value_parser,
};
use windlass::{Address, Election, lease::Timings};

use self::logging::LogFlags;
use crate::{duration, init::InitFlags, settings::Settings, watches::check_name};

/// Runs Helm charts as Kubernetes operators
#[derive(Debug, Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Run the operator
    // An image's entry point sets flags that a Deployment's arguments set again.
    #[command(args_override_self = true)]
    Run(Box<RunFlags>),
    /// Write a project that deploys an operator for a chart
    Init(Box<InitFlags>),
    /// Print the JSON Schema of watches.yaml
    Schema,
    /// Print the version
    Version,
}

#[derive(Debug, Args)]
pub(crate) struct RunFlags {
    /// The kinds to serve, and their charts
    #[arg(long, value_name = "FILE", default_value = "./watches.yaml")]
    pub(crate) watches_file: PathBuf,
    /// The cluster [default: KUBECONFIG, ~/.kube/config, then the Pod's service account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Comma-separated namespaces whose custom resources are served [default: all]
    #[arg(long, value_name = "LIST", env = "WATCH_NAMESPACE")]
    watch_namespace: Option<String>,
    /// How often each resource is checked without an event; 0 for never
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = duration::parse)]
    pub(crate) reconcile_period: Duration,
    /// Workers for each kind [default: the number of CPUs]
    #[arg(long, value_name = "N")]
    max_concurrent_reconciles: Option<NonZeroUsize>,
    /// Hide override values in Events
    #[arg(long, default_value_t = true)]
    suppress_override_values: bool,
    /// How long running work may take to finish after SIGTERM
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = duration::parse)]
    pub(crate) graceful_shutdown_timeout: Duration,

    #[command(flatten)]
    helm: HelmFlags,
    #[command(flatten)]
    pub(crate) serving: ServingFlags,
    #[command(flatten)]
    pub(crate) replicas: ReplicaFlags,
    #[command(flatten)]
    pub(crate) logging: LogFlags,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Helm")]
struct HelmFlags {
    /// The Helm 4 program
    #[arg(long, value_name = "PROGRAM", default_value = "helm")]
    helm: PathBuf,
    /// The longest that an install, upgrade or uninstall may wait, for hooks above all
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = duration::parse_positive)]
    helm_timeout: Duration,
    /// Helm processes at once, over all kinds
    #[arg(long, value_name = "N", default_value = "4")]
    max_helm_processes: NonZeroUsize,
    /// Revisions kept of each release
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = value_parser!(u32).range(2..))]
    max_history: u32,
    /// Where the releases of cluster-scoped custom resources live
    #[arg(long, value_name = "NAMESPACE", default_value = "default")]
    release_namespace: String,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Metrics and probes")]
pub(crate) struct ServingFlags {
    /// Where /metrics is served; 0 for nowhere
    #[arg(long, value_name = "ADDRESS", default_value = ":8080")]
    metrics_bind_address: Address,
    #[arg(long, hide = true, conflicts_with = "metrics_bind_address")]
    metrics_addr: Option<Address>,
    /// Serve metrics over TLS
    #[arg(long)]
    pub(crate) metrics_secure: bool,
    /// Serve metrics only to callers who may `get` the URL /metrics; needs --metrics-secure
    #[arg(long)]
    pub(crate) metrics_require_rbac: bool,
    /// A folder with tls.crt and tls.key [default: $TMPDIR/k8s-metrics-server/serving-certs if it has them, else self-signed]
    #[arg(long, value_name = "DIR")]
    pub(crate) metrics_cert_path: Option<PathBuf>,
    /// Offer HTTP/2 for secure metrics
    #[arg(long)]
    pub(crate) enable_http2: bool,
    /// Where /healthz and /readyz are served; 0 for nowhere
    #[arg(long, value_name = "ADDRESS", default_value = ":8081")]
    pub(crate) health_probe_bind_address: Address,
    /// Serve the route that says why a resource last ran, beside the probes
    #[arg(long)]
    pub(crate) debug_route: bool,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Replicas")]
pub(crate) struct ReplicaFlags {
    /// Work only while holding a Lease
    #[arg(long)]
    leader_elect: bool,
    #[arg(long, hide = true, conflicts_with = "leader_elect")]
    enable_leader_election: bool,
    /// The Lease's name
    #[arg(long, value_name = "NAME", env = "OPERATOR_NAME")]
    leader_election_id: Option<String>,
    /// The Lease's namespace [default: the Pod's]
    #[arg(long, value_name = "NAMESPACE")]
    leader_election_namespace: Option<String>,
    /// How long others wait for a silent holder
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = duration::parse)]
    leader_election_lease_duration: Duration,
    /// How long a holder works on without a renewal
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = duration::parse)]
    leader_election_renew_deadline: Duration,
    /// The time between tries to take or renew a Lease
    #[arg(long, value_name = "DURATION", default_value = "2s", value_parser = duration::parse)]
    leader_election_retry_period: Duration,
    /// Share the resources among replicas in this many shards; implies --leader-elect
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    shards: Option<u32>,
}

impl Command {
    pub(crate) fn parse(
        arguments: impl IntoIterator<Item = std::ffi::OsString>,
    ) -> Result<Self, clap::Error> {
        let command = Cli::command().mut_subcommand("run", |run| run.mut_args(with_go_booleans));
        Ok(Cli::from_arg_matches(&command.try_get_matches_from(arguments)?)?.command)
    }
}

/// Go's switches also take a value: `--leader-elect=false`.
fn with_go_booleans(flag: Arg) -> Arg {
    if !matches!(flag.get_action(), ArgAction::SetTrue) {
        return flag;
    }
    let flag = if flag.get_default_values().is_empty() {
        flag.default_value("false").hide_default_value(true)
    } else {
        flag
    };
    flag.action(ArgAction::Set)
        .num_args(0..=1)
        .require_equals(true)
        .default_missing_value("true")
        .value_name("BOOL")
        .hide_possible_values(true)
        .value_parser(clap::builder::BoolishValueParser::new())
}

impl RunFlags {
    pub(crate) fn settings(&self) -> Result<Settings> {
        let listed = self.watch_namespace.iter().flat_map(|list| list.split(','));
        let mut namespaces: Vec<String> = listed
            .map(str::trim)
            .filter(|name| !name.is_empty())
            .map(Into::into)
            .collect();
        namespaces.sort();
        namespaces.dedup();
        for namespace in &namespaces {
            check_name(namespace, "-").context("WATCH_NAMESPACE")?;
        }
        check_name(&self.helm.release_namespace, "-").context("--release-namespace")?;
        let serving = &self.serving;
        ensure!(
            serving.metrics_secure || !serving.metrics_require_rbac,
            "--metrics-require-rbac needs --metrics-secure"
        );
        ensure!(
            serving.metrics_secure || serving.metrics_cert_path.is_none(),
            "--metrics-cert-path needs --metrics-secure"
        );

        let workers = self
            .max_concurrent_reconciles
            .or_else(|| available_parallelism().ok());
        Ok(Settings {
            namespaces,
            release_namespace: self.helm.release_namespace.clone(),
            max_concurrent_reconciles: workers.map_or(1, NonZeroUsize::get),
            max_helm_processes: self.helm.max_helm_processes.get(),
            helm: self.helm.helm.clone(),
            helm_timeout: self.helm.helm_timeout,
            max_history: self.helm.max_history,
            kubeconfig: self
                .kubeconfig
                .as_deref()
                .map(std::path::absolute)
                .transpose()
                .context("--kubeconfig")?,
            suppress_override_values: self.suppress_override_values,
            lease_margin: self.replicas.lease_margin(),
        })
    }

    pub(crate) fn warn_of_deprecations(&self) {
        if self.serving.metrics_addr.is_some() {
            tracing::warn!("--metrics-addr is deprecated; use --metrics-bind-address");
        }
        if self.replicas.enable_leader_election {
            tracing::warn!("--enable-leader-election is deprecated; use --leader-elect");
        }
        if self.replicas.is_elected() && std::env::var_os("OPERATOR_NAME").is_some() {
            tracing::warn!(
                "OPERATOR_NAME is deprecated; use --leader-election-id, which wins over it"
            );
        }
    }
}

impl ServingFlags {
    pub(crate) fn metrics_address(&self) -> &Address {
        self.metrics_addr
            .as_ref()
            .unwrap_or(&self.metrics_bind_address)
    }
}

impl ReplicaFlags {
    fn is_elected(&self) -> bool {
        self.leader_elect || self.enable_leader_election || self.shards.is_some()
    }

    fn lease_margin(&self) -> Option<Duration> {
        let margin = self
            .leader_election_lease_duration
            .saturating_sub(self.leader_election_renew_deadline);
        self.is_elected().then_some(margin)
    }

    pub(crate) fn election(&self) -> Result<Option<Election>> {
        if !self.is_elected() {
            return Ok(None);
        }
        // A default name would make two different operators in one namespace wait for each other.
        let id = self
            .leader_election_id
            .as_deref()
            .filter(|id| !id.is_empty());
        let id = id.context("--leader-elect and --shards need --leader-election-id")?;
        let timings = Timings::new(
            self.leader_election_lease_duration,
            self.leader_election_renew_deadline,
            self.leader_election_retry_period,
        )?;
        let election = Election::new()
            .id(id)
            .shards(self.shards.unwrap_or(1))
            .timings(timings);
        Ok(Some(match self.leader_election_namespace.as_deref() {
            None | Some("") => election,
            Some(namespace) => election.namespace(namespace),
        }))
    }
}
