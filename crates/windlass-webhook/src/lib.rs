//! Serves a [`Strategy`](windlass_strategy::Strategy) as a mutating and a validating admission
//! webhook, so that a custom resource gets the hooks of a built-in kind.
//!
//! Defaults, preparation and canonical forms become a JSON patch. Field errors become the causes
//! of a 422, and warnings reach the client. Writes to `/status` get the status strategy. Hooks are
//! pure, so a dry run gets the same answer as a real write.
//!
//! A [`Hook`] may also have async steps, which can look things up and see deletions. A [`Conversion`]
//! converts between versions, and a [`Keyring`] makes and renews a certificate. Storing that, and
//! installing the configurations, needs a client: `Manager::serve_webhooks` in `windlass` does both.
//!
//! # Guarantees
//!
//! - A panic in a hook denies that one request.
//! - A renewed certificate is used from the next connection on. A broken or half-written pair of
//!   files leaves the last good one in use.
//! - A body over 8 MiB (64 for a conversion) or nested over 128 deep is refused, and a client that stalls is dropped.
//!   At most 128 connections are open, and stalled ones give way to new ones.
//! - The UID, resource version, generation and timestamps stay the API server's.
//!
//! TLS uses the rustls provider that the application installed, and otherwise *ring*.
//!
//! ```no_run
//! use serde_json::Value;
//! use tokio_util::sync::CancellationToken;
//! use windlass_object::{Gvk, Scope};
//! use windlass_strategy::{CustomResource, FieldError};
//! use windlass_webhook::{Configuration, Hook, Server};
//!
//! # async fn serve(shutdown: CancellationToken) -> Result<(), Box<dyn std::error::Error>> {
//! let quorums = CustomResource::new(Gvk::new("example.com", "v1", "Quorum"), Scope::Namespaced)
//!     .with_validation(|quorum: &Value, _old| match quorum["spec"]["size"].as_u64() {
//!         Some(size) if size % 2 == 0 => vec![FieldError::invalid("spec.size", size, "must be odd")],
//!         _ => vec![],
//!     });
//! let hook = Hook::new(quorums, "quorums");
//!
//! // Apply these objects to the cluster.
//! let objects = Configuration::at_service("quorums", "system", "webhook", 443)
//!     .ca_bundle(std::fs::read("/certs/ca.crt")?)
//!     .objects([&hook]);
//!
//! let server = Server::builder("/certs/tls.crt", "/certs/tls.key").hook(hook);
//! server.bind("0.0.0.0:9443".parse()?).await?.run(shutdown).await;
//! # Ok(())
//! # }
//! ```

mod admission;
mod certificate;
mod configuration;
mod conversion;
mod error;
mod hook;
mod keyring;
mod review;
mod server;
mod site;
mod strategy;
#[cfg(test)]
mod tests;

pub use admission::{Admission, Denial};
pub use certificate::Identity;
pub use configuration::Configuration;
pub use conversion::{Conversion, ConversionError};
pub use error::Error;
pub use hook::Hook;
pub use keyring::Keyring;
pub use server::{Served, Server, ServerBuilder};
