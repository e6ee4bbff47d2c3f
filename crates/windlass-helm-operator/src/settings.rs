//! What the command line and the environment decide for every watch.

use std::{path::PathBuf, time::Duration};

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    /// Where custom resources are watched. Empty means everywhere.
    pub(crate) namespaces: Vec<String>,
    /// Where the releases of cluster-scoped custom resources live.
    pub(crate) release_namespace: String,
    pub(crate) max_concurrent_reconciles: usize,
    pub(crate) max_helm_processes: usize,
    /// A path, or a name to find on `PATH`.
    pub(crate) helm: PathBuf,
    pub(crate) helm_timeout: Duration,
    pub(crate) max_history: u32,
    /// Without one, Helm finds the cluster from the same environment as the operator.
    pub(crate) kubeconfig: Option<PathBuf>,
    pub(crate) suppress_override_values: bool,
    /// With an election, the time from the last moment at which this replica may write until
    /// another may take its Lease.
    pub(crate) lease_margin: Option<Duration>,
}
