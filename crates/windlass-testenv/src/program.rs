use std::fs::{self, File, TryLockError};
use std::io::{ErrorKind, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::download::Download;
use crate::error::{Context, Error, Result};
use crate::watchdog::Watchdog;

const ASSET_VARIABLES: [&str; 2] = ["WINDLASS_TESTENV_ASSETS", "KUBEBUILDER_ASSETS"];
const CACHE_VARIABLE: &str = "WINDLASS_TESTENV_CACHE";

const KUBERNETES_RELEASE: Download = Download::new(
    "https://dl.k8s.io/release/v{version}/bin/{os}/{arch}/{name}",
    "https://dl.k8s.io/release/v{version}/bin/{os}/{arch}/{name}.sha256",
);
const ETCD_RELEASE: Download = Download::new(
    "https://github.com/etcd-io/etcd/releases/download/v{version}/etcd-v{version}-{os}-{arch}.tar.gz",
    "https://github.com/etcd-io/etcd/releases/download/v{version}/SHA256SUMS",
)
.unpacking("etcd-v{version}-{os}-{arch}/etcd");
const HELM_RELEASE: Download = Download::new(
    "https://get.helm.sh/helm-v{version}-{os}-{arch}.tar.gz",
    "https://get.helm.sh/helm-v{version}-{os}-{arch}.tar.gz.sha256sum",
)
.unpacking("{os}-{arch}/helm");

/// A program that tests need, and the conda-forge package that has it.
#[derive(Clone, Copy, Debug)]
pub struct Program {
    name: &'static str,
    /// Its name in a folder of the user's, where two versions of a program may sit side by side.
    asset: &'static str,
    package: &'static str,
    version: &'static str,
    download: Option<Download>,
}

impl Program {
    pub(crate) const ETCD: Self = Self::new("etcd", "etcd", "3.4.16").or_download(ETCD_RELEASE);
    pub(crate) const API_SERVER: Self =
        Self::new("kube-apiserver", "kubernetes-server", "1.34.3").or_download(KUBERNETES_RELEASE);
    /// kube-controller-manager, for tests that need a peer written with client-go.
    pub const CONTROLLER_MANAGER: Self = Self {
        name: "kube-controller-manager",
        asset: "kube-controller-manager",
        ..Self::API_SERVER
    };
    pub(crate) const KUBECTL: Self =
        Self::new("kubectl", "kubernetes-client", "1.34.3").or_download(KUBERNETES_RELEASE);
    /// Helm 4, for tests that need no control plane.
    pub const HELM: Self = Self::new("helm", "kubernetes-helm", "4.2.0").or_download(HELM_RELEASE);
    pub(crate) const HELM_3: Self = Self {
        asset: "helm3",
        version: "3.19.0",
        ..Self::HELM
    };

    /// The program `name` from conda-forge's `package` at `version`.
    pub const fn new(name: &'static str, package: &'static str, version: &'static str) -> Self {
        Self {
            name,
            asset: name,
            package,
            version,
            download: None,
        }
    }

    /// Where to get it, with `curl` and `tar`, on a machine that has no `micromamba`.
    #[must_use]
    pub const fn or_download(mut self, download: Download) -> Self {
        self.download = Some(download);
        self
    }

    /// Finds it in the folder named by `WINDLASS_TESTENV_ASSETS` or `KUBEBUILDER_ASSETS`, or else
    /// in the cache, where `micromamba`, or else a [download](Self::or_download), puts it on first use.
    ///
    /// The cache is `WINDLASS_TESTENV_CACHE`, or `windlass-testenv` in the user's cache folder.
    pub async fn locate(self) -> Result<PathBuf> {
        self.locate_in(None).await
    }

    pub(crate) async fn locate_in(self, assets: Option<&Path>) -> Result<PathBuf> {
        let assets = assets.map(|folder| ("the assets folder", folder.to_owned()));
        let from_environment = ASSET_VARIABLES.map(|name| Some((name, path_variable(name)?)));
        for (origin, folder) in [assets].into_iter().chain(from_environment).flatten() {
            let folder = fs::canonicalize(&folder)
                .context(format_args!("cannot open {origin}, {}", folder.display()))?;
            if folder.join(self.asset).is_file() {
                return Ok(folder.join(self.asset));
            }
        }
        let cache = cache_folder()?;
        tokio::task::spawn_blocking(move || {
            self.cached(&cache, Path::new("micromamba"), Path::new("curl"))
        })
        .await
        .context("the installation was interrupted")?
    }

    pub(crate) fn cached(self, cache: &Path, micromamba: &Path, curl: &Path) -> Result<PathBuf> {
        let prefix = cache.join(format!("{}-{}", self.package, self.version));
        // Written last, so that an interrupted installation is never taken for a whole one.
        let marker = prefix.join(".installed");
        let folder = format!("downloads/{}-{}", self.name, self.version);
        let downloaded = cache.join(folder).join(self.name);
        let is_missing = || !marker.exists() && !downloaded.exists();
        if is_missing() {
            let _lock = lock(cache)?;
            if is_missing() {
                match self.install(&prefix, micromamba)? {
                    Installer::Ran => fs::write(&marker, "")
                        .context(format_args!("cannot write {}", marker.display()))?,
                    Installer::Absent => self.download(&downloaded, curl)?,
                }
            }
        }
        if !marker.exists() {
            return Ok(downloaded);
        }
        let path = prefix.join("bin").join(self.name);
        if path.is_file() {
            return Ok(path);
        }
        let (name, prefix) = (self.name, prefix.display());
        Err(Error::new(format!(
            "{prefix} has no bin/{name}; delete it to install it again"
        )))
    }

    fn install(self, prefix: &Path, micromamba: &Path) -> Result<Installer> {
        let spec = format!("{}={}", self.package, self.version);
        if prefix.exists() {
            fs::remove_dir_all(prefix)
                .context(format_args!("cannot clear {}", prefix.display()))?;
        }
        progress(&format!(
            "installing {spec} from conda-forge into {}",
            prefix.display()
        ));
        let watchdog = Watchdog::of_group()?;
        let status = Command::new(micromamba)
            .args([
                "create",
                "--yes",
                "--override-channels",
                "--channel",
                "conda-forge",
            ])
            .arg("--prefix")
            .arg(prefix)
            .arg(&spec)
            .stdin(Stdio::null())
            .stdout(std::io::stderr())
            .process_group(watchdog.group().as_raw_pid())
            .status();
        match status {
            Ok(status) if status.success() => Ok(Installer::Ran),
            Ok(status) => Err(Error::new(format!(
                "micromamba could not install {spec}: {status}"
            ))),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Installer::Absent),
            Err(error) => Err(error).context("cannot start micromamba"),
        }
    }

    fn download(self, target: &Path, curl: &Path) -> Result<()> {
        let Self {
            name,
            asset,
            package,
            version,
            ..
        } = self;
        let advice = format!(
            "Install micromamba (https://mamba.readthedocs.io), which will fetch \
             {package}={version}, or put the program in a folder and name that in {}",
            ASSET_VARIABLES[0],
        );
        let Some(download) = self.download else {
            return Err(Error::new(format!("{asset} is missing. {advice}")));
        };
        progress(&format!(
            "there is no micromamba: downloading {name} {version} from its makers"
        ));
        (download.install(name, version, target, curl))
            .map_err(|error| Error::new(format!("{asset} is missing: {error:?}. {advice}")))
    }
}

