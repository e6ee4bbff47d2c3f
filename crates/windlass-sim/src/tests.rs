//! What needs no real server: time, replay, refusals, and the check itself.

mod check;
mod cluster;
mod mirror;
