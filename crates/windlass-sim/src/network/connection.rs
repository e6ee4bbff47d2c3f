//! The tower service behind a client.

use std::convert::Infallible;
use std::sync::Weak;
use std::task::{Context, Poll};
use std::{fmt, io};

use bytes::Bytes;
use futures::future::BoxFuture;
use futures::{FutureExt, Stream, TryStreamExt};
use http_body::Frame;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use parking_lot::Mutex;
use tower::BoxError;

use super::Network;

pub(super) type Body = UnsyncBoxBody<Bytes, io::Error>;

/// A way into a [`Cluster`](crate::Cluster), as a tower service.
#[derive(Clone)]
pub struct Connection {
    pub(crate) network: Weak<Mutex<Network>>,
    pub(crate) link: usize,
}

impl<B> tower::Service<http::Request<B>> for Connection
where
    B: http_body::Body<Data: Send, Error: Into<BoxError>> + Send + 'static,
{
    type Response = http::Response<UnsyncBoxBody<Bytes, io::Error>>;
    type Error = io::Error;
    type Future = BoxFuture<'static, io::Result<Self::Response>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: http::Request<B>) -> Self::Future {
        let Self { network, link } = self.clone();
        let exchange = async move {
            let (head, body) = request.into_parts();
            let body = body.collect().await.map_err(io::Error::other)?;
            let request = http::Request::from_parts(head, body.to_bytes());
            let network = network.upgrade().ok_or(io::ErrorKind::ConnectionRefused)?;
            let answer = network.lock().submit(link, request);
            drop(network);
            let lost = |_| Err(io::ErrorKind::ConnectionReset.into());
            answer.await.unwrap_or_else(lost)
        };
        exchange.boxed()
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connection").finish_non_exhaustive()
    }
}

pub(super) fn whole(bytes: Bytes) -> Body {
    let never = |never: Infallible| match never {};
    Full::new(bytes).map_err(never).boxed_unsync()
}

pub(super) fn streamed(lines: impl Stream<Item = io::Result<Bytes>> + Send + 'static) -> Body {
    StreamBody::new(lines.map_ok(Frame::data)).boxed_unsync()
}
