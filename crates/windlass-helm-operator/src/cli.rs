//! The command line. `run` takes every flag of operator-sdk's `helm-operator run`.

mod logging;
#[cfg(test)]
mod tests;

use std::{
    num::NonZeroUsize, path::PathBuf, sync::Arc, thread::available_parallelism, time::Duration,
};

use anyhow::{Context, Result, ensure};
use clap::{
    Arg, ArgAction, Args, CommandFactory, FromArgMatches, Parser, Subcommand, value_parser,
};
use windlass::Flags;
use windlass_helm::{Program, Renderer};

use self::logging::LogFlags;
use crate::{
    duration,
    init::InitFlags,
    overrides::Environment,
    plan::PlanFlags,
    settings::Settings,
    watches::{self, Watch, check_name},
};

/// A short `--helm-timeout` is meant for hooks, and must not fail renders on a busy machine.
const SHORTEST_RENDER_TIMEOUT: Duration = Duration::from_secs(60);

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
    /// Say what `run` would do, and write nothing; exit with 1 for changes and 2 for an error
    #[command(args_override_self = true)]
    Plan(Box<PlanFlags>),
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
    /// How often each resource is checked without an event; 0 for never
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = duration::parse)]
    pub(crate) reconcile_period: Duration,
    /// Workers for each kind [default: the number of CPUs]
    #[arg(long, value_name = "N")]
    max_concurrent_reconciles: Option<NonZeroUsize>,
    /// Hide override values in Events
    #[arg(long, default_value_t = true)]
    suppress_override_values: bool,

    #[command(flatten, next_help_heading = "Every manager")]
    pub(crate) manager: Flags,
    #[command(flatten)]
    helm: HelmFlags,
    #[command(flatten)]
    pub(crate) serving: ServingFlags,
    #[command(flatten)]
    pub(crate) logging: LogFlags,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Helm")]
struct HelmFlags {
    /// The Helm program, 3.19 or 4
    #[arg(long, value_name = "PROGRAM", default_value = "helm")]
    helm: PathBuf,
    /// The longest that a render or a hook may take
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = duration::parse_positive)]
    helm_timeout: Duration,
    /// Helm processes at once, over all kinds [default: the number of CPUs, up to 4]
    #[arg(long, value_name = "N")]
    max_helm_processes: Option<NonZeroUsize>,
    /// Revisions kept of each release
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = value_parser!(u32).range(2..))]
    max_history: u32,
    /// Where the releases of cluster-scoped custom resources live
    #[arg(long, value_name = "NAMESPACE", default_value = "default")]
    release_namespace: String,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Secure metrics")]
pub(crate) struct ServingFlags {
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
}

impl Command {
    pub(crate) fn parse(
        arguments: impl IntoIterator<Item = std::ffi::OsString>,
    ) -> Result<Self, clap::Error> {
        let as_in_go = |it: clap::Command| {
            it.mut_args(with_go_booleans)
                .mut_args(with_operator_sdk_names)
        };
        let command = Cli::command()
            .mut_subcommand("run", as_in_go)
            .mut_subcommand("plan", as_in_go);
        Ok(Cli::from_arg_matches(&command.try_get_matches_from(arguments)?)?.command)
    }
}

/// operator-sdk still takes the older names of some flags, and its logs do not follow `RUST_LOG`.
fn with_operator_sdk_names(flag: Arg) -> Arg {
    match flag.get_long() {
        Some("metrics-bind-address") => flag.alias("metrics-addr"),
        Some("leader-elect") => flag.alias("enable-leader-election"),
        Some("leader-election-id") => {
            (flag.env("OPERATOR_NAME")).help("The name of the Lease; an election needs it")
        }
        Some("log-level") => flag
            .env(None)
            .help("A level or a filter, in place of --zap-log-level"),
        Some("log-format") => flag.help("The shape of a log line, in place of --zap-encoder"),
        _ => flag,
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
    pub(crate) fn watches(&self) -> Result<Vec<Watch>> {
        watches::load(
            &self.watches_file,
            self.reconcile_period,
            &Environment::of_process(),
        )
    }

    pub(crate) async fn renderer(&self) -> Result<Arc<dyn Renderer>> {
        let helm = self.helm();
        let version = helm
            .version()
            .await
            .context("put Helm on PATH, or name it with --helm")?;
        tracing::info!(version, "found Helm");
        Ok(Arc::new(helm))
    }

    fn helm(&self) -> Program {
        let program = Program::new(&self.helm.helm)
            .timeout(self.helm.helm_timeout.max(SHORTEST_RENDER_TIMEOUT));
        let program = (self.helm.max_helm_processes.iter())
            .fold(program, |it, count| it.max_processes(count.get()));
        self.manager
            .kubeconfig()
            .into_iter()
            .fold(program, Program::kubeconfig)
    }

    pub(crate) fn settings(&self) -> Result<Settings> {
        let timings = self.manager.election_timings()?;
        // A default name would make two different operators in one namespace wait for each other.
        ensure!(
            timings.is_none() || self.manager.election_id().is_some(),
            "--leader-elect and --shards need --leader-election-id"
        );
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
            release_namespace: self.helm.release_namespace.clone(),
            max_concurrent_reconciles: workers.map_or(1, NonZeroUsize::get),
            helm_timeout: self.helm.helm_timeout,
            max_history: self.helm.max_history,
            suppress_override_values: self.suppress_override_values,
        })
    }
}
