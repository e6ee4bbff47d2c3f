//! A controller that only looks. It has the operator's name, so it finds the operator's children.

use std::{collections::BTreeMap, panic::AssertUnwindSafe, sync::Arc};

use futures::FutureExt;
use parking_lot::Mutex;
use serde::de::IgnoredAny;
use windlass::{
    Manager,
    actuation::Policy,
    controller::{Context, Error, Outcome, Reconciler},
    object::ObjectId,
    prelude::async_trait,
};
use windlass_helm::Renderer;

use super::{Operator, preview::preview, register_each, resource::Resource};
use crate::{Settings, Watch, plan::Forecast};

pub(crate) type Forecasts = Arc<Mutex<BTreeMap<ObjectId, Forecast>>>;

/// Adds a controller for each watch that fills `found`.
pub(crate) fn register_previews(
    manager: &Manager,
    settings: &Settings,
    mut watches: Vec<Watch>,
    renderer: &Arc<dyn Renderer>,
    found: &Forecasts,
) -> anyhow::Result<()> {
    watches
        .iter_mut()
        .for_each(|watch| watch.watch_dependent_resources = false);
    register_each(manager, settings, watches, |watch| Previewer {
        operator: Operator::new(watch, settings.clone(), Arc::clone(renderer)),
        found: Arc::clone(found),
    })
}

struct Previewer {
    operator: Operator,
    found: Forecasts,
}

#[async_trait]
impl Reconciler for Previewer {
    type Object = IgnoredAny;

    /// Under it, nothing is written around a reconcile.
    fn policy(&self) -> Policy {
        Operator::finalizing_policy().manual()
    }

    async fn reconcile(&self, _: Arc<IgnoredAny>, cx: &Context) -> Result<Outcome, Error> {
        let key = cx.object().id();
        if self.found.lock().contains_key(&key) {
            return Ok(Outcome::done());
        }
        // The command ends only when each resource has an answer.
        let look = async { anyhow::Ok(preview(&Resource::new(&self.operator, cx)?).await) };
        let forecast = AssertUnwindSafe(look)
            .catch_unwind()
            .await
            .unwrap_or_else(|_| Err(anyhow::anyhow!("it panicked")));
        let forecast = forecast.unwrap_or_else(|error| {
            let mut forecast = Forecast::new(cx.object().id());
            forecast.fail(format!("{error:#}"));
            forecast
        });
        self.found.lock().insert(key, forecast);
        Ok(Outcome::done())
    }
}
