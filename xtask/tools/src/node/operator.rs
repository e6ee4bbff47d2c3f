//! The life of a release, under the Deployment that `init` writes.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Result, ensure};
use windlass_testenv::Process;

use super::{cluster::Cluster, pods::Task};
use crate::image::{self, CA_BUNDLE, Image};

const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/node/chart");
const IMAGE: &str = "localhost/site-operator:1";
/// kubectl's flag for the operator's namespace.
const HOME: &str = "--namespace=site-operator";
const SITE: &str = "site site-sample";
/// Only the operator's Pod has this on a command line.
const OPERATOR_FLAG: &str = "--leader-election-id=site-operator";

pub(super) async fn check(cluster: &Cluster, base: &Path) -> Result<()> {
    deploy(cluster, base).await?;
    install(cluster).await?;
    repair(cluster).await?;
    replace_operator(cluster).await?;
    upgrade(cluster).await?;
    leaves_no_zombies(cluster).await?;
    uninstall(cluster).await
}

async fn deploy(cluster: &Cluster, base: &Path) -> Result<()> {
    println!("\nDeploying what `init` writes, under the restricted Pod Security level.");
    let mut image = Image::read(base)?;
    // `init` comes from the image too, so that the two are of one version.
    let files = cluster.folder.join("base");
    image.unpack(&files)?;
    let mut init = cluster.command(&files.join("usr/local/bin/windlass-helm-operator"));
    init.args([
        "init",
        "--output=project",
        "--chart",
        CHART,
        "--image",
        IMAGE,
    ]);
    Process::run(init.arg("--helm").arg(&cluster.programs.helm)).await?;
    image::extend(&mut image, &cluster.folder.join("project"))?;
    cluster.load(IMAGE, &image).await?;

    cluster.kubectl("create namespace site-operator").await?;
    cluster
        .kubectl("label namespace site-operator pod-security.kubernetes.io/enforce=restricted")
        .await?;
    cluster.kubectl("apply --kustomize=project/config").await?;
    cluster
        .until_condition(
            &format!("{HOME} deployment site-operator"),
            "Available",
            "True",
        )
        .await?;

    for task in Task::in_container_of(OPERATOR_FLAG)? {
        let (name, user) = (task.status("Name"), task.status("Uid"));
        ensure!(user == "1001", "{name} runs as user {user}");
        let mounts = task.read("mounts");
        let is_closed_root = |line: &str| line.contains(" / ") && line.contains(" ro,");
        ensure!(
            mounts.lines().any(is_closed_root),
            "{name} can write to its root:\n{mounts}"
        );
        let roots = task.read(&format!("root/{CA_BUNDLE}"));
        ensure!(
            roots.matches("BEGIN CERTIFICATE").count() > 100,
            "{name} has no CA bundle"
        );
    }
    println!("  It is ready, as user 1001, with a read-only root and a CA bundle.");
    Ok(())
}

async fn install(cluster: &Cluster) -> Result<()> {
    println!("\nCreating the sample resource.");
    cluster
        .kubectl("apply --filename=project/sample.yaml")
        .await?;
    cluster.until_condition(SITE, "Ready", "True").await?;
    hook_ran(cluster, "pre-install", "revision 1").await?;
    all_serve(cluster, "first").await
}

async fn repair(cluster: &Cluster) -> Result<()> {
    println!("\nDeleting the release's Deployment.");
    let uid = "get deployment site-sample -o jsonpath={.metadata.uid}";
    let before = cluster.kubectl(uid).await?;
    cluster.kubectl("delete deployment site-sample").await?;
    all_serve(cluster, "first").await?;
    ensure!(
        cluster.kubectl(uid).await? != before,
        "it was never deleted"
    );
    Ok(())
}

