use serde_json::json;
use windlass_actuation::Action::{Create, Keep, Prune, Refuse, Update};
use windlass_strategy::Effect;

use super::{manifests::*, world::World};

#[tokio::test]
async fn a_plan_says_what_would_happen_masks_secrets_and_writes_nothing() {
    let agent = |image| workload("DaemonSet", "agent", json!({"image": image}));
    let login = |password| secret("login", json!({"password": password}));
    let mut world =
        World::with([plain("same"), plain("old"), agent("a:1"), login("hunter2")]).await;
    world.stop().await;
    world.proxy.clear_log();
    let subject = world.subject().await;
    let desired = [
        plain("same"),
        plain("new"),
        agent("a:2"),
        login("swordfish"),
    ];
    let plan = subject.children().with_all(&desired).plan().await.unwrap();
    assert_eq!(world.proxy.writes().len(), 0);

    let actions: Vec<_> = plan.steps().iter().map(|step| step.action()).collect();
    assert_eq!(actions, [Keep, Create, Update, Update, Prune]);
    assert!(matches!(plan.steps()[2].effect(), Some(Effect::Rollout(_))));
    assert_eq!(
        plan.to_string().replace(&world.namespace, "ns"),
        r#"keep ConfigMap ns/same: it is as desired
create ConfigMap ns/new: it does not exist
update DaemonSet.apps ns/agent: its desired form changed, and its Pods are replaced
  spec.template.spec.containers[0].image: "a:1" -> "a:2"
update Secret ns/login: its desired form changed
  data.password: (masked) -> (masked)
prune ConfigMap ns/old: it is no longer desired
"#
    );
    assert!(!format!("{plan:?}").contains("c3dvcmRmaXNo"));

    let applied = subject.children().with_all(&desired).apply().await.unwrap();
    assert_eq!(applied.to_string(), plan.to_string());
    let again = subject.children().apply().await.unwrap_err();
    assert!(again.to_string().contains("once in a reconcile"));
}

#[tokio::test]
async fn a_plan_refuses_what_an_apply_would() {
    let mut world = World::with([deployment("web"), plain("old")]).await;
    world.stop().await;
    let subject = world.subject().await;
    let relabelled = with(deployment("other"), "/metadata/name", "web");
    let plan = subject.children().with(relabelled).plan().await.unwrap();
    let [step] = plan.steps() else {
        unreachable!("{plan}")
    };
    assert!(
        step.action() == Refuse && step.reason().contains("immutable"),
        "{plan}"
    );
}

#[tokio::test]
async fn a_malformed_secret_is_refused_without_its_values() {
    let world = World::idle().await;
    world.declare(json!({})).await;
    let forms = [
        secret("typed", json!({"password": "hunter2", "port": 5432})),
        secret("nested", json!({"password": {"inner": "hunter2"}})),
        secret("listed", json!(["hunter2"])),
        with(
            secret("plain", json!({})),
            "/data",
            json!({"password": "hunter2!"}),
        ),
        with(secret("text", json!({})), "/data", "hunter2"),
    ];
    for form in forms {
        let error = world
            .subject()
            .await
            .children()
            .with(form)
            .apply()
            .await
            .unwrap_err();
        let shown = format!("{error} {error:?}");
        assert!(
            !shown.contains("hunter2") && !shown.contains("5432"),
            "{shown}"
        );
    }
}
