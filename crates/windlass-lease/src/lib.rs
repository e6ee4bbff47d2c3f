//! Leader election and shards on `coordination.k8s.io` Leases.
//!
//! Keys hash into a fixed number of shards, and each shard has one Lease. Replicas spread the
//! shards evenly among themselves as they join, leave and die. Leader election is the case of one
//! shard, and its Lease is in client-go's format, so Go and Rust replicas can contend for one lock.
//!
//! # Guarantees
//!
//! - A holder stops on its own deadline, before anyone else may acquire. Both sides count on their
//!   own monotonic clock, so the clocks need not agree on the time, only roughly on its rate.
//! - A Lease is released only once every [`Claim`] on its shard has been dropped. If one is not,
//!   the Lease is left to expire.
//! - A replica does not start work beside one that has another number of shards.
//!
//! # What a Lease cannot promise
//!
//! A request that is already in flight can land after the hand-over, and so can one from a process
//! that was paused between [`Claim::is_valid`] and sending it. Give writes a resource version
//! precondition where that matters. If someone deletes a held Lease, a replica that never saw it
//! can create a new one at once, and overlap with the holder until that one's next renewal.
//!
//! # Example
//!
//! ```no_run
//! use tokio_util::sync::CancellationToken;
//! use windlass_lease::{Config, Elector};
//!
//! # async fn run(client: kube::Client, shutdown: CancellationToken) -> Result<(), windlass_lease::Error> {
//! let elector = Elector::new(client, Config::new("operators", "backup"))?;
//! let shards = elector.shards();
//! tokio::spawn(async move {
//!     while let Some(claim) = shards.wait_for(0).await {
//!         // We lead. Check `claim.is_valid()` before each write.
//!         claim.draining().cancelled().await;
//!     }
//! });
//! elector.run(shutdown).await
//! # }
//! ```

mod config;
mod elector;
mod error;
mod machine;
mod shards;
mod store;
mod term;

pub use config::{Config, Timings};
pub use elector::Elector;
pub use error::Error;
pub use shards::{Change, Changes, Shards};
pub use term::{Claim, Validity};
