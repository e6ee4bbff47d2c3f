//! The operator reaches the same state whatever goes wrong, and then writes nothing.

use serde_json::{Value, json};
use windlass_testenv::{ControlPlane, Convergence, Run, State};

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
    let plane = ControlPlane::shared().await?;
    let operator = |access: &windlass_testenv::Access| {
        let mut command = access.command(env!("CARGO_BIN_EXE_workers"));
        command.args(["--health-probe-bind-address=0", "--metrics-bind-address=0"]);
        command
    };
    // The operator installs its own kind, which the garbage collector must then hear of.
    let installer = windlass_testenv::Process::spawn(&mut operator(plane))?;
    let is_served = || async { plane.get("/apis/example.com/v1/workers").await.ok()? };
    windlass_testenv::eventually("Workers are served", is_served).await;
    drop(installer);
    plane.refresh_garbage_collector().await?;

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
        .sample(3)
        .check(plane)
        .await?;
    Ok(())
}
