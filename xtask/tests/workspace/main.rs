//! `tidy`, `release` and `publish` on a workspace of two small crates.

#![cfg(test)]

mod publish;

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

const OPERATOR: &str = "windlass-helm-operator";
const QUEUE: &str = "windlass-workqueue";
const ROOT_MANIFEST: &str = r#"[workspace]
resolver = "3"
members = ["crates/*"]

[workspace.package]
version = "0.1.0"
edition = "2024"
rust-version = "1.95"
license = "Apache-2.0"

[workspace.dependencies]
windlass-workqueue = { path = "crates/windlass-workqueue", version = "0.1.0" }

[workspace.lints]
"#;

struct Project(PathBuf);

impl Project {
    fn new(name: &str) -> Self {
        let project = Self(Path::new(env!("CARGO_TARGET_TMPDIR")).join(name));
        let _ = fs::remove_dir_all(&project.0);
        project.write("Cargo.toml", ROOT_MANIFEST);
        project.write("LICENSE", "The licence.\n");
        project.write(".gitignore", "/target\n");
        project.write("CHANGELOG.md", "# Changelog\n\n## Unreleased\n\n- Knots.\n");
        project.add_crate(QUEUE, "lib.rs", "", "");
        let main = r#"fn main() { print!(env!("CARGO_PKG_VERSION")) }"#;
        project.add_crate(OPERATOR, "main.rs", main, "");
        project.succeed("git init --quiet");
        project.succeed("cargo generate-lockfile");
        project.commit();
        project
    }

    fn add_crate(&self, name: &str, file: &str, source: &str, rest: &str) {
        let inherited = ["version", "edition", "rust-version", "license"]
            .map(|key| format!("{key}.workspace = true\n"));
        let package = format!(
            "[package]\nname = {name:?}\ndescription = \"A crate\"\n{}",
            inherited.concat()
        );
        let manifest = format!("{package}[lints]\nworkspace = true\n{rest}");
        self.write(&format!("crates/{name}/Cargo.toml"), &manifest);
        self.write(&format!("crates/{name}/src/{file}"), source);
        let _ = symlink(
            "../../LICENSE",
            self.0.join(format!("crates/{name}/LICENSE")),
        );
    }

