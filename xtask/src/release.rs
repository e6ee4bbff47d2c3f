//! Makes a release in a scratch clone. The checkout changes last, and only when asked.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use cargo_metadata::Metadata;
use semver::Version;
use sha2::{Digest, Sha256};

use crate::cargo::{cargo, output, run};
use crate::packages::{is_library, member, published, workspace_at};

const OPERATOR: &str = "windlass-helm-operator";
const UNRELEASED: &str = "## Unreleased";
/// Libraries pick none, and it must agree with the operator's feature.
const KUBERNETES: &str = "1.34";

pub(crate) fn release(version: &Version, execute: bool) -> Result<()> {
    let workspace = workspace_at(".")?;
    let root = workspace.workspace_root.as_std_path();
    let changes = git(root, &["status", "--porcelain"])?;
    ensure!(
        changes.is_empty(),
        "commit or remove these first:\n{changes}"
    );
    let current = &member(&workspace, OPERATOR)
        .context("there is no operator")?
        .version;
    let previous = previous_release(root, current, version)?;
    let changelog =
        fs::read_to_string(root.join("CHANGELOG.md")).context("cannot read CHANGELOG.md")?;
    let (changelog, notes) = released_changelog(&changelog, version)?;

    let target = workspace.target_directory.as_std_path();
    let release = Release {
        version,
        source: &target.join("dist-source"),
        build: &target.join("dist-build"),
        dist: &target.join("dist"),
    };
    for folder in [release.source, release.dist] {
        if folder.exists() {
            fs::remove_dir_all(folder)?;
        }
        fs::create_dir_all(folder)?;
    }
    git(release.source, &["init", "--quiet"])?;
    run(Command::new("git")
        .current_dir(release.source)
        .args(["fetch", "--quiet", "--tags"])
        .arg(root)
        .arg("HEAD"))?;
    git(
        release.source,
        &["checkout", "--quiet", "--detach", "FETCH_HEAD"],
    )?;

    fs::write(release.source.join("CHANGELOG.md"), changelog)?;
    fs::write(release.dist.join("notes.md"), notes)?;
    let versioned = release.set_versions(current)?;
    release.check_compatibility(&versioned, previous)?;
    release.package(&versioned)?;
    release.archive()?;
    if execute {
        release.commit_to(root)?;
        eprintln!("Tagged v{version}. To publish it: git push --atomic origin HEAD v{version}");
    } else {
        eprintln!("A dry run: the checkout is as it was. Add --execute to commit and tag.");
    }
    eprintln!(
        "The crates and the operator's archive are in {}",
        release.dist.display()
    );
    Ok(())
}

/// Refuses a version that cannot come next. One that `HEAD` is tagged with may be checked again.
fn previous_release(root: &Path, current: &Version, version: &Version) -> Result<Option<Version>> {
    ensure!(
        version.build.is_empty(),
        "{version} has build metadata, which Cargo ignores"
    );
    ensure!(
        version >= current,
        "{version} is below the workspace's version, {current}"
    );
    let tag = format!("v{version}");
    ensure!(
        git(root, &["tag", "--list", &tag])?
            == git(root, &["tag", "--list", &tag, "--points-at", "HEAD"])?,
        "{version} is released already"
    );
    let tags = git(root, &["tag", "--list", "v*", "--merged", "HEAD"])?;
    let released = tags
        .lines()
        .filter_map(|tag| Version::parse(tag.strip_prefix('v')?).ok());
    match released.filter(|it| it != version).max() {
        Some(last) if last > *version => bail!("{version} is below the last release, {last}"),
        last => Ok(last),
    }
}

/// The changelog with a section for `version`, and that section's text.
fn released_changelog(text: &str, version: &Version) -> Result<(String, String)> {
    let heading = format!("## {version}");
    let section = |heading: &str| {
        let rest = text
            .lines()
            .skip_while(|line| line.trim_end() != heading)
            .skip(1);
        let lines: Vec<_> = rest.take_while(|line| !line.starts_with("## ")).collect();
        Some(lines.join("\n").trim().to_owned()).filter(|notes| !notes.is_empty())
    };
    match (section(&heading), section(UNRELEASED)) {
        (Some(notes), None) => Ok((text.to_owned(), notes)),
        (None, Some(notes)) => {
            let headings = format!("{UNRELEASED}\n\n{heading}");
            Ok((text.replacen(UNRELEASED, &headings, 1), notes))
        }
        (Some(_), Some(_)) => {
            bail!("CHANGELOG.md has entries under both `{heading}` and `{UNRELEASED}`")
        }
        (None, None) => bail!("CHANGELOG.md has nothing under `{UNRELEASED}`"),
    }
}

struct Release<'a> {
    version: &'a Version,
    source: &'a Path,
    build: &'a Path,
    dist: &'a Path,
}

