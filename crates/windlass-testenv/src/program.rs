use std::fs::{self, File, TryLockError};
use std::io::{ErrorKind, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::debian::{self, DebianPackage};
use crate::download::Download;
use crate::error::{Context, Error, Result};
use crate::watchdog::Watchdog;

const ASSET_VARIABLES: [&str; 2] = ["WINDLASS_TESTENV_ASSETS", "KUBEBUILDER_ASSETS"];
const CACHE_VARIABLE: &str = "WINDLASS_TESTENV_CACHE";
const KUBERNETES_VARIABLE: &str = "WINDLASS_TESTENV_KUBERNETES";
/// The releases that Windlass is tested with. The first is the default.
const KUBERNETES_VERSIONS: [&str; 2] = ["1.34.3", "1.33.4"];

const KUBERNETES_RELEASE: Download = Download::new(
    "https://dl.k8s.io/release/v{version}/bin/{os}/{arch}/{name}",
    "https://dl.k8s.io/release/v{version}/bin/{os}/{arch}/{name}.sha256",
);
const ETCD_RELEASE: Download = Download::new(
    // The tar of macOS reads zip files too.
    if cfg!(target_os = "macos") {
        "https://github.com/etcd-io/etcd/releases/download/v{version}/etcd-v{version}-{os}-{arch}.zip"
    } else {
        "https://github.com/etcd-io/etcd/releases/download/v{version}/etcd-v{version}-{os}-{arch}.tar.gz"
    },
    "https://github.com/etcd-io/etcd/releases/download/v{version}/SHA256SUMS",
)
.unpacking("etcd-v{version}-{os}-{arch}/etcd");
const HELM_RELEASE: Download = Download::new(
    "https://get.helm.sh/helm-v{version}-{os}-{arch}.tar.gz",
    "https://get.helm.sh/helm-v{version}-{os}-{arch}.tar.gz.sha256sum",
)
.unpacking("{os}-{arch}/helm");

/// A program that tests need, and the package that has it.
#[derive(Clone, Copy, Debug)]
pub struct Program {
    name: &'static str,
    /// Its name in a folder of the user's, where two versions of a program may sit side by side.
    asset: &'static str,
    package: Package,
    version: &'static str,
    download: Option<Download>,
}

#[derive(Clone, Copy, Debug)]
enum Package {
    CondaForge(&'static str),
    /// One of conda-forge's, whose version the environment may choose.
    Kubernetes(&'static str),
    Debian(DebianPackage),
}

impl Program {
    /// etcd, in a version that serves streaming lists. conda-forge has none so recent.
    pub const ETCD: Self = Self {
        package: Package::Debian(DebianPackage {
            suite: "trixie",
            name: "etcd-server",
        }),
        ..Self::new("etcd", "etcd", "3.5.16").or_download(ETCD_RELEASE)
    };
    /// kube-apiserver.
    pub const API_SERVER: Self = Self::kubernetes("kube-apiserver", "kubernetes-server");
    /// kube-controller-manager, for tests that need a peer written with client-go.
    pub const CONTROLLER_MANAGER: Self =
        Self::kubernetes("kube-controller-manager", "kubernetes-server");
    /// kubectl.
    pub const KUBECTL: Self = Self::kubernetes("kubectl", "kubernetes-client");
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
            package: Package::CondaForge(package),
            version,
            download: None,
        }
    }

    /// A part of Kubernetes from conda-forge's `package`, in the control plane's version.
    pub const fn kubernetes(name: &'static str, package: &'static str) -> Self {
        Self {
            package: Package::Kubernetes(package),
            ..Self::new(name, package, KUBERNETES_VERSIONS[0]).or_download(KUBERNETES_RELEASE)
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

    pub(crate) fn pinned_to(mut self, version: &'static str) -> Self {
        if let Package::Kubernetes(package) = self.package {
            (self.package, self.version) = (Package::CondaForge(package), version);
        }
        self
    }

    pub(crate) async fn locate_in(mut self, assets: Option<&Path>) -> Result<PathBuf> {
        let assets = assets.map(|folder| ("the assets folder", folder.to_owned()));
        let from_environment = ASSET_VARIABLES.map(|name| Some((name, path_variable(name)?)));
        for (origin, folder) in [assets].into_iter().chain(from_environment).flatten() {
            let folder = fs::canonicalize(&folder)
                .context(format_args!("cannot open {origin}, {}", folder.display()))?;
            if folder.join(self.asset).is_file() {
                return Ok(folder.join(self.asset));
            }
        }
        if let (Package::Kubernetes(_), Some(wanted)) =
            (self.package, path_variable(KUBERNETES_VARIABLE))
        {
            self.version = kubernetes_version(&wanted.to_string_lossy())?;
        }
        let cache = cache_folder()?;
        tokio::task::spawn_blocking(move || {
            self.cached(&cache, Path::new("micromamba"), Path::new("curl"))
        })
        .await
        .context("the installation was interrupted")?
    }

    pub(crate) fn cached(self, cache: &Path, micromamba: &Path, curl: &Path) -> Result<PathBuf> {
        let folder = format!("downloads/{}-{}", self.name, self.version);
        let downloaded = cache.join(folder).join(self.name);
        let package = match self.package {
            Package::CondaForge(package) | Package::Kubernetes(package) => package,
            Package::Debian(package) => {
                unless_present(cache, &[&downloaded], || {
                    self.install_from_debian(package, &downloaded, curl)
                })?;
                return Ok(downloaded);
            }
        };
        let prefix = cache.join(format!("{package}-{}", self.version));
        let spec = format!("{package}={}", self.version);
        // Written last, so that an interrupted installation is never taken for a whole one.
        let marker = prefix.join(".installed");
        unless_present(
            cache,
            &[&marker, &downloaded],
            || match install_from_conda_forge(&spec, &prefix, micromamba)? {
                Installer::Ran => fs::write(&marker, "")
                    .context(format_args!("cannot write {}", marker.display())),
                Installer::Absent => {
                    let advice = format!(
                        "Install micromamba (https://mamba.readthedocs.io), which will fetch {spec}"
                    );
                    self.download(&downloaded, curl, &advice)
                }
            },
        )?;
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

    fn install_from_debian(self, package: DebianPackage, target: &Path, curl: &Path) -> Result<()> {
        if let Some(mirror) = debian::mirror() {
            progress(&format!(
                "fetching {} from Debian {}",
                package.name, package.suite
            ));
            match package.install(&mirror, self.name, target) {
                Ok(()) => return Ok(()),
                Err(error) => progress(&format!("{error:?}")),
            }
        }
        self.download(target, curl, "Try again with a network")
    }

    fn download(self, target: &Path, curl: &Path, advice: &str) -> Result<()> {
        let Self {
            name,
            asset,
            version,
            ..
        } = self;
        let advice = format!(
            "{advice}, or put the program in a folder and name that in {}",
            ASSET_VARIABLES[0],
        );
        let Some(download) = self.download else {
            return Err(Error::new(format!("{asset} is missing. {advice}")));
        };
        progress(&format!("downloading {name} {version} from its makers"));
        (download.install(name, version, target, curl))
            .map_err(|error| Error::new(format!("{asset} is missing: {error:?}. {advice}")))
    }
}

/// Runs `install` if none of `signs` exists, once however many ask at the same time.
fn unless_present(
    cache: &Path,
    signs: &[&Path],
    install: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let is_missing = || !signs.iter().any(|sign| sign.exists());
    if is_missing() {
        let _lock = lock(cache)?;
        if is_missing() {
            return install();
        }
    }
    Ok(())
}

/// The release that a value of the variable stands for.
fn kubernetes_version(wanted: &str) -> Result<&'static str> {
    let wanted = wanted.trim().trim_start_matches('v');
    let is_meant = |pinned: &&str| pinned.rsplit_once('.').is_some_and(|it| it.0 == wanted);
    let numbers: Result<Vec<u16>, _> = wanted.split('.').map(str::parse).collect();
    match KUBERNETES_VERSIONS.into_iter().find(is_meant) {
        Some(pinned) => Ok(pinned),
        None if numbers.is_ok_and(|it| it.len() == 3) => Ok(wanted.to_owned().leak()),
        None => Err(Error::new(format!(
            "{KUBERNETES_VARIABLE}: {wanted:?} is neither a release, such as {}, nor the minor version of one of {KUBERNETES_VERSIONS:?}",
            KUBERNETES_VERSIONS[0]
        ))),
    }
}

fn install_from_conda_forge(spec: &str, prefix: &Path, micromamba: &Path) -> Result<Installer> {
    if prefix.exists() {
        fs::remove_dir_all(prefix).context(format_args!("cannot clear {}", prefix.display()))?;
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
        .arg(spec)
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

    #[test]
    fn a_kubernetes_version_is_a_release_or_a_tested_minor() {
        for (wanted, release) in [
            ("1.33", "1.33.4"),
            ("v1.34", "1.34.3"),
            ("1.35.1", "1.35.1"),
        ] {
            assert_eq!(kubernetes_version(wanted).unwrap(), release);
        }
        for wanted in ["1.3", "latest", "1.34.x", "1.34.3/.."] {
            let error = kubernetes_version(wanted).unwrap_err().to_string();
            assert!(error.contains(KUBERNETES_VARIABLE), "{error}");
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
