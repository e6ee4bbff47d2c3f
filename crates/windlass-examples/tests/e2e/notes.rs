use std::{fs, path::Path};

use serde_json::{Value, json};
use windlass_testenv::eventually;

use crate::tour::Tour;

async fn sees_text(file: &Path, text: &str) {
    let what = format!("{} says {text:?}", file.display());
    eventually(&what, || async {
        fs::read_to_string(file).is_ok_and(|it| it == text)
    })
    .await;
    println!("  {what}");
}

fn annotation(key: &str, value: impl Into<Value>) -> Value {
    json!({"metadata": {"annotations": {key: value.into()}}})
}

#[tokio::test]
async fn tour() {
    let tour = Tour::begin().await;
    let folder = tempfile::tempdir().unwrap();
    let arguments = ["--folder", folder.path().to_str().unwrap()];
    let _controller = tour
        .start(env!("CARGO_BIN_EXE_notes"), "notes", &arguments)
        .await;
    let [(draft, draft_file), (keeper, keeper_file)] = ["draft", "keeper"].map(|name| {
        let note = tour.path("apis/example.com/v1", &format!("notes/{name}"));
        (note, folder.path().join(&tour.namespace).join(name))
    });

    for (name, file) in [("draft", &draft_file), ("keeper", &keeper_file)] {
        println!("Creating the Note `{name}`");
        let note = tour.resource("Note", name, json!({"text": "Hello"}));
        tour.plane.apply(&note).await.unwrap();
        sees_text(file, "Hello").await;
    }

    let interval = "cnrm.cloud.google.com/reconcile-interval-in-seconds";
    tour.patch(&draft, annotation(interval, "1")).await;
    for _ in 0..2 {
        println!("Editing the file by hand");
        fs::write(&draft_file, "Edited").unwrap();
        sees_text(&draft_file, "Hello").await;
    }

    tour.patch(&draft, annotation("windlass.dev/paused", "true"))
        .await;
    tour.patch(&draft, json!({"spec": {"text": "Later"}})).await;
    tour.sees(&draft, "/status/conditions/1/type", "Paused")
        .await;
    tour.sees(&draft, "/status/conditions/1/observedGeneration", 2)
        .await;
    sees_text(&draft_file, "Hello").await;
    tour.patch(&draft, annotation("windlass.dev/paused", Value::Null))
        .await;
    sees_text(&draft_file, "Later").await;

    tour.delete(&draft).await;
    tour.sees_gone(&draft).await;
    assert!(!draft_file.exists());
    println!("  and so is its file");

    tour.patch(
        &keeper,
        annotation("cnrm.cloud.google.com/deletion-policy", "abandon"),
    )
    .await;
    tour.delete(&keeper).await;
    tour.sees_gone(&keeper).await;
    sees_text(&keeper_file, "Hello").await;
    tour.check_role();
}
