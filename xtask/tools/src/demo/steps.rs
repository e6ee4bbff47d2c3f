//! The steps. Each acts, waits for the operator's answer, and prints what the server then holds.

use std::time::Instant;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::{Value, json};
use windlass_object::Gvk;
use windlass_ownership::{Link, Owner, Relation};
use windlass_testenv::try_eventually;

use super::release::{Member, members};
use crate::{
    stage::{NAME, NAMESPACE, PATIENCE, RESOURCE_PATH, Stage, condition, other_values},
    text,
};

const RECONCILES_AT_REST: u64 = 5;

pub(crate) async fn run(stage: &mut Stage, default_values: &Value) -> Result<()> {
    // With a period this long, only an event can explain a repair.
    stage.start_operator("1h").await?;
    let objects = install(stage).await.context("the install failed")?;
    undo_edit(stage, &objects)
        .await
        .context("an edit was not undone")?;
    repair_deletion(stage, &objects)
        .await
        .context("a deletion was not repaired")?;
    upgrade(stage, default_values)
        .await
        .context("the upgrade failed")?;
    rest(stage)
        .await
        .context("the operator did not come to rest")?;
    uninstall(stage).await.context("the uninstall failed")
}

async fn install(stage: &Stage) -> Result<Vec<Member>> {
    println!("\n1. Create the custom resource App {NAMESPACE}/{NAME}");
    let resource = deploy(stage, &json!({}), 1).await?;
    let meta = serde_json::from_value(resource["metadata"].clone())?;
    let owner = Owner::of(&Gvk::new("demo.windlass.dev", "v1", "App"), &meta)?;
    let objects = members(stage).await?;
    let width = objects
        .iter()
        .map(|object| object.to_string().len())
        .max()
        .context("the chart makes no object")?;
    for object in &objects {
        match (owner.relation(&object.meta), object.obstacle_to_reference()) {
            (Relation::Owned(Link::Reference), None) => {
                println!("   {object:width$}  owner reference")
            }
            (Relation::Owned(Link::Annotations), Some(why)) => {
                println!("   {object:width$}  owner annotations: {why}")
            }
            (relation, _) => bail!("{object} is not owned as it should be: {relation:?}"),
        }
    }
    Ok(objects)
}

async fn undo_edit(stage: &Stage, objects: &[Member]) -> Result<()> {
    println!("\n2. Edit an object by hand");
    let fields = [
        ("image", "/spec/template/spec/containers/0/image"),
        (
            "managed-by label",
            "/metadata/labels/app.kubernetes.io~1managed-by",
        ),
    ];
    let (object, field, pointer, original) = fields
        .iter()
        .flat_map(|field| {
            objects
                .iter()
                .filter(|object| object.kind != "Job")
                .map(move |object| (object, field))
        })
        .find_map(|(object, (field, pointer))| {
            Some((object, field, *pointer, object.live.pointer(pointer)?))
        })
        .context("no object has a field to edit")?;

    let mut patch = json!({"metadata": {"labels": object.live["metadata"]["labels"]}});
    if pointer.starts_with("/spec") {
        patch["spec"] = object.live["spec"].clone();
    }
    *patch
        .pointer_mut(pointer)
        .context("the field is not in the patch")? = "edited-by-hand".into();
    let edited = stage.plane.patch(&object.path, patch).await?;
    let start = Instant::now();
    let edited = edited
        .pointer(pointer)
        .filter(|now| *now != original)
        .context("the edit changed nothing")?;
    println!("   The {field} of {object} is now {edited}.");
    wait_for(stage, &object.path, |live| {
        live.and_then(|live| live.pointer(pointer)) == Some(original)
    })
    .await?;
    println!(
        "   It is {original} again, seen after {:.2?}.",
        start.elapsed()
    );
    Ok(())
}

async fn repair_deletion(stage: &Stage, objects: &[Member]) -> Result<()> {
    println!("\n3. Delete an object by hand");
    // Deleting one of these takes others with it. An annotated object is the harder case.
    let is_container =
        |object: &Member| ["Namespace", "CustomResourceDefinition"].contains(&object.kind.as_str());
    let object = objects
        .iter()
        .min_by_key(|object| {
            (
                is_container(object),
                object.is_kept(),
                object.obstacle_to_reference().is_none(),
            )
        })
        .context("there is nothing to delete")?;
    stage.plane.delete(&object.path).await?;
    let start = Instant::now();
    println!("   Deleted {object}, whose UID was {}.", object.meta.uid());
    let is_new = |live: &Value| live["metadata"]["uid"] != object.meta.uid();
    let live = wait_for(stage, &object.path, |live| live.is_some_and(is_new)).await?;
    println!(
        "   It is back with UID {}, seen after {:.2?}.",
        text(&live["metadata"]["uid"]),
        start.elapsed()
    );
    Ok(())
}

