//! The vocabulary that the Windlass crates share: [`Key`], [`Gvk`], [`Scope`], lean [`Meta`]data,
//! label [`Selector`]s and [`Event`]s, and the [`Clock`] and [`Random`] numbers that are passed in.
//! It knows no client and no API type.
//!
//! - A [`Key`] is one allocation, and its clones share it.
//! - A [`Meta`] keeps only what handlers and indexes read, and never prints an annotation's value.
//! - A [`Selector`] holds only valid keys and values, so its text means what it matches.
//!
//! ```
//! use windlass_object::{Key, Meta, Selector};
//!
//! let meta: Meta = serde_json::from_str(
//!     r#"{"namespace": "shop", "name": "web", "labels": {"tier": "front"}}"#,
//! )?;
//! assert_eq!(meta.key(), &Key::namespaced("shop", "web"));
//! assert!("tier in (front, back)".parse::<Selector>()?.matches(meta.labels()));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod clock;
mod event;
mod key;
mod kind;
mod meta;
mod packed;
mod propagation;
mod random;
mod selector;
pub mod text;

pub use clock::Clock;
pub use event::{Change, Event, Origin};
pub use key::{IdentifyError, Key, ObjectId};
pub use kind::{ApiVersionError, GroupKind, Gvk, Scope, split_api_version};
pub use meta::{Meta, OwnerRef, Pairs};
pub use propagation::Propagation;
pub use random::Random;
pub use selector::{Operator, Selector, SelectorError, is_label_key, is_label_value};
