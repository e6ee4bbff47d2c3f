//! Actuation, run by a controller. What rests on the server's own behaviour has a real control plane.

#![cfg(test)]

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
mod servers;
mod stages;
mod status;
mod stored;
mod stuck;
mod traps;
mod world;
