//! Replicas that serve webhooks at one address, with only the permissions that `Webhooks` asks for.

use std::{net::SocketAddr, sync::Arc};

use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::net::{TcpListener, TcpStream};
use tokio_util::task::AbortOnDropHandle;
use windlass::{Manager, ManagerBuilder, ManagerError, WebhookFlags, Webhooks, prelude::*};
use windlass_testenv::{ControlPlane, User, free_port};

pub(crate) struct Program {
    pub(crate) plane: &'static ControlPlane,
    /// Also the name of its namespace.
    pub(crate) name: String,
    pub(crate) user: User,
    url: String,
    backends: Arc<Mutex<Vec<SocketAddr>>>,
    _service: AbortOnDropHandle<()>,
}

pub(crate) struct Replica {
    pub(crate) address: SocketAddr,
    _running: AbortOnDropHandle<Result<(), ManagerError>>,
}

impl Program {
    pub(crate) async fn new(webhooks: &Webhooks) -> Self {
        let plane = ControlPlane::shared().await.unwrap();
        let (name, user) = (
            plane.namespace().await.unwrap(),
            plane.user().await.unwrap(),
        );
        user.grant(None, webhooks.cluster_rules(&name))
            .await
            .unwrap();
        user.grant(Some(&name), webhooks.namespace_rules(&name))
            .await
            .unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let backends = Arc::default();
        Self {
            plane,
            name,
            user,
            url: format!("https://{}", listener.local_addr().unwrap()),
            _service: AbortOnDropHandle::new(tokio::spawn(balance(
                listener,
                Arc::clone(&backends),
            ))),
            backends,
        }
    }

    pub(crate) fn builder(&self) -> ManagerBuilder {
        Manager::builder(&self.name).config(self.user.config())
    }

    pub(crate) async fn start(
        &self,
        builder: ManagerBuilder,
        webhooks: &Webhooks,
        more_flags: &[&str],
    ) -> Result<Replica, ManagerError> {
        let address = SocketAddr::from(([127, 0, 0, 1], free_port().unwrap()));
        let flags = [
            "test",
            &format!("--webhook-bind-address={address}"),
            &format!("--webhook-url={}", self.url),
            &format!("--webhook-namespace={}", self.name),
        ];
        let flags = WebhookFlags::parse_from(flags.iter().chain(more_flags));
        let manager = builder.build().await?;
        manager.serve_webhooks(webhooks.clone(), &flags).await?;
        self.backends.lock().push(address);
        let running = tokio::spawn(manager.run_until(std::future::pending()));
        Ok(Replica {
            address,
            _running: AbortOnDropHandle::new(running),
        })
    }

    pub(crate) async fn get(&self, path: &str) -> Value {
        self.plane.get(path).await.unwrap().unwrap_or_default()
    }

    pub(crate) fn secret(&self) -> String {
        let name = &self.name;
        format!("/api/v1/namespaces/{name}/secrets/{name}-webhook-certificate")
    }

    /// `mutating` or `validating`.
    pub(crate) fn configuration(&self, sort: &str) -> String {
        format!(
            "/apis/admissionregistration.k8s.io/v1/{sort}webhookconfigurations/{}",
            self.name
        )
    }
}

pub(crate) fn decoded(base64: &Value) -> String {
    let bytes = BASE64_STANDARD.decode(base64.as_str().unwrap_or_default());
    String::from_utf8(bytes.unwrap()).unwrap()
}

/// As a Service does, gives each connection to the next replica that is up.
async fn balance(listener: TcpListener, backends: Arc<Mutex<Vec<SocketAddr>>>) {
    while let Ok((mut client, _)) = listener.accept().await {
        let order = backends.lock().clone();
        if let Ok(mut replica) = TcpStream::connect(&order[..]).await {
            backends.lock().rotate_left(1);
            for stream in [&client, &replica] {
                stream.set_nodelay(true).unwrap();
            }
            tokio::spawn(
                async move { tokio::io::copy_bidirectional(&mut client, &mut replica).await },
            );
        }
    }
}

/// A kind in `$group` whose `v1` has a length in metres, and whose `v2` has it in centimetres.
macro_rules! ropes {
    ($group:literal) => {
        $crate::hooked::ropes!($group, v1, "v1", metres);
        $crate::hooked::ropes!($group, v2, "v2", centimetres);

        impl From<v1::Rope> for v2::Rope {
            fn from(v1::Rope { metadata, spec }: v1::Rope) -> Self {
                let spec = v2::Spec {
                    centimetres: spec.metres * 100,
                };
                Self { metadata, spec }
            }
        }

        impl TryFrom<v2::Rope> for v1::Rope {
            type Error = &'static str;

            fn try_from(v2::Rope { metadata, spec }: v2::Rope) -> Result<Self, &'static str> {
                let whole = (spec.centimetres % 100 == 0).then_some(spec.centimetres / 100);
                let spec = v1::Spec {
                    metres: whole.ok_or("not whole metres")?,
                };
                Ok(Self { metadata, spec })
            }
        }

        fn versions() -> windlass::Versions {
            windlass::Versions::hub::<v1::Rope>().spoke::<v2::Rope, v1::Rope>()
        }
    };
    ($group:literal, $module:ident, $version:literal, $field:ident) => {
        mod $module {
            #[derive(
                Clone,
                Debug,
                kube::CustomResource,
                schemars::JsonSchema,
                serde::Deserialize,
                serde::Serialize,
            )]
            #[kube(group = $group, version = $version, kind = "Rope", namespaced)]
            pub(crate) struct Spec {
                pub(crate) $field: i32,
            }
        }
    };
}
pub(crate) use ropes;
