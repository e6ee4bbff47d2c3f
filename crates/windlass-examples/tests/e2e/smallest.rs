use serde_json::json;

use crate::tour::Tour;

const SOURCE: &str = include_str!("../../src/bin/smallest.rs");

#[tokio::test]
async fn tour() {
    let tour = Tour::begin().await;
    let _controller = tour
        .start(env!("CARGO_BIN_EXE_smallest"), "pages", &[])
        .await;
    let page = tour.path("apis/example.com/v1", "pages/home");
    let map = tour.path("api/v1", "configmaps/home");

    println!("Creating the Page `home`");
    let home = tour.resource("Page", "home", json!({"text": "Hello"}));
    tour.plane.apply(&home).await.unwrap();
    tour.sees(&map, "/data/index.html", "Hello").await;
    tour.sees(&page, "/status/conditions/0/reason", "UpToDate")
        .await;

    tour.patch(&map, json!({"data": {"index.html": "Edited"}}))
        .await;
    tour.sees(&map, "/data/index.html", "Hello").await;

    tour.patch(&page, json!({"spec": {"text": "Goodbye"}}))
        .await;
    tour.sees(&map, "/data/index.html", "Goodbye").await;
    tour.sees(&page, "/status/observedGeneration", 2).await;

    tour.delete(&page).await;
    tour.sees_gone(&map).await;
    tour.check_role();
}

#[test]
fn it_is_at_most_forty_lines() {
    assert!(SOURCE.lines().count() <= 40, "{}", SOURCE.lines().count());
}
