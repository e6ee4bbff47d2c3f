use std::{sync::Arc, time::Duration};

use hyper_util::{rt::TokioExecutor, server::conn::auto};
use tokio::{
    net::{TcpListener, TcpStream},
    task::{AbortHandle, JoinSet},
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use crate::{Exchange, Site, connection::Connection};

const LOOK_AGAIN_AFTER: Duration = Duration::from_millis(50);

/// A bound port, and the limits on its clients.
#[derive(Debug)]
#[must_use]
pub struct Listener {
    socket: TcpListener,
    max_connections: usize,
    client_timeout: Duration,
    protocols: auto::Builder<TokioExecutor>,
}

#[derive(Default)]
struct Connections {
    tasks: JoinSet<()>,
    open: Vec<(AbortHandle, Exchange)>,
}

impl Listener {
    /// Speaks HTTP/1 on `socket`, with limits that suit probes and scrapes.
    pub fn new(socket: TcpListener) -> Self {
        Self {
            socket,
            max_connections: 32,
            client_timeout: Duration::from_secs(5),
            protocols: auto::Builder::new(TokioExecutor::new()).http1_only(),
        }
    }

    /// How many connections are served at once: 32 by default, and 1 at least.
    pub fn max_connections(mut self, count: usize) -> Self {
        self.max_connections = count.max(1);
        self
    }

    /// How long a client has to begin its first request, and to send each body: 5 s by default. It
    /// may be displaced after a twentieth of that.
    pub fn client_timeout(mut self, timeout: Duration) -> Self {
        self.client_timeout = timeout;
        self
    }

    /// Speaks HTTP/2 too.
    #[cfg(feature = "http2")]
    pub fn http2(mut self) -> Self {
        self.protocols = auto::Builder::new(TokioExecutor::new());
        self
    }

    /// Serves until `shutdown` is cancelled, and then finishes the requests that have begun.
    /// Dropping the future closes every connection at once.
    pub async fn serve(self, site: impl Site, shutdown: CancellationToken) {
        let site = Arc::new(site);
        let mut connections = Connections::default();
        while let Some(stream) = shutdown
            .run_until_cancelled(self.admit(&mut connections))
            .await
        {
            let exchange = Exchange::new(self.client_timeout);
            let connection = Connection {
                site: Arc::clone(&site),
                exchange: exchange.clone(),
                protocols: self.protocols.clone(),
                shutdown: shutdown.clone(),
            };
            let task = connections.tasks.spawn(connection.serve(stream));
            connections.open.push((task, exchange));
        }
        drop(self.socket);
        while connections.tasks.join_next().await.is_some() {}
    }

    /// The next client, once there is room for it. Those behind it wait in the kernel's queue.
    async fn admit(&self, connections: &mut Connections) -> TcpStream {
        let stream = self.accept().await;
        while connections.count() >= self.max_connections {
            // A burst of prompt clients must not displace each other.
            connections.displace_one_slower_than(self.client_timeout / 20);
            let _ = timeout(LOOK_AGAIN_AFTER, connections.tasks.join_next()).await;
        }
        stream
    }

    async fn accept(&self) -> TcpStream {
        loop {
            match self.socket.accept().await {
                Ok((stream, _)) => return stream,
                Err(error) => tracing::warn!(%error, "cannot accept a connection"),
            }
            // Most likely the process is out of files, until something ends.
            sleep(LOOK_AGAIN_AFTER).await;
        }
    }
}

impl Connections {
    fn count(&mut self) -> usize {
        while self.tasks.try_join_next().is_some() {}
        self.open.retain(|(task, _)| !task.is_finished());
        self.open.len()
    }

    fn displace_one_slower_than(&self, grace: Duration) {
        let open = self.open.iter();
        let waiting = open.filter_map(|(task, it)| Some((it.awaits_client_since()?, task)));
        let slowest = waiting.min_by_key(|(since, _)| *since);
        if let Some((_, task)) = slowest.filter(|(since, _)| since.elapsed() >= grace) {
            task.abort();
        }
    }
}
