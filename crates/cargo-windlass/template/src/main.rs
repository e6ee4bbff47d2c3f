//! The operator. `cargo run -- manifests` prints what deploys it.

mod api;
mod reconciler;
#[cfg(test)]
mod tests;

use kube::CustomResourceExt;
use windlass::prelude::*;

/// It is stored on every child, so keep it from release to release.
const NAME: &str = "website-operator";

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let flags = manifests().parse_or_print();
    let builder = Manager::builder(NAME).version(env!("CARGO_PKG_VERSION"));
    let manager = builder.flags(flags).build().await?;
    register(&manager)?;
    Ok(manager.run().await?)
}

fn manifests() -> Manifests {
    Manifests::new(NAME)
        .definition(api::Website::crd())
        .role(include_str!("role.yaml"))
}

/// The tests call this too, so add controllers here.
fn register(manager: &Manager) -> anyhow::Result<()> {
    manager.controller(reconciler::Operator).register()?;
    Ok(())
}
