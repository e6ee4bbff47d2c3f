//! Reads a chart's files from a folder or an archive, within limits.

use std::{
    collections::BTreeMap,
    fs::{self, File, Metadata},
    hash::{DefaultHasher, Hash, Hasher},
    io::{self, Read},
    os::unix::fs::MetadataExt,
    path::{Component, Path},
};

use flate2::read::GzDecoder;
use sha2::{Digest, Sha256};
use walkdir::{DirEntry, WalkDir};

use super::ignore::Rules;

/// Helm's own limit on an unpacked chart.
const MAX_BYTES: u64 = 100 << 20;
const MAX_FILES: usize = 20_000;

/// Contents by path within the chart.
#[derive(Debug, Default)]
pub struct Files(BTreeMap<String, Vec<u8>>);

/// What is left of the limits. A chart shares one with the archives nested in it.
pub(super) struct Allowance {
    bytes: u64,
    files: usize,
}

/// Changes when a file does, and costs no reads to take.
#[derive(Debug, PartialEq)]
pub(super) struct Fingerprint(u64);

impl Files {
    pub(super) fn bytes(&self) -> usize {
        self.0.values().map(Vec::len).sum()
    }

    pub(super) fn read(path: &Path) -> Result<Self, String> {
        let mut allowance = Allowance::full();
        if !path.is_dir() {
            let archive = File::open(path).map_err(|error| error.to_string())?;
            return Self::unpack(archive, &mut allowance);
        }
        let mut files = Self::default();
        for (name, metadata) in list(path)? {
            let bytes = allowance
                .spend(metadata.len())
                .and_then(|()| fs::read(path.join(&name)));
            let bytes = bytes.map_err(|error| format!("{name}: {error}"))?;
            files.0.insert(name, bytes);
        }
        Ok(files)
    }

    pub(super) fn unpack(archive: impl Read, allowance: &mut Allowance) -> Result<Self, String> {
        let mut files = Self::default();
        let unpack = || -> io::Result<()> {
            // Headers and long names are read before an entry's size is known, so cap the stream too.
            let mut archive = tar::Archive::new(GzDecoder::new(archive).take(2 * MAX_BYTES));
            for entry in archive.entries()? {
                let mut entry = entry?;
                allowance.spend(entry.size())?;
                if entry.header().entry_type().is_file() {
                    let name = name_in_archive(&entry.path()?)?;
                    entry.read_to_end(files.0.entry(name).insert_entry(Vec::new()).into_mut())?;
                }
            }
            Ok(())
        };
        unpack().map_err(|error| format!("cannot read it as a .tgz archive: {error}"))?;
        Ok(files)
    }

    /// The file at this path.
    pub fn get(&self, name: &str) -> Option<&[u8]> {
        self.0.get(name).map(Vec::as_slice)
    }

    /// Each path with its bytes, in order.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &[u8])> {
        self.0
            .iter()
            .map(|(name, bytes)| (name.as_str(), bytes.as_slice()))
    }

    /// Moves out the files whose names start with `prefix`, and drops that prefix.
    pub(super) fn take_under(&mut self, prefix: &str) -> Self {
        let taken = self.0.extract_if(.., |name, _| name.starts_with(prefix));
        Self(
            taken
                .map(|(name, bytes)| (name[prefix.len()..].to_owned(), bytes))
                .collect(),
        )
    }

    pub(super) fn digest(&self) -> String {
        let mut digest = Sha256::new();
        for part in self
            .iter()
            .flat_map(|(name, bytes)| [name.as_bytes(), bytes])
        {
            digest.update((part.len() as u64).to_be_bytes());
            digest.update(part);
        }
        hex::encode(digest.finalize())
    }
}

impl Allowance {
    pub(super) fn full() -> Self {
        Self {
            bytes: MAX_BYTES,
            files: MAX_FILES,
        }
    }

    fn spend(&mut self, bytes: u64) -> io::Result<()> {
        let left = self.bytes.checked_sub(bytes).zip(self.files.checked_sub(1));
        (self.bytes, self.files) = left.ok_or_else(|| io::Error::other(too_large()))?;
        Ok(())
    }
}

impl Fingerprint {
    pub(super) fn take(path: &Path) -> Result<Self, String> {
        let metadata = fs::metadata(path).map_err(|error| error.to_string())?;
        let files = if metadata.is_dir() {
            list(path)?
        } else {
            vec![(String::new(), metadata)]
        };
        let mut hasher = DefaultHasher::new();
        for (name, file) in files {
            (
                name,
                file.ino(),
                file.len(),
                file.ctime(),
                file.ctime_nsec(),
            )
                .hash(&mut hasher);
        }
        Ok(Self(hasher.finish()))
    }
}

fn too_large() -> String {
    format!(
        "a chart may hold at most {} MiB in {MAX_FILES} files",
        MAX_BYTES >> 20
    )
}

/// The files of a chart folder that Helm reads. Like Helm, it follows symbolic links.
fn list(folder: &Path) -> Result<Vec<(String, Metadata)>, String> {
    if !folder.join("Chart.yaml").exists() {
        return Err("it has no Chart.yaml".into());
    }
    let rules = Rules::read(folder)?;
    let name_of = |entry: &DirEntry| {
        entry
            .path()
            .strip_prefix(folder)
            .unwrap_or(entry.path())
            .to_string_lossy()
            .into_owned()
    };
    let walk = WalkDir::new(folder)
        .min_depth(1)
        .follow_links(true)
        .sort_by_file_name();
    let kept = walk
        .into_iter()
        .filter_entry(|entry| !rules.ignores(&name_of(entry), entry.file_type().is_dir()));

    let mut files = Vec::new();
    for (seen, entry) in kept.enumerate() {
        if seen >= MAX_FILES {
            return Err(too_large());
        }
        let entry = entry.map_err(|error| error.to_string())?;
        let metadata = entry.metadata().map_err(|error| error.to_string())?;
        if metadata.is_file() {
            files.push((name_of(&entry), metadata));
        } else if !metadata.is_dir() {
            return Err(format!("{} is not a regular file", name_of(&entry)));
        }
    }
    Ok(files)
}

/// An archive keeps the chart in one top folder, whose name means nothing.
fn name_in_archive(path: &Path) -> io::Result<String> {
    let mut parts = path.components();
    let has_top = matches!(parts.next(), Some(Component::Normal(_) | Component::CurDir));
    let name = parts.as_path().to_string_lossy().into_owned();
    if has_top && !name.is_empty() && parts.all(|part| matches!(part, Component::Normal(_))) {
        Ok(name)
    } else {
        Err(io::Error::other(format!(
            "{} is outside the chart's folder",
            path.display()
        )))
    }
}
