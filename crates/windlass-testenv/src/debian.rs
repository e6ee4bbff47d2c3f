//! Takes a program from a Debian release that may be newer than this machine's.
//!
//! apt works in a private folder, so this needs no root and changes nothing on the machine.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::download::run;
use crate::error::{Context, Error, Result};

const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";

/// A package that has its programs in `/usr/bin`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct DebianPackage {
    pub(crate) suite: &'static str,
    pub(crate) name: &'static str,
}

impl DebianPackage {
    /// Puts `program` at `target`, whole and working or not at all.
    pub(crate) fn install(self, mirror: &str, program: &str, target: &Path) -> Result<()> {
        let Self { suite, name } = self;
        let work = target.with_extension("partial");
        let _ = fs::remove_dir_all(&work);
        let source = format!("deb [signed-by={KEYRING}] {mirror} {suite} main\n");
        ["lists/partial", "cache", "sources.d", "packages"]
            .iter()
            .try_for_each(|folder| fs::create_dir_all(work.join(folder)))
            .and_then(|()| fs::write(work.join("sources.list"), source))
            .context(format_args!("cannot create {}", work.display()))?;

        let failure = format!("cannot get {name} from Debian {suite}");
        for arguments in [&["update"][..], &["download", name]] {
            run(private_apt(&work).args(arguments), &failure)?;
        }
        let package = fs::read_dir(work.join("packages"))
            .and_then(|mut files| files.next().transpose())
            .context(&failure)?
            .ok_or_else(|| Error::new(format!("{failure}: apt downloaded nothing")))?;
        let mut unpack = Command::new("dpkg-deb");
        unpack.arg("--extract").arg(package.path()).arg(&work);
        run(&mut unpack, &failure)?;

        let file = work.join("usr/bin").join(program);
        let failure = format!("{program} from Debian {suite} does not run on this machine");
        run(Command::new(&file).arg("--version"), &failure)?;
        fs::rename(&file, target)
            .and_then(|()| fs::remove_dir_all(&work))
            .context(format_args!("cannot write {}", target.display()))
    }
}

fn private_apt(work: &Path) -> Command {
    let mut apt = Command::new("apt-get");
    apt.current_dir(work.join("packages"));
    apt.args(["--quiet", "--option=Acquire::Languages=none"]);
    for (option, path) in [
        ("Dir::Etc::SourceList", "sources.list"),
        ("Dir::Etc::SourceParts", "sources.d"),
        ("Dir::State::Lists", "lists"),
        ("Dir::Cache", "cache"),
    ] {
        apt.arg(format!("--option={option}={}", work.join(path).display()));
    }
    apt
}

/// Where this machine gets its own packages, if it runs Debian.
pub(crate) fn mirror() -> Option<String> {
    let release = fs::read_to_string("/etc/os-release").ok()?;
    let field = |name: &str| release.lines().find_map(|line| line.strip_prefix(name));
    let suite = field("VERSION_CODENAME=").filter(|_| field("ID=") == Some("debian"))?;
    let targets = Command::new("apt-get")
        .args(["indextargets", "--no-release-info"])
        .args(["--format", "$(REPO_URI)", "Component: main"])
        .arg(format!("Release: {suite}"))
        .output()
        .ok()?;
    let uris = String::from_utf8_lossy(&targets.stdout);
    // Other publishers name their suites after Debian's too.
    let is_debians = |uri: &&str| uri.ends_with("/debian/") || uri.ends_with("/debian.list/");
    uris.lines().find(is_debians).map(str::to_owned)
}
