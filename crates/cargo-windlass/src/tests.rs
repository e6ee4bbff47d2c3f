//! The template's own code is compiled and tested as the package `tutorial-start`.

use std::{fs, path::Path, process::Command};

use clap::Parser;
use serde_json::Value;

use crate::{Cargo, Task, project};

const CHECKOUT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

fn new(folder: &Path, arguments: &[&str]) -> Result<(), String> {
    let start = ["cargo", "windlass", "new", folder.to_str().unwrap()];
    let Cargo::Windlass(Task::New(new)) = Cargo::parse_from(start.iter().chain(arguments));
    project::write(&new).map_err(|error| format!("{error:#}"))
}

/// Each as Cargo reads it: its name, kind, versions and features.
fn dependencies(folder: &Path, package: &str) -> Vec<String> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["metadata", "--no-deps", "--offline", "--format-version=1"]);
    let output = cargo.current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let metadata: Value = serde_json::from_slice(&output.stdout).unwrap();
    let mut packages = metadata["packages"].as_array().unwrap().iter();
    let package = packages.find(|it| it["name"] == package).unwrap();
    let show = |it: &Value| match it["name"].as_str().unwrap() {
        ours @ ("windlass" | "windlass-sim") => format!("{ours} {}", it["kind"]),
        name => format!("{name} {} {} {}", it["kind"], it["req"], it["features"]),
    };
    let all = package["dependencies"].as_array().unwrap();
    all.iter().map(show).collect()
}

#[test]
fn from_any_source_it_depends_on_what_the_template_is_compiled_with() {
    let compiled = dependencies(CHECKOUT.as_ref(), "tutorial-start");
    let git = ["--git", "file:///a \"b\"\\Website", "--rev", "v1"];
    for source in [&[][..], &["--path", CHECKOUT], &git] {
        let parent = tempfile::tempdir().unwrap();
        let folder = parent.path().join("My_Shop");
        new(
            &folder,
            &[&["--group=a.io", "--kind=Cart"], source].concat(),
        )
        .unwrap();
        assert_eq!(dependencies(&folder, "my-shop"), compiled);
    }
}

#[test]
fn every_placeholder_is_filled_once() {
    let folder = tempfile::tempdir().unwrap();
    let arguments = [
        "--name=shop",
        "--group=website-operator.io",
        "--kind=Policy",
    ];
    new(folder.path(), &arguments).unwrap();
    let sample = fs::read_to_string(folder.path().join("sample.yaml")).unwrap();
    assert!(sample.starts_with("apiVersion: website-operator.io/v1\nkind: Policy\n"));
    let role = fs::read_to_string(folder.path().join("src/role.yaml")).unwrap();
    assert!(role.contains("policies/status"), "{role}");
    let entries = ["", "src"].map(|it| fs::read_dir(folder.path().join(it)).unwrap());
    let paths = entries.into_iter().flatten().map(|it| it.unwrap().path());
    for file in paths.filter(|it| it.is_file()) {
        let text = fs::read_to_string(&file).unwrap().to_lowercase();
        let text = text.replace("website-operator.io", "");
        let is_left = text.contains("website") || text.contains("example.com");
        assert!(!is_left, "{file:?}");
    }
}

#[test]
fn a_bad_argument_is_named_and_nothing_is_written() {
    let parent = tempfile::tempdir().unwrap();
    for (line, cause) in [
        ("--group=shop --kind=Cart", "--group"),
        ("--group=a\".io --kind=Cart", "--group"),
        ("--group=shop.k8s.io --kind=Cart", "reserved"),
        ("--group=a.io --kind=cart", "--kind"),
        ("--group=a.io --kind=Self", "--kind"),
        ("--group=a.io --kind=Cart --name=1st", "--name"),
        ("--group=a.io --kind=Cart --name=kube", "--name"),
        ("--group=a.io --kind=Cart --git=../here", "--git"),
        ("--group=a.io --kind=Cart --path=src", "--path"),
    ] {
        let arguments = Vec::from_iter(line.split(' '));
        let error = new(&parent.path().join("shop"), &arguments).unwrap_err();
        assert!(error.contains(cause), "{line}: {error}");
        assert_eq!(fs::read_dir(&parent).unwrap().count(), 0);
    }
}

#[test]
fn no_file_is_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let readme = folder.path().join("README.md");
    fs::write(&readme, "mine").unwrap();
    let error = new(folder.path(), &["--name=a", "--group=a.io", "--kind=A"]);
    assert!(error.unwrap_err().ends_with("is not empty"));
    assert_eq!(fs::read_to_string(readme).unwrap(), "mine");
}