enum Installer {
    Ran,
    Absent,
}

/// Excludes other threads and processes until the file is dropped, or its holder dies.
fn lock(cache: &Path) -> Result<File> {
    let locked = || {
        fs::create_dir_all(cache)?;
        let file = File::create(cache.join("lock"))?;
        match file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::Error(error)) => return Err(error),
            Err(TryLockError::WouldBlock) => {
                progress("waiting for another installation to finish");
                file.lock()?;
            }
        }
        Ok(file)
    };
    locked().context(format_args!(
        "cannot lock the cache folder {}",
        cache.display()
    ))
}

/// Writes past the test harness, which would hide `eprintln!` until the test had failed.
fn progress(message: &str) {
    let _ = writeln!(std::io::stderr(), "windlass-testenv: {message}");
}

fn cache_folder() -> Result<PathBuf> {
    let user_cache =
        || path_variable("XDG_CACHE_HOME").or_else(|| Some(std::env::home_dir()?.join(".cache")));
    let folder = path_variable(CACHE_VARIABLE)
        .or_else(|| Some(user_cache()?.join("windlass-testenv")))
        .ok_or_else(|| Error::new(format!("there is no home folder: set {CACHE_VARIABLE}")))?;
    std::path::absolute(folder).context("cannot resolve the cache folder")
}

