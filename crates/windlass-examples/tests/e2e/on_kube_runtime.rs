use serde_json::json;
use windlass_testenv::Process;

use crate::tour::Tour;

pub(crate) const MANIFESTS: &str = "
apiVersion: v1
kind: ServiceAccount
metadata: {name: web}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: web}
spec: {podSelector: {}}
";

#[tokio::test]
async fn tour() {
    let tour = Tour::begin().await;
    let mut command = tour.proxy.command(env!("CARGO_BIN_EXE_on-kube-runtime"));
    let _controller = Process::spawn(&mut command).unwrap();
    let owned = [
        tour.path("api/v1", "serviceaccounts/web"),
        tour.path("apis/networking.k8s.io/v1", "networkpolicies/web"),
    ];

    println!("Creating the ConfigMap `source` with:{MANIFESTS}");
    let source = json!({
        "apiVersion": "v1", "kind": "ConfigMap",
        "metadata": {"namespace": tour.namespace, "name": "source", "labels": {"example.com/manifests": ""}},
        "data": {"manifests": MANIFESTS},
    });
    tour.plane.apply(&source).await.unwrap();
    for path in &owned {
        tour.sees(path, "/metadata/ownerReferences/0/name", "source")
            .await;
    }

    tour.delete(&tour.path("api/v1", "configmaps/source")).await;
    for path in &owned {
        tour.sees_gone(path).await;
    }
}
