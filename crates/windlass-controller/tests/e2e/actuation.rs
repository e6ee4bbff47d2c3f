//! Actuation, run by a controller against a real control plane.

mod apply;
mod deletion;
mod drift;
mod evidence;
mod fights;
mod gate;
mod manifests;
mod oddities;
mod plan;
mod prune;
mod stages;
mod status;
mod stored;
mod stuck;
mod traps;
mod world;
