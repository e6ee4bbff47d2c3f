//! Fetches a program from its makers' own release, and checks it against their checksum.

use std::env::consts::{ARCH, OS};
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use sha2::{Digest, Sha256};

use crate::error::{Context, Error, Result};
use crate::watchdog::Watchdog;

/// Where a program's makers publish it. See [`Program::or_download`](crate::Program::or_download).
///
/// In each text, `{name}` and `{version}` stand for the program's, and `{os}` and `{arch}` for this
/// machine's, as Go names them.
#[derive(Clone, Copy, Debug)]
pub struct Download {
    url: &'static str,
    checksums: &'static str,
    member: Option<&'static str>,
}

impl Download {
    /// The program is the file at `url`. The file at `checksums` has its SHA-256, alone or in the
    /// format of `sha256sum`.
    pub const fn new(url: &'static str, checksums: &'static str) -> Self {
        Self {
            url,
            checksums,
            member: None,
        }
    }

    /// The file is a `.tar.gz`, and the program is at this path in it.
    #[must_use]
    pub const fn unpacking(mut self, member: &'static str) -> Self {
        self.member = Some(member);
        self
    }

    /// Puts the program at `target`, whole and checked or not at all.
    pub(crate) fn install(
        self,
        name: &str,
        version: &str,
        target: &Path,
        curl: &Path,
    ) -> Result<()> {
        let fill = |text: &str| {
            let text = text.replace("{name}", name).replace("{version}", version);
            let arch = ARCH.replace("x86_64", "amd64").replace("aarch64", "arm64");
            text.replace("{os}", &OS.replace("macos", "darwin"))
                .replace("{arch}", &arch)
        };
        let (url, checksums) = (fill(self.url), fill(self.checksums));
        let work = target.with_extension("partial");
        let _ = fs::remove_dir_all(&work);
        fs::create_dir_all(&work).context(format_args!("cannot create {}", work.display()))?;

        let listed = fetch(curl, &checksums, &work.join("checksums"))?;
        let file_name = url.rsplit('/').next().unwrap_or_default();
        let expected = checksum_of(file_name, &String::from_utf8_lossy(&listed))
            .ok_or_else(|| Error::new(format!("{checksums} has no SHA-256 for {file_name}")))?;
        let mut file = work.join("download");
        let actual = hex::encode(Sha256::digest(fetch(curl, &url, &file)?));
        if actual != expected {
            return Err(Error::new(format!(
                "{url} has the SHA-256 {actual}, but {checksums} says {expected}"
            )));
        }
        if let Some(member) = self.member.map(fill) {
            let mut tar = Command::new("tar");
            tar.arg("-xzf").arg(&file).arg("-C").arg(&work).arg(&member);
            run(&mut tar, &format!("cannot unpack {member} from {url}"))?;
            file = work.join(member);
        }
        fs::set_permissions(&file, Permissions::from_mode(0o755))
            .and_then(|()| fs::rename(&file, target))
            .and_then(|()| fs::remove_dir_all(&work))
            .context(format_args!("cannot write {}", target.display()))
    }
}

fn fetch(curl: &Path, url: &str, file: &Path) -> Result<Vec<u8>> {
    let mut command = Command::new(curl);
    command.args([
        "--fail",
        "--silent",
        "--show-error",
        "--location",
        "--proto-redir",
        "=https",
    ]);
    // A stalled transfer counts as a timeout, which is retried.
    command.args([
        "--connect-timeout",
        "30",
        "--speed-time",
        "60",
        "--retry",
        "3",
    ]);
    command.arg("--output").arg(file).args(["--url", url]);
    run(&mut command, &format!("cannot download {url}"))?;
    fs::read(file).context(format_args!("cannot read {}", file.display()))
}

pub(crate) fn run(command: &mut Command, failure: &str) -> Result<()> {
    let watchdog = Watchdog::of_group()?;
    let program = command.get_program().display().to_string();
    let output = (command.stdin(Stdio::null()))
        .process_group(watchdog.group().as_raw_pid())
        .output()
        .context(format_args!("{failure}: cannot start {program}"))?;
    if output.status.success() {
        return Ok(());
    }
    let cause = String::from_utf8_lossy(&output.stderr);
    Err(Error::new(format!("{failure}: {}", cause.trim())))
}

