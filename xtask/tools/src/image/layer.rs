//! The files of one layer. All are root's and have no date, so the same files give the same bytes.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use tar::{EntryType, Header};

#[derive(Default)]
pub(crate) struct Layer(BTreeMap<PathBuf, Entry>);

enum Entry {
    Folder { mode: u32 },
    File { mode: u32, content: Vec<u8> },
    Link { target: PathBuf },
}

impl Layer {
    pub(crate) fn file(&mut self, path: impl AsRef<Path>, content: impl Into<Vec<u8>>) {
        let content = content.into();
        self.insert(
            path.as_ref(),
            Entry::File {
                mode: 0o644,
                content,
            },
        );
    }

    pub(crate) fn folder(&mut self, path: &str, mode: u32) {
        self.insert(path.as_ref(), Entry::Folder { mode });
    }

    pub(crate) fn link(&mut self, path: &str, target: &str) {
        self.insert(
            path.as_ref(),
            Entry::Link {
                target: target.into(),
            },
        );
    }

    /// Adds a file of this machine, or all that a folder holds.
    pub(crate) fn copy(&mut self, from: &Path, to: &Path) -> Result<()> {
        if !from.is_dir() {
            self.file(to, read(from)?);
            return Ok(());
        }
        for entry in fs::read_dir(from)? {
            let name = entry?.file_name();
            self.copy(&from.join(&name), &to.join(&name))?;
        }
        Ok(())
    }

    /// Adds a program as `/usr/local/bin/NAME`, with the libraries that it loads.
    pub(crate) fn program(&mut self, name: &str, file: &Path) -> Result<()> {
        let libraries = libraries_of(file)?.into_iter().map(|it| (it.clone(), it));
        let program = (file.to_owned(), Path::new("usr/local/bin").join(name));
        for (from, to) in libraries.chain([program]) {
            let content = read(&from)?;
            self.insert(
                &to,
                Entry::File {
                    mode: 0o755,
                    content,
                },
            );
        }
        Ok(())
    }

    fn insert(&mut self, path: &Path, entry: Entry) {
        let path = path.strip_prefix("/").unwrap_or(path);
        for parent in path.ancestors().skip(1).filter(|it| *it != Path::new("")) {
            (self.0.entry(parent.to_owned())).or_insert(Entry::Folder { mode: 0o755 });
        }
        self.0.insert(path.to_owned(), entry);
    }

    pub(super) fn to_tar(&self) -> Result<Vec<u8>> {
        let mut tar = tar::Builder::new(Vec::new());
        for (path, entry) in &self.0 {
            match entry {
                Entry::Folder { mode } => {
                    tar.append_data(&mut header(EntryType::Directory, *mode, 0), path, &[][..])
                }
                Entry::File { mode, content } => {
                    let mut header = header(EntryType::Regular, *mode, content.len());
                    tar.append_data(&mut header, path, &content[..])
                }
                Entry::Link { target } => {
                    tar.append_link(&mut header(EntryType::Symlink, 0o777, 0), path, target)
                }
            }
            .with_context(|| format!("cannot pack {}", path.display()))?;
        }
        Ok(tar.into_inner()?)
    }
}

pub(super) fn header(kind: EntryType, mode: u32, size: usize) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_size(size as u64);
    header.set_uid(0);
    header.set_gid(0);
    header
}

fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}

/// `ldd` fails for a static program, and lists nothing.
fn libraries_of(program: &Path) -> Result<Vec<PathBuf>> {
    let mut ldd = Command::new("ldd");
    ldd.env_remove("LD_LIBRARY_PATH").env_remove("LD_PRELOAD");
    let listed = ldd.arg(program).output().context("cannot start ldd")?;
    let listed = String::from_utf8_lossy(&listed.stdout);
    ensure!(
        !listed.contains("not found"),
        "{} lacks a library:\n{listed}",
        program.display()
    );
    let paths = listed.split_whitespace().filter(|it| it.starts_with('/'));
    Ok(paths.map(PathBuf::from).collect())
}