async fn upgrade(stage: &Stage, default_values: &Value) -> Result<()> {
    let spec = other_values(default_values);
    println!("\n4. Change the spec to {spec}");
    let before = members(stage).await?;
    deploy(stage, &spec, 2).await?;
    let values: Value =
        serde_json::from_str(&stage.helm(&["get", "values", "--output=json"]).await?)?;
    ensure!(values == spec, "the release has the values {values}");
    for object in members(stage).await? {
        let old = before
            .iter()
            .find(|old| old.path == object.path)
            .and_then(|old| old.meta.generation());
        if let Some((old, new)) = old
            .zip(object.meta.generation())
            .filter(|(old, new)| old != new)
        {
            println!("   {object} went from generation {old} to {new}.");
        }
    }
    Ok(())
}

async fn rest(stage: &mut Stage) -> Result<()> {
    println!("\n5. Restart the operator with a period of one second, and change nothing");
    stage.proxy.clear_log();
    stage.start_operator("1s").await?;
    let stage = &*stage;
    let reconciles = try_eventually("reconciles at rest", PATIENCE, || async {
        let count = stage.reconciles().await?;
        ensure!(count >= RECONCILES_AT_REST, "only {count} so far");
        Ok(count)
    })
    .await?;
    let writes = stage.proxy.writes();
    ensure!(writes.is_empty(), "it wrote {writes:#?}");
    let revision = revision(stage).await?;
    ensure!(revision == 2, "the release is at revision {revision}");
    println!(
        "   {reconciles} reconciles, {} writes, still revision {revision}.",
        writes.len()
    );
    Ok(())
}

async fn uninstall(stage: &Stage) -> Result<()> {
    println!("\n6. Delete the custom resource");
    let (kept, others): (Vec<_>, Vec<_>) =
        members(stage).await?.into_iter().partition(Member::is_kept);
    stage.plane.delete(RESOURCE_PATH).await?;
    let paths = [RESOURCE_PATH]
        .into_iter()
        .chain(others.iter().map(|object| object.path.as_str()));
    for path in paths {
        wait_for(stage, path, |live| live.is_none()).await?;
    }
    let records = format!("/api/v1/namespaces/{NAMESPACE}/secrets?labelSelector=owner%3Dhelm");
    wait_for(stage, &records, |list| {
        list.is_some_and(|list| list["items"] == json!([]))
    })
    .await?;
    println!(
        "   It is gone, and so are the release and {} of its objects.",
        others.len()
    );
    for object in kept {
        let live = stage.plane.get(&object.path).await?.unwrap_or_default();
        ensure!(
            live["metadata"]["uid"] == object.meta.uid(),
            "{object} has the keep policy, but is gone"
        );
        println!("   {object} stays, as its keep policy asks.");
    }
    Ok(())
}

pub(crate) async fn hand_over(stage: &Stage) -> Result<()> {
    println!("\nInstalling it again for you to try");
    deploy(stage, &json!({}), 1).await?;
    let (kubeconfig, kubectl) = (
        stage.plane.kubeconfig().display(),
        stage.plane.kubectl().display(),
    );
    println!(
        "\nIn another terminal:\n  export KUBECONFIG='{kubeconfig}'\n  alias kubectl=\"'{kubectl}'\""
    );
    println!(
        "  kubectl -n {NAMESPACE} get app {NAME} -o yaml\n  curl http://{}/metrics",
        stage.metrics_address
    );
    println!("Ctrl-C here stops everything.");
    Ok(())
}

/// Sets the `spec`, and waits until the operator reports it deployed as `expected_revision`.
async fn deploy(stage: &Stage, spec: &Value, expected_revision: u64) -> Result<Value> {
    let generation = stage.set_spec(spec).await?["metadata"]["generation"].take();
    let has_failed = |resource: &Value| condition(resource, "ReleaseFailed")["status"] == "True";
    let is_ready = |resource: &Value| {
        resource["status"]["observedGeneration"] == generation
            && condition(resource, "Ready")["status"] == "True"
    };
    let resource = wait_for(stage, RESOURCE_PATH, |live| {
        live.is_some_and(|live| is_ready(live) || has_failed(live))
    })
    .await?;
    ensure!(
        !has_failed(&resource),
        "{}",
        text(&condition(&resource, "ReleaseFailed")["message"])
    );
    for name in ["Deployed", "Ready"] {
        let [status, reason, message] =
            ["status", "reason", "message"].map(|field| text(&condition(&resource, name)[field]));
        println!("   {name}={status} {reason}: {message}");
    }
    let revision = revision(stage).await?;
    ensure!(
        revision == expected_revision,
        "Helm reports revision {revision}, not {expected_revision}"
    );
    Ok(resource)
}

async fn revision(stage: &Stage) -> Result<u64> {
    let release: Value =
        serde_json::from_str(&stage.helm(&["get", "metadata", "--output=json"]).await?)?;
    release["revision"]
        .as_u64()
        .context("Helm reports no revision")
}

/// Returns what is at `path` once `is_done` accepts it, or null if that is nothing.
async fn wait_for(
    stage: &Stage,
    path: &str,
    is_done: impl Fn(Option<&Value>) -> bool,
) -> Result<Value> {
    let found = try_eventually(path, PATIENCE, || async {
        let live = stage.plane.get(path).await?;
        match live {
            _ if is_done(live.as_ref()) => Ok(live.unwrap_or_default()),
            Some(live) => Err(anyhow!("its status is {}", live["status"])),
            None => Err(anyhow!("it does not exist")),
        }
    });
    Ok(found.await?)
}
