//! Writes and reads who owns a Kubernetes object. It is synchronous and needs no client.
//!
//! An [`Injector`] links each [`Dependent`] to one [`Owner`], and merges labels into it:
//!
//! | Owner | Dependent | [`Link`] |
//! |---|---|---|
//! | any | has the [keep policy](KEEP_ANNOTATION) | annotations |
//! | cluster-scoped | any other | controller reference |
//! | namespaced | in the same namespace | controller reference |
//! | namespaced | cluster-scoped, or in another namespace | annotations |
//!
//! The garbage collector ignores annotations, so an owner that uses them needs a finalizer to
//! remove those dependents. [`referenced_owners`], [`referenced_controller`] and
//! [`annotated_owner`] read links back.
//!
//! A controller that deletes needs more than a link, which a copy has too. A [`Claimant`] writes
//! the [`marks`] that name the controller, the owner and the child itself, and reads what they prove.
//!
//! # Guarantees
//!
//! - No reference is written that would make the garbage collector delete the dependent of a live
//!   owner, or a kept one. The namespace is defaulted before the link is chosen.
//! - Other owners' references stay. A second controller is an error.
//! - Injecting twice changes nothing more, and a failure changes nothing.
//! - Labels go to `metadata.labels` only, never to selectors or pod templates.
//! - The annotations are those of operator-sdk, and both of its spellings are read.
//!
//! # Example
//!
//! ```
//! use serde_json::json;
//! use windlass_object::{Gvk, Key, Scope};
//! use windlass_ownership::{Dependent, Injector, Link, Owner};
//!
//! let kind = Gvk::new("example.com", "v1", "Shop");
//! let owner = Owner::new(kind, Key::namespaced("retail", "books"), "4c1d")?;
//! let injector = Injector::new(owner).label("app", "shop")?;
//!
//! let manifest = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "keys"}});
//! let mut secret = Dependent::new(manifest, Scope::Namespaced)?;
//! assert_eq!(injector.inject(&mut secret)?, Link::Reference);
//! assert_eq!(secret.id().to_string(), "Secret retail/keys");
//! # Ok::<(), windlass_ownership::Error>(())
//! ```
//!
//! Owner and dependent cannot be swapped:
//!
//! ```compile_fail,E0308
//! use windlass_ownership::{Dependent, Injector, Owner};
//!
//! fn swapped(mut owner: Owner, dependent: Dependent) {
//!     Injector::new(dependent).inject(&mut owner);
//! }
//! ```

mod annotation;
mod claimant;
mod dependent;
mod error;
mod injector;
mod keep;
pub mod marks;
mod owner;
mod reference;
mod signature;
#[cfg(test)]
mod tests;

pub use annotation::{OWNER_ANNOTATION, OWNER_KIND_ANNOTATION, annotated_owner};
pub use claimant::{Claimant, Provenance, Tie};
pub use dependent::Dependent;
pub use error::Error;
pub use injector::Injector;
pub use keep::{KEEP_ANNOTATION, is_kept};
pub use owner::{Link, Owner, Relation};
pub use reference::{referenced_controller, referenced_owners};
pub use signature::Signature;
pub use windlass_manifest::{self as manifest, yaml};
