use serde_json::{Value, json};
use windlass_testenv::{Convergence, Run, State};

use crate::tour::Tour;

const PROGRAM: &str = env!("CARGO_BIN_EXE_workers");
const TEMPLATE_VERSION: &str = "/spec/template/metadata/annotations/example.com~1secret-version";

async fn set_secret(run: Run, token: &str) -> Result<Value, windlass_testenv::Error> {
    let secret = json!({
        "apiVersion": "v1", "kind": "Secret",
        "metadata": {"namespace": run.namespace(), "name": "login"},
        "stringData": {"TOKEN": token},
    });
    run.apply(&secret).await
}

fn has_latest_secret(state: &State) -> bool {
    let latest = &state.get("Secret", "login")["metadata"]["resourceVersion"];
    state.get("Deployment", "mail").pointer(TEMPLATE_VERSION) == Some(latest)
}

#[tokio::test]
async fn it_converges_and_then_is_quiet() -> Result<(), windlass_testenv::Error> {
    let tour = Tour::apart().await;
    drop(tour.start(PROGRAM, "workers", &[]).await);
    let operator = |access: &windlass_testenv::Access| {
        let mut command = access.command(PROGRAM);
        command.args(["--health-probe-bind-address=0", "--metrics-bind-address=0"]);
        command
    };

    Convergence::of_program(move |run| operator(run))
        .step("create", |run| async move {
            let worker = json!({
                "apiVersion": "example.com/v1", "kind": "Worker",
                "metadata": {"namespace": run.namespace(), "name": "mail"},
                "spec": {"image": "example.com/mail:1", "secretName": "login"},
            });
            run.apply(&worker).await?;
            set_secret(run, "first").await
        })
        .until(has_latest_secret)
        .step("rotate the Secret", |run| set_secret(run, "second"))
        .until(has_latest_secret)
        .step("delete", |run| async move {
            run.delete(&run.path("example.com/v1", "workers/mail"))
                .await
        })
        .until(|state| state.objects().all(|object| object["kind"] == "Secret"))
        .mask(TEMPLATE_VERSION)
        .sample(2)
        .check(tour.plane)
        .await?;
    Ok(())
}

#[tokio::test]
async fn tour() {
    let tour = Tour::begin().await;
    let _controller = tour.start(PROGRAM, "workers", &[]).await;
    let worker = tour.path("apis/example.com/v1", "workers/mail");
    let class = format!(
        "/apis/scheduling.k8s.io/v1/priorityclasses/worker.{}.mail",
        tour.namespace
    );

    println!("Creating the Worker `mail`, and then its Secret");
    let spec = json!({"image": "example.com/mail:1", "secretName": "login"});
    let metadata = json!({"namespace": tour.namespace, "name": "login"});
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata});
    for object in [tour.resource("Worker", "mail", spec), secret] {
        tour.plane.apply(&object).await.unwrap();
    }
    tour.sees(&class, "/value", 1000).await;
    tour.sees(&worker, "/status/conditions/0/reason", "UpToDate")
        .await;

    tour.delete(&worker).await;
    tour.sees_gone(&class).await;
    tour.check_role();
}
