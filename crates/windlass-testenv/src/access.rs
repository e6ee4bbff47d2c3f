use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use base64::prelude::{BASE64_STANDARD, Engine};
use http::Uri;
use kube::{Client, Config};
use serde::Serialize;
use serde_json::{Value, json};

use crate::credentials::Credentials;
use crate::error::{Context, Result};
use crate::rest::{Rest, to_json};
use crate::watchdog::Folder;

/// A way into a control plane: one address and one identity.
///
/// [`ControlPlane`](crate::ControlPlane), [`User`](crate::User) and [`Proxy`](crate::Proxy) all
/// dereference to one. It is tied to no runtime.
#[derive(Clone)]
pub struct Access {
    pub(crate) site: Arc<Site>,
    url: Uri,
    token: String,
    kubeconfig: PathBuf,
}

impl Access {
    pub(crate) fn new(site: Arc<Site>, port: u16, token: String) -> Result<Self> {
        let url = format!("https://127.0.0.1:{port}");
        let authority = BASE64_STANDARD.encode(site.credentials.certificate().pem());
        let name = "testenv";
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": name, "cluster": {"server": url, "certificate-authority-data": authority}}],
            "users": [{"name": name, "user": {"token": token}}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
            "current-context": name,
        });
        let file = site.unique_name("kubeconfig");
        let kubeconfig = site.folder.write(&file, format!("{kubeconfig:#}"))?;
        // Helm warns about a kubeconfig that others could read.
        std::fs::set_permissions(
            &kubeconfig,
            std::os::unix::fs::PermissionsExt::from_mode(0o600),
        )
        .context("cannot protect the kubeconfig")?;
        let url = url.parse().context("cannot make the server's URL")?;
        Ok(Self {
            site,
            url,
            token,
            kubeconfig,
        })
    }

    /// The same identity at another port.
    pub(crate) fn at(&self, port: u16) -> Result<Self> {
        Self::new(self.site.clone(), port, self.token.clone())
    }

    /// Another identity at the same port.
    pub(crate) fn with_token(&self, token: String) -> Result<Self> {
        Self::new(self.site.clone(), self.port(), token)
    }

    pub(crate) fn port(&self) -> u16 {
        self.url.port_u16().unwrap_or_default()
    }

    /// A new client with kube's defaults, which retry 429, 503 and 504.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime. The client works for as long as the calling runtime does.
    #[expect(
        clippy::expect_used,
        reason = "start-up has built a client from such a config"
    )]
    pub fn client(&self) -> Client {
        Client::try_from(self.config()).expect("the generated configuration is valid")
    }

    /// The configuration behind [`client`](Self::client), to adjust or to hand to a controller.
    pub fn config(&self) -> Config {
        let mut config = Config::new(self.url.clone());
        config.root_cert = Some(vec![self.site.credentials.certificate().der().to_vec()]);
        config.auth_info.token = Some(self.token.clone().into());
        config
    }

    /// A kubeconfig file, which lasts as long as the control plane.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// A command that can reach only this cluster, to run with [`Process`](crate::Process).
    ///
    /// `KUBECONFIG` is set, Helm and kubectl come first on `PATH`, and their caches are private.
    /// Inherited variables that could point a client elsewhere are removed.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        for (name, _) in std::env::vars_os().filter(|(name, _)| redirects_clients(name)) {
            command.env_remove(name);
        }
        let folder = self.site.folder.path();
        let mut path = OsString::from(folder.join("bin"));
        if let Some(inherited) = std::env::var_os("PATH") {
            path.extend([OsStr::new(":"), &inherited]);
        }
        command
            .env("PATH", path)
            .env("KUBECONFIG", &self.kubeconfig);
        for name in [
            "HELM_CACHE_HOME",
            "HELM_CONFIG_HOME",
            "HELM_DATA_HOME",
            "KUBECACHEDIR",
        ] {
            command.env(name, folder.join(name.to_lowercase()));
        }
        command
    }

    /// Creates or updates `object` by forced server-side apply, as field manager `testenv`.
    ///
    /// It needs `apiVersion`, `kind` and a name. Returns what the server stored.
    pub async fn apply(&self, object: &impl Serialize) -> Result<Value> {
        self.rest()?.apply(&to_json(object)?).await
    }

    /// The object or list at `path`, such as `/api/v1/namespaces/a/pods/b`, if there is one.
    pub async fn get(&self, path: &str) -> Result<Option<Value>> {
        self.rest()?.find(path).await
    }

    /// Sends a JSON merge patch to `path`, and returns what the server stored.
    pub async fn patch(&self, path: &str, patch: Value) -> Result<Value> {
        self.rest()?.merge(path, &patch).await
    }

    /// Deletes the object at `path`, without waiting for its finalizers.
    pub async fn delete(&self, path: &str) -> Result<()> {
        self.rest()?.delete(path).await
    }

    pub(crate) fn rest(&self) -> Result<Rest> {
        Rest::new(self.config())
    }
}

impl fmt::Debug for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Access")
            .field("url", &self.url)
            .field("kubeconfig", &self.kubeconfig)
            .finish_non_exhaustive()
    }
}

fn redirects_clients(variable: &OsStr) -> bool {
    let name = variable.to_string_lossy().to_uppercase();
    ["HELM_", "KUBERNETES_", "KUBE_RS_"]
        .iter()
        .any(|prefix| name.starts_with(prefix))
        || ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "KUBERC"].contains(&name.as_str())
}

/// What all ways into one control plane share.
pub(crate) struct Site {
    pub(crate) folder: Folder,
    pub(crate) credentials: Credentials,
    names: AtomicU64,
}

impl Site {
    pub(crate) fn new() -> Result<Arc<Self>> {
        let folder = Folder::new()?;
        let credentials = Credentials::generate(&folder)?;
        Ok(Arc::new(Self {
            folder,
            credentials,
            names: AtomicU64::new(1),
        }))
    }

    /// Fixed in width, so that no name is the start of another.
    pub(crate) fn unique_name(&self, prefix: &str) -> String {
        format!("{prefix}-{:05}", self.names.fetch_add(1, Ordering::Relaxed))
    }
}
