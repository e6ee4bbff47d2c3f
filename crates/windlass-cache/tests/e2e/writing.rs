//! The writer's verbs, preconditions, retries and fence.

use serde_json::json;
use tokio_util::sync::CancellationToken;
use windlass_cache::{Delete, Deleted, Fence, Propagation, Write};
use windlass_testenv::{Fault, Match, Reply};

use crate::rig::{Rig, body, comes_to_hold, core, soon};

#[tokio::test]
async fn each_verb_writes_and_refuses_a_stale_version() {
    let rig = Rig::new().await;
    let writer = rig.cache.writer("test");
    let sized = |size| rig.widget("a", json!({"size": size}));
    let first = writer.write(Write::create(sized(0))).await.unwrap();
    let again = writer.write(Write::create(sized(0))).await;
    assert!(again.unwrap_err().is_already_exists());

    let operations = json!([{"op": "replace", "path": "/spec/size", "value": 3}]);
    let writes = [
        Write::replace(sized(1)),
        Write::apply(sized(2)),
        Write::json_patch(first.id(), operations),
        Write::merge_patch(first.id(), json!({"spec": {"size": 4}})),
    ];
    let mut latest = first.clone();
    for (size, write) in (1..).zip(writes) {
        let at = |object: &windlass_cache::Object| {
            write.clone().if_version(object.meta().resource_version())
        };
        latest = writer.write(at(&latest)).await.unwrap();
        assert_eq!(body(&latest)["spec"]["size"], size);
        assert!(writer.write(at(&first)).await.unwrap_err().is_conflict());
    }

    let stale = writer.write(Write::status(&first, json!({}))).await;
    assert!(stale.unwrap_err().is_conflict());
    for status in [json!({"old": 1}), json!({"new": 2})] {
        latest = writer.write(Write::status(&latest, &status)).await.unwrap();
        assert_eq!(body(&latest)["status"], status);
    }
    let trial = writer.write(Write::apply(sized(9)).dry_run()).await;
    assert_eq!(body(&trial.unwrap())["spec"]["size"], 9);
    let live = rig.cache.read_live(&first.id()).await.unwrap().unwrap();
    assert_eq!(live.meta(), latest.meta());
}

#[tokio::test]
async fn a_delete_says_what_became_of_the_object() {
    let rig = Rig::new().await;
    let writer = rig.cache.writer("test");
    let version = rig.put("a", 1).await;
    rig.put("a", 2).await;
    let delete = Delete::new(rig.id("a"));
    for guarded in [
        delete.clone().if_uid("another"),
        delete.clone().if_version(version),
    ] {
        assert!(writer.delete(guarded).await.unwrap_err().is_conflict());
    }
    assert!(matches!(
        writer.delete(delete.clone()).await,
        Ok(Deleted::Gone)
    ));
    assert!(matches!(
        writer.delete(delete.clone()).await,
        Ok(Deleted::Absent)
    ));
    assert!(rig.cache.read_live(&rig.id("a")).await.unwrap().is_none());
    let patched = writer
        .write(Write::merge_patch(rig.id("a"), json!({})))
        .await;
    assert!(patched.unwrap_err().is_not_found());

    rig.put("a", 1).await;
    let deleted = writer
        .delete(delete.propagation(Propagation::Foreground))
        .await;
    assert!(matches!(deleted, Ok(Deleted::Terminating(o)) if o.meta().is_deleting()));

    // For a Pod, the server replies with the object that it removed.
    let spec = json!({"spec": {"containers": [{"name": "c", "image": "i"}]}});
    let pod = writer
        .write(Write::create(rig.core("Pod", "p", spec)))
        .await;
    let deleted = writer.delete(Delete::new(pod.unwrap().id())).await;
    assert!(matches!(deleted, Ok(Deleted::Gone)));
}

#[tokio::test]
async fn any_text_survives_an_apply_and_reads_the_same_from_every_source() {
    let rig = Rig::new().await;
    let text: String = ('\0'..'\u{300}')
        .chain("\u{2028}\u{2029}\u{feff}\u{ffff}😀".chars())
        .collect();
    let watched = rig.view(core("ConfigMap")).await;
    let map = rig.core("ConfigMap", "a", json!({"data": {"k": text}}));
    let written = rig
        .cache
        .writer("a b&c=d")
        .write(Write::apply(map))
        .await
        .unwrap();
    assert_eq!(
        body(&written)["metadata"]["managedFields"][0]["manager"],
        "a b&c=d"
    );

    comes_to_hold(&watched, &["a"]).await;
    let listed = rig.view(core("ConfigMap").fields("metadata.name=a")).await;
    for view in [watched, listed] {
        let cached = view.get(&rig.key("a")).unwrap();
        assert_eq!(body(&cached)["data"]["k"], text);
        assert_eq!(cached.meta(), written.meta());
    }
}

#[tokio::test]
async fn only_a_throttled_write_is_repeated() {
    let rig = Rig::new().await;
    let writer = rig.cache.writer("test");
    let create = Write::create(rig.widget("a", json!({})));
    rig.proxy.add(Match::writes().nth(1), Fault::fail(503));
    let error = writer.write(create.clone()).await.unwrap_err();
    assert_eq!(
        (error.status().unwrap().code, rig.proxy.writes().len()),
        (503, 1)
    );

    let throttle = Reply::new(429, "Too many requests, please try again later.").retry_after(1);
    rig.proxy
        .add(Match::writes().nth(1), Fault::reply(throttle));
    writer.write(create).await.unwrap();
    assert_eq!(rig.proxy.writes().len(), 3);
}

#[tokio::test]
async fn a_closed_fence_abandons_a_write_and_lets_no_other_start() {
    let rig = Rig::new().await;
    let create = Write::create(rig.widget("a", json!({})));
    let token = CancellationToken::new();
    let writer = rig.cache.writer("test").fenced(Fence::new(token.clone()));
    let held = rig.proxy.add(Match::writes(), Fault::hold());
    let (abandoned, ()) = tokio::join!(soon(writer.write(create.clone())), async {
        held.wait_for_hits(1).await.unwrap();
        token.cancel();
    });
    assert!(abandoned.unwrap_err().is_fenced());
    let refused = writer.delete(Delete::new(rig.id("a"))).await;
    assert!(refused.unwrap_err().is_fenced());

    let expired = writer.fenced(Fence::default().valid_while(|| false));
    assert!(expired.write(create).await.unwrap_err().is_fenced());
    assert_eq!(rig.proxy.writes().len(), 1);
}
