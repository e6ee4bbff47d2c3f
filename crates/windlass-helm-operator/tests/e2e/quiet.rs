//! Helm runs only when an input changes, and at rest nothing is written.

use serde_json::{Value, json};
use windlass_testenv::Match;

use crate::{objects::*, world::World};

const SECRETS: &str = r#"apiVersion: v1
kind: Secret
metadata:
  name: random
stringData:
  password: {{ randAlphaNum 20 | quote }}
  time: {{ now | quote }}
---
apiVersion: v1
kind: Secret
metadata:
  name: reused
data:
  password: {{ lookup "v1" "Secret" .Release.Namespace "reused" | dig "data" "password" (randAlphaNum 20 | b64enc) | quote }}
"#;

#[tokio::test]
async fn random_values_and_lookups_settle_through_periods_and_a_restart() {
    let world = World::new().await;
    world.write("chart/templates/secrets.yaml", SECRETS);
    let flags = ["--reconcile-period=50ms"];
    let operator = world.start(&flags).await;
    world.deploy(json!({})).await;
    let (random, reused) = (
        world.get("secrets", "random").await,
        world.get("secrets", "reused").await,
    );

    operator.reconcile(3).await;
    world.proxy.clear_log();
    operator.reconcile(20).await;
    operator.stop().await;
    let operator = world.start(&flags).await;
    operator.reconcile(20).await;
    let writes = world.proxy.writes();
    assert!(writes.is_empty(), "{writes:#?}");
    assert_eq!(world.helm_runs().len(), 1);
    assert_eq!(world.history("web").await, ["deployed"]);
    assert_eq!(world.get("secrets", "random").await, random);

    world.proxy.clear_log();
    operator.reconcile(5).await;
    let requests = world
        .proxy
        .requests(Match::any().when(|request| request.verb != "watch"));
    assert!(
        requests.is_empty(),
        "a period at rest asks nothing either: {requests:#?}"
    );

    assert_eq!(revision(&world.deploy(json!({"image": "web:2"})).await), 2);
    assert_eq!(world.get("secrets", "reused").await["data"], reused["data"]);
}

#[tokio::test]
async fn a_request_or_any_change_of_the_chart_causes_one_upgrade() {
    let world = World::new().await;
    let operator = world.start(&[]).await;
    world.deploy(json!({})).await;
    let path = world.path("apps", "web");

    world
        .annotate("web", "windlass.dev/upgrade-request", "now, please")
        .await;
    world.until(&path, |app| revision(app) == 2).await;
    world
        .annotate("web", "windlass.dev/upgrade-request", Value::Null)
        .await;
    // This period is all that can notice the chart.
    world
        .annotate(
            "web",
            "helm.sdk.operatorframework.io/reconcile-period",
            "50ms",
        )
        .await;
    operator.reconcile(5).await;
    assert_eq!(world.history("web").await.len(), 2);

    world.write("chart/templates/NOTES.txt", "Other notes.");
    world.until(&path, |app| revision(app) == 3).await;
    operator.reconcile(5).await;
    assert_eq!(world.helm_runs().len(), 3);
}

#[tokio::test]
async fn history_is_kept_up_to_its_limit() {
    let world = World::new().await;
    let _operator = world.start(&["--max-history=3"]).await;
    for replicas in 1..=4 {
        world.deploy(json!({"replicas": replicas})).await;
    }
    assert_eq!(
        world.history("web").await,
        ["superseded", "superseded", "deployed"]
    );
}
