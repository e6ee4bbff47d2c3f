//! Serves HTTP on one port: that of the probes, the metrics or the webhooks. Routes and TLS are left
//! to a [`Site`].
//!
//! # Guarantees
//!
//! - A [`Listener`] holds a fixed number of connections at most, so clients cannot use up the
//!   process's files.
//! - Slow clients keep nobody out. When it is full, a newcomer takes the place of the connection that
//!   has waited longest for its client. One whose request is being answered is never displaced.
//! - Each step has a deadline: the first request's head, each body, the answer (30 s), and the rest
//!   between requests (100 s).

mod connection;
mod listener;
mod site;
#[cfg(test)]
mod tests;

pub use connection::Exchange;
pub use listener::Listener;
pub use site::{Incoming, Site};
