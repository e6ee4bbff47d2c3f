use std::time::Duration;

use windlass_cache::Cache;
use windlass_lease::{Config, Elector, Error, Timings};

/// How replicas share the work. The default is one leader, with client-go's timings.
#[derive(Clone, Debug)]
#[must_use]
pub struct Election {
    pub(crate) id: Option<String>,
    pub(crate) namespace: Option<String>,
    pub(crate) shards: u32,
    pub(crate) timings: Timings,
}

impl Election {
    /// The defaults.
    pub fn new() -> Self {
        Self {
            id: None,
            namespace: None,
            shards: 1,
            timings: Timings::default(),
        }
    }

    /// Names the Lease. The default is the manager's name.
    pub fn id(mut self, id: impl Into<String>) -> Self {
        self.id = Some(id.into());
        self
    }

    /// Sets the Lease's namespace. The default is the pod's, or that of the kubeconfig's context.
    pub fn namespace(mut self, namespace: impl Into<String>) -> Self {
        self.namespace = Some(namespace.into());
        self
    }

    /// Divides the keys into 1 to 256 shards, so that several replicas work at once. All replicas
    /// must use the same number.
    pub fn shards(mut self, count: u32) -> Self {
        self.shards = count;
        self
    }

    /// Sets how often Leases are renewed, and how soon they expire.
    pub fn timings(mut self, timings: Timings) -> Self {
        self.timings = timings;
        self
    }

    pub(crate) fn lease_name<'a>(&'a self, manager: &'a str) -> &'a str {
        self.id.as_deref().unwrap_or(manager)
    }

    pub(crate) fn elector(
        &self,
        cache: &Cache,
        manager: &str,
        host_name: Option<&str>,
        drain_timeout: Duration,
    ) -> Result<Elector, Error> {
        let (client, id) = (cache.client(), self.lease_name(manager));
        let namespace = self.namespace.as_deref();
        let mut config = Config::new(namespace.unwrap_or(client.default_namespace()), id)
            .shards(self.shards)
            .timings(self.timings)
            .drain_timeout(drain_timeout)
            .clock(cache.clock().clone())
            .random(cache.random().clone());
        if let Some(name) = host_name {
            config = config.replica(name);
        }
        Elector::new(client.clone(), config)
    }
}

impl Default for Election {
    fn default() -> Self {
        Self::new()
    }
}
