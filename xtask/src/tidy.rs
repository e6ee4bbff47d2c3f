//! The rules for published crates that no compiler checks.

mod modules;
mod select;

use std::fs;

use anyhow::{Result, ensure};
use cargo_metadata::{Metadata, Package};

use crate::cargo::{cargo, output, run};
use crate::packages::{is_for_tests, is_library, member, published, workspace_at};

/// A crate may use only those before it.
const ORDER: [&str; 20] = [
    "cargo-windlass",
    "windlass-listener",
    "windlass-workqueue",
    "windlass-object",
    "windlass-manifest",
    "windlass-ownership",
    "windlass-handler",
    "windlass-strategy",
    "windlass-gate",
    "windlass-status",
    "windlass-plan",
    "windlass-restmapper",
    "windlass-cache",
    "windlass-lease",
    "windlass-webhook",
    "windlass-actuation",
    "windlass-controller",
    "windlass",
    "windlass-helm",
    "windlass-helm-operator",
];
const TESTENV: &str = "windlass-testenv";
/// The simulated server and the real one. They come after all others, yet any test may use them.
const TEST_SERVERS: [&str; 2] = ["windlass-sim", TESTENV];
/// These are usable with neither `kube` nor `k8s-openapi` in the build.
const CLIENTLESS: [&str; 9] = [
    "windlass-listener",
    "windlass-workqueue",
    "windlass-object",
    "windlass-manifest",
    "windlass-ownership",
    "windlass-handler",
    "windlass-strategy",
    "windlass-webhook",
    "windlass-helm",
];
/// These only decide. They send nothing and wait for nothing, so their tests need no server.
const PURE: [&str; 3] = ["windlass-gate", "windlass-status", "windlass-plan"];
const IMPURE: [&str; 2] = ["kube-client", "tokio"];
/// Their modules import each other in one direction only.
const LAYERED: [&str; 4] = [
    "windlass-actuation",
    "windlass-gate",
    "windlass-status",
    "windlass-plan",
];
const INHERITED: [&str; 4] = ["version", "edition", "rust-version", "license"];
const TLS_FEATURES: [&str; 4] = ["rustls-tls", "openssl-tls", "ring", "aws-lc-rs"];
/// The earliest that `k8s-openapi` has.
const EARLIEST_KUBERNETES: &str = "1.33";

pub(crate) fn tidy(build: bool) -> Result<()> {
    let workspace = workspace_at(".")?;
    let mut problems = Vec::new();
    for package in published(&workspace) {
        let mut found = manifest_problems(package)?;
        found.extend(direction_problems(&workspace, package));
        found.extend(purity_problems(&workspace, package)?);
        if LAYERED.contains(&package.name.as_str()) {
            let cycle = modules::cycle(package.manifest_path.with_file_name("src").as_ref())?;
            found.extend(cycle.map(|it| format!("its modules import each other: {it}")));
        }
        if package.name != TESTENV {
            found.extend(select::unbiased(
                package.manifest_path.with_file_name("src").as_ref(),
            )?);
        }
        found.extend(publishing_problems(&workspace, package));
        let path = &package.manifest_path;
        problems.extend(found.iter().map(|problem| format!("\n{path}: {problem}")));
    }
    ensure!(
        problems.is_empty(),
        "the workspace is untidy:{}",
        problems.concat()
    );
    crate::publish::order(&workspace)?;
    if build {
        published(&workspace).try_for_each(|package| build_alone(&workspace, package))?;
    }
    Ok(())
}

fn manifest_problems(package: &Package) -> Result<Vec<String>> {
    let text = fs::read_to_string(&package.manifest_path)?;
    let lines: Vec<_> = text.lines().map(str::trim).collect();
    let inherited = INHERITED.map(|key| format!("{key}.workspace = true"));
    let missing = inherited
        .iter()
        .filter(|line| !lines.contains(&line.as_str()));
    let mut problems: Vec<_> = missing.map(|line| format!("add `{line}`")).collect();
    if !lines
        .windows(2)
        .any(|pair| pair == ["[lints]", "workspace = true"])
    {
        problems.push("add `[lints]` with `workspace = true`".to_owned());
    }
    if package.description.is_none() {
        problems.push("add a description".to_owned());
    }
    Ok(problems)
}

