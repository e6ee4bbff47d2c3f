use serde::Serialize;
use serde_json::{Value, json};

use super::{
    DeployError, Problem,
    needs::LEASES,
    request::RBAC,
    role::{Role, Target},
};

const LONGEST_LABEL: usize = 63;
/// Leaves room for a suffix such as `-system`.
const LONGEST_NAME: usize = 55;

/// All that a program needs in a cluster: a namespace, its definitions, RBAC and a Deployment.
///
/// ```no_run
/// use windlass::prelude::*;
///
/// # let (definition, role) = (serde_json::json!({}), "");
/// let manifests = Manifests::new("pages").definition(definition).role(role);
/// let flags: Flags = manifests.parse_or_print();
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Manifests {
    name: String,
    namespace: String,
    image: String,
    replicas: u16,
    arguments: Vec<String>,
    definitions: Vec<Result<Value, String>>,
    role: String,
    #[cfg(feature = "webhook")]
    webhooks: crate::Webhooks,
}

/// What webhooks add to a deployment.
#[derive(Default)]
struct Serving {
    objects: Vec<Value>,
    port: Option<u16>,
    cluster_rules: Vec<Value>,
    namespace_rules: Vec<Value>,
}

impl Manifests {
    /// For the [`Manager`](crate::Manager) of this name.
    pub fn new(name: impl Into<String>) -> Self {
        let name = name.into();
        Self {
            namespace: format!("{name}-system"),
            image: format!("{name}:latest"),
            name,
            replicas: 1,
            arguments: vec!["--leader-elect".to_owned()],
            definitions: Vec::new(),
            role: String::new(),
            #[cfg(feature = "webhook")]
            webhooks: crate::Webhooks::new(),
        }
    }

    /// Adds a CustomResourceDefinition.
    pub fn definition(mut self, definition: impl Serialize) -> Self {
        let definition = serde_json::to_value(definition).map_err(|error| error.to_string());
        self.definitions.push(definition);
        self
    }

    /// The ClusterRole's rules as a YAML list, which a [`RoleCheck`](super::RoleCheck) writes:
    /// `include_str!("role.yaml")`. Those for an election are not among them.
    pub fn role(mut self, rules: impl Into<String>) -> Self {
        self.role = rules.into();
        self
    }

    /// Adds all that serving these needs: their definitions and configurations, a Service and RBAC.
    #[cfg(feature = "webhook")]
    pub fn webhooks(mut self, webhooks: crate::Webhooks) -> Self {
        self.webhooks = webhooks;
        self
    }

    /// The program's own namespace. The default is `NAME-system`.
    pub fn namespace(mut self, namespace: impl Into<String>) -> Self {
        self.namespace = namespace.into();
        self
    }

    /// An image whose entry point is the program. The default is `NAME:latest`.
    pub fn image(mut self, image: impl Into<String>) -> Self {
        self.image = image.into();
        self
    }

    /// How many Pods run. The default is one.
    pub fn replicas(mut self, count: u16) -> Self {
        self.replicas = count;
        self
    }

    /// Adds arguments for the program in its Pod, after `--leader-elect`.
    pub fn arguments(mut self, arguments: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.arguments.extend(arguments.into_iter().map(Into::into));
        self
    }

