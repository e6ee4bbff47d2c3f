//! A new chart reaches a few releases at a time.

use serde_json::{Value, json};
use windlass_testenv::{JobOutcome, eventually};

use crate::{objects::*, world::World};

const NAMES: [&str; 3] = ["a", "b", "c"];

/// The releases whose `Rollout` has this reason, once there are so many.
async fn at(world: &World, reason: &str, count: usize) -> Vec<String> {
    eventually(reason, || async {
        let list = world.get("apps", "").await;
        let apps = items(&list["items"])
            .iter()
            .filter(|app| condition(app, "Rollout")["reason"] == reason);
        let names =
            Vec::from_iter(apps.map(|app| app["metadata"]["name"].as_str().unwrap().to_owned()));
        if names.len() == count {
            Ok(names)
        } else {
            Err(list.to_string())
        }
    })
    .await
}

/// Three releases, and then a chart whose upgrade waits for a Job of the release's name.
async fn fleet(limits: Value) -> World {
    let world = World::new().await;
    world.watch(json!({"rollout": limits}));
    let operator = world.start(&[]).await;
    for name in NAMES {
        world.apply(name, json!({"spec": {}})).await;
    }
    for name in NAMES {
        world.ready(name).await;
    }
    operator.stop().await;
    world.write(
        "chart/templates/hook.yaml",
        hook("{{ .Release.Name }}", "pre-upgrade").to_string(),
    );
    world
}

#[tokio::test]
async fn releases_take_turns_and_an_edit_goes_ahead() {
    let world = fleet(json!({"maxConcurrent": 1})).await;
    let _operator = world.start(&[]).await;
    let (first, waiting) = (
        at(&world, "Upgrading", 1).await,
        at(&world, "Queued", 2).await,
    );

    world.delete("configmaps", &waiting[0]).await;
    world.exists(&world.path("configmaps", &waiting[0])).await;
    assert_eq!(revision(&world.ready(&waiting[0]).await), 1);

    world
        .apply(&waiting[1], json!({"spec": {"image": "web:2"}}))
        .await;
    world.finish(&waiting[1], JobOutcome::Complete).await;
    assert_eq!(revision(&world.ready(&waiting[1]).await), 2);
    assert_eq!(world.get("jobs", &waiting[0]).await, Value::Null);

    for name in [&first[0], &waiting[0]] {
        world.finish(name, JobOutcome::Complete).await;
        world
            .until(&world.path("apps", name), |app| {
                revision(app) == 2 && condition(app, "Rollout").is_null()
            })
            .await;
    }
}

#[tokio::test]
async fn failures_stop_it_across_a_restart_until_they_are_set_aside() {
    let world = fleet(json!({"maxConcurrent": 1, "maxFailures": 1})).await;
    let flags = ["--reconcile-period=200ms"];
    let operator = world.start(&flags).await;
    let first = at(&world, "Upgrading", 1).await.remove(0);
    world.finish(&first, JobOutcome::Failed).await;
    let waiting = at(&world, "Stopped", 2).await;
    let app = world.ready(&waiting[0]).await;
    assert!(message(&app, "Rollout").ends_with(&format!("{}/{first}", world.namespace)));

    operator.stop().await;
    let operator = world.start(&flags).await;
    operator.reconcile(15).await;
    for name in &waiting {
        assert_eq!(world.history(name).await, ["deployed"]);
    }
    world.annotate(&first, "windlass.dev/paused", "true").await;
    at(&world, "Upgrading", 1).await;
    at(&world, "Queued", 1).await;
}
