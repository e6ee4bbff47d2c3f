//! Generated objects. Workloads differ in names, images, settings and shape, and the Pods of one
//! differ in what a real cluster gives each: names, addresses, identifiers and times.

use fastrand::Rng;
use serde_json::{Value, json};

pub(crate) const NAMESPACES: usize = 20;
const WORDS: [&str; 16] = [
    "billing", "search", "orders", "gateway", "ledger", "profile", "media", "export", "audit",
    "queue", "report", "session", "catalog", "notify", "ingest", "pricing",
];

pub(crate) fn namespace(number: usize) -> String {
    format!("team-{:02}", number % NAMESPACES)
}

fn word(random: &mut Rng) -> &'static str {
    WORDS[random.usize(..WORDS.len())]
}

fn digits(random: &mut Rng, base: u32, length: usize) -> String {
    (0..length).map(|_| random.digit(base)).collect()
}

pub(crate) struct Workload {
    number: usize,
    name: String,
    template: Value,
    image_digest: String,
}

impl Workload {
    pub(crate) fn new(number: usize) -> Self {
        let random = &mut Rng::with_seed(number as u64);
        let app = format!("{}-{}-{number}", word(random), word(random));
        let hash = digits(random, 36, 10);
        let mut containers = vec![container(random, &app)];
        if number.is_multiple_of(4) {
            containers.push(container(random, "proxy"));
        }
        let labels = json!({
            "app.kubernetes.io/name": app,
            "app.kubernetes.io/part-of": word(random),
            "app.kubernetes.io/version": format!("1.{}.{}", random.u8(..40), random.u8(..9)),
            "pod-template-hash": hash,
        });
        let annotations = json!({
            "checksum/config": digits(random, 16, 64),
            "prometheus.io/scrape": "true",
        });
        let template = json!({
            "metadata": {"labels": labels, "annotations": annotations},
            "spec": {
                "containers": containers,
                "serviceAccountName": app,
                "securityContext": {"runAsNonRoot": true, "runAsUser": random.u16(1000..)},
                "volumes": [{"name": "config", "configMap": {"name": format!("{app}-config")}}],
            },
        });
        Self {
            number,
            name: format!("{app}-{hash}"),
            template,
            image_digest: digits(random, 16, 64),
        }
    }

    /// A ReplicaSet or a Deployment.
    pub(crate) fn owner(&self, kind: &str) -> Value {
        let labels = &self.template["metadata"]["labels"];
        json!({
            "apiVersion": "apps/v1",
            "kind": kind,
            "metadata": {"namespace": namespace(self.number), "name": self.name, "labels": labels},
            "spec": {"selector": {"matchLabels": labels}, "template": self.template},
        })
    }

