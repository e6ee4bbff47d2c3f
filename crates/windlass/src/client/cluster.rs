//! Finds the API server, and the way to it.

use std::path::{Path, PathBuf};

use futures::future::BoxFuture;
use http::Response;
use http_body_util::BodyExt;
use kube::{
    Client, Config,
    client::{ClientBuilder, DynBody},
    config::{KubeConfigOptions, Kubeconfig},
};
use tower::{ServiceBuilder, service_fn};

use super::{Transport, proxy, send_through};
use crate::{BoxError, ManagerError};

pub(crate) enum Cluster {
    Inferred,
    File(PathBuf),
    Config(Box<Config>),
    Client(Client),
}

pub(super) struct Connection {
    pub(super) builder: ClientBuilder<Transport>,
    /// None if the client was given to us.
    #[cfg_attr(
        not(any(feature = "metrics", feature = "http2")),
        expect(dead_code, reason = "only those features look at the config")
    )]
    pub(super) config: Option<Config>,
}

impl Cluster {
    pub(super) fn connect(self) -> BoxFuture<'static, Result<Connection, ManagerError>> {
        Box::pin(self.open())
    }

    async fn open(self) -> Result<Connection, ManagerError> {
        let failed = ManagerError::Client;
        let config = match self {
            Self::Client(client) => return Ok(Connection::through(client)),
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
        let builder = ClientBuilder::try_from(config.clone()).map_err(|it| failed(it.into()))?;
        let boxed = |reply: Response<Box<DynBody>>| reply.map(BodyExt::boxed_unsync);
        Ok(Connection {
            builder: builder.with_layer(&ServiceBuilder::new().boxed().map_response(boxed)),
            config: Some(config),
        })
    }
}

impl Connection {
    fn through(client: Client) -> Self {
        let (namespace, until) = (client.default_namespace().to_owned(), *client.valid_until());
        let send = service_fn(move |request| send_through(client.clone(), request));
        Self {
            builder: ClientBuilder::new(Transport::new(send), namespace).with_valid_until(until),
            config: None,
        }
    }

    /// The server's host and port, if they are known.
    #[cfg(feature = "metrics")]
    pub(super) fn host(&self) -> String {
        let authority = (self.config.as_ref()).and_then(|it| it.cluster_url.authority());
        let host = authority.and_then(|it| it.as_str().rsplit('@').next());
        host.unwrap_or_default().to_owned()
    }
}

async fn read_kubeconfig(path: &Path) -> Result<Config, BoxError> {
    let file = Kubeconfig::read_from(path)?;
    Ok(Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await?)
}
