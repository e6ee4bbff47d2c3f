use chrono::{DateTime, Datelike, Utc};
use serde_json::{Value, json};
use windlass::{Versions, object::Clock};
use windlass_testenv::{JobOutcome, Process, eventually, free_port};

use crate::tour::Tour;

#[path = "../../src/bin/cronjob/api.rs"]
mod api;

#[test]
fn its_versions_convert_with_no_loss() {
    let versions =
        Versions::hub::<api::v1::CronJob>().spoke::<api::v2::CronJob, api::v1::CronJob>();
    let mend = |cron: &mut Value| {
        if cron["spec"]["schedule"].is_string() {
            cron["spec"]["schedule"] = "*/5 1-3 * jan mon".into();
        }
    };
    versions.check_round_trips(mend).unwrap();
}

#[tokio::test]
async fn tour() {
    let tour = Tour::begin().await;
    let mut print = std::process::Command::new(env!("CARGO_BIN_EXE_cronjob"));
    let printed = Process::run(print.args(["manifests", "--namespace", &tour.namespace])).await;
    println!("Applying its manifests");
    for object in windlass::manifest::parse(printed.unwrap().as_bytes()).unwrap() {
        // This copy runs outside the cluster, and installs those with a URL in place of the Service.
        if !object.to_string().contains("clientConfig") {
            tour.plane.apply(&object).await.unwrap();
        }
    }
    let address = format!("127.0.0.1:{}", free_port().unwrap());
    let flags = [
        &*format!("--webhook-bind-address={address}"),
        &format!("--webhook-url=https://{address}"),
        &format!("--webhook-namespace={}", tour.namespace),
    ];
    let controller = tour
        .start(env!("CARGO_BIN_EXE_cronjob"), "cronjobs", &flags)
        .await;
    let path = |version| tour.path(&format!("apis/example.com/{version}"), "cronjobs/report");
    let (v1, v2) = (path("v1"), path("v2"));

    // Runs on days of a month that is long past, so that the tour need not wait for one.
    let past = DateTime::<Utc>::from(Clock::system().now()) - chrono::Months::new(6);
    let day = |day| {
        past.with_day(day)
            .unwrap()
            .date_naive()
            .and_hms_opt(0, 0, 0)
            .unwrap()
            .and_utc()
    };
    let name = |number| format!("report-{}", day(number).timestamp());
    let job = |number| tour.path("apis/batch/v1", &format!("jobs/{}", name(number)));
    let run_on = async |number: u32, policy: &str| {
        let schedule = json!({"dayOfMonth": number.to_string()});
        tour.patch(
            &v2,
            json!({"spec": {"schedule": schedule, "concurrencyPolicy": policy}}),
        )
        .await;
    };
    let finish = async |number, outcome| {
        println!("Finishing {}", name(number));
        tour.plane
            .finish_job(&tour.namespace, &name(number), outcome)
            .await
            .unwrap();
    };
    let shows = async |reason: &str| {
        eventually(reason, || async {
            let status = tour.plane.get(&v1).await.unwrap().unwrap()["status"].take();
            let mut conditions = status["conditions"].as_array().into_iter().flatten();
            let holds = conditions.any(|it| it["type"] == "Available" && it["reason"] == reason);
            holds.then_some(()).ok_or(status)
        })
        .await;
        println!("  its conditions say {reason}");
    };

    let pod =
        json!({"restartPolicy": "Never", "containers": [{"name": "report", "image": "report:1"}]});
    let spec = json!({
        "schedule": {"minute": "0", "hour": "0", "dayOfMonth": "2", "month": past.month().to_string()},
        "successfulJobsHistoryLimit": 1, "jobTemplate": {"spec": {"template": {"spec": pod}}},
    });
    let mut cron = tour.resource("CronJob", "report", spec);
    cron["apiVersion"] = "example.com/v2".into();
    println!("Creating the CronJob `report` as v2");
    eventually("the webhook gives it defaults", || async {
        let stored = tour.plane.apply(&cron).await.ok()?;
        (stored["spec"]["failedJobsHistoryLimit"] == 1).then_some(())
    })
    .await;
    tour.sees(&v1, "/spec/schedule", format!("0 0 2 {} *", past.month()))
        .await;

    println!("Creating one with a long name and the minute 61");
    cron["metadata"]["name"] = "n".repeat(53).into();
    cron["spec"]["schedule"]["minute"] = "61".into();
    let refusal = eventually("the webhook refuses it", || async {
        Some(
            tour.plane
                .apply(&cron)
                .await
                .err()?
                .status()?
                .message
                .clone(),
        )
    });
    let refusal = refusal.await;
    assert!(
        refusal.contains("spec.schedule") && refusal.contains("52 characters"),
        "{refusal}"
    );
    println!("  {refusal}");

    shows("AllJobsCompleted").await;
    tour.patch(
        &v1,
        json!({"spec": {"suspend": true, "startingDeadlineSeconds": 60}}),
    )
    .await;
    shows("Suspended").await;
    tour.patch(
        &format!("{v1}/status"),
        json!({"status": {"lastScheduleTime": day(1).to_rfc3339()}}),
    )
    .await;
    tour.patch(&v1, json!({"spec": {"suspend": false}})).await;
    shows("MissedSchedule").await;
    tour.patch(&v1, json!({"spec": {"startingDeadlineSeconds": null}}))
        .await;
    tour.sees(&v2, "/status/active", json!([name(2)])).await;

    run_on(3, "Allow").await;
    tour.sees(&v2, "/status/active", json!([name(3), name(2)]))
        .await;
    run_on(4, "Replace").await;
    tour.sees(&v2, "/status/active", json!([name(4)])).await;
    for replaced in [2, 3] {
        tour.sees_gone(&job(replaced)).await;
    }

    run_on(5, "Forbid").await;
    let generation = tour.plane.get(&v1).await.unwrap().unwrap()["metadata"]["generation"].take();
    tour.sees(&v1, "/status/observedGeneration", generation)
        .await;
    assert_eq!(tour.plane.get(&job(5)).await.unwrap(), None);
    finish(4, JobOutcome::Complete).await;
    tour.sees(&v2, "/status/active", json!([name(5)])).await;
    finish(5, JobOutcome::Complete).await;
    tour.sees_gone(&job(4)).await;
    run_on(6, "Forbid").await;
    tour.sees(&v2, "/status/active", json!([name(6)])).await;
    finish(6, JobOutcome::Failed).await;
    shows("JobsFailed").await;
    tour.sees(&job(5), "/metadata/name", name(5)).await;

    tour.delete(&v1).await;
    for kept in [5, 6] {
        tour.sees_gone(&job(kept)).await;
    }
    controller.terminate().unwrap();
    assert!(controller.wait().await.unwrap().success());
    tour.check_role();
}
