//! The controller against a real control plane.

#![cfg(test)]

mod actuation;
mod outcomes;
mod puppet;
mod reads;
mod rig;
mod sources;
mod start;
mod workers;
