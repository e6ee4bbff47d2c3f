//! A manager inside the test's process.

use std::{net::SocketAddr, time::Duration};

use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::Value;
use tokio::task::JoinHandle;
use windlass::{Address, ManagerBuilder, ManagerError, prelude::*};
use windlass_testenv::{Access, Fault, Match, eventually};

use crate::{fleet::Fleet, http::get};

/// Ends each reconcile as the ConfigMap's `data.want` says.
pub(crate) struct Obedient;

#[async_trait]
impl Reconciler for Obedient {
    type Object = ConfigMap;

    /// Short timeouts must not be spent on listing namespaces.
    fn policy(&self) -> Policy {
        Policy::default().without_namespace_pause()
    }

    async fn reconcile(&self, map: Arc<ConfigMap>, _: &Context) -> Result<Outcome, Error> {
        match map.data.as_ref().ok_or("no data")?["want"].as_str() {
            "again" => Ok(Outcome::again_after(Duration::from_secs(3600))),
            "terminal" => Err(Error::terminal("no such knot")),
            "panic" => panic!("a bug"),
            "hang" => std::future::pending().await,
            _ => Ok(Outcome::done()),
        }
    }
}

pub(crate) fn any_port() -> Address {
    "127.0.0.1:0".parse().unwrap()
}

pub(crate) fn builder(fleet: &Fleet, access: &Access) -> ManagerBuilder {
    let builder = Manager::builder("test").config(access.config());
    builder.namespaces([&fleet.namespace]).probes(any_port())
}

pub(crate) fn run(manager: Manager) -> (SocketAddr, JoinHandle<Result<(), ManagerError>>) {
    let probes = manager.probe_address().unwrap();
    (
        probes,
        tokio::spawn(manager.run_until(std::future::pending())),
    )
}

fn with_causes(error: ManagerError) -> String {
    Error::from(error).to_string()
}

#[tokio::test]
async fn readiness_says_what_it_waits_for_and_controllers_share_one_watch() {
    let fleet = Fleet::new().await;
    let proxy = fleet.plane.proxy().unwrap();
    let held = proxy.add(Match::any().resource("configmaps"), Fault::hold());
    let manager = builder(&fleet, &proxy).build().await.unwrap();
    manager.controller(Obedient).register().unwrap();
    let second = manager.controller_for("second", Query::of::<ConfigMap>(), Obedient);
    second.register().unwrap();
    let warming = manager.not_ready("warming up");
    let (probes, _running) = run(manager);

    assert_eq!(get(probes, "/healthz").await.0, 200);
    let (status, body) = get(probes, "/readyz").await;
    assert_eq!((status, body.lines().count()), (503, 3), "{body}");
    assert!(
        body.contains("controller second waits for") && body.contains("ConfigMap"),
        "{body}"
    );

    held.remove();
    eventually("the sync", || async {
        get(probes, "/readyz").await.1 == "warming up\n"
    })
    .await;
    drop(warming);
    assert_eq!(get(probes, "/readyz").await.0, 200);
    proxy
        .wait_for_watch(Match::any().resource("configmaps"))
        .await
        .unwrap();
    assert_eq!(
        proxy
            .open_watches(Match::any().resource("configmaps"))
            .len(),
        1
    );
    assert_eq!(get(probes, "/debug/second/a/b").await, (404, String::new()));
}

#[tokio::test]
async fn the_debug_route_says_why_a_key_ran_how_it_failed_and_when_it_runs_next() {
    let fleet = Fleet::new().await;
    fleet.want("a", "terminal").await;
    let manager = builder(&fleet, fleet.plane)
        .debug_route()
        .build()
        .await
        .unwrap();
    manager.controller(Obedient).register().unwrap();
    let (probes, _running) = run(manager);
    let path = format!("/debug/configmap/{}/a", fleet.namespace);
    let report_with = async |field: &str, other_than: Value| {
        eventually(field, || async {
            let report: Value = serde_json::from_str(&get(probes, &path).await.1).ok()?;
            (report[field] != other_than && report["inProgress"] == false).then_some(report)
        })
        .await
    };

    let failed = report_with("lastError", Value::Null).await;
    assert_eq!(
        (&failed["lastWake"], &failed["lastError"]),
        (&"listed".into(), &"no such knot".into())
    );
    assert!(failed["nextRunInSeconds"].is_null());

    fleet.want("a", "again").await;
    let waiting = report_with("lastError", "no such knot".into()).await;
    assert_eq!(waiting["lastWake"], "changed");
    assert!(waiting["nextRunInSeconds"].as_f64().unwrap() > 0.0);

    assert_eq!(get(probes, "/debug/configmap/absent").await.0, 404);
    assert!(get(probes, "/debug/typo/a").await.1.contains("configmap"));
}

#[tokio::test]
async fn a_duplicate_name_a_port_in_use_and_a_missing_kubeconfig_are_named() {
    let fleet = Fleet::new().await;
    let manager = builder(&fleet, fleet.plane).build().await.unwrap();
    manager.controller(Obedient).register().unwrap();
    let error = manager.controller(Obedient).register().unwrap_err();
    assert!(
        error
            .to_string()
            .contains("\"configmap\" is registered already"),
        "{error}"
    );

    let taken = manager.probe_address().unwrap();
    let clash = builder(&fleet, fleet.plane)
        .metrics(taken.into())
        .build()
        .await;
    let error = with_causes(clash.unwrap_err());
    assert!(
        error.contains(&format!("metrics on {taken}")) && error.contains("in use"),
        "{error}"
    );

    let folder = tempfile::tempdir().unwrap();
    let lost = builder(&fleet, fleet.plane).kubeconfig(folder.path().join("lost.yaml"));
    assert!(with_causes(lost.build().await.unwrap_err()).contains("lost.yaml"));
}

#[tokio::test]
async fn no_permission_on_leases_ends_the_manager_with_the_cause() {
    let fleet = Fleet::new().await;
    let user = fleet.plane.user().await.unwrap();
    let election = Election::new().namespace(&fleet.namespace);
    let manager = builder(&fleet, &user)
        .election(election)
        .build()
        .await
        .unwrap();
    let error = with_causes(run(manager).1.await.unwrap().unwrap_err());
    assert!(
        error.contains("cannot get Lease") && error.contains("forbidden"),
        "{error}"
    );
}

#[tokio::test]
async fn a_task_that_fails_stops_the_leader_tasks_and_then_the_others() {
    let fleet = Fleet::new().await;
    let manager = builder(&fleet, fleet.plane).build().await.unwrap();
    let (ended, mut order) = tokio::sync::mpsc::unbounded_channel();
    let service_ended = ended.clone();
    manager.task("service", async move |stop| {
        stop.cancelled().await;
        Ok(service_ended.send("service")?)
    });
    manager.leader_task("leader", move |stop, fence| {
        let ended = ended.clone();
        async move {
            stop.cancelled().await;
            assert!(fence.is_open());
            Ok(ended.send("leader")?)
        }
    });
    manager.task("doomed", async |_| Err("out of rope".into()));

    let error = with_causes(run(manager).1.await.unwrap().unwrap_err());
    assert_eq!(error, "task doomed failed: out of rope");
    assert_eq!(
        [order.recv().await, order.recv().await],
        [Some("leader"), Some("service")]
    );
}