fn checksum_of(file_name: &str, listed: &str) -> Option<String> {
    listed.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        let sum = words.next().filter(|sum| sum.len() == 64)?;
        let path = words.next().unwrap_or(file_name);
        (path.rsplit(['/', '*']).next() == Some(file_name)).then(|| sum.to_lowercase())
    })
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;
    use std::io::{BufRead, BufReader, Write};
    use std::net::TcpListener;
    use std::path::PathBuf;
    use std::sync::Arc;

    use parking_lot::Mutex;
    use tempfile::TempDir;

    use super::*;
    use crate::Program;
    use crate::program::tests::script;

    const TOOL: &[u8] = b"#!/bin/sh\necho knotted\n";

    /// The makers' site, on loopback, and an empty cache.
    struct Site {
        root: String,
        files: Arc<Mutex<HashMap<String, Vec<u8>>>>,
        cache: TempDir,
        curl: PathBuf,
    }

    impl Site {
        fn new() -> Self {
            let listener = TcpListener::bind("127.0.0.1:0").unwrap();
            let root = format!("http://{}", listener.local_addr().unwrap());
            let files = Arc::new(Mutex::new(HashMap::<String, Vec<u8>>::new()));
            let served = files.clone();
            std::thread::spawn(move || {
                for mut stream in listener.incoming().flatten() {
                    let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                    let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
                    let body = served
                        .lock()
                        .get(head[0].split(' ').nth(1).unwrap())
                        .cloned();
                    let status = if body.is_some() { 200 } else { 404 };
                    write!(stream, "HTTP/1.0 {status} -\r\n\r\n").unwrap();
                    stream.write_all(&body.unwrap_or_default()).unwrap();
                }
            });
            let cache = tempfile::tempdir().unwrap();
            let curl = script(cache.path(), r#"exec curl -q --noproxy '*' "$@""#);
            Self {
                root,
                files,
                cache,
                curl,
            }
        }

        fn publish(&self, path: &str, content: impl Into<Vec<u8>>) {
            self.files.lock().insert(path.to_owned(), content.into());
        }

        fn download(&self, path: &str) -> Download {
            let url = |path| &*format!("{}{path}", self.root).leak();
            Download::new(url(path), url("/v{version}/SUMS"))
        }

        /// Installs with no micromamba, and returns what the program prints.
        fn install(&self, download: Download) -> Result<String> {
            let program = Program::new("tool", "tools", "1.2").or_download(download);
            let absent = self.cache.path().join("micromamba");
            let path = program.cached(self.cache.path(), &absent, &self.curl)?;
            assert!(path.ends_with("tool"));
            Ok(String::from_utf8(Command::new(path).output().unwrap().stdout).unwrap())
        }
    }

    fn sum(content: &[u8]) -> String {
        hex::encode(Sha256::digest(content))
    }

    #[test]
    fn a_bare_program_is_downloaded_once() {
        let site = Site::new();
        site.publish("/v1.2/tool", TOOL);
        site.publish("/v1.2/SUMS", sum(TOOL));
        let download = site.download("/v{version}/{name}");
        assert_eq!(site.install(download).unwrap(), "knotted\n");
        site.files.lock().clear();
        assert_eq!(site.install(download).unwrap(), "knotted\n");
    }

    #[test]
    fn a_program_is_taken_from_an_archive_whose_sum_is_one_of_many() {
        let (site, folder) = (Site::new(), tempfile::tempdir().unwrap());
        fs::create_dir(folder.path().join("tool-1.2")).unwrap();
        fs::write(folder.path().join("tool-1.2/tool"), TOOL).unwrap();
        let mut tar = Command::new("tar");
        let archive = tar
            .args(["-czf", "-", "tool-1.2"])
            .current_dir(&folder)
            .output()
            .unwrap()
            .stdout;
        let sums = format!(
            "{}  old-tool.tar.gz\r\n{} *tool.tar.gz\r\n",
            sum(b""),
            sum(&archive)
        );
        site.publish("/v1.2/SUMS", sums);
        site.publish("/tool.tar.gz", archive);

        let download = site.download("/tool.tar.gz");
        let error = site
            .install(download.unpacking("elsewhere/tool"))
            .unwrap_err();
        assert!(
            error.to_string().contains("cannot unpack elsewhere/tool"),
            "{error}"
        );
        assert_eq!(
            site.install(download.unpacking("tool-{version}/tool"))
                .unwrap(),
            "knotted\n"
        );
    }

    #[test]
    fn nothing_is_installed_without_a_matching_checksum() {
        let site = Site::new();
        let download = site.download("/tool");
        let refused = |cause: &str| {
            let error = site.install(download).unwrap_err().to_string();
            assert!(
                error.contains(cause) && error.contains("micromamba"),
                "{error}"
            );
        };
        site.publish("/tool", &TOOL[..12]);
        refused("404");
        site.publish("/v1.2/SUMS", "<html>Please log in</html>");
        refused("has no SHA-256 for tool");
        site.publish("/v1.2/SUMS", sum(TOOL));
        refused(&format!("says {}", sum(TOOL)));
        site.publish("/tool", TOOL);
        assert_eq!(site.install(download).unwrap(), "knotted\n");
    }
}
