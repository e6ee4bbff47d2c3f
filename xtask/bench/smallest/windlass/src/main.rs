//! The smallest Windlass controller. It is built to be measured, and never run.

use k8s_openapi::api::core::v1::ConfigMap;
use windlass::prelude::*;

struct Nothing;

#[async_trait]
impl Reconciler for Nothing {
    type Object = ConfigMap;

    async fn reconcile(&self, _: Arc<ConfigMap>, _: &Context) -> Result<Outcome, Error> {
        Ok(Outcome::done())
    }
}

#[tokio::main]
async fn main() -> Result<(), windlass::ManagerError> {
    let manager = Manager::builder("smallest").build().await?;
    manager.controller(Nothing).register()?;
    manager.run().await
}
