//! Manages something outside the cluster: each `Note` is a file in a folder.
//!
//! Nothing reports a change to a file, so the interval is what repairs one. The annotations for
//! the interval, a pause and abandoning need no code here.

use std::{io, path::PathBuf, time::Duration};

use kube::{CustomResource, CustomResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::fs;
use windlass::prelude::*;

#[derive(Clone, Debug, CustomResource, Deserialize, Serialize, JsonSchema)]
#[kube(group = "example.com", version = "v1", kind = "Note")]
#[kube(namespaced, status = "StandardStatus")]
struct NoteSpec {
    text: String,
}

/// Keeps a file for each Note.
#[derive(clap::Parser)]
struct Arguments {
    /// Where the files go, as NAMESPACE/NAME
    #[arg(long, value_name = "DIR")]
    folder: PathBuf,
    #[command(flatten)]
    manager: Flags,
}

struct Notes {
    folder: PathBuf,
}

impl Notes {
    /// The API server allows neither `/` nor `..` as a name, so this stays in the folder.
    fn file(&self, key: &Key) -> PathBuf {
        self.folder.join(key.to_string())
    }
}

#[async_trait]
impl Reconciler for Notes {
    type Object = Note;

    fn policy(&self) -> Policy {
        Policy::default().interval(Duration::from_secs(60))
    }

    async fn reconcile(&self, note: Arc<Note>, cx: &Context) -> Result<Outcome, Error> {
        let (file, text) = (self.file(cx.key()), note.spec.text.as_bytes());
        if if_present(fs::read(&file).await)?.as_deref() != Some(text) {
            fs::create_dir_all(file.parent().unwrap_or(&self.folder)).await?;
            fs::write(&file, text).await?;
            let note = format!("Wrote {}", file.display());
            cx.subject().event(Severity::Normal, "Written", note).await;
        }
        Ok(Outcome::done())
    }

    async fn cleanup(&self, _: Arc<Note>, cx: &Context) -> Result<Outcome, Error> {
        if_present(fs::remove_file(self.file(cx.key())).await)?;
        Ok(Outcome::done())
    }
}

/// Only "not found" means absent. Any other failure is tried again.
fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let Arguments { folder, manager } = Manifests::new("notes")
        .definition(Note::crd())
        .role(include_str!("notes.role.yaml"))
        .arguments(["--folder=/tmp/notes"])
        .parse_or_print();
    let manager = Manager::builder("notes").flags(manager).build().await?;
    manager.install(Note::crd()).await?;
    manager.controller(Notes { folder }).register()?;
    Ok(manager.run().await?)
}
