//! The operator's binary, with the real Helm, against a real control plane.

#![expect(clippy::unwrap_used, reason = "tests")]

mod convergence;
mod crashes;
mod crds;
mod deletion;
mod drift;
mod failures;
mod hooks;
mod init;
mod input;
mod lifecycle;
#[cfg(target_os = "linux")]
mod memory;
mod metrics;
mod objects;
mod plain_helm;
mod plan;
mod quiet;
mod rollout;
mod shards;
mod sources;
mod startup;
mod stored;
mod takeover;
mod tenants;
mod world;
