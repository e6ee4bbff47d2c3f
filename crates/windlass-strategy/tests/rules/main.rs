//! What holds of the rules without a server.
#![expect(clippy::unwrap_used, reason = "tests")]

mod examples;
#[path = "../generate/mod.rs"]
mod generate;
mod kinds;
mod properties;
