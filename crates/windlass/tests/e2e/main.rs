//! The manager and the examples against a real control plane. Build the examples first.

#![cfg(test)]

mod connections;
#[path = "../programs/fleet.rs"]
mod fleet;
#[path = "../programs/http.rs"]
mod http;
mod install;
mod leadership;
mod manager;
mod metrics;
mod shards;
mod webhook;
