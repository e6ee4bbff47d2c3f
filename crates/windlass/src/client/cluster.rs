//! Finds the API server, and the proxy before it.

use std::path::{Path, PathBuf};

use kube::{
    Client, Config,
    config::{KubeConfigOptions, Kubeconfig},
};

use crate::{BoxError, ManagerError};

pub(crate) enum Cluster {
    Inferred,
    File(PathBuf),
    Config(Box<Config>),
    Client(Client),
}

pub(super) enum Connection {
    Config(Box<Config>),
    Client(Client),
}

impl Cluster {
    pub(super) async fn connection(self) -> Result<Connection, ManagerError> {
        let config = match self {
            Self::Client(client) => return Ok(Connection::Client(client)),
            Self::Config(config) => return Ok(Connection::Config(config)),
            Self::Inferred => Config::infer()
                .await
                .map_err(|error| ManagerError::Client(error.into()))?,
            Self::File(path) => (read_kubeconfig(&path).await)
                .map_err(|source| ManagerError::Kubeconfig { path, source })?,
        };
        Ok(Connection::Config(Box::new(config)))
    }
}

impl Connection {
    /// The server's host and port, if they are known.
    #[cfg(feature = "metrics")]
    pub(super) fn host(&self) -> String {
        let Self::Config(config) = self else {
            return String::new();
        };
        let url = &config.cluster_url;
        match (url.host().unwrap_or_default(), url.port()) {
            (host, Some(port)) => format!("{host}:{port}"),
            (host, None) => host.to_owned(),
        }
    }
}

async fn read_kubeconfig(path: &Path) -> Result<Config, BoxError> {
    let file = Kubeconfig::read_from(path)?;
    Ok(Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await?)
}
