use serde_json::json;
use windlass_testenv::JobOutcome;

use crate::tour::Tour;

const MESSAGE: &str = "/status/conditions/0/message";

#[tokio::test]
async fn tour() {
    let tour = Tour::begin().await;
    let _controller = tour
        .start(env!("CARGO_BIN_EXE_database"), "databases", &[])
        .await;
    let database = tour.path("apis/example.com/v1", "databases/shop");
    let (set, job) = (
        tour.path("apis/apps/v1", "statefulsets/shop"),
        tour.path("apis/batch/v1", "jobs/shop-migration"),
    );
    let (secret, service) = (
        tour.path("api/v1", "secrets/shop"),
        tour.path("api/v1", "services/shop"),
    );
    let migrate = async || {
        println!("Completing the migration");
        (tour
            .plane
            .finish_job(&tour.namespace, "shop-migration", JobOutcome::Complete)
            .await)
            .unwrap();
        tour.sees(&database, "/status/conditions/0/reason", "UpToDate")
            .await;
    };
    let awaits_migration = format!(
        "Job.batch {}/shop-migration: it has not completed",
        tour.namespace
    );

    println!("Creating the Database `shop`");
    let spec =
        json!({"image": "postgres:17", "storage": "1Gi", "migration": "example.com/schema:1"});
    tour.plane
        .apply(&tour.resource("Database", "shop", spec))
        .await
        .unwrap();
    tour.sees(&database, "/status/conditions/0/reason", "Updating")
        .await;
    tour.sees_gone(&job).await;
    let password = tour.plane.get(&secret).await.unwrap().unwrap()["data"].take();

    println!("Rolling out its StatefulSet");
    tour.plane.finish_rollout(&set).await.unwrap();
    tour.sees(&database, MESSAGE, &*awaits_migration).await;
    tour.sees_gone(&service).await;
    migrate().await;
    tour.sees(
        &database,
        "/status/address",
        format!("shop.{}.svc:5432", tour.namespace),
    )
    .await;

    tour.patch(
        &database,
        json!({"spec": {"migration": "example.com/schema:2"}}),
    )
    .await;
    tour.sees(&database, MESSAGE, awaits_migration).await;
    tour.sees(
        &job,
        "/spec/template/spec/containers/0/image",
        "example.com/schema:2",
    )
    .await;
    tour.sees(&service, "/spec/ports/0/port", 5432).await;
    migrate().await;
    assert_eq!(
        tour.plane.get(&secret).await.unwrap().unwrap()["data"],
        password
    );

    tour.delete(&database).await;
    for child in [set, job, secret, service] {
        tour.sees_gone(&child).await;
    }
    tour.check_role();
}
