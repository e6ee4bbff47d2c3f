//! The operator that `cargo windlass new` writes, in a Pod, from only the manifests that it prints.

use anyhow::{Result, ensure};
use serde_json::json;
use windlass_testenv::Process;

use super::beside_us;
use super::cluster::{BUSYBOX, Cluster};
use crate::image::{Image, Layer};

const IMAGE: &str = "localhost/website-operator:1";
const OPERATOR: &str = "--namespace=website-operator-system deployment/website-operator";

pub(super) async fn check(cluster: &Cluster) -> Result<()> {
    println!("\nDeploying a new project's operator.");
    deploy(cluster).await?;
    let site = json!({
        "apiVersion": "example.com/v1", "kind": "Website",
        "metadata": {"name": "shop"}, "spec": {"image": BUSYBOX},
    });
    cluster.apply(&site).await?;
    (cluster.until_condition("website shop", "Ready", "True")).await?;
    let pods = "get pods --selector=app.kubernetes.io/instance=shop -o jsonpath={..containerStatuses[0].ready}";
    ensure!(
        cluster.kubectl(pods).await? == "true",
        "the Website is Ready, and its Pod is not"
    );
    println!("  A Website is Ready, and its Pod runs on the node.");

    cluster.kubectl("delete website shop --wait=false").await?;
    cluster.until("its Pod goes", pods, "").await?;
    let logs = cluster.kubectl(&format!("logs {OPERATOR}")).await?;
    ensure!(!logs.contains("forbidden"), "its role falls short:\n{logs}");
    println!("  Deleting it removes its Pod, and no request was refused.");
    Ok(())
}

async fn deploy(cluster: &Cluster) -> Result<()> {
    let program = beside_us("tutorial-start")?;
    let (mut image, mut layer) = (Image::scratch(), Layer::default());
    layer.program("website-operator", &program)?;
    image.add(&layer)?;
    *image.settings() =
        json!({"User": "65532:65532", "Entrypoint": ["/usr/local/bin/website-operator"]});
    cluster.load(IMAGE, &image).await?;

    let mut print = cluster.command(&program);
    let manifests = Process::run(print.args(["manifests", "--image", IMAGE])).await?;
    std::fs::write(cluster.folder.join("new.yaml"), manifests)?;
    for line in [
        "create namespace website-operator-system",
        "label namespace website-operator-system pod-security.kubernetes.io/enforce=restricted",
        "apply --server-side --filename=new.yaml",
        &format!("rollout status {OPERATOR} --timeout=240s"),
    ] {
        cluster.kubectl(line).await?;
    }
    Ok(())
}