fn direction_problems(workspace: &Metadata, package: &Package) -> Vec<String> {
    let name = package.name.as_str();
    let allowed = match ORDER.iter().position(|it| *it == name) {
        Some(position) => ORDER[..position].to_vec(),
        None if TEST_SERVERS.contains(&name) => [&ORDER[..], &TEST_SERVERS].concat(),
        None => {
            return vec![
                "give it a place in xtask/src/tidy.rs, or set `publish = false`".to_owned(),
            ];
        }
    };
    let used = package.dependencies.iter();
    let mut problems: Vec<_> = used
        .filter(|it| !(is_for_tests(it) && TEST_SERVERS.contains(&it.name.as_str())))
        .filter(|it| member(workspace, &it.name).is_some() && !allowed.contains(&it.name.as_str()))
        .map(|it| {
            format!(
                "it may not depend on {}: see the order in xtask/src/tidy.rs",
                it.name
            )
        })
        .collect();
    if CLIENTLESS.contains(&name) && needs_client(workspace, package) {
        problems
            .push("it must not need kube or k8s-openapi, even through another crate".to_owned());
    }
    problems
}

fn purity_problems(workspace: &Metadata, package: &Package) -> Result<Vec<String>> {
    if !PURE.contains(&package.name.as_str()) {
        return Ok(Vec::new());
    }
    let mut tree = cargo();
    tree.current_dir(&workspace.workspace_root)
        .args(["tree", "--all-features", "--edges=normal", "--prefix=none"])
        .args(["--package", &package.name]);
    // It would add the features that other crates ask for.
    tree.env_remove("CARGO_RESOLVER_FEATURE_UNIFICATION");
    let tree = output(&mut tree)?;
    let is_used = |name: &&str| tree.lines().any(|it| it.split(' ').next() == Some(name));
    let problem = |name| format!("it must not need {name}, even through another crate");
    Ok(IMPURE.into_iter().filter(is_used).map(problem).collect())
}

fn publishing_problems(workspace: &Metadata, package: &Package) -> Vec<String> {
    let mut problems = Vec::new();
    if !package.manifest_path.with_file_name("LICENSE").exists() {
        problems.push("link the licence beside it: ln -s ../../LICENSE".to_owned());
    }
    // The operator is an application, whose library is for running it in a test.
    if !is_library(package) || package.name == crate::cargo::OPERATOR {
        return problems;
    }
    for dependency in package.dependencies.iter().filter(|it| !is_for_tests(it)) {
        let is_the_applications = |feature: &&String| match dependency.name.as_str() {
            "k8s-openapi" => {
                feature.starts_with("v1_") || matches!(feature.as_str(), "earliest" | "latest")
            }
            // The test environment serves TLS itself.
            "kube" => TLS_FEATURES.contains(&feature.as_str()) && package.name != TESTENV,
            _ => false,
        };
        let features = dependency.features.iter().filter(is_the_applications);
        problems.extend(
            features.map(|it| format!("leave {}/{it} to the application", dependency.name)),
        );
    }
    let for_docs = package.metadata["docs"]["rs"]["features"].to_string();
    if needs_client(workspace, package) && !for_docs.contains("k8s-openapi/") {
        problems
            .push("name a k8s-openapi version in [package.metadata.docs.rs] features".to_owned());
    }
    problems
}

/// Cargo has refused any cycle among these dependencies by the time xtask runs.
fn needs_client(workspace: &Metadata, package: &Package) -> bool {
    let mut used = package.dependencies.iter().filter(|it| !is_for_tests(it));
    used.any(|dependency| match member(workspace, &dependency.name) {
        Some(ours) => needs_client(workspace, ours),
        None => matches!(dependency.name.as_str(), "kube" | "k8s-openapi"),
    })
}

/// In the workspace's own build, a crate gets features that only its neighbours asked for.
fn build_alone(workspace: &Metadata, package: &Package) -> Result<()> {
    let mut check = cargo();
    check.current_dir(&workspace.workspace_root);
    check.args([
        "check",
        "--locked",
        "--no-default-features",
        "--package",
        &package.name,
    ]);
    check.env("CARGO_TARGET_DIR", workspace.target_directory.join("tidy"));
    if is_library(package) && package.name != crate::cargo::OPERATOR {
        check.env("K8S_OPENAPI_ENABLED_VERSION", EARLIEST_KUBERNETES);
    }
    run(&mut check)
}
