//! The worker loop and its sources, on the simulator and in virtual time.

#![cfg(test)]

mod outcomes;
mod puppet;
mod reads;
mod rig;
mod shards;
mod sources;
mod start;
mod workers;
