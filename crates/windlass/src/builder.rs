use std::{fmt, path::PathBuf, time::Duration};

use kube::{Client, Config};
use windlass_cache::{Cache, CacheBuilder};
use windlass_object::{Clock, Random, Selector};

#[cfg(feature = "flags")]
use crate::Flags;
#[cfg(feature = "logs")]
use crate::Logs;
#[cfg(feature = "metrics")]
use crate::Metrics;
#[cfg(feature = "probes")]
use crate::{Address, port::Port};
use crate::{
    Election, Manager, ManagerError,
    client::{self, Cluster},
};

/// The settings of a [`Manager`]. By default it opens no port, installs no logger and holds no
/// election.
#[must_use]
pub struct ManagerBuilder {
    name: String,
    version: Option<String>,
    host_name: Option<String>,
    settings: Settings,
    #[cfg(feature = "flags")]
    flags: Option<Flags>,
    tune_cache: Box<dyn FnOnce(CacheBuilder) -> CacheBuilder + Send>,
}

pub(crate) struct Settings {
    pub(crate) cluster: Cluster,
    pub(crate) namespaces: Vec<String>,
    pub(crate) namespace_selector: Selector,
    pub(crate) election: Option<Election>,
    #[cfg(feature = "probes")]
    pub(crate) probes: Option<Address>,
    #[cfg(feature = "metrics")]
    pub(crate) metrics: Option<Address>,
    #[cfg(feature = "probes")]
    pub(crate) debug_route: bool,
    pub(crate) shutdown_timeout: Duration,
    #[cfg(feature = "logs")]
    pub(crate) logs: Option<Logs>,
}

impl ManagerBuilder {
    pub(crate) fn new(name: String) -> Self {
        Self {
            name,
            version: None,
            host_name: None,
            settings: Settings::default(),
            #[cfg(feature = "flags")]
            flags: None,
            tune_cache: Box::new(|cache| cache),
        }
    }

    /// Takes the standard flags. Those that were given beat the other settings, in any order.
    ///
    /// This also turns on what production needs: logs, probes on `:8081` and metrics on `:8080`.
    #[cfg(feature = "flags")]
    pub fn flags(mut self, flags: Flags) -> Self {
        self.flags = Some(flags);
        self
    }

    /// Connects with `config`. The default is [`Config::infer`].
    ///
    /// The client's own retries are turned off, as they would repeat creates and outlast a Lease.
    pub fn config(mut self, config: Config) -> Self {
        self.settings.cluster = Cluster::Config(Box::new(config));
        self
    }

    /// Sends every request through `client`, such as one for a simulated cluster. Turn off its
    /// [`Config::default_retry`].
    pub fn client(mut self, client: Client) -> Self {
        self.settings.cluster = Cluster::Client(client);
        self
    }

    /// The program's version, for the `User-Agent` of its requests: `env!("CARGO_PKG_VERSION")`.
    pub fn version(mut self, version: impl Into<String>) -> Self {
        self.version = Some(version.into());
        self
    }

    /// Tells the wall time with this clock instead of the system's. Durations come from tokio's.
    pub fn clock(self, clock: Clock) -> Self {
        self.cache(|cache| cache.clock(clock))
    }

    /// Draws jitter and the suffix of this replica's name from this generator, so that a seed repeats
    /// a run. Replicas must not share a seed.
    pub fn random(self, random: Random) -> Self {
        self.cache(|cache| cache.random(random))
    }

    /// Names this replica in its Leases, in place of the machine's host name.
    pub fn host_name(mut self, name: impl Into<String>) -> Self {
        self.host_name = Some(name.into());
        self
    }

    /// Connects with the current context of a kubeconfig file.
    pub fn kubeconfig(mut self, path: impl Into<PathBuf>) -> Self {
        self.settings.cluster = Cluster::File(path.into());
        self
    }

    /// Watches only these namespaces, unless a query names its own. None means all.
    pub fn namespaces(mut self, namespaces: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.settings.namespaces = namespaces.into_iter().map(Into::into).collect();
        self
    }

    /// Watches only the namespaces whose labels match, as they come and go, unless a query names its
    /// own. With [`namespaces`](Self::namespaces), a namespace must satisfy both.
    ///
    /// The objects in a namespace that stops matching are left as they are, finalizers included.
    pub fn namespace_selector(mut self, selector: Selector) -> Self {
        self.settings.namespace_selector = selector;
        self
    }

    /// Changes the cache's other settings.
    pub fn cache(
        mut self,
        tune: impl FnOnce(CacheBuilder) -> CacheBuilder + Send + 'static,
    ) -> Self {
        self.tune_cache = Box::new(|cache| tune((self.tune_cache)(cache)));
        self
    }

