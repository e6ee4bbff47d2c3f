use std::time::Duration;

use serde_json::json;
use windlass_testenv::Process;
use windlass_testenv::{Convergence, Run};

use crate::tour::Tour;

const MANIFESTS: &str = "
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

/// The other examples have scenarios on the simulator. This one runs on kube-runtime's own clock.
#[tokio::test]
async fn it_converges() {
    let tour = Tour::apart().await;
    let create = |run: Run| async move {
        let labels = json!({"example.com/manifests": ""});
        let source = json!({
            "apiVersion": "v1", "kind": "ConfigMap",
            "metadata": {"namespace": run.namespace(), "name": "source", "labels": labels},
            "data": {"manifests": MANIFESTS},
        });
        run.apply(&source).await
    };
    let delete = |run: Run| async move { run.delete(&run.path("v1", "configmaps/source")).await };
    let check = Convergence::of_program(|run| run.command(env!("CARGO_BIN_EXE_on-kube-runtime")))
        .step("create", create)
        .until(|state| state.objects().count() == 3)
        .step("delete", delete)
        .until(|state| state.objects().next().is_none())
        .schedules("seeds=0..1")
        .quiet_period(Duration::from_millis(500));
    assert!(check.check(tour.plane).await.unwrap().faults > 0);
}
