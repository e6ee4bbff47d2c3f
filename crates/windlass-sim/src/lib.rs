//! A Kubernetes API server that runs inside a test, in virtual time.
//!
//! [`test()`] gives a [`Cluster`]. A controller reaches it through an ordinary [`kube::Client`], and
//! the test plays the user. The seed decides every delay, UID and generated name.
//!
//! - It is compared with a real 1.34 server on generated writes.
//! - What it does not model, it refuses by name, with the status 501.
//! - [`Check`] runs a scenario under faults.
//! - [`Server`] is the state machine alone, with no I/O and no clock.
//!
//! ```
//! use k8s_openapi::api::core::v1::ConfigMap;
//! use kube::api::{Api, ListParams};
//! use serde_json::json;
//!
//! windlass_sim::test(async |cluster| {
//!     cluster.apply(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}}))?;
//!     let maps = Api::<ConfigMap>::default_namespaced(cluster.client());
//!     assert_eq!(maps.list(&ListParams::default()).await?.items.len(), 1);
//!     Ok(())
//! });
//! ```

mod check;
mod cluster;
mod error;
mod fields;
mod json;
mod kinds;
mod network;
mod process;
mod seeds;
mod server;
mod store;
mod strategic;
#[cfg(test)]
mod tests;
mod types;
mod workloads;

pub use check::{Change, Check, Report, State};
pub use cluster::Cluster;
pub use error::Error;
pub use network::{Connection, Fault, Request};
pub use process::{Host, Process};
pub use seeds::{test, test_seeds};
pub use server::{Reply, Server, Watch};
