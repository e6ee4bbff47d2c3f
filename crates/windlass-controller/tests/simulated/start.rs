use std::{sync::Arc, time::Duration};

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use serde_json::json;
use windlass_cache::{Cache, Query};
use windlass_controller::{Context, Controller, Error, Outcome, Reconciler, Source, Wake};
use windlass_object::Gvk;
use windlass_sim::Fault;
use windlass_testenv::{eventually, schemaless_crd};

use crate::rig::{HOUR, Rig, Running};

#[tokio::test(start_paused = true)]
async fn a_setting_that_cannot_work_is_named() {
    let rig = Rig::new();
    for (builder, cause) in [
        (rig.builder().concurrency(0), "a concurrency of at least 1"),
        (rig.builder().timeout(Duration::ZERO), "above zero"),
        (rig.builder().field_manager("x".repeat(129)), "1 to 128"),
    ] {
        let error = builder.build().unwrap_err().to_string();
        assert!(error.contains("puppet") && error.contains(cause), "{error}");
    }
}

#[tokio::test(start_paused = true)]
async fn workers_start_when_every_source_has_handled_its_list() {
    let rig = Rig::new();
    let owner = rig.put("a", "done");
    rig.put_secret(&owner, "old");
    rig.disturb("secrets", Fault::Delay(Duration::from_secs(30)));
    let running = Running::start(rig.builder().watch(Source::owned(Query::of::<Secret>())));
    eventually("a wait for Secrets alone", || async {
        matches!(&running.handle.waiting_for()[..], [kind] if kind.contains("Secret"))
    })
    .await;
    assert!(rig.log.names().is_empty());

    rig.cluster.heal();
    rig.log.run("a", 1).await;
    rig.flush().await;
    assert_eq!(rig.log.runs("a").len(), 1);
    assert!(running.handle.waiting_for().is_empty());
}

/// Gives each ConfigMap a ServiceAccount.
struct Accounts;

#[async_trait::async_trait]
impl Reconciler for Accounts {
    type Object = ConfigMap;

    async fn reconcile(&self, _: Arc<ConfigMap>, cx: &Context) -> Result<Outcome, Error> {
        let metadata = json!({"name": cx.key().name()});
        let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata});
        cx.children().with(account).apply().await?;
        Ok(Outcome::done())
    }
}

#[tokio::test(start_paused = true)]
async fn children_are_listed_while_a_long_list_of_owners_is_under_way() {
    let rig = Rig::new();
    for number in 0..60 {
        rig.put(&format!("owner-{number}"), "done");
    }
    let start = |cache: &Cache| {
        let owners = Query::of::<ConfigMap>();
        Running::start(Controller::builder("accounts", cache, owners, Accounts))
    };
    let first = start(&rig.cache);
    rig.cluster.settle().await.unwrap();
    first.stop().await.unwrap();

    rig.cluster.disturb(|it| {
        let is_later_page = it.uri().query().is_some_and(|it| it.contains("continue="));
        (it.resource() == "configmaps" && is_later_page).then_some(Fault::Delay(HOUR))
    });
    let cache = Cache::new(rig.cluster.client());
    let second = start(&cache);
    eventually("the children's list", || async {
        (cache.stats().iter()).any(|it| it.gvk.kind() == "ServiceAccount" && it.objects == 60)
    })
    .await;
    assert!(!second.handle.waiting_for().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_ends_a_start_that_waits() {
    let rig = Rig::new();
    rig.disturb("configmaps", Fault::Delay(HOUR));
    let running = Running::start(rig.builder().sync_timeout(Duration::MAX));
    tokio::time::sleep(Duration::from_secs(1)).await;
    assert!(!running.handle.waiting_for().is_empty());
    running.stop().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_forbidden_kind_is_named_with_the_servers_reason() {
    let rig = Rig::new();
    rig.disturb("secrets", Fault::Refuse(403));
    let builder = rig.builder().watch(Source::owned(Query::of::<Secret>()));
    let error = Running::start(builder).failure().await;
    assert!(
        error.contains("cannot watch") && error.contains("Secret"),
        "{error}"
    );
    assert!(error.contains("the test asked for"), "{error}");
}

#[tokio::test(start_paused = true)]
async fn a_list_that_never_ends_is_named_at_the_sync_timeout() {
    let rig = Rig::new();
    rig.disturb("configmaps", Fault::Delay(HOUR));
    let builder = rig.builder().sync_timeout(Duration::from_millis(300));
    let error = Running::start(builder).failure().await;
    assert!(
        error.contains("ConfigMap") && error.contains("within 300ms"),
        "{error}"
    );
}

#[tokio::test(start_paused = true)]
async fn its_own_kind_is_waited_for_and_named_if_it_never_comes() {
    let (rig, group) = (Rig::new(), "own.controller.windlass.dev");
    let query = Query::new(Gvk::new(group, "v1", "Knot"));
    let view = rig.cache.watch(query.clone());
    view.synced().await.unwrap();
    let impatient = rig
        .builder_of(query.clone())
        .sync_timeout(Duration::from_millis(300));
    let patient = Running::start(rig.builder_of(query));
    let error = Running::start(impatient).failure().await;
    assert!(
        error.contains("Knot") && error.contains("does not serve"),
        "{error}"
    );

    let crd = schemaless_crd(group, "Knot");
    rig.cluster.apply(&crd).unwrap();
    let started = || async { patient.handle.waiting_for().is_empty() };
    eventually("the start", started).await;
}

#[tokio::test(start_paused = true)]
async fn a_secondary_kind_that_is_not_served_counts_as_empty_and_starts_when_it_appears() {
    let (rig, group) = (Rig::new(), "late.controller.windlass.dev");
    let owner = rig.put("a", "done");
    let knots = Source::owned(Query::new(Gvk::new(group, "v1", "Knot")));
    let _running = Running::start(rig.builder().watch(knots));
    rig.log.run("a", 1).await;

    let crd = schemaless_crd(group, "Knot");
    rig.cluster.apply(&crd).unwrap();
    rig.put_child(&owner, &format!("{group}/v1"), "Knot", "new");
    eventually("a wake by the new kind", || async {
        let by_knot = |wake: &Wake| matches!(wake, Wake::Related(id) if id.gvk().kind() == "Knot");
        rig.log.runs("a").iter().any(|run| by_knot(&run.wake))
    })
    .await;
}
