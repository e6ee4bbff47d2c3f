//! Actuation, run by a controller against a real control plane.

mod apply;
mod deletion;
mod drift;
mod gate;
mod manifests;
mod oddities;
mod plan;
mod prune;
mod status;
mod stored;
mod world;