    /// A Pod, and the status that a kubelet would give it.
    pub(crate) fn pod(&self, replica: usize, owner_uid: &str) -> (Value, Value) {
        let random = &mut Rng::with_seed((self.number << 16 | replica) as u64 ^ 1 << 63);
        let mut pod = self.template.clone();
        (pod["apiVersion"], pod["kind"]) = (json!("v1"), json!("Pod"));
        let metadata = &mut pod["metadata"];
        metadata["namespace"] = json!(namespace(self.number));
        metadata["generateName"] = json!(format!("{}-", self.name));
        metadata["name"] = json!(format!("{}-{}", self.name, digits(random, 36, 5)));
        metadata["ownerReferences"] = json!([{
            "apiVersion": "apps/v1", "kind": "ReplicaSet", "name": self.name, "uid": owner_uid,
            "controller": true, "blockOwnerDeletion": true,
        }]);
        let node = random.u8(..);
        pod["spec"]["nodeName"] = json!(format!("node-pool-a-{node}"));
        let token = json!({
            "name": format!("kube-api-access-{}", digits(random, 36, 5)),
            "projected": {"sources": [
                {"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}},
                {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
            ]},
        });
        pod["spec"]["volumes"] = json!([pod["spec"]["volumes"][0], token]);
        (pod, self.status(random, node))
    }

    fn status(&self, random: &mut Rng, node: u8) -> Value {
        let minute = format!(
            "2026-03-{:02}T{:02}:{:02}",
            random.u8(1..29),
            random.u8(..24),
            random.u8(..60)
        );
        let mut time = || format!("{minute}:{:02}Z", random.u8(..60));
        let started = time();
        let conditions = ["Initialized", "Ready", "ContainersReady", "PodScheduled"]
            .map(|kind| json!({"type": kind, "status": "True", "lastTransitionTime": time()}));
        let containers = self.template["spec"]["containers"].as_array();
        let containers = Vec::from_iter(containers.into_iter().flatten().map(|container| {
            json!({
                "name": container["name"], "image": container["image"],
                "imageID": format!("registry.example.com/apps@sha256:{}", self.image_digest),
                "containerID": format!("containerd://{}", digits(random, 16, 64)),
                "ready": true, "started": true, "restartCount": random.u8(..3),
                "state": {"running": {"startedAt": started}},
            })
        }));
        json!({"status": {
            "phase": "Running", "startTime": started,
            "hostIP": format!("192.0.2.{node}"), "podIP": format!("10.8.{node}.{}", random.u8(2..)),
            "conditions": conditions, "containerStatuses": containers,
        }})
    }
}

fn container(random: &mut Rng, name: &str) -> Value {
    let port = random.u16(3000..9000);
    let settings = Vec::from_iter((0..random.usize(2..10)).map(|number| {
        let name = format!("{}_{}_{number}", word(random), word(random)).to_uppercase();
        json!({"name": name, "value": format!("{}-{}", word(random), digits(random, 36, 8))})
    }));
    json!({
        "name": name,
        "image": format!("registry.example.com/{}/{name}:{}", word(random), digits(random, 16, 7)),
        "env": settings,
        "ports": [{"name": "http", "containerPort": port}],
        "resources": {
            "requests": {"cpu": format!("{}m", random.u16(10..900)), "memory": "128Mi"},
            "limits": {"memory": format!("{}Mi", random.u16(128..1000))},
        },
        "readinessProbe": {"httpGet": {"path": "/healthz", "port": port}},
        "volumeMounts": [{"name": "config", "mountPath": format!("/etc/{}", word(random))}],
    })
}

/// One of five kinds in turn. No two are siblings, and a Secret's bytes are random.
pub(crate) fn unlike(number: usize) -> Value {
    let random = &mut Rng::with_seed(number as u64 ^ 1 << 62);
    let name = format!("{}-{}-{number}", word(random), word(random));
    let mut object = match number % 5 {
        0 => {
            let lines = (0..random.usize(5..80))
                .map(|_| format!("{}.{} = {}\n", word(random), word(random), random.u32(..)));
            let data = json!({"settings.conf": String::from_iter(lines)});
            json!({"apiVersion": "v1", "kind": "ConfigMap", "data": data})
        }
        1 => {
            let key =
                String::from_iter((0..4 * random.usize(8..600)).map(|_| random.alphanumeric()));
            json!({"apiVersion": "v1", "kind": "Secret", "data": {"key": key}})
        }
        2 => {
            let ports = [json!({"name": word(random), "port": random.u16(1..)})];
            let spec = json!({"clusterIP": "None", "selector": {"app": name}, "ports": ports});
            json!({"apiVersion": "v1", "kind": "Service", "spec": spec})
        }
        3 => Workload::new(number).owner("Deployment"),
        _ => {
            let rules = Vec::from_iter((0..random.usize(1..8)).map(|_| {
                let group = format!("{}.example.com", word(random));
                json!({"apiGroups": [group], "resources": [word(random)], "verbs": ["get", "list"]})
            }));
            json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "rules": rules})
        }
    };
    let labels = json!({"mix": "true", "app.kubernetes.io/name": name});
    object["metadata"] =
        json!({"namespace": namespace(number / 5), "name": name, "labels": labels});
    object
}
