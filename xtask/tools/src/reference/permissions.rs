//! What each example may do. Its tour runs with exactly this.

use serde_json::{Value, json};

const RBAC: &str = "rbac.authorization.k8s.io";
const OWN: &[&str] = &[
    "get", "list", "watch", "create", "update", "patch", "delete",
];
const INSTALL: &[&str] = &["get", "create", "patch"];

pub(crate) struct Example {
    pub(crate) name: &'static str,
    plural: &'static str,
    /// A group, its resources, and verbs.
    needs: &'static [(
        &'static str,
        &'static [&'static str],
        &'static [&'static str],
    )],
}

pub(crate) const EXAMPLES: [Example; 6] = [
    Example {
        name: "smallest",
        plural: "pages",
        needs: &[("", &["configmaps"], OWN)],
    },
    Example {
        name: "notes",
        plural: "notes",
        needs: &[],
    },
    Example {
        name: "node-agent",
        plural: "nodeagents",
        needs: &[
            ("", &["configmaps", "serviceaccounts"], OWN),
            ("apps", &["daemonsets"], OWN),
            (RBAC, &["clusterroles", "clusterrolebindings"], OWN),
            // Nobody may grant a permission that they lack.
            ("", &["nodes"], &["get"]),
            (
                "coordination.k8s.io",
                &["leases"],
                &["get", "create", "update"],
            ),
            (
                "admissionregistration.k8s.io",
                &[
                    "mutatingwebhookconfigurations",
                    "validatingwebhookconfigurations",
                ],
                INSTALL,
            ),
        ],
    },
    Example {
        name: "workers",
        plural: "workers",
        needs: &[
            ("", &["secrets"], &["list", "watch"]),
            ("apps", &["deployments"], OWN),
            ("scheduling.k8s.io", &["priorityclasses"], OWN),
        ],
    },
    Example {
        name: "database",
        plural: "databases",
        needs: &[
            ("", &["secrets", "services"], OWN),
            ("apps", &["statefulsets"], OWN),
            ("batch", &["jobs"], OWN),
            ("", &["persistentvolumeclaims", "pods"], &["list"]),
        ],
    },
    Example {
        name: "reflector",
        plural: "reflections",
        needs: &[("", &["secrets"], OWN)],
    },
];

impl Example {
    pub(crate) fn cluster_role(&self) -> Value {
        let [status, finalizers] =
            ["status", "finalizers"].map(|it| format!("{}/{it}", self.plural));
        let mut definition = rule(
            "apiextensions.k8s.io",
            &["customresourcedefinitions"],
            INSTALL,
        );
        definition["resourceNames"] = json!([format!("{}.example.com", self.plural)]);
        let mut rules = vec![
            definition,
            rule(
                "example.com",
                &[self.plural],
                &["get", "list", "watch", "patch"],
            ),
            rule("example.com", &[&status], &["patch"]),
            rule("example.com", &[&finalizers], &["update"]),
            rule("", &["events"], &["create", "patch"]),
            rule("", &["namespaces"], &["list", "watch"]),
        ];
        rules.extend(
            (self.needs.iter()).map(|(group, resources, verbs)| rule(group, resources, verbs)),
        );
        json!({
            "apiVersion": format!("{RBAC}/v1"), "kind": "ClusterRole",
            "metadata": {"name": self.name}, "rules": rules,
        })
    }
}

fn rule(group: &str, resources: &[&str], verbs: &[&str]) -> Value {
    json!({"apiGroups": [group], "resources": resources, "verbs": verbs})
}