    /// Works only while it holds a Lease: as the leader, or on its share of the shards.
    pub fn election(mut self, election: Election) -> Self {
        self.settings.election = Some(election);
        self
    }

    /// Serves `/healthz` and `/readyz`.
    #[cfg(feature = "probes")]
    pub fn probes(mut self, address: Address) -> Self {
        self.settings.probes = Some(address);
        self
    }

    /// Serves `/metrics`, over plain HTTP. For anything else, serve [`Metrics::encode`] yourself.
    #[cfg(feature = "metrics")]
    pub fn metrics(mut self, address: Address) -> Self {
        self.settings.metrics = Some(address);
        self
    }

    /// Serves `/debug/CONTROLLER/NAMESPACE/NAME` beside the probes: why that object last ran, its
    /// last error, and when it runs next. Anyone who reaches the port can read it.
    #[cfg(feature = "probes")]
    pub fn debug_route(mut self) -> Self {
        self.settings.debug_route = true;
        self
    }

    /// How long work may take to finish at a shutdown, or before a shard is handed over. The
    /// default is 30 seconds.
    pub fn shutdown_timeout(mut self, timeout: Duration) -> Self {
        self.settings.shutdown_timeout = timeout;
        self
    }

    /// Installs a logger, unless the process has one already.
    #[cfg(feature = "logs")]
    pub fn logs(mut self, logs: Logs) -> Self {
        self.settings.logs = Some(logs);
        self
    }

    /// Makes the client and binds the ports. Nothing is sent to the cluster yet.
    ///
    /// # Errors
    ///
    /// If there is no usable kubeconfig, a port is in use, or a setting cannot work.
    pub async fn build(self) -> Result<Manager, ManagerError> {
        let Self { name, settings, .. } = self;
        #[cfg(feature = "flags")]
        let settings = {
            let mut settings = settings;
            self.flags.map(|it| it.apply(&mut settings)).transpose()?;
            settings
        };
        #[cfg(feature = "logs")]
        if let Some(logs) = settings.logs {
            #[cfg(feature = "otlp")]
            let logs = logs.program(&name);
            logs.init()?;
        }

        #[cfg(feature = "probes")]
        let probes = Port::bind("probes", settings.probes).await?;
        #[cfg(feature = "probes")]
        if settings.debug_route && probes.is_none() {
            return Err(ManagerError::DebugWithoutProbes);
        }
        #[cfg(feature = "metrics")]
        let (metrics, metrics_port) = (
            Metrics::new(),
            Port::bind("metrics", settings.metrics).await?,
        );

        let user_agent = client::user_agent(&name, self.version.as_deref());
        let client = client::connect(
            settings.cluster,
            user_agent,
            #[cfg(feature = "metrics")]
            &metrics,
        );
        let cache = Cache::builder(client.await?)
            .namespaces(settings.namespaces)
            .namespace_selector(settings.namespace_selector);
        let cache = (self.tune_cache)(cache).build();
        let host_name = self.host_name.as_deref();
        let elector = (settings.election.as_ref())
            .map(|election| election.elector(&cache, &name, host_name, settings.shutdown_timeout))
            .transpose()?;
        let shards = elector.as_ref().map(windlass_lease::Elector::shards);
        #[cfg(feature = "metrics")]
        {
            metrics.watch_cache(&cache);
            if let Some((election, shards)) = settings.election.as_ref().zip(shards.as_ref()) {
                metrics.watch_shards(election.lease_name(&name), shards);
            }
        }
        Ok(Manager {
            name,
            cache,
            elector,
            shards,
            #[cfg(feature = "probes")]
            probes,
            #[cfg(feature = "metrics")]
            metrics,
            #[cfg(feature = "metrics")]
            metrics_port,
            #[cfg(feature = "probes")]
            debug_route: settings.debug_route,
            shutdown_timeout: settings.shutdown_timeout,
            readiness: Default::default(),
            controllers: Default::default(),
            parts: Default::default(),
        })
    }
}

impl fmt::Debug for ManagerBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ManagerBuilder({})", self.name)
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            cluster: Cluster::Inferred,
            namespaces: Vec::new(),
            namespace_selector: Selector::everything(),
            election: None,
            #[cfg(feature = "probes")]
            probes: None,
            #[cfg(feature = "metrics")]
            metrics: None,
            #[cfg(feature = "probes")]
            debug_route: false,
            shutdown_timeout: Duration::from_secs(30),
            #[cfg(feature = "logs")]
            logs: None,
        }
    }
}
