//! The smallest kube-runtime controller. It is built to be measured, and never run.

use std::{convert::Infallible, sync::Arc};

use futures::StreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api, Client,
    runtime::{Controller, controller::Action, watcher},
};

#[tokio::main]
async fn main() -> kube::Result<()> {
    let maps = Api::<ConfigMap>::all(Client::try_default().await?);
    let reconcile = |_, _| async { Ok::<_, Infallible>(Action::await_change()) };
    Controller::new(maps, watcher::Config::default())
        .run(reconcile, |_, _, _| Action::await_change(), Arc::new(()))
        .count()
        .await;
    Ok(())
}
