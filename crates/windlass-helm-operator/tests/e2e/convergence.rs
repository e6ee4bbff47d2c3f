//! The life of a release under crashes and faults. `WINDLASS_SCHEDULES=all` runs every schedule.

use std::rc::Rc;

use serde_json::{Value, json};
use windlass_testenv::{Convergence, Run, State};

use crate::{
    objects::{annotated, condition, config_map, object},
    world::{GROUP, World},
};

fn operator(world: &Rc<World>) -> Convergence {
    let world = world.clone();
    let command = move |run: &Run| {
        let mut command = world.command(run);
        command.env("WATCH_NAMESPACE", run.namespace());
        command
    };
    Convergence::of_program(command)
        .rewrite(forget_revisions)
        .mask("/status/deployedRelease/revision")
        // This digest covers the run's namespace.
        .mask("/status/deployedRelease/digest")
        .invariant(
            "nothing is installed without the finalizer",
            |state, change| {
                change.new["kind"] != "ClusterRole"
                    || app(state)["metadata"]["finalizers"].is_array()
            },
        )
        .invariant(
            "only the uninstall deletes the Deployment",
            |state, change| {
                !change.deletes("Deployment")
                    || app(state)["metadata"]["deletionTimestamp"].is_string()
            },
        )
        .invariant("no ClusterRole outlives the resource", |state, _| {
            !app(state).is_null() || state.all("ClusterRole").next().is_none()
        })
        .parallel(3)
}

/// A step that overtakes an unfinished operation rightly leaves other revisions. What must agree is
/// that exactly one is deployed, and none is pending.
fn forget_revisions(object: &mut Value) {
    if object["type"] == "helm.sh/release.v1" {
        *object = match object["metadata"]["labels"]["status"].as_str() {
            Some("failed" | "superseded") => Value::Null,
            status => json!({"kind": "Revision", "metadata": {"name": status}}),
        };
    } else if let Some(Value::Array(conditions)) = object.pointer_mut("/status/conditions") {
        for condition in conditions {
            condition["message"].take();
            if condition["type"] == "Deployed" {
                condition["reason"].take();
            }
        }
    }
}

fn app(state: &State) -> &Value {
    state.get("App", "web")
}

/// Sets values that differ in a Deployment, a ConfigMap and the name of a ClusterRole. One hook
/// is discarded after each run, and one is replaced by the next.
fn deploying(check: Convergence, name: &'static str, replicas: i32) -> Convergence {
    let apply = move |run: Run| async move {
        let role = format!("{}-{name}", run.namespace());
        let role = object(
            "rbac.authorization.k8s.io/v1",
            "ClusterRole",
            &role,
            json!({}),
        );
        let before = annotated(
            config_map("before"),
            "helm.sh/hook",
            "pre-install,pre-upgrade,pre-delete",
        );
        let before = annotated(before, "helm.sh/hook-delete-policy", "hook-succeeded");
        let after = annotated(
            config_map("after"),
            "helm.sh/hook",
            "post-install,post-upgrade",
        );
        let spec =
            json!({"replicas": replicas, "data": {"step": name}, "objects": [role, before, after]});
        let fields = json!({"metadata": {"namespace": run.namespace()}, "spec": spec});
        run.apply(&object(&format!("{GROUP}/v1"), "App", "web", fields))
            .await
    };
    check.step(name, apply).until(move |state| {
        let ready = condition(app(state), "Ready");
        ready["observedGeneration"] == app(state)["metadata"]["generation"]
            && ready["reason"]
                == if replicas < 0 {
                    "UpdateFailed"
                } else {
                    "UpToDate"
                }
    })
}

fn uninstalling(check: Convergence) -> Convergence {
    let delete = |run: Run| async move {
        run.delete(&run.path(&format!("{GROUP}/v1"), "apps/web"))
            .await
    };
    check
        .step("uninstall", delete)
        .until(|state| state.objects().next().is_none())
}

async fn pass(world: &World, check: Convergence) {
    let report = check.check(world.plane).await.unwrap();
    eprintln!("{report}");
    assert!(report.faults > 0);
}

#[tokio::test]
async fn install_upgrade_and_uninstall_converge() {
    let world = Rc::new(World::new().await);
    let check = deploying(deploying(operator(&world), "install", 1), "upgrade", 2);
    pass(&world, uninstalling(check).schedules("crashes").sample(3)).await;
}

#[tokio::test]
async fn a_failed_upgrade_and_its_mending_converge() {
    let world = Rc::new(World::new().await);
    let check = deploying(operator(&world), "install", 1);
    let check = deploying(
        deploying(check, "broken", -1)
            .once_settled()
            .retried_for_ever(),
        "mended",
        2,
    );
    pass(&world, check.schedules("seeds=0..2")).await;
}
