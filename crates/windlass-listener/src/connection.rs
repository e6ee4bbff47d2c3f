//! One client's connection, from the handshake to its last reply.

use std::{convert::Infallible, error::Error, pin::pin, sync::Arc, time::Duration};

use http_body_util::Full;
use hyper::service::service_fn;
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto,
};
use tokio::{
    net::TcpStream,
    sync::watch,
    time::{Instant, timeout},
};
use tokio_util::sync::CancellationToken;

use crate::Site;

/// The longest that the API server can be told to wait for a webhook.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);
/// Go's clients close an idle connection after 90 s. Closing first would race their next request.
const IDLE_TIMEOUT: Duration = Duration::from_secs(100);

/// Tells the listener how far a request has come.
#[derive(Clone, Debug)]
pub struct Exchange {
    step: watch::Sender<Step>,
    client_timeout: Duration,
}

#[derive(Clone, Copy, Debug)]
struct Step {
    /// None while it is the server's turn.
    awaits_client_since: Option<Instant>,
    limit: Duration,
}

impl Step {
    fn of_client(limit: Duration) -> Self {
        Self {
            awaits_client_since: Some(Instant::now()),
            limit,
        }
    }
}

impl Exchange {
    /// The request is whole. Until it is answered, its connection is not displaced by a newcomer.
    pub fn received(&self) {
        self.step.send_replace(Step {
            awaits_client_since: None,
            limit: ANSWER_TIMEOUT,
        });
    }

    pub(crate) fn new(client_timeout: Duration) -> Self {
        let step = watch::Sender::new(Step::of_client(client_timeout));
        Self {
            step,
            client_timeout,
        }
    }

    pub(crate) fn awaits_client_since(&self) -> Option<Instant> {
        self.step.borrow().awaits_client_since
    }

    /// Returns when one step has outlasted its limit.
    async fn overrun(&self) {
        let mut steps = self.step.subscribe();
        loop {
            let limit = steps.borrow_and_update().limit;
            if timeout(limit, steps.changed()).await.is_err() {
                return;
            }
        }
    }
}

pub(crate) struct Connection<S> {
    pub(crate) site: Arc<S>,
    pub(crate) exchange: Exchange,
    pub(crate) protocols: auto::Builder<TokioExecutor>,
    pub(crate) shutdown: CancellationToken,
}

impl<S: Site> Connection<S> {
    pub(crate) async fn serve(self, stream: TcpStream) {
        tokio::select! {
            biased;
            ended = self.converse(stream) => {
                if let Err(error) = ended {
                    tracing::debug!(%error, "a client's connection failed");
                }
            }
            () = self.exchange.overrun() => tracing::debug!("dropped a stalled or idle client"),
        }
    }

    async fn converse(&self, stream: TcpStream) -> Result<(), Box<dyn Error + Send + Sync>> {
        stream.set_nodelay(true)?;
        let handshake = self.shutdown.run_until_cancelled(self.site.open(stream));
        let Some(stream) = handshake.await.transpose()? else {
            return Ok(());
        };
        let (site, exchange) = (Arc::clone(&self.site), self.exchange.clone());
        let service = service_fn(move |request| {
            let (site, exchange) = (Arc::clone(&site), exchange.clone());
            async move {
                exchange
                    .step
                    .send_replace(Step::of_client(exchange.client_timeout));
                let response = site.respond(request, &exchange).await;
                exchange.step.send_replace(Step::of_client(IDLE_TIMEOUT));
                Ok::<_, Infallible>(response.map(Full::new))
            }
        });
        let mut connection = pin!(
            self.protocols
                .serve_connection(TokioIo::new(stream), service)
        );
        if let Some(ended) = self.shutdown.run_until_cancelled(&mut connection).await {
            return ended;
        }
        connection.as_mut().graceful_shutdown();
        timeout(ANSWER_TIMEOUT, connection).await?
    }
}
