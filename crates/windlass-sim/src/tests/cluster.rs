use std::panic::catch_unwind;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use kube::api::{ListParams, WatchEvent, WatchParams};
use serde_json::{Value, json};

use super::mirror::{Mistake, list, run};
use crate::{Cluster, Fault, seeds, test_seeds};

fn object(api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

#[test]
fn the_same_seed_gives_the_same_requests_and_objects() {
    let play = |seed| {
        seeds::runtime().unwrap().block_on(async {
            let cluster = Cluster::new(seed);
            cluster.apply(&list(&["a", "b"])).unwrap();
            for _ in 0..3 {
                cluster.start(|host| run(host, Mistake::None));
            }
            cluster.settle().await.unwrap();
            (cluster.take_requests(), cluster.all("Secret"))
        })
    };
    let first = play(1);
    assert_eq!(first.1.len(), 2);
    assert_eq!(play(1), first);
    assert_ne!(play(2).0, first.0);
}

#[test]
fn a_failed_test_names_its_seed() {
    let failing = || {
        test_seeds(7..9, async |cluster| {
            cluster.start(|_| async { Err::<(), _>("no luck") });
            Ok(cluster.settle().await?)
        });
    };
    let panic = catch_unwind(failing).unwrap_err();
    let message = panic.downcast_ref::<String>().unwrap();
    assert!(
        message.starts_with("seed 7 failed: host-0 gave Err(\"no luck\")"),
        "{message}"
    );
    assert!(message.ends_with("WINDLASS_SEEDS=7"));
}

#[test]
fn a_fault_decides_whether_the_write_lands() {
    let late = Duration::from_secs(5);
    for (fault, lands, survives) in [
        (Fault::Refuse(500), false, true),
        (Fault::LoseRequest, false, true),
        (Fault::Delay(late), false, true),
        (Fault::CrashBefore, false, false),
        (Fault::LoseReply, true, true),
        (Fault::ReplaceReply(504), true, true),
        (Fault::DelayReply(late), true, true),
        (Fault::CrashAfter, true, false),
    ] {
        test_seeds(0..1, async |cluster| {
            cluster.apply(&list(&["a"]))?;
            cluster.disturb(move |request| request.is_write().then_some(fault));
            let process = cluster.start(|host| run(host, Mistake::None));
            tokio::time::sleep(Duration::from_secs(1)).await;
            let found = (!cluster.get("Secret", "a").is_null(), process.is_running());
            assert_eq!(found, (lands, survives), "{fault:?}");
            cluster.heal();
            cluster.settle().await?;
            assert_eq!(cluster.all("Secret").len(), usize::from(lands || survives));
            Ok(())
        });
    }
}

#[test]
fn a_watch_gets_bookmarks_and_expires_with_the_history() {
    test_seeds(0..1, async |cluster| {
        let maps = Api::<ConfigMap>::default_namespaced(cluster.client());
        let start = maps
            .list(&ListParams::default())
            .await?
            .metadata
            .resource_version
            .unwrap();
        let mut events = maps.watch(&WatchParams::default(), &start).await?.boxed();
        let version = cluster.apply(&list(&["a"]))?["metadata"]["resourceVersion"].clone();
        assert!(matches!(
            events.try_next().await?,
            Some(WatchEvent::Added(_))
        ));
        let bookmark = events.try_next().await?;
        assert!(
            matches!(bookmark, Some(WatchEvent::Bookmark(it)) if it.metadata.resource_version == version)
        );

        cluster.expire_watches();
        let resumed = maps.watch(&WatchParams::default(), &start).await?.boxed();
        for mut events in [events, resumed] {
            assert!(
                matches!(events.try_next().await?, Some(WatchEvent::Error(it)) if it.code == 410)
            );
            assert!(events.next().await.is_none());
        }
        Ok(())
    });
}

#[test]
fn what_is_not_modelled_is_refused_by_name() {
    test_seeds(0..1, async |cluster| {
        let policy = object(
            "networking.k8s.io/v1",
            "NetworkPolicy",
            "a",
            json!({"podSelector": {}}),
        );
        let definition = |schema: Value, conversion: &str| {
            let version = json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}});
            let spec = json!({
                "group": "example.com", "scope": "Cluster", "names": {"kind": "Gear", "plural": "gears"},
                "versions": [version], "conversion": {"strategy": conversion},
            });
            object(
                "apiextensions.k8s.io/v1",
                "CustomResourceDefinition",
                "gears.example.com",
                spec,
            )
        };
        let email =
            json!({"type": "object", "properties": {"to": {"type": "string", "format": "email"}}});
        for (object, name) in [
            (policy.clone(), "NetworkPolicy of networking.k8s.io/v1"),
            (
                definition(json!({"type": "object"}), "Webhook"),
                "conversion webhooks",
            ),
            (definition(email, "None"), "the string format email"),
        ] {
            let error = cluster.apply(&object).unwrap_err();
            assert!(
                error.code() == 501 && error.to_string().contains(name),
                "{error}"
            );
        }
        let logs = http::Request::get("/api/v1/namespaces/a/pods/b/log").body(Vec::new())?;
        let error = cluster.client().request_text(logs).await.unwrap_err();
        assert!(error.to_string().contains("does not model pods/log"));

        cluster.store_unchecked("networking.k8s.io/v1", "NetworkPolicy")?;
        assert_eq!(cluster.apply(&policy)?, cluster.get("NetworkPolicy", "a"));
        Ok(())
    });
}

