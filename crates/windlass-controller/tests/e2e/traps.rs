//! Plain uses of the API that must not go wrong in silence.

use std::{sync::atomic::Ordering::SeqCst, time::Duration};

use serde_json::{Value, json};
use windlass_actuation::{Course, Policy, Progress};
use windlass_cache::Query;
use windlass_controller::Error;
use windlass_object::{Gvk, Key};
use windlass_testenv::{Fault, Match, eventually};

use super::{manifests::*, world::World};

#[tokio::test]
async fn an_early_return_is_not_ready() {
    let world = World::with([plain("settings")]).await;
    world.declare(json!({})).await;
    assert!(
        world
            .condition("Ready", "Updating")
            .await
            .contains("not applied")
    );
    world.get("configmaps/settings").await;
}

#[tokio::test]
async fn a_failure_before_any_children_is_shown_and_taken_back() {
    let world = World::new().await;
    world.declare(json!({"fail": "no such class"})).await;
    assert_eq!(
        world.condition("Ready", "UpdateFailed").await,
        "no such class"
    );
    world.declare(json!({})).await;
    world.no_condition("Ready").await;
}

#[tokio::test]
async fn a_resync_that_is_later_than_the_default_interval_is_honoured() {
    let world = World::new().await;
    world
        .declare(json!({"children": [], "resync": 86_400}))
        .await;
    world.condition("Ready", "UpToDate").await;
    let due = eventually("a timer", || async {
        world.next_run_in().filter(|it| !it.is_zero())
    });
    assert!(due.await > Duration::from_secs(900));
}

#[tokio::test]
async fn a_field_that_a_flattened_struct_skips_leaves_the_status_and_anothers_stays() {
    let mut world = World::new().await;
    world.declare(json!({"shown": {"url": "here"}})).await;
    world
        .until(&world.owner_path(), "/status/url", "here")
        .await;
    world
        .patch(
            &format!("{}/status", world.owner_path()),
            json!({"status": {"theirs": 1}}),
        )
        .await;
    world.restart().await;
    world
        .declare(json!({"shown": {"observedGeneration": 0}}))
        .await;
    let owner = world
        .until(&world.owner_path(), "/status/url", Value::Null)
        .await;
    assert_eq!(owner["status"]["theirs"], 1);
    world.assert_quiet().await;
}

#[tokio::test]
async fn a_manual_reconciler_has_its_status_written_and_its_cleanup_called() {
    let mut world = World::idle().await;
    world.policy = Policy::default().manual();
    world.start();
    world.declare(json!({"children": [], "count": 3})).await;
    world
        .until(&world.owner_path(), "/status", json!({"count": 3}))
        .await;

    world.has_cleanup = true;
    world.restart().await;
    world.reconcile().await;
    world.delete(&world.owner_path()).await;
    world.until_gone(&world.owner_path()).await;
    assert_eq!(world.calls.cleanups.load(SeqCst), 1);
}

#[tokio::test]
async fn a_childs_error_keeps_its_source_and_says_it_once() {
    let world = World::idle().await;
    world.declare(json!({})).await;
    let failure = world
        .subject()
        .await
        .children()
        .with(plain("Not_A_Name"))
        .apply()
        .await;
    let error = Error::from(failure.unwrap_err());
    assert!(error.find::<windlass_cache::Error>().unwrap().is_invalid());
    assert_eq!(
        error.to_string().matches("cannot apply").count(),
        1,
        "{error}"
    );
}

#[tokio::test]
async fn begin_and_finish_alone_see_an_owner_through_its_deletion() {
    let world = World::idle().await;
    world.declare(json!({})).await;
    for course in [Course::Reconcile, Course::Rest] {
        let subject = world.subject().await;
        assert_eq!(subject.begin().await.unwrap(), course);
        if course == Course::Reconcile {
            subject
                .children()
                .with(cluster_role(&world.namespace))
                .apply()
                .await
                .unwrap();
            world.delete(&world.owner_path()).await;
        }
        subject.finish(Progress::Done).await.unwrap();
    }
    assert_eq!(world.find(&world.owner_path()).await, None);
    assert_eq!(
        world
            .find(&format!("clusterroles/{}", world.namespace))
            .await,
        None
    );
}

#[tokio::test]
async fn a_set_made_from_a_view_that_has_not_listed_changes_nothing() {
    let mut world = World::with([plain("data")]).await;
    world.stop().await;
    let (subject, cache) = world.subject_and_cache().await;
    let _slow = (world.proxy).add(Match::any().resource("secrets"), Fault::hold());
    let view = cache.watch(Query::new(Gvk::new("", "v1", "Secret")));
    let switch = view.get(&Key::namespaced(&world.namespace, "switch"));
    world.proxy.clear_log();
    let error = subject
        .children()
        .with_all(switch.map(|_| plain("data")))
        .apply()
        .await
        .unwrap_err();
    assert!(
        error.is_conflict() && error.to_string().contains("first list"),
        "{error}"
    );
    assert!(
        subject
            .finish(Progress::Failed("any"))
            .await
            .unwrap()
            .is_some()
    );
    assert!(
        world.proxy.writes().is_empty(),
        "{:#?}",
        world.proxy.writes()
    );
}
