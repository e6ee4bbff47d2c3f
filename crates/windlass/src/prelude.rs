//! What most controllers use: `use windlass::prelude::*`.

pub use std::sync::Arc;

pub use async_trait::async_trait;
#[cfg(feature = "flags")]
pub use clap::Parser as _;
pub use tokio_util::sync::CancellationToken;
pub use windlass_actuation::{
    Child, Condition, Drift, Policy, Readiness, Severity, StandardStatus,
};
pub use windlass_cache::{Delete, Detail, Object, Query, View, Write};
pub use windlass_controller::{Context, Error, Outcome, Reconciler, Source};
pub use windlass_handler::{Handler, Predicate};
pub use windlass_object::{Key, Selector};
pub use windlass_strategy::FieldError;

#[cfg(feature = "flags")]
pub use crate::Flags;
pub use crate::{Election, Manager, Manifests, ResourceRules};
