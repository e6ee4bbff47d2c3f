use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    time::Duration,
};

use clap::builder::BoolishValueParser;
use windlass_lease::Timings;
use windlass_object::Selector;

use crate::{
    Address, BoxError, Election, LogFormat, Logs, ManagerError, builder::Settings, client::Cluster,
};

#[cfg(feature = "metrics")]
const METRICS: Address = Address::port(8080);
/// Go's limit, about 292 years. It also keeps sums with an `Instant` from overflowing.
const LONGEST: Duration = Duration::from_nanos(i64::MAX as u64);

/// The standard flags, under the names that Go controllers use.
///
/// Parse them alone with `Flags::parse()`, or put them into your own with `#[command(flatten)]`,
/// and give them to [`ManagerBuilder::flags`](crate::ManagerBuilder::flags).
#[derive(Clone, Debug, clap::Parser)]
#[command(about = None, long_about = None)]
#[group(id = "windlass")]
pub struct Flags {
    /// The kubeconfig file [default: $KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// The namespaces to watch, separated by commas [default: all]
    #[arg(long, env = "WATCH_NAMESPACE", value_name = "NAMES", value_parser = namespaces)]
    watch_namespace: Option<Namespaces>,

    /// Watch only the namespaces whose labels match, such as team=shop
    #[arg(long, env = "WATCH_NAMESPACE_SELECTOR", value_name = "SELECTOR")]
    watch_namespace_selector: Option<Selector>,

    /// Where to serve /healthz and /readyz, or 0 for nowhere [default: :8081]
    #[arg(long, value_name = "ADDRESS")]
    health_probe_bind_address: Option<Address>,

    /// Where to serve /metrics, or 0 for nowhere [default: :8080]
    #[cfg(feature = "metrics")]
    #[arg(long, value_name = "ADDRESS")]
    metrics_bind_address: Option<Address>,

    /// Work only while this replica holds a Lease
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    leader_elect: Option<bool>,

    /// The name of the Lease [default: the name of the manager]
    #[arg(long, value_name = "NAME")]
    leader_election_id: Option<String>,

    /// The namespace of the Lease [default: that of the pod]
    #[arg(long, value_name = "NAME")]
    leader_election_namespace: Option<String>,

    /// How long the others wait for a silent holder [default: 15s]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    leader_election_lease_duration: Option<Duration>,

    /// How long a holder works on without a renewal [default: 10s]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    leader_election_renew_deadline: Option<Duration>,

    /// How often a holder renews [default: 2s]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    leader_election_retry_period: Option<Duration>,

    /// Share the keys among the replicas in this many shards; implies --leader-elect
    #[arg(long, value_name = "COUNT")]
    shards: Option<u32>,

    /// How long work may take to finish at a shutdown or a hand-over [default: 30s]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    graceful_shutdown_timeout: Option<Duration>,

    /// Serve /debug/CONTROLLER/NAMESPACE/NAME beside the probes
    #[arg(long)]
    debug_route: bool,

    /// A level, or a filter such as warn,windlass_cache=debug [default: info]
    #[arg(long, env = "RUST_LOG", value_name = "FILTER")]
    log_level: Option<String>,

    /// The shape of a log line [default: text]
    #[arg(long, value_name = "FORMAT")]
    log_format: Option<LogFormat>,
}

#[derive(Clone, Debug)]
struct Namespaces(Vec<String>);

impl Flags {
    /// The kubeconfig file that was given, for other programs that must reach the same cluster.
    pub fn kubeconfig(&self) -> Option<&Path> {
        self.kubeconfig.as_deref()
    }

    /// The namespaces that were given, in order. None means all.
    pub fn namespaces(&self) -> &[String] {
        self.watch_namespace.as_ref().map_or(&[], |list| &list.0)
    }

    /// The selector of namespaces that was given, or one that selects everything.
    pub fn namespace_selector(&self) -> Selector {
        self.watch_namespace_selector.clone().unwrap_or_default()
    }

