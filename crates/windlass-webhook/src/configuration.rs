//! The objects that tell the API server to call the hooks.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use windlass_object::Scope;

use crate::hook::{Hook, Phase};

/// Makes a `MutatingWebhookConfiguration` and a `ValidatingWebhookConfiguration`.
///
/// Both fail closed: while no server answers, writes to the hooks' resources are refused.
#[derive(Clone, Debug)]
#[must_use]
pub struct Configuration {
    name: String,
    endpoint: Endpoint,
    ca_bundle: Option<String>,
}

#[derive(Clone, Debug)]
enum Endpoint {
    Url(String),
    Service(Value),
}

impl Configuration {
    /// Objects called `name`, for a server behind a port of a Service.
    pub fn at_service(name: &str, namespace: &str, service: &str, port: u16) -> Self {
        let service = json!({"namespace": namespace, "name": service, "port": port});
        Self::new(name, Endpoint::Service(service))
    }

    /// Objects called `name`, for a server outside the cluster, such as `https://127.0.0.1:9443`.
    pub fn at_url(name: &str, url: &str) -> Self {
        Self::new(name, Endpoint::Url(url.trim_end_matches('/').to_owned()))
    }

    fn new(name: &str, endpoint: Endpoint) -> Self {
        Self {
            name: name.to_owned(),
            endpoint,
            ca_bundle: None,
        }
    }

    /// The PEM certificates by which the API server trusts the server. Leave it out if something
    /// else fills it in, as cert-manager can.
    pub fn ca_bundle(mut self, pem: impl AsRef<[u8]>) -> Self {
        self.ca_bundle = Some(BASE64_STANDARD.encode(pem));
        self
    }

    /// The mutating and the validating configuration of `hooks`, ready to apply.
    pub fn objects<'a>(&self, hooks: impl IntoIterator<Item = &'a Hook>) -> Vec<Value> {
        let hooks: Vec<_> = hooks.into_iter().collect();
        [
            ("MutatingWebhookConfiguration", Phase::Mutate),
            ("ValidatingWebhookConfiguration", Phase::Validate),
        ]
        .map(|(kind, phase)| {
            json!({
                "apiVersion": "admissionregistration.k8s.io/v1",
                "kind": kind,
                "metadata": {"name": self.name},
                "webhooks": Value::from_iter(hooks.iter().map(|hook| self.webhook(hook, phase))),
            })
        })
        .into()
    }

    fn webhook(&self, hook: &Hook, phase: Phase) -> Value {
        let gvk = hook.strategy.gvk();
        let mut resources = vec![hook.plural.clone()];
        if hook.strategy.status().is_some() {
            resources.push(format!("{}/status", hook.plural));
        }
        let namespaced = hook.strategy.scope() == Scope::Namespaced;
        let mut webhook = json!({
            "name": hook.name(),
            "admissionReviewVersions": ["v1"],
            "clientConfig": self.client_config(hook.path(phase)),
            "failurePolicy": "Fail",
            "matchPolicy": "Equivalent",
            "sideEffects": "None",
            "rules": [{
                "apiGroups": [gvk.group()],
                "apiVersions": [gvk.version()],
                "operations": ["CREATE", "UPDATE"],
                "resources": resources,
                "scope": if namespaced { "Namespaced" } else { "Cluster" },
            }],
        });
        if let Phase::Mutate = phase {
            // What a later webhook adds gets its defaults too.
            webhook["reinvocationPolicy"] = "IfNeeded".into();
        }
        webhook
    }

    fn client_config(&self, path: String) -> Value {
        let mut config = match &self.endpoint {
            Endpoint::Url(url) => json!({"url": format!("{url}{path}")}),
            Endpoint::Service(service) => {
                let mut config = json!({"service": service});
                config["service"]["path"] = path.into();
                config
            }
        };
        if let Some(bundle) = &self.ca_bundle {
            config["caBundle"] = bundle.as_str().into();
        }
        config
    }
}
