//! Maps a kind to its resource and scope, and a resource name back to its kind.
//!
//! A [`Mapper`] reads the API server's discovery documents when it first needs them. It asks for
//! aggregated discovery, and reads one document per group version from a server that lacks it.
//!
//! # Guarantees
//!
//! - A hit makes no request and takes no exclusive lock.
//! - A miss is checked against discovery, so a kind installed later is found. Concurrent misses
//!   share the request, a document is read at most ten times a second, and a miss is remembered
//!   for one second.
//! - "No such kind" and "discovery failed" are different errors: see [`Error::is_no_such_kind`].
//! - An aggregated API that is down delays no lookup in another group.
//! - A request waits out a 429, and is given up after 10 seconds. A document over 64 MiB is refused.
//!
//! Hits never expire, and the mapper watches nothing. Whoever sees a 404 or changes a
//! CustomResourceDefinition calls [`Mapper::invalidate`].
//!
//! # Example
//!
//! ```no_run
//! use windlass_object::Gvk;
//! use windlass_restmapper::{Error, Mapper};
//!
//! async fn daemon_set_path(client: kube::Client) -> Result<String, Error> {
//!     let mapper = Mapper::new(client);
//!     let mapping = mapper.mapping(&Gvk::new("apps", "v1", "DaemonSet")).await?;
//!     // "/apis/apps/v1/namespaces/kube-system/daemonsets/agent"
//!     Ok(mapping.path(Some("kube-system"), Some("agent")))
//! }
//! ```

mod document;
mod documents;
mod error;
mod invalidations;
mod listing;
mod mapper;
mod mapping;
mod search;
#[cfg(test)]
mod tests;

pub use error::Error;
pub use mapper::Mapper;
pub use mapping::Mapping;