    /// The Lease's name, if one was given.
    pub fn election_id(&self) -> Option<&str> {
        self.leader_election_id
            .as_deref()
            .filter(|id| !id.is_empty())
    }

    /// The timings of the election that these flags ask for, if they ask for one.
    ///
    /// # Errors
    ///
    /// If the flags contradict each other.
    pub fn election_timings(&self) -> Result<Option<Timings>, ManagerError> {
        Ok(self.election(None)?.map(|election| election.timings))
    }

    /// Takes away the address of the metrics, for a program that serves them itself.
    #[cfg(feature = "metrics")]
    pub fn take_metrics_address(&mut self) -> Address {
        (self.metrics_bind_address.replace(Address::OFF)).unwrap_or(METRICS)
    }

    /// Changes `logs` as the flags say, for a program that logs before it builds its manager.
    pub fn logs(&self, mut logs: Logs) -> Logs {
        if let Some(filter) = &self.log_level {
            logs = logs.filter(filter);
        }
        if let Some(format) = self.log_format {
            logs = logs.format(format);
        }
        logs
    }

    /// A flag that was given beats the code, which beats the flag's default.
    pub(crate) fn apply(self, settings: &mut Settings) -> Result<(), ManagerError> {
        settings.election = self.election(settings.election.take())?;
        settings.logs = Some(self.logs(settings.logs.take().unwrap_or_default()));
        if let Some(path) = self.kubeconfig {
            settings.cluster = Cluster::File(path);
        }
        if let Some(list) = self.watch_namespace {
            settings.namespaces = list.0;
        }
        if let Some(selector) = self.watch_namespace_selector {
            settings.namespace_selector = selector;
        }
        let probes = self.health_probe_bind_address.or(settings.probes.take());
        settings.probes = probes.or(Some(Address::port(8081)));
        #[cfg(feature = "metrics")]
        {
            let metrics = self.metrics_bind_address.or(settings.metrics.take());
            settings.metrics = metrics.or(Some(METRICS));
        }
        if let Some(timeout) = self.graceful_shutdown_timeout {
            settings.shutdown_timeout = timeout;
        }
        settings.debug_route |= self.debug_route;
        Ok(())
    }

    fn election(&self, coded: Option<Election>) -> Result<Option<Election>, ManagerError> {
        let implied = coded.is_some() || self.shards.is_some();
        if !self.leader_elect.unwrap_or(implied) {
            return match self.shards {
                Some(2..) => Err(windlass_lease::Error::Setting(
                    "--shards needs Leases, which --leader-elect=false turns off".to_owned(),
                ))?,
                _ => Ok(None),
            };
        }
        let coded = coded.unwrap_or_default();
        let timings = coded.timings;
        Ok(Some(Election {
            id: self.election_id().map(str::to_owned).or(coded.id),
            namespace: self
                .leader_election_namespace
                .clone()
                .filter(|it| !it.is_empty())
                .or(coded.namespace),
            shards: self.shards.unwrap_or(coded.shards),
            timings: Timings::new(
                self.leader_election_lease_duration
                    .unwrap_or(timings.duration()),
                self.leader_election_renew_deadline
                    .unwrap_or(timings.renew_deadline()),
                self.leader_election_retry_period.unwrap_or(timings.retry()),
            )?,
        }))
    }
}

fn duration(text: &str) -> Result<Duration, BoxError> {
    if text == "0" {
        return Ok(Duration::ZERO);
    }
    let duration: Duration = text.parse::<jiff::SignedDuration>()?.try_into()?;
    Ok(duration.min(LONGEST))
}

