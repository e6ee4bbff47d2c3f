//! A tour of each example, as a program against a real control plane.
//! `cargo xtask example NAME` shows one as it runs.

#![cfg(test)]

mod cronjob;
mod database;
mod node_agent;
mod notes;
mod on_kube_runtime;
mod reflector;
mod smallest;
mod tour;
mod workers;