fn path_variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name)
        .filter(|value| !value.is_empty())
        .map(PathBuf::from)
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    /// A stand-in program that counts its runs and runs `body`. As micromamba, `$7` is the prefix.
    pub(crate) fn script(folder: &Path, body: &str) -> PathBuf {
        let path = folder.join("installer");
        let text = format!("#!/bin/sh\necho run >> \"$0.runs\"\n{body}\n");
        // Written by a child: a descriptor of ours could leak into another test's fork, and make
        // the file too busy to execute.
        let write = r#"printf %s "$1" > "$0" && chmod +x "$0""#;
        let status = Command::new("/bin/sh")
            .args(["-c", write])
            .arg(&path)
            .arg(text)
            .status();
        assert!(status.unwrap().success());
        path
    }

    /// It has no download, so no test reaches for its makers' site.
    fn etcd_in(cache: &Path, micromamba: &Path) -> Result<PathBuf> {
        Program::new("etcd", "etcd", "3.4.16").cached(cache, micromamba, Path::new("false"))
    }

    const WORKS: &str = r#"mkdir -p "$7/bin"; sleep 0.2; touch "$7/bin/etcd""#;

    #[test]
    fn concurrent_starts_install_once() {
        let cache = tempfile::tempdir().unwrap();
        let micromamba = script(cache.path(), WORKS);
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| etcd_in(cache.path(), &micromamba).unwrap());
            }
        });
        assert_eq!(
            fs::read_to_string(cache.path().join("installer.runs")).unwrap(),
            "run\n"
        );
    }

    #[test]
    fn a_broken_installation_is_done_again() {
        let cache = tempfile::tempdir().unwrap();
        let broken = script(
            cache.path(),
            r#"mkdir -p "$7/bin"; echo half > "$7/bin/etcd"; false"#,
        );
        assert!(etcd_in(cache.path(), &broken).is_err());
        let etcd = etcd_in(cache.path(), &script(cache.path(), WORKS)).unwrap();
        assert_eq!(fs::read_to_string(etcd).unwrap(), "");
    }

    #[test]
    fn without_micromamba_the_error_says_what_to_install() {
        let cache = tempfile::tempdir().unwrap();
        let error = etcd_in(cache.path(), &cache.path().join("absent")).unwrap_err();
        for part in [
            "etcd is missing",
            "Install micromamba",
            "etcd=3.4.16",
            ASSET_VARIABLES[0],
        ] {
            assert!(error.to_string().contains(part), "{error}");
        }
    }

    #[tokio::test]
    async fn a_named_folder_wins_and_must_exist() {
        let assets = tempfile::tempdir().unwrap();
        let helm3 = assets.path().canonicalize().unwrap().join("helm3");
        fs::write(&helm3, "").unwrap();
        assert_eq!(
            Program::HELM_3
                .locate_in(Some(assets.path()))
                .await
                .unwrap(),
            helm3
        );

        let error = Program::ETCD
            .locate_in(Some(&assets.path().join("typo")))
            .await
            .unwrap_err();
        assert!(error.to_string().ends_with("typo"), "{error}");
    }
}