#[test]
fn handlers_change_and_refuse_writes() {
    test_seeds(0..1, async |cluster| {
        cluster.mutate("ConfigMap", |map| map["data"]["added"] = "yes".into())?;
        cluster.validate("ConfigMap", |_, old| {
            old.map_or(Ok(()), |_| Err("it is final".to_owned()))
        })?;
        let stored = cluster.apply(&list(&["a"]))?;
        assert_eq!(stored["data"], json!({"a": "", "added": "yes"}));
        assert!(
            cluster
                .apply(&list(&["b"]))
                .unwrap_err()
                .to_string()
                .contains("it is final")
        );
        assert_eq!(cluster.get("ConfigMap", "list"), stored);
        Ok(())
    });
}

#[test]
fn workloads_become_ready_or_fail_as_the_test_says() {
    test_seeds(0..1, async |cluster| {
        let pod = json!({"containers": [{"name": "a", "image": "a"}]});
        let labels = json!({"app": "a"});
        let mut template = json!({"metadata": {"labels": labels}, "spec": pod});
        let set = json!({"selector": {"matchLabels": labels}, "template": template});
        template["spec"]["restartPolicy"] = "Never".into();
        let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
        let kinds = [
            ("apps/v1", "Deployment", &set, "/readyReplicas", json!(1)),
            ("apps/v1", "StatefulSet", &set, "/readyReplicas", json!(1)),
            ("apps/v1", "ReplicaSet", &set, "/readyReplicas", json!(1)),
            ("apps/v1", "DaemonSet", &set, "/numberReady", json!(1)),
            (
                "batch/v1",
                "Job",
                &json!({"template": template}),
                "/conditions/1/type",
                json!("Complete"),
            ),
            ("v1", "Pod", &pod, "/phase", json!("Running")),
            (
                "v1",
                "PersistentVolumeClaim",
                &claim,
                "/phase",
                json!("Bound"),
            ),
        ];
        for (api_version, kind, spec, pointer, ready) in &kinds {
            for name in ["by-hand", "played", "failed"] {
                cluster.apply(&object(api_version, kind, name, (*spec).clone()))?;
            }
            assert_eq!(
                cluster.make_ready(kind, "by-hand")?["status"].pointer(pointer),
                Some(ready)
            );
        }
        for kind in ["Deployment", "Job", "Pod"] {
            cluster.make_fail(kind, "failed")?;
        }
        cluster.play_workloads();
        cluster.settle().await?;
        for (_, kind, _, pointer, ready) in &kinds {
            let is_ready = |name| cluster.get(kind, name)["status"].pointer(pointer) == Some(ready);
            let can_fail = ["Deployment", "Job", "Pod"].contains(kind);
            assert_eq!(
                [is_ready("played"), is_ready("failed")],
                [true, !can_fail],
                "{kind}"
            );
        }
        Ok(())
    });
}
