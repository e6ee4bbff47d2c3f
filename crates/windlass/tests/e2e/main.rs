//! The manager and the examples against a real control plane. Build the examples first.

#![cfg(test)]

mod certificates;
mod connections;
mod conversion;
#[path = "../programs/fleet.rs"]
mod fleet;
mod hooked;
#[path = "../programs/http.rs"]
mod http;
mod install;
mod leadership;
mod manager;
mod metrics;
mod namespaces;
mod shards;
mod steps;
#[cfg(feature = "otlp")]
mod traces;
mod webhook;
