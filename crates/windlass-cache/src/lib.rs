//! Shared informers that hold packed bytes, and a writer that gives read-your-writes.
//!
//! A [`Cache`] runs one watch per kind, namespace and selector, however many [`View`]s read it.
//! It keeps lean metadata for each [`Object`], and the compressed body only if a view asks for it.
//! It needs only a `kube` client. A [`Ledger`] remembers what a controller wrote for each key, so
//! that the next reconcile sees those writes and their echoes wake nobody.
//!
//! ```no_run
//! use futures::StreamExt;
//! use k8s_openapi::api::core::v1::Pod;
//! use windlass_cache::{Cache, Notice, Query};
//!
//! # async fn run(mut config: kube::Config) -> Result<(), Box<dyn std::error::Error>> {
//! config.default_retry = false;
//! let cache = Cache::new(config.try_into()?);
//! let pods = cache.watch(Query::of::<Pod>().labels("app=web".parse()?));
//! pods.synced().await?;
//!
//! let mut notices = pods.subscribe();
//! while let Some(notice) = notices.next().await {
//!     if let Notice::Event(event) = notice {
//!         let pod: Pod = event.object().decode()?;
//!         println!("{}: {:?}", event.object().key(), pod.status);
//!     }
//! }
//! # Ok(())
//! # }
//! ```
//!
//! # Guarantees
//!
//! - **No lost delete.** A re-list yields exactly the creates, updates and deletes that were
//!   missed. A name with a new UID is a delete and a create.
//! - **One bad object fails only its own read.** Bodies are decoded when read, not when watched.
//! - **Watches heal.** They resume from the last event or bookmark, re-list after a 410, wait as a
//!   429 tells them, give up a silent connection, and follow a kind that comes or goes.
//! - **A restore is noticed.** A watch that broke asks for the server's version before it resumes,
//!   and every watch lists afresh if that has gone back, or if the history since the break is gone.
//! - **A slow subscriber delays nobody**, and its backlog is bounded: see [`Subscription`].
//!
//! # Limits
//!
//! | What | Limit | Past it |
//! |---|---|---|
//! | A watch line | 16 MiB | The watch is dropped at once, and the kind is listed again |
//! | Any other reply | 128 MiB | A list asks for smaller pages; another request fails |
//! | Nesting | 128 levels | Decoding that object fails |
//! | A request other than a watch | 70 s | It fails |
//!
//! A `kube` client retries 429, 503 and 504 on its own, creates included, unless its
//! `Config::default_retry` is off. Turn it off: this crate retries only what is safe to repeat.

mod cache;
mod choice;
mod delete;
mod error;
mod fence;
mod informer;
mod ledger;
mod list;
mod object;
mod query;
mod reads;
mod registry;
mod request;
mod share;
mod subscription;
#[cfg(test)]
mod tests;
mod view;
mod warning;
mod write;
mod writer;

pub use cache::{Cache, CacheBuilder};
pub use delete::{Delete, Deleted};
pub use error::Error;
pub use fence::Fence;
pub use informer::WatchStats;
pub use ledger::Ledger;
pub use object::Object;
pub use query::{Detail, Query};
pub use reads::{Freshness, Outset, Reads, isolate_reads};
pub use share::{ShardHold, Share};
pub use subscription::{Notice, Subscription};
pub use view::{Index, View};
pub use warning::warnings_in;
pub use windlass_object::Propagation;
pub use write::Write;
pub use writer::Writer;