    /// The objects, in an order in which they can be applied.
    ///
    /// # Errors
    ///
    /// If the role cannot be read, or a name is one that Kubernetes refuses.
    pub fn objects(&self) -> Result<Vec<Value>, DeployError> {
        let (name, namespace) = (&self.name, &self.namespace);
        check_name("program's name", name, LONGEST_NAME)?;
        check_name("namespace", namespace, LONGEST_LABEL)?;
        let definitions = self.definitions.iter().cloned();
        let definitions = Result::<Vec<_>, _>::from_iter(definitions).map_err(Problem::Object)?;
        let serving = self.serving();
        let mut cluster_role = Role::parse(&self.role)?;
        cluster_role.extend(Role::of_rules(&serving.cluster_rules)?);
        let mut own_role = Role::of_rules(&serving.namespace_rules)?;
        // With `list` and `delete`, `--shards` can be turned on and off.
        let electing = ["get", "list", "create", "update", "delete"];
        own_role.allow(&Target::of(LEASES.0, LEASES.1), &electing);
        let mut ports = vec![
            json!({"name": "metrics", "containerPort": 8080}),
            json!({"name": "probes", "containerPort": 8081}),
        ];
        ports.extend((serving.port).map(|port| json!({"name": "webhook", "containerPort": port})));

        let mut objects = Vec::new();
        // Deleting the manifests must not take a namespace of the cluster's own along.
        if namespace != "default" && !namespace.starts_with("kube-") {
            let metadata = json!({"name": namespace});
            objects.push(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}));
        }
        objects.extend(definitions);
        let metadata = self.metadata();
        objects.push(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}));
        // The suffix keeps a program called `admin` or `view` from replacing the cluster's role.
        let everywhere = json!({"name": format!("{name}-manager"), "labels": self.labels()});
        objects.extend(self.bound("ClusterRole", &everywhere, &cluster_role));
        objects.extend(self.bound("Role", &metadata, &own_role));
        let mut deployment = self.deployment(&ports);
        if serving.port.is_some() {
            // The Service sends requests to a Pod for a moment after its deletion has begun.
            let container = &mut deployment["spec"]["template"]["spec"]["containers"][0];
            container["lifecycle"] = json!({"preStop": {"sleep": {"seconds": 5}}});
        }
        objects.push(deployment);
        // Last, since a hook refuses writes until its server runs.
        objects.extend(serving.objects);
        Ok(objects)
    }

    fn serving(&self) -> Serving {
        #[cfg(feature = "webhook")]
        if !self.webhooks.is_empty() {
            let (webhooks, name, namespace) = (&self.webhooks, &self.name, &self.namespace);
            let service = webhooks.service(name, namespace, self.labels());
            return Serving {
                objects: [vec![service], webhooks.objects(name, namespace)].concat(),
                port: Some(crate::Webhooks::PORT),
                cluster_rules: webhooks.cluster_rules(name),
                namespace_rules: webhooks.namespace_rules(name),
            };
        }
        Serving::default()
    }

    fn bound(&self, kind: &str, metadata: &Value, role: &Role) -> [Value; 2] {
        let api_version = format!("{RBAC}/v1");
        let account =
            json!({"kind": "ServiceAccount", "namespace": self.namespace, "name": self.name});
        [
            json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "rules": role.rules()}),
            json!({
                "apiVersion": api_version, "kind": format!("{kind}Binding"), "metadata": metadata,
                "roleRef": {"apiGroup": RBAC, "kind": kind, "name": metadata["name"]},
                "subjects": [account],
            }),
        ]
    }

    fn deployment(&self, ports: &[Value]) -> Value {
        let probe =
            |path| json!({"httpGet": {"path": path, "port": "probes"}, "timeoutSeconds": 5});
        // The kubelet would expand `$(NAME)`, and make `$$` one.
        let arguments = Vec::from_iter(self.arguments.iter().map(|it| it.replace('$', "$$")));
        let container = json!({
            "name": "manager", "image": self.image, "args": arguments, "ports": ports,
            "livenessProbe": probe("/healthz"), "readinessProbe": probe("/readyz"),
            "resources": {"requests": {"cpu": "10m", "memory": "64Mi"}, "limits": {"memory": "256Mi"}},
            "securityContext": {
                "allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true,
                "capabilities": {"drop": ["ALL"]},
            },
            "volumeMounts": [{"name": "tmp", "mountPath": "/tmp"}],
        });
        let pod = json!({
            "serviceAccountName": self.name,
            "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
            // Longer than the manager's own deadline.
            "terminationGracePeriodSeconds": 45,
            "containers": [container],
            "volumes": [{"name": "tmp", "emptyDir": {}}],
        });
        json!({
            "apiVersion": "apps/v1", "kind": "Deployment", "metadata": self.metadata(),
            "spec": {
                "replicas": self.replicas,
                "selector": {"matchLabels": self.labels()},
                "template": {"metadata": {"labels": self.labels()}, "spec": pod},
            },
        })
    }

    fn labels(&self) -> Value {
        json!({"app.kubernetes.io/name": self.name, "app.kubernetes.io/component": "manager"})
    }

    fn metadata(&self) -> Value {
        json!({"namespace": self.namespace, "name": self.name, "labels": self.labels()})
    }
}

fn check_name(what: &'static str, name: &str, longest: usize) -> Result<(), Problem> {
    let is_allowed = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-');
    let is_valid = (1..=longest).contains(&name.len())
        && name.bytes().all(is_allowed)
        && name.trim_matches('-') == name;
    is_valid.then_some(()).ok_or_else(|| Problem::Name {
        what,
        name: name.to_owned(),
        longest,
    })
}
