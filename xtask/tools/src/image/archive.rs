//! An image as an OCI archive, which containerd, Podman, skopeo and `docker load` all read.

use std::collections::BTreeMap;
use std::env::consts::ARCH;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tar::EntryType;

use super::layer::{Layer, header};

const MEDIA_TYPE: &str = "application/vnd.oci.image";

pub(crate) struct Image {
    config: Value,
    layers: Vec<Blob>,
}

struct Blob {
    digest: String,
    content: Vec<u8>,
}

impl Image {
    pub(crate) fn scratch() -> Self {
        let architecture = ARCH.replace("x86_64", "amd64").replace("aarch64", "arm64");
        Self {
            config: json!({"architecture": architecture, "os": "linux", "config": {}}),
            layers: Vec::new(),
        }
    }

    /// `User`, `Env`, `Entrypoint` and the like.
    pub(crate) fn settings(&mut self) -> &mut Value {
        &mut self.config["config"]
    }

    /// Layers are left uncompressed. Whatever pushes them to a registry compresses them.
    pub(crate) fn add(&mut self, layer: &Layer) -> Result<()> {
        self.layers.push(Blob::new(layer.to_tar()?));
        Ok(())
    }

    /// Writes its files into `folder`.
    pub(crate) fn unpack(&self, folder: &Path) -> Result<()> {
        for layer in &self.layers {
            let mut archive = tar::Archive::new(&layer.content[..]);
            archive.set_preserve_permissions(true);
            (archive.unpack(folder))
                .with_context(|| format!("cannot write {}", folder.display()))?;
        }
        Ok(())
    }

    /// Reads what [`write`](Self::write) wrote.
    pub(crate) fn read(path: &Path) -> Result<Self> {
        let read = || -> Result<Self> {
            let mut files = BTreeMap::new();
            for entry in tar::Archive::new(File::open(path)?).entries()? {
                let (mut entry, mut content) = (entry?, Vec::new());
                entry.read_to_end(&mut content)?;
                files.insert(entry.path()?.into_owned(), content);
            }
            let file = |path: PathBuf| {
                let missing = || format!("it has no {}", path.display());
                files.get(&path).with_context(missing)
            };
            let blob = |descriptor: &Value| -> Result<Blob> {
                let digest = descriptor["digest"]
                    .as_str()
                    .context("a digest is missing")?;
                Ok(Blob {
                    content: file(blob_path(digest).into())?.clone(),
                    digest: digest.to_owned(),
                })
            };
            let index: Value = serde_json::from_slice(file("index.json".into())?)?;
            let manifest: Value = serde_json::from_slice(&blob(&index["manifests"][0])?.content)?;
            let layers = manifest["layers"].as_array().context("it has no layers")?;
            Ok(Self {
                config: serde_json::from_slice(&blob(&manifest["config"])?.content)?,
                layers: layers.iter().map(blob).collect::<Result<_>>()?,
            })
        };
        read().with_context(|| format!("{} is no archive of `cargo xtask image`", path.display()))
    }

    /// Writes it under `name`, which is `REPOSITORY:TAG`. The file appears whole or not at all.
    pub(crate) fn write(&self, name: &str, path: &Path) -> Result<()> {
        let mut config = self.config.clone();
        let digests = Vec::from_iter(self.layers.iter().map(|it| &it.digest));
        config["rootfs"] = json!({"type": "layers", "diff_ids": digests});
        let config = Blob::new(config.to_string().into());
        let manifest = json!({
            "schemaVersion": 2,
            "mediaType": format!("{MEDIA_TYPE}.manifest.v1+json"),
            "config": config.descriptor("config.v1+json"),
            "layers": Vec::from_iter(self.layers.iter().map(|it| it.descriptor("layer.v1.tar"))),
        });
        let manifest = Blob::new(manifest.to_string().into());

        let mut descriptor = manifest.descriptor("manifest.v1+json");
        descriptor["platform"] =
            json!({"architecture": self.config["architecture"], "os": "linux"});
        // containerd finds an image only by the full name that it makes of a short one.
        let prefix = if name.contains('/') {
            ""
        } else {
            "docker.io/library/"
        };
        descriptor["annotations"] = json!({
            "io.containerd.image.name": format!("{prefix}{name}"),
            "org.opencontainers.image.ref.name": name.rsplit(':').next(),
        });
        // Docker's older image store reads only this list.
        let for_docker = json!([{
            "Config": blob_path(&config.digest),
            "RepoTags": [name],
            "Layers": Vec::from_iter(digests.iter().map(|it| blob_path(it))),
        }]);
        let lists = [
            ("oci-layout", json!({"imageLayoutVersion": "1.0.0"})),
            (
                "index.json",
                json!({"schemaVersion": 2, "manifests": [descriptor]}),
            ),
            ("manifest.json", for_docker),
        ]
        .map(|(name, content)| (name.to_owned(), content.to_string()));

        let lists = lists.iter().map(|(name, it)| (name.clone(), it.as_bytes()));
        let blobs = self.layers.iter().chain([&config, &manifest]);
        let blobs = blobs.map(|it| (blob_path(&it.digest), &it.content[..]));
        pack(lists.chain(blobs), path).with_context(|| format!("cannot write {}", path.display()))
    }
}

fn pack<'a>(files: impl Iterator<Item = (String, &'a [u8])>, path: &Path) -> Result<()> {
    let partial = path.with_added_extension("partial");
    let mut tar = tar::Builder::new(File::create(&partial)?);
    for folder in ["blobs", "blobs/sha256"] {
        tar.append_data(&mut header(EntryType::Directory, 0o755, 0), folder, &[][..])?;
    }
    for (name, content) in files {
        tar.append_data(
            &mut header(EntryType::Regular, 0o644, content.len()),
            name,
            content,
        )?;
    }
    tar.finish()?;
    Ok(std::fs::rename(partial, path)?)
}

impl Blob {
    fn new(content: Vec<u8>) -> Self {
        let digest = format!("sha256:{}", hex::encode(Sha256::digest(&content)));
        Self { digest, content }
    }

    fn descriptor(&self, kind: &str) -> Value {
        json!({"mediaType": format!("{MEDIA_TYPE}.{kind}"), "digest": self.digest, "size": self.content.len()})
    }
}

fn blob_path(digest: &str) -> String {
    format!("blobs/{}", digest.replace(':', "/"))
}
