//! Builds the operator's base image for this machine's architecture, with no daemon.
//!
//! This file says what is in the image. Its settings are the last stage of the operator's Dockerfile.

mod archive;
mod dockerfile;
mod layer;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use windlass_testenv::{Download, Process, Program};

pub(crate) use self::{archive::Image, layer::Layer};

const OPERATOR: &str = "windlass-helm-operator";
const DOCKERFILE: &str = include_str!("../../../../crates/windlass-helm-operator/Dockerfile");
pub(crate) const CA_BUNDLE: &str = "etc/ssl/certs/ca-certificates.crt";
pub(crate) const TINI: Program = Program::new("tini", "tini", "0.19.0").or_download(Download::new(
    "https://github.com/krallin/tini/releases/download/v{version}/tini-{arch}",
    "https://github.com/krallin/tini/releases/download/v{version}/tini-{arch}.sha256sum",
));

#[derive(clap::Args)]
pub(crate) struct Flags {
    #[arg(long)]
    operator: PathBuf,
    #[arg(long)]
    output: Option<PathBuf>,
    #[arg(long)]
    files: Option<PathBuf>,
}

pub(crate) async fn run(flags: Flags) -> Result<()> {
    let name = format!("{OPERATOR}:{}", version_of(&flags.operator).await?);
    let image = base(&flags.operator).await?;
    if let Some(folder) = &flags.files {
        image.unpack(folder)?;
    }
    if let Some(output) = &flags.output {
        image.write(&name, output)?;
        println!("Wrote {name} to {}", output.display());
    }
    Ok(())
}

pub(crate) async fn base(operator: &Path) -> Result<Image> {
    let mut image = Image::scratch();
    dockerfile::follow(
        DOCKERFILE,
        &mut image,
        Source::Stage(files(operator).await?),
    )?;
    Ok(image)
}

/// Does to `base` what `docker build` would do in `project`.
pub(crate) fn extend(base: &mut Image, project: &Path) -> Result<()> {
    let text = std::fs::read_to_string(project.join("Dockerfile"))?;
    dockerfile::follow(&text, base, Source::Folder(project))
}

/// What a Dockerfile's `COPY` takes from.
enum Source<'a> {
    Folder(&'a Path),
    Stage(Layer),
}

async fn files(operator: &Path) -> Result<Layer> {
    ensure_self_contained_glibc().await?;
    let mut layer = Layer::default();
    layer.program(OPERATOR, operator)?;
    layer.program("helm", &Program::HELM.locate().await?)?;
    layer.program("tini", &TINI.locate().await?)?;
    // For Deployments that name operator-sdk's program in `command`.
    layer.link("usr/local/bin/helm-operator", OPERATOR);
    layer.file(CA_BUNDLE, ca_bundle());
    layer.file(
        "etc/passwd",
        "root:x:0:0::/:/sbin/nologin\nhelm:x:1001:0::/opt/helm:/sbin/nologin\n",
    );
    layer.file("etc/group", "root:x:0:\n");
    layer.file("etc/nsswitch.conf", "hosts: files dns\n");
    layer.file(
        "usr/share/doc/windlass/LICENSE",
        include_str!("../../../../LICENSE"),
    );
    layer.folder("opt/helm", 0o755);
    layer.folder("tmp", 0o1777);
    Ok(layer)
}

/// Mozilla's roots. This machine's own bundle may hold its company's too, which users must not inherit.
fn ca_bundle() -> String {
    let config = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
    let roots = webpki_root_certs::TLS_SERVER_ROOT_CERTS.iter();
    let encode = |der: &[u8]| pem::encode_config(&pem::Pem::new("CERTIFICATE", der), config);
    roots.map(|root| encode(root)).collect()
}

async fn version_of(operator: &Path) -> Result<String> {
    let unfit = || format!("{} is no {OPERATOR} for this machine", operator.display());
    let printed = Process::run(Command::new(std::path::absolute(operator)?).arg("version")).await;
    let printed = printed.with_context(unfit)?;
    let version = printed
        .strip_prefix(OPERATOR)
        .and_then(|it| it.split_whitespace().next());
    version.map(str::to_owned).with_context(unfit)
}

/// The image gets this machine's C library. An older one loads its resolver from files that `ldd`
/// does not list, so no name would resolve.
async fn ensure_self_contained_glibc() -> Result<()> {
    let printed = Process::run(Command::new("getconf").arg("GNU_LIBC_VERSION")).await;
    let printed = printed.unwrap_or_default();
    let minor = printed
        .trim()
        .split('.')
        .nth(1)
        .and_then(|it| it.parse::<u32>().ok());
    ensure!(
        minor >= Some(34),
        "building the image needs Linux with glibc 2.34 or later; elsewhere, use the Dockerfile"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn base() -> Image {
        let (mut image, mut layer) = (Image::scratch(), Layer::default());
        layer.file(CA_BUNDLE, ca_bundle());
        dockerfile::follow(DOCKERFILE, &mut image, Source::Stage(layer)).unwrap();
        image
    }

    #[test]
    fn an_archive_has_the_dockerfiles_settings_and_is_the_same_each_time() {
        let folder = tempfile::tempdir().unwrap();
        let [first, second] = ["1.tar", "2.tar"].map(|it| folder.path().join(it));
        base().write("base:1", &first).unwrap();
        let mut image = Image::read(&first).unwrap();
        assert_eq!(image.settings()["User"], "1001");
        assert_eq!(image.settings()["WorkingDir"], "/opt/helm");
        assert_eq!(image.settings()["Env"][0], "HOME=/opt/helm");
        assert_eq!(image.settings()["Entrypoint"][3], json!("run"));

        image.write("base:1", &second).unwrap();
        assert!(std::fs::read(first).unwrap() == std::fs::read(second).unwrap());
    }

    #[test]
    fn an_instruction_that_only_docker_would_follow_is_refused() {
        for line in [
            "RUN true",
            "COPY --chown=1 a /a",
            "ENV A b",
            "ENTRYPOINT run",
        ] {
            let text = format!("FROM scratch\n{line}\n");
            let error = dockerfile::follow(&text, &mut base(), Source::Folder(Path::new(".")));
            assert!(error.unwrap_err().to_string().contains(line));
        }
    }
}
