//! Where a project gets Windlass from.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

#[derive(clap::Args)]
pub(crate) struct Source {
    /// Take Windlass from this git repository [default: this version, from the registry]
    #[arg(long, value_name = "URL")]
    git: Option<String>,
    /// With --git, the commit or tag
    #[arg(long, requires = "git")]
    rev: Option<String>,
    /// Take Windlass from this checkout
    #[arg(long, value_name = "DIR", conflicts_with = "git")]
    path: Option<PathBuf>,
}

impl Source {
    /// The value of `package` in a table of dependencies.
    pub(crate) fn dependency(&self, package: &str) -> Result<String> {
        // A JSON string is a TOML string.
        let field = |key, text: &str| format!("{key} = {}", Value::from(text));
        let fields = if let Some(checkout) = &self.path {
            let folder = checkout.join("crates").join(package);
            let manifest = folder.join("Cargo.toml");
            ensure!(
                manifest.is_file(),
                "--path: there is no {}",
                manifest.display()
            );
            let folder = folder.canonicalize()?;
            vec![field(
                "path",
                folder.to_str().context("--path: it is not UTF-8")?,
            )]
        } else if let Some(url) = &self.git {
            ensure!(
                url.contains("://"),
                "--git: {url:?} is not a URL. Start it with https://, ssh:// or file://"
            );
            let rev = self.rev.iter().map(|rev| field("rev", rev));
            [field("git", url)].into_iter().chain(rev).collect()
        } else {
            vec![field("version", env!("CARGO_PKG_VERSION"))]
        };
        Ok(format!("{{ {} }}", fields.join(", ")))
    }

    /// The versions that a checkout is tested with.
    pub(crate) fn lock_file(&self) -> Option<PathBuf> {
        Some(self.path.as_ref()?.join("Cargo.lock")).filter(|it| it.is_file())
    }
}
