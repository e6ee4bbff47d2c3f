//! A toolkit for Kubernetes controllers that converge, and then are quiet.
//!
//! This crate re-exports the others, and adds the process around them. One [`Manager`] runs any
//! number of controllers, webhooks and tasks over one client and one cache, with leader election or
//! shards, probes, metrics and logs.
//!
//! # Guarantees
//!
//! - A replica reconciles a key only while it holds that key's Lease, and starts no write after it
//!   has lost it. A standby keeps its caches synced, and is ready.
//! - A shutdown is ordered and has a deadline. Leases are released only after work has stopped.
//! - Metrics belong to their manager, and none has a label for each object.
//!
//! # Example
//!
//! ```no_run
//! use k8s_openapi::api::core::v1::ConfigMap;
//! use windlass::prelude::*;
//!
//! struct Auditor;
//!
//! #[async_trait]
//! impl Reconciler for Auditor {
//!     type Object = ConfigMap;
//!
//!     async fn reconcile(&self, map: Arc<ConfigMap>, _: &Context) -> Result<Outcome, Error> {
//!         tracing::info!(immutable = map.immutable, "seen");
//!         Ok(Outcome::done())
//!     }
//! }
//!
//! #[tokio::main]
//! async fn main() -> anyhow::Result<()> {
//!     let manager = Manager::builder("auditor").flags(Flags::parse()).build().await?;
//!     manager.controller(Auditor).concurrency(8).register()?;
//!     Ok(manager.run().await?)
//! }
//! ```
//!
//! # Features
//!
//! | Feature | Adds | Default |
//! |---|---|---|
//! | `built-in` | The offline rules of Kubernetes' own kinds | on |
//! | `flags` | [`Flags`] and the `manifests` subcommand, with `logs` and `probes` | on |
//! | `http2` | Many watches on few connections | on |
//! | `logs` | [`Logs`] | on |
//! | `metrics` | [`Metrics`], with `probes` | on |
//! | `otlp` | [`Logs`] also sends spans to `OTEL_EXPORTER_OTLP_ENDPOINT` | off |
//! | `probes` | `/healthz`, `/readyz` and `/debug` | on |
//! | `schemars` | Schemas of the status types | on |
//! | `webhook` | [`Webhooks`], with `flags` | on |
//!
//! The application picks its Kubernetes version with a feature of `k8s-openapi`, and its TLS stack
//! with features of `kube`.

mod address;
mod builder;
mod client;
mod deploy;
mod election;
mod error;
#[cfg(feature = "flags")]
mod flags;
mod install;
mod lifecycle;
#[cfg(feature = "logs")]
mod logs;
mod manager;
#[cfg(feature = "metrics")]
mod metrics;
#[cfg(feature = "probes")]
mod port;
pub mod prelude;
mod readiness;
mod registrar;
#[cfg(feature = "probes")]
mod routes;
mod rules;
mod signals;
mod task;
#[cfg(feature = "otlp")]
mod traces;
#[cfg(feature = "webhook")]
mod webhooks;

pub use address::Address;
pub use builder::ManagerBuilder;
pub use deploy::{DeployError, Manifests, RoleCheck};
pub use election::Election;
pub use error::{BoxError, ManagerError};
#[cfg(feature = "flags")]
pub use flags::Flags;
#[cfg(feature = "logs")]
pub use logs::{LogFormat, Logs};
pub use manager::Manager;
#[cfg(feature = "metrics")]
pub use metrics::Metrics;
pub use readiness::NotReady;
pub use registrar::Registrar;
pub use rules::ResourceRules;
#[cfg(feature = "webhook")]
pub use webhooks::{Versions, WebhookFlags, Webhooks};

pub use k8s_openapi;
pub use kube;
#[cfg(feature = "metrics")]
pub use prometheus_client;
pub use windlass_actuation as actuation;
pub use windlass_cache as cache;
pub use windlass_controller as controller;
pub use windlass_handler as handler;
pub use windlass_lease as lease;
#[cfg(feature = "probes")]
pub use windlass_listener as listener;
pub use windlass_manifest as manifest;
pub use windlass_object as object;
pub use windlass_ownership as ownership;
pub use windlass_restmapper as restmapper;
pub use windlass_strategy as strategy;
#[cfg(feature = "webhook")]
pub use windlass_webhook as webhook;
pub use windlass_workqueue as workqueue;
