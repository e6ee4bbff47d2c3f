#[cfg(feature = "metrics")]
use std::sync::Arc;

use windlass_controller::{Controller, ControllerBuilder, Host};

#[cfg(feature = "metrics")]
use crate::metrics::ControllerMetrics;
use crate::{
    Manager, ManagerError,
    lifecycle::{Part, Stage},
};

/// What [`ControllerBuilder::register`] gives a [`Manager`]'s controller to.
#[derive(Debug)]
pub struct Registrar<'a> {
    manager: &'a Manager,
    #[cfg(feature = "metrics")]
    metrics: Arc<ControllerMetrics>,
}

impl<'a> Registrar<'a> {
    pub(crate) fn host(
        manager: &'a Manager,
        mut builder: ControllerBuilder,
    ) -> ControllerBuilder<Self> {
        let registrar = Self {
            manager,
            #[cfg(feature = "metrics")]
            metrics: Arc::default(),
        };
        #[cfg(feature = "metrics")]
        {
            builder = builder.observer(registrar.metrics.clone());
        }
        if let Some(shards) = &manager.shards {
            builder = builder.shards(shards.clone());
        }
        builder
            .program(&manager.name)
            .shutdown_timeout(manager.shutdown_timeout)
            .hosted_by(registrar)
    }
}

impl Host for Registrar<'_> {
    type Error = ManagerError;

    fn adopt(self, controller: Controller) -> Result<(), ManagerError> {
        let handle = controller.handle();
        let mut controllers = self.manager.controllers.lock();
        if controllers
            .iter()
            .any(|other| other.name() == handle.name())
        {
            return Err(ManagerError::DuplicateController(handle.name().to_owned()));
        }
        #[cfg(feature = "metrics")]
        self.manager.metrics.watch_controller(&handle, self.metrics);
        let name = format!("controller {}", handle.name());
        let part = Part::new(name, Stage::Work, |stop| async {
            Ok(controller.run(stop).await?)
        });
        self.manager.parts.lock().push(part);
        controllers.push(handle);
        Ok(())
    }
}
