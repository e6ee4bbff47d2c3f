//! The objects that tell the API server to call the hooks.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use windlass_object::Scope;

use crate::review::Phase;
use crate::{Conversion, Hook};

/// Makes a `MutatingWebhookConfiguration`, a `ValidatingWebhookConfiguration` and a definition's
/// `spec.conversion`.
///
/// Hooks fail closed by default: while no server answers, writes to their resources are refused.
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
                "webhooks": Value::from_iter(hooks.iter().filter_map(|hook| self.webhook(hook, phase))),
            })
        })
        .into()
    }

    /// The `spec.conversion` of the definition whose versions `conversion` converts.
    pub fn conversion(&self, conversion: &Conversion) -> Value {
        json!({
            "strategy": "Webhook",
            "webhook": {
                "conversionReviewVersions": ["v1"],
                "clientConfig": self.client_config(conversion.path()),
            },
        })
    }

    /// `None` if the hook has nothing to do in this phase.
    fn webhook(&self, hook: &Hook, phase: Phase) -> Option<Value> {
        let operations = hook.operations(phase);
        if operations.is_empty() {
            return None;
        }
        let mut resources = vec![hook.plural.clone()];
        if (hook.strategy.as_ref()).is_some_and(|it| it.status().is_some()) {
            resources.push(format!("{}/status", hook.plural));
        }
        let scope = match hook.strategy.as_ref().map(|it| it.scope()) {
            Some(Scope::Namespaced) => "Namespaced",
            Some(_) => "Cluster",
            None => "*",
        };
        let mut webhook = json!({
            "name": hook.name(),
            "admissionReviewVersions": ["v1"],
            "clientConfig": self.client_config(hook.path(phase)),
            "failurePolicy": if hook.fails_open { "Ignore" } else { "Fail" },
            "matchPolicy": "Equivalent",
            "sideEffects": "None",
            "rules": [{
                "apiGroups": [hook.gvk.group()],
                "apiVersions": [hook.gvk.version()],
                "operations": operations,
                "resources": resources,
                "scope": scope,
            }],
        });
        if let Phase::Mutate = phase {
            // What a later webhook adds gets its defaults too.
            webhook["reinvocationPolicy"] = "IfNeeded".into();
        }
        let namespaces = hook.namespace_selector.clone();
        for (field, value) in [
            (
                "namespaceSelector",
                namespaces.or_else(|| self.elsewhere(hook)),
            ),
            ("objectSelector", hook.object_selector.clone()),
            ("timeoutSeconds", hook.timeout_seconds.map(Value::from)),
        ] {
            if let Some(value) = value {
                webhook[field] = value;
            }
        }
        Some(webhook)
    }

    /// A hook on Pods, say, must not stop the Pod that would serve it from being created.
    fn elsewhere(&self, hook: &Hook) -> Option<Value> {
        let (Endpoint::Service(service), None) = (&self.endpoint, &hook.strategy) else {
            return None;
        };
        let (key, values) = ("kubernetes.io/metadata.name", [&service["namespace"]]);
        Some(json!({"matchExpressions": [{"key": key, "operator": "NotIn", "values": values}]}))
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
