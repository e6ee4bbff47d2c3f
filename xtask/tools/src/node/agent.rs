//! The `node-agent` example in a Pod, from the manifests that it prints.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use windlass_testenv::{Certificate, Process};

use super::beside_us;
use super::cluster::{BUSYBOX, Cluster};
use crate::image::{Image, Layer};

const IMAGE: &str = "localhost/node-agent:1";

pub(super) async fn check(cluster: &Cluster) -> Result<()> {
    println!("\nDeploying the node-agent example.");
    deploy(cluster).await?;
    cluster
        .eventually("its webhook refuses port 80", || async {
            std::fs::write(cluster.folder.join("agent.json"), agent(80).to_string())?;
            let answer = cluster
                .kubectl("create --dry-run=server --filename=agent.json")
                .await;
            let answer = answer.unwrap_or_else(|error| format!("{error:#}"));
            ensure!(answer.contains("must be at least 1024"), answer);
            Ok(())
        })
        .await?;
    println!("  Its webhook refuses port 80.");

    cluster.apply(&agent(9100)).await?;
    cluster
        .until_condition("nodeagent logs", "Ready", "True")
        .await?;
    let pods =
        "get pods --selector=example.com/agent=logs -o jsonpath={..containerStatuses[0].ready}";
    ensure!(
        cluster.kubectl(pods).await? == "true",
        "the NodeAgent is Ready, and its Pod is not"
    );
    println!("  A NodeAgent is Ready, and its Pod runs on the node.");

    let role = "get clusterrole node-agent.default.logs --ignore-not-found -o name";
    ensure!(
        !cluster.kubectl(role).await?.is_empty(),
        "it has no ClusterRole"
    );
    cluster
        .kubectl("delete nodeagent logs --wait=false")
        .await?;
    cluster
        .until("the NodeAgent goes", "get nodeagents -o name", "")
        .await?;
    cluster.until("its ClusterRole goes", role, "").await?;
    cluster.until("its Pod goes", pods, "").await?;
    println!("  Deleting it removes its Pod and its ClusterRole.");
    Ok(())
}

fn agent(port: u16) -> Value {
    json!({
        "apiVersion": "example.com/v1", "kind": "NodeAgent",
        "metadata": {"name": "logs"},
        "spec": {"image": BUSYBOX, "port": port},
    })
}

async fn deploy(cluster: &Cluster) -> Result<()> {
    let certificate = Certificate::generate()?;
    let (mut image, mut layer) = (Image::scratch(), Layer::default());
    layer.program("node-agent", &beside_us("node-agent")?)?;
    layer.copy(certificate.folder(), "certificates".as_ref())?;
    image.add(&layer)?;
    *image.settings() = json!({"User": "1001", "Entrypoint": ["/usr/local/bin/node-agent"]});
    cluster.load(IMAGE, &image).await?;

    let mut print = cluster.command(&beside_us("node-agent")?);
    print.args(["manifests", "--image", IMAGE, "--"]);
    print.args([
        "--certificates=/certificates",
        "--webhook-url=https://127.0.0.1:9443",
    ]);
    let manifests = Process::run(&mut print).await?;
    std::fs::write(cluster.folder.join("node-agent.yaml"), manifests)?;
    let deployment = "--namespace=node-agent-system deployment node-agent";
    // With no kube-proxy, the API server reaches the webhook on the node's own network.
    let on_the_node = json!({"spec": {"template": {"spec": {"hostNetwork": true}}}});
    for line in [
        "apply --server-side --filename=node-agent.yaml",
        &format!("patch {deployment} --patch={on_the_node}"),
        &format!("rollout status {deployment} --timeout=240s"),
    ] {
        cluster.kubectl(line).await?;
    }
    Ok(())
}
