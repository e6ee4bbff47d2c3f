//! What the Kubernetes API server will do with a write, answered offline.
//!
//! A [`Strategy`] holds the rules of one kind. The pipelines [`create`], [`update`],
//! [`update_status`] and [`delete`] run its hooks in the server's order, and give the object as it
//! would be stored or a [`Rejection`] with the server's field paths and reasons. [`effect`] says
//! what an update amounts to, and [`differences`] where two objects differ in meaning.
//!
//! - The rules are those of Kubernetes 1.34 with its default feature gates. Those of built-in
//!   kinds are behind the default feature `built-in`.
//! - Everything is synchronous and pure: time and randomness come from the [`Request`].
//! - A field that 1.34 does not have is kept, counts as a change and is never a reason to refuse.
//! - No input causes a panic. A value of the wrong type is a [`FieldError`].
//!
//! Admission plugins, a CRD's schema and its CEL rules stay the server's, so the server is the
//! judge: use a verdict to explain or to warn, and not to hold back a write.
//!
//! ```
//! use serde_json::json;
//! use windlass_object::{Gvk, Scope};
//! use windlass_strategy::{CustomResource, Effect, FieldError, Request, create, effect};
//!
//! #[derive(serde::Deserialize)]
//! struct Quorum { spec: Spec }
//! #[derive(serde::Deserialize)]
//! struct Spec { size: u32 }
//!
//! let quorums = CustomResource::new(Gvk::new("example.com", "v1", "Quorum"), Scope::Cluster)
//!     .with_status()
//!     .with_validation(|quorum: &Quorum, _old| match quorum.spec.size {
//!         size if size % 2 == 0 => vec![FieldError::invalid("spec.size", size, "must be odd")],
//!         _ => vec![],
//!     });
//! let quorum = |size| json!({"metadata": {"name": "main"}, "spec": {"size": size}});
//!
//! let stored = create(&quorums, &Request::new(), quorum(3))?.into_object();
//! assert_eq!(effect(&quorums, quorum(3), &stored), Effect::Nothing);
//! assert_eq!(effect(&quorums, quorum(5), &stored), Effect::Generation(vec!["spec.size".into()]));
//! assert!(matches!(effect(&quorums, quorum(4), &stored), Effect::Refused(_)));
//! # Ok::<(), windlass_strategy::Rejection>(())
//! ```
#![cfg_attr(
    not(feature = "built-in"),
    expect(dead_code, reason = "the built-in kinds use most of the shared rules")
)]

#[cfg(feature = "built-in")]
mod built_in;
mod custom_resource;
mod effect;
mod error;
mod field;
mod json;
mod metadata;
mod path;
mod pipeline;
#[cfg(feature = "built-in")]
mod pod_template;
mod quantity;
mod rejection;
mod request;
mod schema;
#[cfg(feature = "built-in")]
mod selector;
mod strategy;
mod syntax;

#[cfg(feature = "built-in")]
pub use built_in::{BuiltIn, DaemonSet};
pub use custom_resource::CustomResource;
pub use effect::{Effect, differences, effect};
pub use error::{FieldError, Reason};
pub use path::{FieldPath, Segment};
pub use pipeline::{Accepted, DeleteOptions, Outcome, create, delete, update, update_status};
#[cfg(feature = "built-in")]
pub use pod_template::{FeatureGate, PodTemplate};
pub use quantity::{Quantity, QuantityError};
pub use rejection::Rejection;
pub use request::Request;
pub use strategy::{GarbageCollection, StatusStrategy, Strategy};
pub use windlass_object::Propagation;

/// The strategy of a built-in kind, with the default feature gates.
///
/// It is `None` for a kind that is not modelled, and for every kind without the feature `built-in`.
pub fn built_in(gvk: &windlass_object::Gvk) -> Option<&'static dyn Strategy> {
    #[cfg(feature = "built-in")]
    if let Some(strategy) = BuiltIn::find(gvk) {
        return Some(strategy);
    }
    let _ = gvk;
    None
}