impl Release<'_> {
    fn cargo(&self, subcommand: &str) -> Command {
        let mut command = cargo();
        command.current_dir(self.source).arg(subcommand);
        command.env("CARGO_TARGET_DIR", self.build);
        command.env("K8S_OPENAPI_ENABLED_VERSION", KUBERNETES);
        command
    }

    fn set_versions(&self, current: &Version) -> Result<Metadata> {
        let path = self.source.join("Cargo.toml");
        let [old, new] = [current, self.version].map(|it| format!("version = \"{it}\""));
        let set = |line: &str| match line.starts_with("version ") || line.contains("path = ") {
            true => line.replace(&old, &new),
            false => line.to_owned(),
        };
        let manifest: String = fs::read_to_string(&path)?
            .split_inclusive('\n')
            .map(set)
            .collect();
        fs::write(path, manifest)?;
        run(self.cargo("update").arg("--workspace"))?;
        let workspace = workspace_at(self.source)?;
        if let Some(odd) = published(&workspace).find(|it| it.version != *self.version) {
            bail!("{} does not take the workspace's version", odd.name);
        }
        Ok(workspace)
    }

    fn check_compatibility(&self, workspace: &Metadata, previous: Option<Version>) -> Result<()> {
        let Some(previous) = previous else {
            eprintln!("There is no earlier release to stay compatible with.");
            return Ok(());
        };
        let command = self.cargo("semver-checks");
        check_api(command, workspace, &format!("v{previous}"))
    }

    /// Cargo orders the crates, and builds each from the packages of those before it.
    fn package(&self, workspace: &Metadata) -> Result<()> {
        // Cargo keeps what it unpacked, by this folder and the version, and would verify a second
        // try at one version against the code of the first.
        let commit = git(self.source, &["rev-parse", "HEAD"])?;
        let folder = self.source.join("target").join(commit);
        let mut package = self.cargo("package");
        package
            .env("CARGO_TARGET_DIR", &folder)
            .env("CARGO_PROFILE_DEV_DEBUG", "false");
        let selected = published(workspace).flat_map(|it| ["--package", &it.name]);
        run(package.args(["--locked", "--allow-dirty"]).args(selected))?;
        for package in published(workspace) {
            let file = format!("{}-{}.crate", package.name, self.version);
            fs::copy(folder.join("package").join(&file), self.dist.join(&file))?;
        }
        Ok(())
    }

    fn archive(&self) -> Result<()> {
        let host = output(Command::new("rustc").args(["--print", "host-tuple"]))?;
        let commit = git(self.source, &["rev-parse", "HEAD"])?;
        let mut build = self.cargo("build");
        build.args(["--locked", "--release", "--package", OPERATOR]);
        run(build.env("WINDLASS_COMMIT", commit))?;

        let name = format!("{OPERATOR}-{}-{}.tar.gz", self.version, host.trim());
        let mut tar = Command::new("tar");
        tar.arg("-czf").arg(self.dist.join(&name));
        tar.arg("-C").arg(self.build.join("release")).arg(OPERATOR);
        run(tar
            .arg("-C")
            .arg(self.source)
            .args(["LICENSE", "CHANGELOG.md"]))?;
        let sum = hex::encode(Sha256::digest(fs::read(self.dist.join(&name))?));
        Ok(fs::write(
            self.dist.join(format!("{name}.sha256")),
            format!("{sum}  {name}\n"),
        )?)
    }

    fn commit_to(&self, root: &Path) -> Result<()> {
        let is_same =
            git(root, &["rev-parse", "HEAD"])? == git(self.source, &["rev-parse", "HEAD"])?;
        ensure!(
            is_same && git(root, &["status", "--porcelain"])?.is_empty(),
            "the checkout changed during the checks: run this again"
        );
        for file in ["Cargo.toml", "Cargo.lock", "CHANGELOG.md"] {
            fs::copy(self.source.join(file), root.join(file))?;
        }
        let (tag, message) = (
            format!("v{}", self.version),
            format!("Release {}", self.version),
        );
        if git(root, &["tag", "--list", &tag])?.is_empty() {
            git(
                root,
                &["commit", "--all", "--allow-empty", "--message", &message],
            )?;
            git(root, &["tag", "--annotate", &tag, "--message", &message])?;
        }
        Ok(())
    }
}

/// Lists what breaks a program that is written against `baseline`, and fails if anything does.
pub(crate) fn api_breaks(baseline: &str) -> Result<()> {
    let mut command = cargo();
    command.env("K8S_OPENAPI_ENABLED_VERSION", KUBERNETES);
    command.args(["semver-checks", "--release-type", "minor"]);
    check_api(command, &workspace_at(".")?, baseline)
}

/// Runs `cargo semver-checks` on the libraries that `baseline` has too.
fn check_api(mut command: Command, workspace: &Metadata, baseline: &str) -> Result<()> {
    command.args(["--baseline-rev", baseline]);
    let listing = ["ls-tree", "-r", "--name-only", baseline, "crates"];
    let files = git(workspace.workspace_root.as_ref(), &listing)?;
    for library in published(workspace).filter(|it| is_library(it)) {
        let root = format!("crates/{}/src/lib.rs", library.name);
        if files.lines().any(|file| file == root) {
            command.args(["--package", &library.name]);
        }
    }
    run(&mut command).with_context(|| {
        format!("the API breaks users of {baseline}, or cargo-semver-checks is not installed")
    })
}

fn git(folder: &Path, args: &[&str]) -> Result<String> {
    let text = output(Command::new("git").current_dir(folder).args(args))?;
    Ok(text.trim_end().to_owned())
}
