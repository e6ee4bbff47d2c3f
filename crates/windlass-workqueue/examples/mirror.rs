//! Mirrors the files of one folder into another: `mirror FROM TO [SECONDS]`.
//!
//! A scanner reports the names that changed, and four workers bring each copy up to date. A file
//! saved many times is copied once, no two workers write one copy, fresh changes overtake the
//! first scan, and a copy that fails is retried with backoff. With no `SECONDS` it scans once.

#![expect(
    clippy::disallowed_methods,
    reason = "it mirrors real files in real time"
)]

use std::collections::HashMap;
use std::error::Error;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};
use std::{env, fs, io};

use tokio::task::spawn_blocking;
use windlass_workqueue::{Priority, Queue};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let args: Vec<String> = env::args().skip(1).collect();
    let (from, to, seconds) = match args.as_slice() {
        [from, to] => (from, to, 0),
        [from, to, seconds] => (from, to, seconds.parse()?),
        _ => return Err("usage: mirror FROM TO [SECONDS]".into()),
    };
    fs::create_dir_all(to)?;
    if fs::canonicalize(from)? == fs::canonicalize(to)? {
        return Err("FROM and TO are the same folder".into());
    }

    let queue = Queue::new();
    for _ in 0..4 {
        tokio::spawn(work(queue.clone(), from.into(), to.into()));
    }

    let mut known = scan(from)?;
    for name in known.keys() {
        queue.add_with(name.clone(), Priority::Low)?;
    }
    let start = Instant::now();
    while start.elapsed().as_secs() < seconds {
        tokio::time::sleep(Duration::from_millis(200)).await;
        let found = scan(from)?;
        for name in found.keys().chain(known.keys()) {
            if found.get(name) != known.get(name) {
                queue.add(name.clone())?;
            }
        }
        known = found;
    }

    match queue.drain(Duration::from_secs(30)).await?.delayed_dropped {
        0 => Ok(()),
        failing => Err(format!("{failing} files could not be mirrored").into()),
    }
}

async fn work(queue: Queue<OsString>, from: PathBuf, to: PathBuf) {
    while let Some(item) = queue.get().await {
        let (original, copy) = (from.join(item.key()), to.join(item.key()));
        let result = spawn_blocking(move || mirror(&original, &copy)).await;
        match result.map_err(io::Error::from).flatten() {
            Ok(()) => item.done(),
            Err(error) => {
                let (name, attempt) = (item.key().display(), item.attempt());
                eprintln!("{name}, attempt {attempt}: {error}");
                item.retry();
            }
        }
    }
}

/// Looks at the file as it is now, since the queue says only that something happened to it.
fn mirror(original: &Path, copy: &Path) -> io::Result<()> {
    match (original.try_exists()?, copy.try_exists()?) {
        (true, _) => fs::copy(original, copy).map(drop),
        (false, true) => fs::remove_file(copy),
        (false, false) => Ok(()),
    }
}

fn scan(folder: &str) -> io::Result<HashMap<OsString, SystemTime>> {
    let mut files = HashMap::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        // A file may vanish between the listing and this look.
        if let Some(metadata) = entry.metadata().ok().filter(fs::Metadata::is_file) {
            files.insert(entry.file_name(), metadata.modified()?);
        }
    }
    Ok(files)
}
