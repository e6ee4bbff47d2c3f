//! Wires a cache, handlers and a work queue to a [`Reconciler`]. It holds no policy of theirs.
//!
//! # Guarantees
//!
//! - A key is with one reconcile at a time, and only while this replica holds its shard.
//! - Reconciles start once every source has handled its first list. One that reads a view that has
//!   not synced runs again.
//! - A replica that gains a Lease or a shard catches up with the server before it acts on it.
//! - A reconcile sees its key's earlier writes in the cache, and their echoes do not wake it.
//! - An error, a panic, a timeout or an object that does not decode fails only its own key.
//! - Each reconcile has a `tracing` span with the controller, key, attempt and what woke it.
//!
//! # Example
//!
//! ```no_run
//! use k8s_openapi::api::{apps::v1::Deployment, core::v1::Secret};
//! use std::sync::Arc;
//! use windlass_cache::{Cache, Query};
//! use windlass_controller::{Context, Controller, Error, Outcome, Reconciler, Source};
//!
//! struct Rotator;
//!
//! #[async_trait::async_trait]
//! impl Reconciler for Rotator {
//!     type Object = Deployment;
//!
//!     async fn reconcile(&self, _: Arc<Deployment>, cx: &Context) -> Result<Outcome, Error> {
//!         println!("{} woke: {}", cx.key(), cx.wake());
//!         Ok(Outcome::done())
//!     }
//! }
//!
//! # async fn run(cache: Cache, shutdown: tokio_util::sync::CancellationToken) -> Result<(), Error> {
//! let controller = Controller::builder("rotator", &cache, Query::of::<Deployment>(), Rotator)
//!     .watch(Source::owned(Query::of::<Secret>()))
//!     .concurrency(4)
//!     .build()?;
//! controller.run(shutdown).await?;
//! # Ok(())
//! # }
//! ```

mod actuation;
mod builder;
mod context;
mod controller;
mod error;
mod handle;
mod held;
mod observer;
mod read;
mod readers;
mod reconciler;
mod shards;
mod source;
mod wake;
mod worker;

pub use builder::{ControllerBuilder, Host};
pub use context::Context;
pub use controller::Controller;
pub use error::{ControllerError, Error};
pub use handle::{Handle, KeyReport};
pub use observer::{Ending, Observer};
pub use read::{Name, ReadError};
pub use reconciler::{Outcome, Reconciler};
pub use source::Source;
pub use wake::Wake;
pub use windlass_workqueue::Observer as QueueObserver;
