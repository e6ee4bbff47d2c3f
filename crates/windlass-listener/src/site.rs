use std::io;

use bytes::Bytes;
use http::{Request, Response};
pub use hyper::body::Incoming;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
};

use crate::Exchange;

/// What a [`Listener`](crate::Listener) serves.
pub trait Site: Send + Sync + 'static {
    /// A connection after its handshake.
    type Stream: AsyncRead + AsyncWrite + Unpin + Send + 'static;

    /// Does the TLS handshake, or gives the stream back.
    fn open(&self, stream: TcpStream) -> impl Future<Output = io::Result<Self::Stream>> + Send;

    /// Answers a request. Call [`Exchange::received`] once nothing more is needed of the client.
    fn respond(
        &self,
        request: Request<Incoming>,
        exchange: &Exchange,
    ) -> impl Future<Output = Response<Bytes>> + Send;
}
