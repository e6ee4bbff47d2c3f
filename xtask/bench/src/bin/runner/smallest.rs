//! The CPU time of a cold release build of the smallest controller, and its size. Measured once.

use std::{env, process::Command};

use anyhow::{Result, ensure};
use windlass_bench::meter::cpu_of;

use crate::{Bench, side::OURS};

pub(crate) fn measure(bench: &mut Bench) -> Result<()> {
    if !bench.wants("smallest") {
        return Ok(());
    }
    for side in bench.sides.frameworks() {
        let package = match side.name {
            OURS => "smallest-windlass",
            "kube-runtime" => "smallest-kube",
            _ => continue,
        };
        let (target, before) = (tempfile::tempdir()?, cpu_of(std::process::id())?);
        let status = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()))
            .current_dir(env!("CARGO_MANIFEST_DIR"))
            .args(["build", "--quiet", "--release", "--locked", "-p", package])
            .env("CARGO_TARGET_DIR", target.path())
            // Cargo's defaults, as a new project has them.
            .env("CARGO_PROFILE_RELEASE_LTO", "false")
            .env("CARGO_PROFILE_RELEASE_CODEGEN_UNITS", "16")
            .env("CARGO_PROFILE_RELEASE_STRIP", "true")
            .status()?;
        ensure!(status.success(), "cannot build {package}");
        let seconds = cpu_of(std::process::id())? - before;
        let program = target.path().join("release").join(package);
        let megabytes = program.metadata()?.len() as f64 / 1e6;
        bench.report.record("smallest-build", &side, seconds);
        bench.report.record("smallest-size", &side, megabytes);
    }
    Ok(())
}