async fn replace_operator(cluster: &Cluster) -> Result<()> {
    println!("\nRolling the operator's own Deployment.");
    let holder = format!("{HOME} get lease site-operator -o jsonpath={{.spec.holderIdentity}}");
    let leader = cluster.kubectl(&holder).await?;
    let versions = "get deployments,secrets -o jsonpath={.items[*].metadata.resourceVersion}";
    let before = cluster.kubectl(versions).await?;
    let old = cluster.kubectl(&format!("{HOME} get pods -o name")).await?;
    // The finalizer keeps the old Pod's exit code for us to read.
    let finalizers = |list| {
        format!(r#"{HOME} patch {old} --type=merge -p {{"metadata":{{"finalizers":{list}}}}}"#)
    };
    cluster
        .kubectl(&finalizers(r#"["example.com/witness"]"#))
        .await?;

    cluster
        .kubectl(&format!("{HOME} rollout restart deployment site-operator"))
        .await?;
    let code = format!("{HOME} get {old} -o jsonpath={{..state.terminated.exitCode}}");
    cluster
        .until("the old operator ends cleanly", &code, "0")
        .await?;
    cluster.kubectl(&finalizers("null")).await?;
    cluster
        .eventually("the new operator leads", || async {
            let holder = cluster.kubectl(&holder).await?;
            ensure!(
                !holder.is_empty() && holder != leader,
                "the Lease's holder is {holder:?}"
            );
            Ok(())
        })
        .await?;
    ensure!(
        cluster.kubectl(versions).await? == before,
        "the hand-over changed the release"
    );
    println!("  The old Pod ended with code 0 on SIGTERM, and the new one holds the Lease.");
    Ok(())
}

async fn upgrade(cluster: &Cluster) -> Result<()> {
    println!("\nUpgrading to Pods that fail their readiness probe, and then to Pods that pass it.");
    cluster
        .kubectl(&format!(
            "annotate {SITE} windlass.dev/track-readiness=true"
        ))
        .await?;
    let set = |text, probe| {
        format!(r#"patch {SITE} --type=merge -p {{"spec":{{"text":"{text}","probe":"{probe}"}}}}"#)
    };
    cluster.kubectl(&set("second", "false")).await?;
    let phase = "get pods --selector=text=second -o jsonpath={.items[0].status.phase}";
    cluster.until("a new Pod runs", phase, "Running").await?;
    cluster.until_condition(SITE, "Ready", "False").await?;
    println!("  The resource is not Ready while its new Pod is not.");

    cluster.kubectl(&set("third", "true")).await?;
    all_serve(cluster, "third").await?;
    cluster.until_condition(SITE, "Ready", "True").await?;
    println!("  The resource is Ready.");
    Ok(())
}

async fn leaves_no_zombies(cluster: &Cluster) -> Result<()> {
    println!("\nLeaving an orphan in the operator's container, after Helm has run there.");
    // The image has no shell, so the test lends it one.
    let lent = Task::in_container_of(OPERATOR_FLAG)?[0].0.join("root/tmp");
    fs::copy(&cluster.programs.busybox, lent.join("sh"))?;
    fs::set_permissions(lent.join("sh"), fs::Permissions::from_mode(0o755))?;
    fs::write(
        lent.join("orphan"),
        "(while kill -0 $$; do :; done; echo >/tmp/ended) >/dev/null 2>&1 &\n",
    )?;
    cluster
        .kubectl(&format!(
            "{HOME} exec deployment/site-operator -- /tmp/sh /tmp/orphan"
        ))
        .await?;
    cluster
        .eventually("the orphan is reaped", || async {
            ensure!(lent.join("ended").exists(), "the orphan still runs");
            let tasks = Task::in_container_of(OPERATOR_FLAG)?;
            let states = Vec::from_iter(
                tasks
                    .iter()
                    .map(|it| (it.status("Name"), it.status("State"))),
            );
            let is_left = |(name, state): &(String, String)| name == "sh" || state == "Z";
            ensure!(!states.iter().any(is_left), "the processes are {states:?}");
            Ok(())
        })
        .await?;
    println!("  No zombie stays.");
    Ok(())
}

async fn uninstall(cluster: &Cluster) -> Result<()> {
    println!("\nDeleting the resource.");
    cluster
        .kubectl(&format!("delete {SITE} --wait=false"))
        .await?;
    cluster
        .until("the resource goes", "get sites -o name", "")
        .await?;
    cluster
        .until("the release goes", "get deployments,secrets -o name", "")
        .await?;
    cluster
        .until("its Pods go", "get pods --selector=text -o name", "")
        .await?;
    let restarts = format!("{HOME} get pods -o jsonpath={{..restartCount}}");
    ensure!(
        cluster.kubectl(&restarts).await? == "0",
        "the operator was restarted"
    );
    println!("  The release and its Pods are gone.");
    Ok(())
}

async fn hook_ran(cluster: &Cluster, hook: &str, wanted: &str) -> Result<()> {
    let printed = cluster
        .kubectl(&format!("logs job/site-sample-{hook}"))
        .await?;
    ensure!(printed == wanted, "the {hook} hook printed {printed:?}");
    println!("  The {hook} Job ran, and printed {printed:?}.");
    Ok(())
}

/// Waits until the release has two Pods, both ready and made for this value of `text`.
async fn all_serve(cluster: &Cluster, text: &str) -> Result<()> {
    let both = "{.items[*].metadata.labels.text}/{.items[*].status.containerStatuses[0].ready}";
    let pods = format!("get pods --selector=text -o jsonpath={both}");
    cluster
        .until(
            "the Pods roll out",
            &pods,
            &format!("{text} {text}/true true"),
        )
        .await?;
    println!("  Two Pods are ready with text={text}.");
    Ok(())
}