    fn write(&self, path: &str, text: &str) {
        let path = self.0.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    fn commit(&self) {
        self.succeed("git add --all && git commit --quiet --message Work");
    }

    /// Runs a shell line, with no network and none of the user's settings for git.
    fn shell(&self, line: &str) -> Result<String, String> {
        let mut command = Command::new("sh");
        command.args(["-c", line]).current_dir(&self.0);
        command
            .env("XTASK", env!("CARGO_BIN_EXE_xtask"))
            .env("CARGO_NET_OFFLINE", "true");
        command
            .env("CARGO_TARGET_DIR", self.0.join("target"))
            .env("GIT_CONFIG_GLOBAL", "/dev/null");
        for variable in [
            "AUTHOR_NAME",
            "AUTHOR_EMAIL",
            "COMMITTER_NAME",
            "COMMITTER_EMAIL",
        ] {
            command.env(format!("GIT_{variable}"), "test");
        }
        let output = command.output().unwrap();
        let [printed, errors] =
            [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        if output.status.success() {
            Ok(printed)
        } else {
            Err(errors)
        }
    }

    #[track_caller]
    fn succeed(&self, line: &str) -> String {
        self.shell(line)
            .unwrap_or_else(|errors| panic!("{line}: {errors}"))
    }

    #[track_caller]
    fn refuse(&self, arguments: &str, cause: &str) {
        let state = || self.succeed("git status --porcelain; git log --oneline --decorate");
        let before = state();
        let errors = self.shell(&format!(r#""$XTASK" {arguments}"#)).unwrap_err();
        assert!(errors.contains(cause), "{cause} in {errors}");
        assert_eq!(state(), before);
    }
}

#[test]
fn a_release_is_a_dry_run_until_it_is_told_to_commit_and_tag() {
    let project = Project::new("release");
    project.succeed(r#""$XTASK" release 0.2.0"#);
    assert_eq!(project.succeed("git status --porcelain; git tag"), "");
    assert!(
        project
            .0
            .join("target/dist/windlass-workqueue-0.2.0.crate")
            .exists()
    );
    let unpack = "cd target/dist; sha256sum -c *.sha256 >&2";
    let run = format!("{unpack} && tar -xzf *.tar.gz && ./{OPERATOR}");
    assert_eq!(project.succeed(&run), "0.2.0");

    project.succeed(r#""$XTASK" release 0.2.0 --execute"#);
    assert_eq!(
        project.succeed("git status --porcelain; git describe"),
        "v0.2.0\n"
    );
    assert_eq!(
        project.succeed("cat Cargo.toml"),
        ROOT_MANIFEST.replace("0.1.0", "0.2.0")
    );
    assert!(
        project
            .succeed("cat CHANGELOG.md")
            .contains("## Unreleased\n\n## 0.2.0\n\n- Knots.")
    );

    // The release workflow checks the tagged commit again.
    project.succeed(r#""$XTASK" release 0.2.0"#);
    assert_eq!(project.succeed("cat target/dist/notes.md"), "- Knots.");
}

#[test]
fn a_release_that_cannot_be_right_is_refused_before_anything_changes() {
    let project = Project::new("refusals");
    project.refuse("release 1.0 --execute", "invalid value '1.0'");
    project.refuse("release 0.0.9 --execute", "below the workspace's version");
    project.refuse("release 0.2.0+nightly --execute", "build metadata");
    project.succeed("git tag v0.1.0 && git tag v0.3.0");
    project.write("CHANGELOG.md", "## Unreleased\n\n## 0.3.0\n\n- Knots.\n");
    project.refuse("release 0.4.0 --execute", "M CHANGELOG.md");
    project.commit();
    project.refuse("release 0.3.0 --execute", "released already");
    project.refuse("release 0.2.0 --execute", "below the last release, 0.3.0");
    project.refuse("release 0.4.0 --execute", "nothing under `## Unreleased`");
    assert!(!project.0.join("target/dist").exists());
}

#[test]
fn a_release_stops_if_the_compatibility_check_fails() {
    let project = Project::new("compatibility");
    project.write(
        ".cargo/config.toml",
        "[alias]\nsemver-checks = \"no-such-command\"\n",
    );
    project.succeed("git tag v0.1.0");
    project.commit();
    let asked = "semver-checks --baseline-rev v0.1.0 --package windlass-workqueue`";
    project.refuse("release 0.1.1 --execute", asked);
}

#[test]
fn tidy_names_each_broken_rule() {
    let project = Project::new("tidy");
    project.succeed(r#""$XTASK" tidy"#);
    project.add_crate(QUEUE, "lib.rs", "not Rust", "");
    project.refuse("tidy", "--package windlass-workqueue");

    let upwards = "[dev-dependencies]\nwindlass-lease.path = \"../windlass-lease\"\n";
    let client = "[dependencies]\nk8s-openapi = { version = \"*\", features = [\"v1_34\"] }\n";
    project.add_crate("windlass-lease", "lib.rs", "", "");
    project.add_crate(QUEUE, "lib.rs", "", &format!("{client}{upwards}"));
    project.write(
        "crates/stray/Cargo.toml",
        "[package]\nname = \"stray\"\nversion = \"0.1.0\"\n",
    );
    project.write("crates/stray/src/lib.rs", "");
    for cause in [
        "may not depend on windlass-lease",
        "must not need kube",
        "leave k8s-openapi/v1_34 to the application",
        "docs.rs",
        "give it a place",
        "add `license.workspace = true`",
        "add `[lints]`",
        "link the licence",
    ] {
        project.refuse("tidy --no-build", cause);
    }
}

#[test]
fn tidy_finds_a_runtime_behind_a_pure_crate() {
    let project = Project::new("purity");
    let uses = |name| format!("[dependencies]\n{name}.path = \"../{name}\"\n");
    project.add_crate("windlass-plan", "lib.rs", "", &uses(QUEUE));
    project.succeed(r#""$XTASK" tidy --no-build"#);

    project.add_crate("tokio", "lib.rs", "", "");
    project.add_crate(QUEUE, "lib.rs", "", &uses("tokio"));
    project.succeed("cargo generate-lockfile");
    project.refuse("tidy --no-build", "plan/Cargo.toml: it must not need tokio");
}

#[test]
fn tidy_finds_modules_that_import_each_other() {
    let project = Project::new("modules");
    let library = "mod a; mod b; mod c { pub fn c() -> crate::b::B {} } pub use a::A as Alias;";
    project.add_crate("windlass-plan", "lib.rs", library, "");
    let write = |file, text| project.write(&format!("crates/windlass-plan/src/{file}"), text);
    write("a.rs", "use crate::c::c; pub struct A;");
    write(
        "b/mod.rs",
        "pub struct B; #[cfg(test)] mod tests { use crate::a::A; }",
    );
    project.succeed(r#""$XTASK" tidy --no-build"#);

    write("b/mod.rs", "mod inner { use super::super::{Alias}; }");
    project.refuse("tidy --no-build", "a -> c -> b -> a");
    write(
        "b/mod.rs",
        "mod x { use super::y::*; } mod y { fn y() { super::x::x() } }",
    );
    project.refuse("tidy --no-build", "b::x -> b::y -> b::x");
}
