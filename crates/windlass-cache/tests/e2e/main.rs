//! The cache against a real API server, through a fault proxy.

#![expect(clippy::unwrap_used, clippy::panic, reason = "tests")]

mod bad_input;
mod healing;
mod ledger;
mod reading;
mod rig;
mod staleness;
mod writing;
