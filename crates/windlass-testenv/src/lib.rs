//! A real Kubernetes control plane, a fault proxy and a convergence check, for testing any controller.
//!
//! [`ControlPlane`] runs etcd, kube-apiserver, the garbage collector and the namespace controller
//! on loopback. There is no kubelet or scheduler: tests write Pod and Job status themselves.
//! A [`Proxy`] in front of it delays, holds, fails or drops chosen requests, and logs them all.
//! [`Convergence`] runs a scenario under crashes and faults, and compares what comes of it.
//!
//! # Guarantees
//!
//! - No process or temporary folder outlives the test process, even after `kill -9`.
//! - It never reads your kubeconfig, and listens only on 127.0.0.1.
//! - Missing programs are installed once, at pinned versions, however many tests start at once.
//!
//! It needs a Unix system with `/bin/sh`. Kubernetes and Helm come from conda-forge by
//! `micromamba`, and on Debian, etcd comes by `apt-get`. Otherwise `curl` gets them from their
//! makers' releases, and they are checked against the published SHA-256. That way is tested only
//! against a loopback server. `WINDLASS_TESTENV_KUBERNETES=1.33` picks another Kubernetes.
//!
//! ```no_run
//! use serde_json::json;
//! use windlass_testenv::{ControlPlane, Fault, Match};
//!
//! # async fn test() -> Result<(), windlass_testenv::Error> {
//! let plane = ControlPlane::shared().await?;
//! let namespace = plane.namespace().await?;
//! let proxy = plane.proxy()?;
//! proxy.add(Match::writes().nth(1), Fault::drop_reply());
//!
//! let metadata = json!({"namespace": namespace, "name": "settings"});
//! let settings = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata});
//! assert!(proxy.apply(&settings).await.is_err());
//!
//! let path = format!("/api/v1/namespaces/{namespace}/configmaps/settings");
//! assert!(plane.get(&path).await?.is_some(), "only the reply was lost");
//! # Ok(())
//! # }
//! ```

mod access;
mod certificate;
mod control_plane;
mod convergence;
mod credentials;
mod debian;
mod download;
mod error;
mod fixtures;
mod process;
mod program;
mod proxy;
mod rest;
mod servers;
mod user;
mod wait;
mod watchdog;
mod workloads;

pub use access::Access;
pub use certificate::Certificate;
pub use control_plane::{ControlPlane, ControlPlaneBuilder};
pub use convergence::{Change, Convergence, Report, Run, State};
pub use download::Download;
pub use error::Error;
pub use fixtures::schemaless_crd;
pub use process::{Process, Signal};
pub use program::Program;
pub use proxy::{Fault, Match, Proxy, Reply, Request, Rule};
pub use servers::free_port;
pub use user::{Grant, User, allow};
pub use wait::{Observation, eventually, try_eventually};
pub use workloads::{JobOutcome, PodState};
