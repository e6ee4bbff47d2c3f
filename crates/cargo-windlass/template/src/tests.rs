//! The operator on a simulated API server, in virtual time. Each test also checks its role.

use kube::CustomResourceExt;
use serde_json::{Value, json};
use windlass::{Election, Manager, RoleCheck};
use windlass_sim::{Check, Host, State};

use crate::{NAME, api};

const KIND: &str = "Website.example.com";
const IMAGE: &str = "/spec/template/spec/containers/0/image";

#[test]
fn it_is_ready_once_its_deployment_is() -> anyhow::Result<()> {
    let role = role_check()?;
    windlass_sim::test(async |cluster| {
        let ready = || cluster.get(KIND, "a")["status"]["conditions"][0]["status"].take();
        cluster.apply(&api::Website::crd())?;
        cluster.apply(&sample("app:1"))?;
        cluster.start(|host| run(host, role.clone()));
        cluster.settle().await?;
        assert_eq!(ready(), "False");

        cluster.make_ready("Deployment.apps", "a")?;
        cluster.settle().await?;
        assert_eq!(ready(), "True");
        Ok(())
    });
    Ok(role.finish()?)
}

/// Under crashes, lost replies and restores, it reaches the same states and then writes nothing.
#[test]
fn it_converges_under_faults() -> anyhow::Result<()> {
    let role = role_check()?;
    let recorder = role.clone();
    Check::of(move |host| run(host, recorder.clone()))
        .replicas(2)
        .given(|cluster| {
            cluster.play_workloads();
            cluster.apply(&api::Website::crd())
        })
        .step("create", |cluster| cluster.apply(&sample("app:1")))
        .until(|state| images(state) == ["app:1"])
        .step("upgrade", |cluster| cluster.apply(&sample("app:2")))
        .until(|state| images(state) == ["app:2"])
        .step("delete", |cluster| cluster.delete(KIND, "a"))
        .until(|state| images(state).is_empty())
        .run(0..10)?;
    Ok(role.finish()?)
}

fn sample(image: &str) -> Value {
    json!({
        "apiVersion": "example.com/v1", "kind": "Website",
        "metadata": {"name": "a"}, "spec": {"image": image},
    })
}

fn images(state: &State) -> Vec<&str> {
    let images = state.all("Deployment").filter_map(|it| it.pointer(IMAGE));
    images.filter_map(Value::as_str).collect()
}

fn role_check() -> anyhow::Result<RoleCheck> {
    let file = concat!(env!("CARGO_MANIFEST_DIR"), "/src/role.yaml");
    Ok(RoleCheck::new(crate::manifests().objects()?, file))
}

/// One replica, as `main` runs it.
async fn run(host: Host, role: RoleCheck) -> anyhow::Result<()> {
    let builder = Manager::builder(NAME)
        .client(role.client(host.client()))
        .clock(host.clock())
        .random(host.random())
        .host_name(host.name())
        .election(Election::new());
    let manager = builder.build().await?;
    crate::register(&manager)?;
    Ok(manager.run_until(host.shutdown().cancelled()).await?)
}
