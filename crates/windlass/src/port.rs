use std::net::SocketAddr;

use axum::Router;
use tokio::net::TcpListener;

use crate::{
    Address, ManagerError,
    lifecycle::{Part, Stage},
};

/// A port that is bound, but not served yet.
#[derive(Debug)]
pub(crate) struct Port {
    what: &'static str,
    listener: TcpListener,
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
        Part::new(name.clone(), Stage::Endpoints, |_| async {
            let served = axum::serve(self.listener, routes).await;
            served.map_err(|error| ManagerError::Task {
                name,
                source: error.into(),
            })
        })
    }
}
