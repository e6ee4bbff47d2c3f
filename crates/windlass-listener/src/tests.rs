use std::{io, net::SocketAddr, sync::Arc, time::Duration};

use bytes::Bytes;
use http::{Request, Response};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::Barrier,
};
use tokio_util::sync::CancellationToken;

use crate::{Exchange, Incoming, Listener, Site};

/// Answers `/held` only after the test has met it twice at the barrier.
struct Answers(Arc<Barrier>);

impl Site for Answers {
    type Stream = TcpStream;

    async fn open(&self, stream: TcpStream) -> io::Result<TcpStream> {
        Ok(stream)
    }

    async fn respond(&self, request: Request<Incoming>, exchange: &Exchange) -> Response<Bytes> {
        exchange.received();
        if request.uri() == "/held" {
            self.0.wait().await;
            self.0.wait().await;
        }
        Response::new("answered".into())
    }
}

async fn send(address: SocketAddr, text: &str) -> TcpStream {
    let mut stream = TcpStream::connect(address).await.unwrap();
    stream.write_all(text.as_bytes()).await.unwrap();
    stream
}

/// All that comes until the server closes or resets the connection.
async fn rest(mut stream: TcpStream) -> String {
    let mut text = String::new();
    let _ = stream.read_to_string(&mut text).await;
    text
}

#[tokio::test]
async fn a_newcomer_displaces_a_slow_or_idle_client_but_never_one_that_is_being_answered() {
    let socket = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (address, barrier) = (socket.local_addr().unwrap(), Arc::new(Barrier::new(2)));
    let listener = Listener::new(socket)
        .max_connections(2)
        .client_timeout(Duration::from_secs(10));
    tokio::spawn(listener.serve(Answers(barrier.clone()), CancellationToken::new()));
    let held = send(address, "GET /held HTTP/1.0\r\n\r\n").await;
    barrier.wait().await;

    let idle = send(address, "GET / HTTP/1.1\r\nhost: h\r\n\r\n").await;
    let slow = send(address, "GET /metr").await;
    let prompt = send(address, "GET / HTTP/1.0\r\n\r\n").await;
    assert!(rest(prompt).await.ends_with("answered"));
    assert!(rest(idle).await.ends_with("answered"));
    assert_eq!(rest(slow).await, "");

    barrier.wait().await;
    assert!(rest(held).await.ends_with("answered"));
}
