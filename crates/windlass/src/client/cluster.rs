//! Finds the API server, and sends it requests.

use std::path::{Path, PathBuf};

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, combinators::UnsyncBoxBody};
use kube::{
    Client, Config,
    client::Body,
    config::{KubeConfigOptions, Kubeconfig},
};

use super::proxy;
use crate::{BoxError, ManagerError};

pub(super) type Reply = UnsyncBoxBody<Bytes, kube::Error>;

pub(crate) enum Cluster {
    Inferred,
    File(PathBuf),
    Config(Box<Config>),
    Client(Client),
}

pub(super) struct Connection {
    pub(super) client: Client,
    /// None if the client was given to us.
    #[cfg(feature = "metrics")]
    url: Option<http::Uri>,
    #[cfg(feature = "http2")]
    watches: Option<super::http2::Watches>,
}

impl Cluster {
    pub(super) async fn connect(self) -> Result<Connection, ManagerError> {
        let failed = ManagerError::Client;
        let config = match self {
            Self::Client(client) => return Ok(Connection::new(client, None)),
            Self::Config(config) => Ok(*config),
            Self::Inferred => {
                proxy::as_in_environment(Config::infer().await.map_err(|it| failed(it.into()))?)
            }
            Self::File(path) => match read_kubeconfig(&path).await {
                Ok(config) => proxy::as_in_environment(config),
                Err(source) => return Err(ManagerError::Kubeconfig { path, source }),
            },
        };
        let mut config = config.map_err(failed)?;
        config.default_retry = false;
        let client = Client::try_from(config.clone()).map_err(|it| failed(it.into()))?;
        Ok(Connection::new(client, Some(config)))
    }
}

impl Connection {
    #[cfg_attr(
        not(any(feature = "metrics", feature = "http2")),
        expect(unused_variables, reason = "only those features look at the config")
    )]
    fn new(client: Client, config: Option<Config>) -> Self {
        Self {
            #[cfg(feature = "metrics")]
            url: config.as_ref().map(|config| config.cluster_url.clone()),
            #[cfg(feature = "http2")]
            watches: config.map(|config| super::http2::Watches::new(client.clone(), config)),
            client,
        }
    }

    pub(super) async fn send(&self, request: Request<Body>) -> kube::Result<Response<Reply>> {
        #[cfg(feature = "http2")]
        if let Some(watches) = self
            .watches
            .as_ref()
            .filter(|_| super::http2::is_watch(&request))
        {
            return watches.open(request).await;
        }
        Ok(self.client.send(request).await?.map(BodyExt::boxed_unsync))
    }

    /// The server's host and port, if they are known.
    #[cfg(feature = "metrics")]
    pub(super) fn host(&self) -> String {
        let authority = self.url.as_ref().and_then(http::Uri::authority);
        let host = authority.and_then(|it| it.as_str().rsplit('@').next());
        host.unwrap_or_default().to_owned()
    }
}

async fn read_kubeconfig(path: &Path) -> Result<Config, BoxError> {
    let file = Kubeconfig::read_from(path)?;
    Ok(Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await?)
}