fn namespaces(list: &str) -> Result<Namespaces, String> {
    let names = list.split(',').map(str::trim).filter(|it| !it.is_empty());
    let names = BTreeSet::from_iter(names);
    let is_allowed = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-');
    match names.iter().find(|name| !name.bytes().all(is_allowed)) {
        Some(name) => Err(format!(
            "{name:?}, here or in WATCH_NAMESPACE, is not a namespace's name"
        )),
        None => Ok(Namespaces(names.into_iter().map(str::to_owned).collect())),
    }
}

#[cfg(test)]
mod tests {
    use clap::{CommandFactory, Parser};

    use super::*;

    fn applied(mut settings: Settings, line: &str) -> Result<Settings, BoxError> {
        let flags = Flags::try_parse_from(["app"].into_iter().chain(line.split_whitespace()))?;
        flags.apply(&mut settings)?;
        Ok(settings)
    }

    fn coded() -> Settings {
        Settings {
            election: Some(Election::new().id("coded").shards(4)),
            probes: Some(Address::port(9)),
            ..Settings::default()
        }
    }

    #[test]
    fn the_defaults_are_those_of_a_go_controller() {
        let settings = applied(Settings::default(), "").unwrap();
        assert_eq!(settings.probes, Some(Address::port(8081)));
        assert_eq!(settings.shutdown_timeout, Duration::from_secs(30));
        assert!(settings.election.is_none() && settings.logs.is_some());
    }

    #[test]
    fn only_the_flags_that_are_given_beat_the_code() {
        let line = "--shards 8 --leader-election-lease-duration 1m30s --watch-namespace=b,,a,b";
        let settings = applied(coded(), line).unwrap();
        let election = settings.election.unwrap();
        assert_eq!(
            (election.id.unwrap().as_str(), election.shards),
            ("coded", 8)
        );
        assert_eq!(election.timings.duration(), Duration::from_secs(90));
        assert_eq!(settings.probes, Some(Address::port(9)));
        assert_eq!(settings.namespaces, ["a", "b"]);
    }

    #[test]
    fn namespaces_are_chosen_by_a_label_selector() {
        let settings = applied(coded(), "--watch-namespace-selector team=shop,!old").unwrap();
        assert_eq!(Ok(settings.namespace_selector), "!old,team=shop".parse());
    }

    #[test]
    fn the_election_is_turned_on_and_off_as_manifests_write_it() {
        for (settings, line, elected) in [
            (Settings::default(), "--leader-elect", true),
            (Settings::default(), "--leader-elect=T", true),
            (Settings::default(), "--shards=3", true),
            (Settings::default(), "--leader-election-id=lock", false),
            (coded(), "--leader-elect=false", false),
        ] {
            let election = applied(settings, line).unwrap().election;
            assert_eq!(election.is_some(), elected, "{line}");
        }
    }

    #[test]
    fn bad_flags_are_refused_with_the_cause() {
        for (line, cause) in [
            (
                "--leader-election-lease-duration=5s",
                "renew deadline (10s)",
            ),
            ("--leader-election-retry-period=2", "retry-period"),
            ("--graceful-shutdown-timeout=-1s", "shutdown-timeout"),
            ("--shards=3 --leader-elect=false", "--shards needs Leases"),
            ("--watch-namespace=a/b", "\"a/b\""),
            ("--watch-namespace-selector=a>1", "\"a>1\" is not a label"),
            ("--health-probe-bind-address=8081", "HOST:PORT"),
        ] {
            let error = applied(coded(), line).err().unwrap().to_string();
            assert!(error.contains(cause), "{line}: {error}");
        }
    }

    #[test]
    fn they_flatten_into_an_application_and_leave_its_description() {
        /// Backs things up.
        #[derive(Parser)]
        struct Application {
            #[command(flatten)]
            manager: Flags,
            #[arg(long)]
            bucket: String,
        }
        let parsed = Application::parse_from(["app", "--bucket=b", "--debug-route"]);
        assert!(parsed.manager.debug_route && parsed.bucket == "b");
        let help = Application::command().render_long_help().to_string();
        assert!(help.starts_with("Backs things up"), "{help}");
    }
}
