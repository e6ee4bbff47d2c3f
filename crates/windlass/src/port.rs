use std::{io, net::SocketAddr};

use axum::Router;
use bytes::Bytes;
use http::{Request, Response};
use tokio::net::{TcpListener, TcpStream};
use tower::ServiceExt;
use windlass_listener::{Exchange, Incoming, Listener, Site};

use crate::{
    Address, ManagerError,
    lifecycle::{Part, Stage},
};

/// A port that is bound, but not served yet.
#[derive(Debug)]
pub(crate) struct Port {
    what: &'static str,
    pub(crate) listener: TcpListener,
    pub(crate) address: SocketAddr,
}

impl Port {
    pub(crate) async fn bind(
        what: &'static str,
        address: Option<Address>,
    ) -> Result<Option<Self>, ManagerError> {
        let address = address.unwrap_or(Address::OFF);
        let port = address.bind().await.and_then(|listener| {
            let port = |listener: TcpListener| {
                let address = listener.local_addr()?;
                tracing::info!(what, %address, "serving");
                Ok(Self {
                    what,
                    listener,
                    address,
                })
            };
            listener.map(port).transpose()
        });
        port.map_err(|source| ManagerError::Listen {
            what,
            address,
            source,
        })
    }

    pub(crate) fn serve(self, routes: Router) -> Part {
        let name = format!("the server of the {}", self.what);
        Part::new(name, Stage::Endpoints, |stop| async {
            Listener::new(self.listener)
                .serve(Routes(routes), stop)
                .await;
            Ok(())
        })
    }
}

/// Plain HTTP, and requests that have no body.
struct Routes(Router);

impl Site for Routes {
    type Stream = TcpStream;

    async fn open(&self, stream: TcpStream) -> io::Result<TcpStream> {
        Ok(stream)
    }

    async fn respond(&self, request: Request<Incoming>, exchange: &Exchange) -> Response<Bytes> {
        exchange.received();
        let Ok(response) = self.0.clone().oneshot(request).await;
        let (head, body) = response.into_parts();
        let body = axum::body::to_bytes(body, usize::MAX).await;
        Response::from_parts(head, body.unwrap_or_default())
    }
}
