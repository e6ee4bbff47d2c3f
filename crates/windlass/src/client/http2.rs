//! Puts many watches on few connections. `kube` speaks only HTTP/1, where each watch costs a file.

use std::{sync::Arc, time::Duration};

use futures::{FutureExt, TryFutureExt};
use http::{Request, Uri};
use http_body_util::BodyExt;
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_util::{
    client::{
        legacy::{
            self,
            connect::{HttpConnector, proxy::Tunnel},
        },
        proxy::matcher::Matcher,
    },
    rt::{TokioExecutor, TokioTimer},
};
use kube::{
    Client, Config,
    client::{Body, ConfigExt},
};
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tower::{Service, ServiceBuilder, ServiceExt, service_fn};

use super::{Answer, Transport, send_through};
use crate::BoxError;

/// The API server allows 100 streams on a connection unless it is told otherwise, and hyper would
/// make those beyond wait for ever.
const WATCHES_PER_LANE: usize = 90;
/// Until a lane has its connection, each request dials one of its own.
const OPENING_PER_LANE: usize = 8;
/// As in client-go.
const PING_PERIOD: Duration = Duration::from_secs(30);
const PING_TIMEOUT: Duration = Duration::from_secs(15);

/// The first lane is `kube`'s own client, which is all that most programs need. Each further one is
/// one HTTP/2 connection, or as many of HTTP/1 as it takes if the server offers nothing else.
pub(super) struct Watches {
    /// None if the client was given to us, which then carries every watch.
    config: Option<Config>,
    lanes: Mutex<Vec<Arc<Lane>>>,
}

/// Each open watch holds a reference to its lane.
#[derive(Default)]
struct Lane {
    /// A client of its own, and the turns to open a watch on it.
    multiplexer: Option<(Client, Arc<Semaphore>)>,
}

impl Watches {
    pub(super) fn new(config: Option<Config>) -> Self {
        let lanes = Mutex::new(vec![Arc::default()]);
        Self { config, lanes }
    }

    /// Sends a watch on a lane with room, and anything else through `transport`.
    pub(super) fn route(&self, request: Request<Body>, transport: &mut Transport) -> Answer {
        let query = request.uri().query().unwrap_or_default();
        let is_watch = query.split('&').any(|parameter| parameter == "watch=true");
        let Some(config) = self.config.as_ref().filter(|_| is_watch) else {
            return transport.call(request);
        };
        let lane = self.lane_with_room(config);
        let answer = match lane.multiplexer.clone() {
            None => transport.call(request),
            Some((client, opening)) => Box::pin(async move {
                let _turn = opening.acquire().await;
                send_through(client, request).await
            }),
        };
        let hold_lane = move |frame| {
            let _held = &lane;
            frame
        };
        let held = answer.map_ok(|it| it.map(|body| body.map_frame(hold_lane).boxed_unsync()));
        held.boxed()
    }

    fn lane_with_room(&self, config: &Config) -> Arc<Lane> {
        let mut lanes = self.lanes.lock();
        if let Some(lane) = lanes
            .iter()
            .find(|it| Arc::strong_count(it) <= WATCHES_PER_LANE)
        {
            return Arc::clone(lane);
        }
        let client = multiplexing_client(config)
            .inspect_err(|reason| tracing::warn!(%reason, "no HTTP/2, so each watch costs a file"));
        let opening = Arc::new(Semaphore::new(OPENING_PER_LANE));
        let multiplexer = client.ok().zip(Some(opening));
        let lane = Arc::new(Lane { multiplexer });
        lanes.push(Arc::clone(&lane));
        lane
    }
}

fn multiplexing_client(config: &Config) -> Result<Client, BoxError> {
    let mut tls = HttpsConnectorBuilder::new()
        .with_tls_config(config.rustls_client_config()?)
        .https_or_http();
    if let Some(name) = config.tls_server_name.clone() {
        tls = tls.with_server_name_resolver(FixedServerNameResolver::new(name.try_into()?));
    }
    let mut direct = HttpConnector::new();
    direct.enforce_http(false);
    direct.set_connect_timeout(config.connect_timeout);
    let tunnel = (config.proxy_url.as_ref())
        .map(|url| tunnel(url, &config.cluster_url, direct.clone()))
        .transpose()?;
    let dial = service_fn(move |server: Uri| {
        let (direct, tunnel) = (direct.clone(), tunnel.clone());
        async move {
            Ok::<_, BoxError>(match tunnel {
                Some(tunnel) => tunnel.oneshot(server).await?,
                None => direct.oneshot(server).await?,
            })
        }
    });
    let transport: legacy::Client<_, Body> = legacy::Client::builder(TokioExecutor::new())
        .timer(TokioTimer::new())
        .pool_timer(TokioTimer::new())
        .http2_keep_alive_interval(PING_PERIOD)
        .http2_keep_alive_timeout(PING_TIMEOUT)
        .build(tls.enable_all_versions().wrap_connector(dial));
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(transport);
    Ok(Client::new(service, &config.default_namespace))
}

fn tunnel(
    proxy: &Uri,
    server: &Uri,
    direct: HttpConnector,
) -> Result<Tunnel<HttpConnector>, BoxError> {
    let parsed = Matcher::builder()
        .all(proxy.to_string())
        .build()
        .intercept(server);
    let parsed = parsed.filter(|_| proxy.scheme_str() == Some("http"));
    let parsed = parsed.ok_or("the proxy's scheme is not http")?;
    let tunnel = Tunnel::new(parsed.uri().clone(), direct);
    Ok(match parsed.basic_auth() {
        Some(credentials) => tunnel.with_auth(credentials.clone()),
        None => tunnel,
    })
}

/// The TLS stack is the application's choice, and [`ConfigExt`] has a method of this name only if it
/// chose rustls. The compiler prefers that one, whose receiver needs one reference less.
#[allow(dead_code, reason = "unused if the application chose rustls")]
trait WithoutRustls {
    fn rustls_client_config<T>(&self) -> Result<T, &'static str> {
        Err("kube is built without rustls")
    }
}

impl WithoutRustls for &Config {}
