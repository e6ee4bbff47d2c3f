//! A program's webhooks, and what a cluster needs in order to call them.

mod bundle;
mod flags;
mod issuer;
mod keeper;
mod migration;
mod serve;
mod versions;

use std::time::Duration;

use serde_json::{Value, json};
use windlass_webhook::{Configuration, Hook};

pub use flags::WebhookFlags;
pub use versions::Versions;

const FIELD_MANAGER: &str = "windlass-webhooks";
const SERVICE_PORT: u16 = 443;

/// The admission hooks and conversions of a program, for
/// [`Manager::serve_webhooks`](crate::Manager::serve_webhooks).
///
/// Where a method takes a `name`, it is the manager's.
#[derive(Clone, Debug)]
#[must_use]
pub struct Webhooks {
    hooks: Vec<Hook>,
    kinds: Vec<Versions>,
    lifetime: Duration,
    pause: Duration,
}

impl Webhooks {
    /// The port that a replica listens on by default.
    pub const PORT: u16 = 9443;

    /// None yet.
    pub fn new() -> Self {
        Self {
            hooks: Vec::new(),
            kinds: Vec::new(),
            lifetime: Duration::from_hours(365 * 24),
            pause: Duration::from_mins(10),
        }
    }

    /// Adds an admission hook.
    pub fn hook(mut self, hook: Hook) -> Self {
        self.hooks.push(hook);
        self
    }

    /// Adds a kind with several versions. Its definition is installed, its objects are converted, and
    /// those that are stored in another version than the storage version are migrated.
    pub fn versions(mut self, versions: Versions) -> Self {
        self.kinds.push(versions);
        self
    }

    /// How long a certificate that the program makes is valid: a year by default, and at least a
    /// minute. It is renewed when a third is left.
    pub fn certificate_lifetime(mut self, lifetime: Duration) -> Self {
        self.lifetime = lifetime.clamp(Duration::from_mins(1), Duration::from_hours(876_000));
        self
    }

    /// How long API servers and replicas get to see each step of a renewal: ten minutes by default,
    /// and at most a twelfth of the lifetime.
    pub fn renewal_pause(mut self, pause: Duration) -> Self {
        self.pause = pause;
        self
    }

    /// Whether there is nothing to serve.
    pub fn is_empty(&self) -> bool {
        self.hooks.is_empty() && self.kinds.is_empty()
    }

    /// The definitions and webhook configurations of a program that runs in `namespace`. They have no
    /// `caBundle` until it has started.
    pub fn objects(&self, name: &str, namespace: &str) -> Vec<Value> {
        let service = service_name(name);
        self.objects_at(&Configuration::at_service(
            name,
            namespace,
            &service,
            SERVICE_PORT,
        ))
    }

    /// The Service that [`objects`](Self::objects) point to, in front of the Pods with these labels.
    pub fn service(&self, name: &str, namespace: &str, pod_labels: Value) -> Value {
        let port = json!({"name": "webhook", "port": SERVICE_PORT, "targetPort": Self::PORT});
        json!({
            "apiVersion": "v1", "kind": "Service",
            "metadata": {"namespace": namespace, "name": service_name(name)},
            "spec": {"selector": pod_labels, "ports": [port]},
        })
    }

    /// The RBAC rules that serving these needs in the whole cluster.
    pub fn cluster_rules(&self, name: &str) -> Vec<Value> {
        const KEEP: &[&str] = &["get", "list", "watch", "create", "patch"];
        const DEFINITIONS: &str = "apiextensions.k8s.io";
        let mut rules = Vec::new();
        if !self.hooks.is_empty() {
            for resource in [
                "mutatingwebhookconfigurations",
                "validatingwebhookconfigurations",
            ] {
                rules.push(rule(
                    "admissionregistration.k8s.io",
                    resource,
                    Some(name),
                    KEEP,
                ));
            }
        }
        for kind in &self.kinds {
            let (resource, name) = (&kind.storage, kind.definition_name());
            let name = Some(name.as_str());
            rules.extend([
                rule(DEFINITIONS, "customresourcedefinitions", name, KEEP),
                // A definition is created with a POST, which has no name for RBAC to look at.
                rule(DEFINITIONS, "customresourcedefinitions", None, &["create"]),
                rule(
                    DEFINITIONS,
                    "customresourcedefinitions/status",
                    name,
                    &["patch"],
                ),
                rule(&resource.group, &resource.plural, None, &["list", "patch"]),
            ]);
        }
        rules
    }

    /// The RBAC rules that keeping the certificate needs, in the program's own namespace.
    pub fn namespace_rules(&self, name: &str) -> Vec<Value> {
        if self.is_empty() {
            return Vec::new();
        }
        let verbs = ["get", "list", "watch", "patch"];
        vec![
            rule("", "secrets", Some(&secret_name(name)), &verbs),
            // RBAC cannot limit a create to one name.
            rule("", "secrets", None, &["create"]),
        ]
    }

    fn objects_at(&self, configuration: &Configuration) -> Vec<Value> {
        let definitions = self.kinds.iter().map(|kind| {
            let mut definition = kind.definition();
            definition["spec"]["conversion"] = configuration.conversion(kind.conversion());
            definition
        });
        let admission = (!self.hooks.is_empty()).then(|| configuration.objects(&self.hooks));
        definitions.chain(admission.into_iter().flatten()).collect()
    }
}

impl Default for Webhooks {
    fn default() -> Self {
        Self::new()
    }
}

fn service_name(program: &str) -> String {
    format!("{program}-webhook")
}

fn secret_name(program: &str) -> String {
    format!("{program}-webhook-certificate")
}

fn rule(group: &str, resource: &str, name: Option<&str>, verbs: &[&str]) -> Value {
    let mut rule = json!({"apiGroups": [group], "resources": [resource], "verbs": verbs});
    if let Some(name) = name {
        rule["resourceNames"] = json!([name]);
    }
    rule
}
