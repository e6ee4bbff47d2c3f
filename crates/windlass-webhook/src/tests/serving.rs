//! The server, as seen by a client that the API server would never be.

use std::error::Error as _;
use std::net::SocketAddr;
use std::sync::{Arc, Barrier, mpsc};
use std::time::Duration;

use rcgen::{CertifiedKey, KeyPair};
use rustls::{ClientConfig, RootCertStore};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::task::{JoinHandle, spawn_blocking};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_util::sync::CancellationToken;

use super::{question, quorums};
use crate::certificate::provider;
use crate::site::MAX_BODY_BYTES;
use crate::{Hook, Server, ServerBuilder};

const PATH: &str = "/validate/quorums.v1.example.com";

struct Pair(CertifiedKey<KeyPair>);

impl Pair {
    fn new() -> Self {
        Self(rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap())
    }

    fn save(&self, folder: &TempDir) {
        std::fs::write(folder.path().join("crt"), self.0.cert.pem()).unwrap();
        let key = self.0.signing_key.serialize_pem();
        std::fs::write(folder.path().join("key"), key).unwrap();
    }

    /// Fails unless the server shows this certificate.
    async fn connect(&self, address: SocketAddr) -> std::io::Result<TlsStream<TcpStream>> {
        let mut roots = RootCertStore::empty();
        roots.add(self.0.cert.der().clone()).unwrap();
        let config = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots);
        let connector = TlsConnector::from(Arc::new(config.with_no_client_auth()));
        let stream = TcpStream::connect(address).await?;
        connector.connect(address.ip().into(), stream).await
    }
}

struct Running {
    folder: TempDir,
    pair: Pair,
    address: SocketAddr,
    shutdown: CancellationToken,
    task: JoinHandle<()>,
    observed: mpsc::Receiver<(String, u16)>,
}

fn builder(folder: &TempDir) -> ServerBuilder {
    Server::builder(folder.path().join("crt"), folder.path().join("key"))
}

fn any_port() -> SocketAddr {
    "127.0.0.1:0".parse().unwrap()
}

impl Running {
    async fn plain() -> Self {
        Self::start(|server| server.hook(Hook::new(quorums(), "quorums"))).await
    }

    async fn start(configure: impl FnOnce(ServerBuilder) -> ServerBuilder) -> Self {
        let (folder, pair) = (TempDir::new().unwrap(), Pair::new());
        pair.save(&folder);
        let patient = builder(&folder).client_timeout(Duration::from_secs(120));
        let server = configure(patient).bind(any_port()).await.unwrap();
        let (sender, observed) = mpsc::channel();
        let server = server.observer(move |it| drop(sender.send((it.path.to_owned(), it.code))));
        let shutdown = CancellationToken::new();
        Self {
            folder,
            pair,
            address: server.local_addr(),
            task: tokio::spawn(server.run(shutdown.clone())),
            shutdown,
            observed,
        }
    }

    /// Sends `request`, and gives all that arrives until the server closes the connection.
    async fn exchange(&self, request: &str) -> String {
        let mut reply = Vec::new();
        if let Ok(mut stream) = self.pair.connect(self.address).await {
            let _ = stream.write_all(request.as_bytes()).await;
            let _ = stream.flush().await;
            let _ = stream.read_to_end(&mut reply).await;
        }
        String::from_utf8(reply).unwrap()
    }
}

fn head(path: &str, framing: &str) -> String {
    format!("POST {path} HTTP/1.1\r\nhost: h\r\nconnection: close\r\n{framing}\r\n\r\n")
}

fn post(path: &str, body: &str) -> String {
    head(path, &format!("content-length: {}", body.len())) + body
}

fn create(name: &str) -> String {
    let question = question("CREATE", json!({"metadata": {"name": name}}), Value::Null);
    post(PATH, &json!({"request": question}).to_string())
}

