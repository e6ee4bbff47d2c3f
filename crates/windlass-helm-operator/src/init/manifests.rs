//! The Kubernetes objects of a project.

use serde_json::{Map, Value, json};

use super::names::Names;

const RBAC: &str = "rbac.authorization.k8s.io/v1";

pub(super) fn crd(names: &Names, spec: Value) -> Value {
    let Names {
        group,
        version,
        kind,
        plural,
        ..
    } = names;
    let status = json!({
        "type": "object",
        "description": "The state of the release.",
        "x-kubernetes-preserve-unknown-fields": true,
        "properties": {"observedGeneration": {"type": "integer", "format": "int64"}},
        // kstatus takes a resource with no status for one that is ready.
        "default": {"observedGeneration": -1},
    });
    let ready = |field| format!(r#".status.conditions[?(@.type=="Ready")].{field}"#);
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group,
            "names": {"kind": kind, "plural": plural},
            "scope": if names.is_cluster_scoped { "Cluster" } else { "Namespaced" },
            "versions": [{
                "name": version,
                "served": true,
                "storage": true,
                "subresources": {"status": {}},
                "schema": {"openAPIV3Schema": {"type": "object", "properties": {
                    "spec": spec,
                    "status": status,
                }}},
                "additionalPrinterColumns": [
                    {"name": "Ready", "type": "string", "jsonPath": ready("status")},
                    {"name": "Reason", "type": "string", "jsonPath": ready("reason")},
                    {"name": "Version", "type": "string", "jsonPath": ".status.deployedRelease.chartVersion"},
                    {"name": "Revision", "type": "integer", "jsonPath": ".status.deployedRelease.revision"},
                    {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
                    {"name": "Message", "type": "string", "jsonPath": ready("message"), "priority": 1},
                ],
            }],
        },
    })
}

pub(super) fn sample(names: &Names, spec: Map<String, Value>) -> Value {
    json!({
        "apiVersion": format!("{}/{}", names.group, names.version),
        "kind": names.kind,
        "metadata": {"name": names.sample},
        "spec": spec,
    })
}

pub(super) fn rbac(names: &Names, rules: Vec<Value>) -> Vec<Value> {
    let Names {
        operator,
        namespace,
        ..
    } = names;
    let binding = |role_kind: &str, metadata: &Value| {
        json!({
            "apiVersion": RBAC,
            "kind": format!("{role_kind}Binding"),
            "metadata": metadata,
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": role_kind, "name": metadata["name"]},
            "subjects": [{"kind": "ServiceAccount", "name": operator, "namespace": namespace}],
        })
    };
    let role = |kind: &str, metadata: &Value, rules: Value| json!({"apiVersion": RBAC, "kind": kind, "metadata": metadata, "rules": rules});
    // Charts often make a ClusterRole called `CHART-operator` themselves.
    let everywhere = json!({"name": format!("{operator}-manager")});
    let at_home = json!({"name": format!("{operator}-election"), "namespace": namespace});
    let leases = json!([{
        "apiGroups": ["coordination.k8s.io"],
        "resources": ["leases"],
        "verbs": ["get", "list", "watch", "create", "update", "patch", "delete"],
    }]);
    let reader = json!({"name": format!("{operator}-metrics-reader")});
    vec![
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata(names)}),
        role("ClusterRole", &everywhere, rules.into()),
        binding("ClusterRole", &everywhere),
        role("Role", &at_home, leases),
        binding("Role", &at_home),
        role(
            "ClusterRole",
            &reader,
            json!([{"nonResourceURLs": ["/metrics"], "verbs": ["get"]}]),
        ),
    ]
}

pub(super) fn operator(names: &Names) -> Vec<Value> {
    let labels = labels(names);
    let probe = |path| json!({"httpGet": {"path": path, "port": "probes"}});
    let container = json!({
        "name": "operator",
        "image": names.image,
        "args": [
            "--leader-elect",
            format!("--leader-election-id={}", names.operator),
            "--max-helm-processes=2",
            "--metrics-bind-address=:8443",
            "--metrics-secure",
            "--metrics-require-rbac",
        ],
        "ports": [{"name": "metrics", "containerPort": 8443}, {"name": "probes", "containerPort": 8081}],
        "startupProbe": {"httpGet": probe("/healthz")["httpGet"], "periodSeconds": 2, "failureThreshold": 60},
        "livenessProbe": probe("/healthz"),
        "readinessProbe": probe("/readyz"),
        // The limit is for the Helm processes, which run only when something changes.
        "resources": {"requests": {"cpu": "10m", "memory": "64Mi"}, "limits": {"memory": "1Gi"}},
        "securityContext": {"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}},
        "volumeMounts": [{"name": "tmp", "mountPath": "/tmp"}],
    });
    let pod = json!({
        "serviceAccountName": names.operator,
        "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
        // Longer than the operator's own shutdown deadline.
        "terminationGracePeriodSeconds": 40,
        "containers": [container],
        "volumes": [{"name": "tmp", "emptyDir": {}}],
    });
    vec![
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": names.namespace}}),
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata(names), "spec": {
            "replicas": 1,
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod},
        }}),
        json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata(names), "spec": {
            "selector": labels,
            "ports": [{"name": "metrics", "port": 8443, "targetPort": "metrics"}],
        }}),
    ]
}

pub(super) fn kustomization(names: &Names) -> Value {
    json!({
        "apiVersion": "kustomize.config.k8s.io/v1beta1",
        "kind": "Kustomization",
        "namespace": names.namespace,
        "resources": ["crd.yaml", "rbac.yaml", "operator.yaml"],
    })
}

fn labels(names: &Names) -> Value {
    json!({"app.kubernetes.io/name": names.operator})
}

fn metadata(names: &Names) -> Value {
    json!({"name": names.operator, "namespace": names.namespace, "labels": labels(names)})
}
