use std::{fs::File, net::SocketAddr, process::Command, time::Duration};

use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::json;
use windlass::{prelude::*, prometheus_client::metrics::counter::Counter, workqueue::Exponential};
use windlass_testenv::{Download, Process, Program, eventually, free_port};

use crate::{
    fleet::Fleet,
    http::get,
    manager::{Obedient, any_port, builder, run},
};

const PROMETHEUS: Program = Program::new("prometheus", "prometheus", "2.34.0").or_download(
    Download::new(
        "https://github.com/prometheus/prometheus/releases/download/v{version}/prometheus-{version}.{os}-{arch}.tar.gz",
        "https://github.com/prometheus/prometheus/releases/download/v{version}/sha256sums.txt",
    )
    .unpacking("prometheus-{version}.{os}-{arch}/prometheus"),
);
const HOUR: Duration = Duration::from_secs(3600);
/// A controller's name is its author's text.
const ODD_NAME: &str = r#"odd "name" \ é"#;

/// Runs a manager until it has counted every outcome, and returns its metrics' address and text.
async fn busy_manager() -> (SocketAddr, String) {
    let fleet = Fleet::new().await;
    for want in ["done", "again", "terminal", "panic", "hang"] {
        fleet.want(&format!("wants-{want}"), want).await;
    }
    let lasting = windlass::lease::Timings::new(2 * HOUR, HOUR, Duration::from_secs(1)).unwrap();
    let election = Election::new().namespace(&fleet.namespace).timings(lasting);
    let manager = builder(&fleet, fleet.plane)
        .metrics(any_port())
        .election(election);
    let manager = manager.build().await.unwrap();
    let shards = manager.shards().unwrap().clone();
    let controller = manager
        .controller(Obedient)
        .concurrency(3)
        .timeout(Duration::from_millis(50));
    controller
        .rate_limiter(Exponential::new(HOUR, HOUR).unwrap())
        .register()
        .unwrap();
    let nothing = Query::of::<ConfigMap>().labels("no=such".parse().unwrap());
    manager
        .controller_for(ODD_NAME, nothing, Obedient)
        .register()
        .unwrap();
    let knots = Counter::<u64>::default();
    manager
        .metrics()
        .register("knots_tied", "Knots tied", knots.clone());
    knots.inc_by(7);
    let address = manager.metrics_address().unwrap();
    run(manager);
    shards.wait_for(0).await.unwrap();

    let text = eventually("every outcome to be counted", || async {
        let (_, text) = get(address, "/metrics").await;
        let lines = [
            r#"controller_runtime_reconcile_total{controller="configmap",result="success"} "#,
            r#"controller_runtime_reconcile_total{controller="configmap",result="requeue_after"} "#,
            r#"controller_runtime_reconcile_total{controller="configmap",result="error"} "#,
            r#"controller_runtime_reconcile_errors_total{controller="configmap"} "#,
            r#"controller_runtime_terminal_reconcile_errors_total{controller="configmap"} "#,
            r#"controller_runtime_reconcile_panics_total{controller="configmap"} "#,
            r#"controller_runtime_reconcile_timeouts_total{controller="configmap"} "#,
            r#"controller_runtime_reconcile_time_seconds_count{controller="configmap"} "#,
            r#"workqueue_adds_total{controller="configmap",name="configmap"} "#,
            r#"workqueue_retries_total{controller="configmap",name="configmap"} "#,
            r#"workqueue_queue_duration_seconds_count{controller="configmap",name="configmap"} "#,
            r#"workqueue_work_duration_seconds_count{controller="configmap",name="configmap"} "#,
            r#"rest_client_requests_total{code="201","#,
        ];
        let is_counted = |start: &str| {
            text.lines()
                .any(|it| it.starts_with(start) && !it.ends_with(" 0"))
        };
        match lines.into_iter().find(|start| !is_counted(start)) {
            None => Ok(text),
            Some(missing) => Err((missing, text)),
        }
    })
    .await;
    assert!(!text.contains("wants-") && !text.contains(&fleet.namespace));
    (address, text)
}

#[tokio::test]
async fn metrics_have_controller_runtimes_names_and_belong_to_their_manager() {
    let (_, text) = busy_manager().await;
    for part in [
        r#"controller_runtime_reconcile_total{controller="configmap",result="requeue"} 0"#,
        r#"controller_runtime_max_concurrent_reconciles{controller="configmap"} 3"#,
        r#"controller_runtime_active_workers{controller="odd \"name\" \\ é"} 0"#,
        r#"workqueue_depth{controller="configmap",name="configmap",priority="0"} "#,
        r#"workqueue_unfinished_work_seconds{controller="configmap",name="configmap"} "#,
        r#"workqueue_longest_running_processor_seconds{controller="configmap",name="configmap"} "#,
        r#"leader_election_master_status{name="test"} 1"#,
        r#"leader_election_slowpath_total{name="test"} "#,
        r#"windlass_shards_held{name="test"} 1"#,
        r#"windlass_cache_objects{group="",version="v1",kind="ConfigMap"} 5"#,
        r#"windlass_cache_age_seconds{group="",version="v1",kind="ConfigMap"} "#,
        "knots_tied_total 7",
    ] {
        assert!(text.contains(part), "{part} in {text}");
    }
    let fleet = Fleet::new().await;
    let other = builder(&fleet, fleet.plane).build().await.unwrap();
    assert!(!other.metrics().encode().contains("configmap"));
}

#[tokio::test]
async fn prometheus_scrapes_them() {
    let (target, _) = busy_manager().await;
    let folder = tempfile::tempdir().unwrap();
    let job = json!({"job_name": "test", "scrape_interval": "1s", "static_configs": [{"targets": [target]}]});
    let config = json!({"scrape_configs": [job]}).to_string();
    std::fs::write(folder.path().join("prometheus.yml"), config).unwrap();
    let address = SocketAddr::from(([127, 0, 0, 1], free_port().unwrap()));
    let mut command = Command::new(PROMETHEUS.locate().await.unwrap());
    command
        .current_dir(&folder)
        .arg(format!("--web.listen-address={address}"));
    let prometheus = Process::spawn(&mut command).unwrap();
    prometheus.wait_for_log("Server is ready").await.unwrap();

    eventually("a scrape", || async {
        let (_, names) = get(address, "/api/v1/label/controller/values").await;
        let wanted = json!(["configmap", ODD_NAME]).to_string();
        if names.contains(&wanted) {
            Ok(())
        } else {
            Err(names)
        }
    })
    .await;
}

#[tokio::test]
#[ignore = "needs promtool on PATH: Debian's prometheus package has it, conda-forge's does not"]
async fn promtool_objects_to_nothing() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, busy_manager().await.1).unwrap();
    let mut command = Command::new("promtool");
    command
        .args(["check", "metrics"])
        .stdin(File::open(&file).unwrap());
    let output = command.output().unwrap();
    let objections = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.success() && objections.trim().is_empty(),
        "{objections}"
    );
}
