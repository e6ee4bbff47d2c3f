//! Turns an event into the keys to reconcile. It is synchronous and needs no client.
//!
//! A [`Handler`] maps an event to the object itself, its owners, its annotated owner, or whatever a
//! function says. A [`Predicate`] drops the events that do not matter, and [`priority`] says how
//! urgent the rest are.
//!
//! # Guarantees
//!
//! - An update is mapped from its old state and its new one, so a child that moves wakes both
//!   owners, and one that is released wakes the owner that it left.
//! - An event gives each key once.
//! - A cluster-scoped owner has one key, whichever namespaces its children are in.
//! - A malformed reference or annotation is logged as a warning, and hides no other owner.
//! - Predicates keep no state, and let deletes through unless asked otherwise.
//!
//! # Example
//!
//! ```
//! use windlass_handler::{Handler, Predicate};
//! use windlass_object::{Event, GroupKind, Key, Meta, Scope};
//!
//! let handler = Handler::owned_by(GroupKind::new("apps", "DaemonSet"), Scope::Namespaced)
//!     .filter(Predicate::changed_beyond_status());
//!
//! let pod: Meta = serde_json::from_str(
//!     r#"{"namespace": "logs", "name": "agent-x7k2p", "ownerReferences": [
//!         {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "agent", "controller": true}]}"#,
//! )?;
//! assert_eq!(handler.keys(&Event::delete(pod)), [Key::namespaced("logs", "agent")]);
//! # Ok::<(), serde_json::Error>(())
//! ```

mod handler;
mod predicate;
#[cfg(test)]
mod tests;

pub use handler::{Handler, priority};
pub use predicate::Predicate;
