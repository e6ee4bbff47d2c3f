//! A kubeconfig for a Pod. Without one, Helm's client does not combine the Pod's own credentials
//! with a user to act as.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use serde_json::{Value, json};

use crate::Error;

const CREDENTIALS: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

/// Writes one into `folder`, if this is a Pod and Helm would find no other.
pub(super) fn kubeconfig_in(folder: &Path) -> Result<Option<PathBuf>, Error> {
    let has_its_own = env::var_os("KUBECONFIG").is_some_and(|it| !it.is_empty())
        || env::home_dir().is_some_and(|home| home.join(".kube/config").exists());
    let (false, Ok(host), Ok(port)) = (
        has_its_own,
        env::var("KUBERNETES_SERVICE_HOST"),
        env::var("KUBERNETES_SERVICE_PORT"),
    ) else {
        return Ok(None);
    };
    let path = folder.join("kubeconfig");
    fs::write(&path, kubeconfig(&host, &port).to_string())
        .map_err(Error::during("cannot write a kubeconfig for Helm"))?;
    Ok(Some(path))
}

fn kubeconfig(host: &str, port: &str) -> Value {
    let host = if host.contains(':') {
        format!("[{host}]")
    } else {
        host.to_owned()
    };
    let cluster = json!({"server": format!("https://{host}:{port}"), "certificate-authority": format!("{CREDENTIALS}/ca.crt")});
    json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "pod",
        "clusters": [{"name": "pod", "cluster": cluster}],
        "users": [{"name": "pod", "user": {"tokenFile": format!("{CREDENTIALS}/token")}}],
        "contexts": [{"name": "pod", "context": {"cluster": "pod", "user": "pod"}}],
    })
}
