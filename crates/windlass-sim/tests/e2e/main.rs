//! The simulator beside the real server.

#![allow(clippy::unwrap_used, clippy::panic, reason = "helpers of tests")]
#![expect(
    clippy::disallowed_methods,
    reason = "the real server lives by the real clock"
)]

mod generate;
mod generated;
mod scripted;
mod twins;
