//! The controller against a real control plane.

#![cfg(test)]

mod actuation;
mod outcomes;
mod puppet;
mod rig;
mod sources;
mod start;
mod workers;
