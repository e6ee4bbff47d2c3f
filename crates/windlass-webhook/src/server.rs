use std::collections::BTreeMap;
use std::fmt;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use windlass_listener::Listener;

use crate::certificate::{Certificate, Files, Source};
use crate::review::Phase;
use crate::site::{Route, Site};
use crate::{Conversion, Error, Hook, Identity};

/// Further connections wait in the kernel's queue.
const MAX_CONNECTIONS: usize = 128;

/// An HTTPS server of [`Hook`]s and [`Conversion`]s, bound to its port.
pub struct Server {
    listener: Listener,
    address: SocketAddr,
    site: Site,
}

impl Server {
    /// A server whose certificate chain and private key are in these PEM files.
    pub fn builder(certificate: impl Into<PathBuf>, key: impl Into<PathBuf>) -> ServerBuilder {
        ServerBuilder::new(Source::Files(Files {
            certificate: certificate.into(),
            key: key.into(),
        }))
    }

    /// A server whose certificate is in memory, such as one from a [`Keyring`](crate::Keyring).
    pub fn with_identity(identity: Identity) -> ServerBuilder {
        ServerBuilder::new(Source::Memory(identity))
    }

    /// The address that it listens on.
    pub fn local_addr(&self) -> SocketAddr {
        self.address
    }

    /// Tells `observer` of each request to a hook. Each call adds one.
    #[must_use]
    pub fn observer(mut self, observer: impl Fn(&Served<'_>) + Send + Sync + 'static) -> Self {
        self.site.observers.push(Box::new(observer));
        self
    }

    /// Serves until `shutdown` is cancelled, and then finishes the requests that have begun.
    /// Dropping the future closes every connection at once.
    pub async fn run(self, shutdown: CancellationToken) {
        self.listener.serve(self.site, shutdown).await;
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server")
            .field("address", &self.address)
            .field("paths", &self.site.routes.keys())
            .finish_non_exhaustive()
    }
}

/// A request that a [`Server`] has answered.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Served<'a> {
    /// The hook's path.
    pub path: &'a str,
    /// The HTTP status, which is 200 for a denial too.
    pub code: u16,
    /// How long the answer took.
    pub took: Duration,
}

/// Settings for a [`Server`].
#[derive(Debug)]
#[must_use]
pub struct ServerBuilder {
    source: Source,
    hooks: Vec<Hook>,
    conversions: Vec<Conversion>,
    client_timeout: Duration,
}

impl ServerBuilder {
    fn new(source: Source) -> Self {
        Self {
            source,
            hooks: Vec::new(),
            conversions: Vec::new(),
            client_timeout: Duration::from_secs(10),
        }
    }

    /// Serves `conversion`, at the path that [`Configuration`](crate::Configuration) gives it.
    pub fn conversion(mut self, conversion: Conversion) -> Self {
        self.conversions.push(conversion);
        self
    }

    /// Serves `hook`, at the paths that [`Configuration`](crate::Configuration) gives it.
    pub fn hook(mut self, hook: Hook) -> Self {
        self.hooks.push(hook);
        self
    }

    /// How long a client has to begin its first request, and to send each body: 10 s by default.
    pub fn client_timeout(mut self, timeout: Duration) -> Self {
        self.client_timeout = timeout;
        self
    }

    /// Reads the certificate and binds the port.
    ///
    /// # Errors
    /// An unusable certificate, key or address, or two hooks for one resource.
    pub async fn bind(self, address: SocketAddr) -> Result<Server, Error> {
        let listener = TcpListener::bind(address).await;
        let listener = listener.map_err(|source| Error::Listen { address, source })?;
        self.listen(listener).await
    }

    /// As [`bind`](Self::bind), on a port that is bound already.
    pub async fn listen(self, listener: TcpListener) -> Result<Server, Error> {
        let mut routes = BTreeMap::new();
        let admissions = self.hooks.iter().flat_map(|hook| {
            [Phase::Mutate, Phase::Validate]
                .map(|phase| (hook.path(phase), Route::Admit(hook.clone(), phase)))
        });
        let conversions = (self.conversions.into_iter()).map(|it| (it.path(), Route::Convert(it)));
        for (path, route) in admissions.chain(conversions) {
            if routes.insert(path.clone(), route).is_some() {
                return Err(Error::DuplicateHook(path));
            }
        }
        let certificate = Certificate::load(self.source).await?;
        let address = SocketAddr::from(([0; 4], 0));
        let failed = |source| Error::Listen { address, source };
        Ok(Server {
            address: listener.local_addr().map_err(failed)?,
            listener: Listener::new(listener)
                .max_connections(MAX_CONNECTIONS)
                .client_timeout(self.client_timeout),
            site: Site {
                certificate,
                routes,
                observers: Vec::new(),
            },
        })
    }
}