#[tokio::test]
async fn a_panic_denies_only_its_own_request() {
    let strategy = quorums().with_validation(|quorum: &Value, _| {
        assert_ne!(quorum["metadata"]["name"], "secret");
        vec![]
    });
    let server = Running::start(|server| server.hook(Hook::new(strategy, "quorums"))).await;
    let denied = server.exchange(&create("secret")).await;
    assert!(denied.contains(r#""allowed":false"#) && denied.contains("panicked"));
    assert!(denied.contains(r#""uid":"u1""#) && !denied.contains("secret"));
    let allowed = server.exchange(&create("other")).await;
    assert!(allowed.contains(r#""allowed":true"#), "{allowed}");
}

#[tokio::test]
async fn bad_requests_are_refused_and_unknown_paths_are_not_observed() {
    let server = Running::plain().await;
    let too_long = format!("content-length: {}", MAX_BODY_BYTES + 1);
    let deep = format!(r#"{{"request":{{"object":{}"#, "[".repeat(100_000));
    for (request, code) in [
        (post("/other", "{}"), "404"),
        (post(PATH, "").replacen("POST", "GET", 1), "405"),
        (post(PATH, "{}"), "400"),
        (post(PATH, &deep), "400"),
        (head(PATH, &too_long), "413"),
    ] {
        assert_eq!(&server.exchange(&request).await[9..12], code);
    }
    let observed: Vec<_> = server.observed.try_iter().collect();
    let expected = [405, 400, 400, 413].map(|code| (PATH.to_owned(), code));
    assert_eq!(observed, expected);
}

#[tokio::test]
async fn a_body_of_unstated_length_is_cut_off_at_the_limit() {
    let server = Running::plain().await;
    let size = MAX_BODY_BYTES + 1;
    let head = head(PATH, "transfer-encoding: chunked");
    let request = format!("{head}{size:x}\r\n{}", " ".repeat(size));
    server.exchange(&request).await;
    assert_eq!(server.observed.try_recv().unwrap().1, 413);
}

#[tokio::test]
async fn a_client_that_stalls_at_any_step_is_dropped() {
    let server = Running::start(|server| {
        let hook = Hook::new(quorums(), "quorums");
        server.hook(hook).client_timeout(Duration::from_millis(200))
    })
    .await;
    let mut silent = TcpStream::connect(server.address).await.unwrap();
    assert_eq!(silent.read(&mut [0]).await.unwrap(), 0);
    for unfinished in ["POST /", &head(PATH, "content-length: 9")] {
        assert_eq!(server.exchange(unfinished).await, "");
    }
}

#[tokio::test]
async fn a_renewed_certificate_is_served_once_both_files_are_whole() {
    let server = Running::plain().await;
    let (renewed, certificate) = (Pair::new(), server.folder.path().join("crt"));
    std::fs::write(&certificate, renewed.0.cert.pem()).unwrap();
    server.pair.connect(server.address).await.unwrap();
    std::fs::remove_file(&certificate).unwrap();
    server.pair.connect(server.address).await.unwrap();

    renewed.save(&server.folder);
    renewed.connect(server.address).await.unwrap();
    server.pair.connect(server.address).await.unwrap_err();
}

#[tokio::test]
async fn files_saved_on_windows_are_read() {
    let folder = TempDir::new().unwrap();
    Pair::new().save(&folder);
    for path in ["crt", "key"].map(|name| folder.path().join(name)) {
        let text = std::fs::read_to_string(&path)
            .unwrap()
            .replace('\n', "\r\n");
        std::fs::write(path, format!("\u{feff}{}", text.trim_end())).unwrap();
    }
    builder(&folder).bind(any_port()).await.unwrap();
}

#[tokio::test]
async fn start_up_errors_name_their_cause() {
    let folder = TempDir::new().unwrap();
    let failure = async |builder: ServerBuilder, address| {
        let error = builder.bind(address).await.unwrap_err();
        let cause = error.source().map(ToString::to_string).unwrap_or_default();
        format!("{error}: {cause}")
    };
    let message = failure(builder(&folder), any_port()).await;
    assert!(message.contains("crt: No such file"), "{message}");

    Pair::new().save(&folder);
    let hook = Hook::new(quorums(), "quorums");
    let twice = builder(&folder).hook(hook.clone()).hook(hook);
    assert!(failure(twice, any_port()).await.starts_with("two hooks"));
    let first = builder(&folder).bind(any_port()).await.unwrap();
    let message = failure(builder(&folder), first.local_addr()).await;
    assert!(message.starts_with("cannot listen on 127.0.0.1:"));

    for (key, expected) in [
        (Pair::new().0.signing_key.serialize_pem(), "with the key"),
        ("junk".to_owned(), "key: it holds no unencrypted PEM"),
    ] {
        std::fs::write(folder.path().join("key"), key).unwrap();
        let message = failure(builder(&folder), any_port()).await;
        assert!(message.contains(expected), "{message}");
    }
}

#[tokio::test]
async fn shutdown_finishes_the_request_in_hand() {
    let barrier = Arc::new(Barrier::new(2));
    let inside = barrier.clone();
    let strategy = quorums().with_warnings(move |_: &Value| {
        inside.wait();
        inside.wait();
        vec![]
    });
    let server = Running::start(|server| server.hook(Hook::new(strategy, "quorums"))).await;
    let shutdown = server.shutdown.clone();
    let stop_midway = spawn_blocking(move || {
        barrier.wait();
        shutdown.cancel();
        barrier.wait();
    });
    let keep_alive = create("a").replace("connection: close\r\n", "");
    let reply = server.exchange(&keep_alive).await;
    assert!(reply.contains(r#""allowed":true"#), "{reply}");
    stop_midway.await.unwrap();
    server.task.await.unwrap();
}
