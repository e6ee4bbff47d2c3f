//! The simulator behind a socket, in real time.

use std::fs;
use std::io::{ErrorKind, Write};
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, bail};
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Request};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tower::{BoxError, ServiceExt};
use windlass_sim::Cluster;

use crate::protobuf;

const NAME: &str = "windlass-sim";
/// More than the simulator takes, so that the refusal is its own.
const BODY_LIMIT: usize = 8 << 20;

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// The kubeconfig to write once it is ready. It is removed at the end
    #[arg(long, value_name = "FILE")]
    kubeconfig: PathBuf,
    /// Make every workload ready, as `helm install --wait` needs
    #[arg(long)]
    play_workloads: bool,
    /// Store this kind without defaults or validation, such as networking.k8s.io/v1/Ingress
    #[arg(long, value_name = "API_VERSION/KIND")]
    unchecked: Vec<String>,
    /// What UIDs and generated names follow from
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

#[tokio::main(flavor = "current_thread")]
pub(crate) async fn run(flags: Flags) -> Result<()> {
    let cluster = Cluster::starting_at(flags.seed, SystemTime::now());
    if flags.play_workloads {
        cluster.play_workloads();
    }
    for name in &flags.unchecked {
        let (api_version, kind) = name.rsplit_once('/').unwrap_or(("v1", name));
        (cluster.store_unchecked(api_version, kind)).context("--unchecked")?;
    }
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let url = format!("http://{}", listener.local_addr()?);
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let file = &flags.kubeconfig;
    write_kubeconfig(file, &url).with_context(|| format!("cannot write {}", file.display()))?;
    println!(
        "Serving at {url}. Use: export KUBECONFIG={}",
        file.display()
    );

    tokio::select! {
        biased;
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
        served = serve(&listener, &cluster) => served?,
    }
    fs::remove_file(file).with_context(|| format!("cannot remove {}", file.display()))
}

async fn serve(listener: &TcpListener, cluster: &Cluster) -> Result<()> {
    let connection = cluster.connection();
    loop {
        let (stream, _) = listener.accept().await?;
        let (cluster, connection) = (cluster.clone(), connection.clone());
        let forward = service_fn(move |request: Request<Incoming>| {
            // Nobody reads the log, which would otherwise grow for ever.
            cluster.take_requests();
            let connection = connection.clone();
            async move {
                let request = translate(request).await.map_err(std::io::Error::other)?;
                connection.oneshot(request).await
            }
        });
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), forward));
    }
}

/// Protobuf that is not translated goes on as it is, for the simulator to refuse by name.
async fn translate(
    request: Request<Incoming>,
) -> Result<Request<Full<hyper::body::Bytes>>, BoxError> {
    let (mut head, body) = request.into_parts();
    let mut body = Limited::new(body, BODY_LIMIT).collect().await?.to_bytes();
    if let Some(object) = protobuf::to_json(&body) {
        body = object.to_string().into();
        (head.headers).insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    }
    Ok(Request::from_parts(head, Full::new(body)))
}

/// The file appears whole. It replaces only an empty one, or one from an earlier run.
fn write_kubeconfig(file: &Path, url: &str) -> Result<()> {
    let is_ours = |bytes: &[u8]| {
        let old: Value = serde_json::from_slice(bytes).unwrap_or_default();
        old["clusters"][0]["name"] == NAME && old["clusters"][1].is_null()
    };
    match fs::read(file) {
        Ok(bytes) if !bytes.is_empty() && !is_ours(&bytes) => {
            bail!("it exists, and is not the simulator's")
        }
        Err(error) if error.kind() != ErrorKind::NotFound => return Err(error.into()),
        _ => {}
    }
    let kubeconfig = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": NAME,
        "clusters": [{"name": NAME, "cluster": {"server": url}}],
        "users": [{"name": NAME, "user": {}}],
        "contexts": [{"name": NAME, "context": {"cluster": NAME, "user": NAME}}],
    });
    let file = std::path::absolute(file)?;
    let mut draft = tempfile::NamedTempFile::new_in(file.parent().context("it is no file")?)?;
    writeln!(draft, "{kubeconfig:#}")?;
    draft.persist(file)?;
    Ok(())
}
