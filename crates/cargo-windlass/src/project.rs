//! Writes a project's files.

use std::{fs, io::ErrorKind, path::Path};

use anyhow::{Context, Result, ensure};

use crate::{New, names::Names};

const MANIFEST: &str = include_str!("../template/Cargo.toml.in");
const FILES: [(&str, &str); 10] = [
    (".dockerignore", "/.git\n/target\n"),
    (".gitignore", "/target\n"),
    ("Dockerfile", include_str!("../template/Dockerfile")),
    ("README.md", include_str!("../template/README.md")),
    ("sample.yaml", include_str!("../template/sample.yaml")),
    ("src/api.rs", include_str!("../template/src/api.rs")),
    ("src/main.rs", include_str!("../template/src/main.rs")),
    (
        "src/reconciler.rs",
        include_str!("../template/src/reconciler.rs"),
    ),
    ("src/role.yaml", include_str!("../template/src/role.yaml")),
    ("src/tests.rs", include_str!("../template/src/tests.rs")),
];

/// Writes nothing unless every argument is good, and replaces no file.
pub(crate) fn write(new: &New) -> Result<()> {
    let names = Names::of(new)?;
    let mut manifest = String::new();
    for line in names.fill(MANIFEST).lines() {
        manifest += &match line.strip_suffix(" = SOURCE") {
            Some(package) => format!("{package} = {}\n", new.source.dependency(package)?),
            None => format!("{line}\n"),
        };
    }
    let mut files = Vec::from(FILES.map(|(path, text)| (path, names.fill(text))));
    files.push(("Cargo.toml", manifest));
    if let Some(lock) = new.source.lock_file() {
        let text = fs::read_to_string(&lock);
        let text = text.with_context(|| format!("cannot read {}", lock.display()))?;
        files.push(("Cargo.lock", text));
    }

    let folder = &new.folder;
    let cannot_write = |path: &Path| format!("cannot write {}", path.display());
    ensure!(
        is_empty(folder).with_context(|| cannot_write(folder))?,
        "{} is not empty",
        folder.display()
    );
    fs::create_dir_all(folder.join("src")).with_context(|| cannot_write(folder))?;
    for (path, text) in files {
        let path = folder.join(path);
        fs::write(&path, text).with_context(|| cannot_write(&path))?;
    }
    Ok(())
}

/// A fresh clone of an empty repository counts.
fn is_empty(folder: &Path) -> Result<bool> {
    match fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(true),
        entries => Ok(entries?.all(|entry| entry.is_ok_and(|it| it.file_name() == ".git"))),
    }
}
