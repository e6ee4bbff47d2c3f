//! Declare an object's children, and this crate owns, applies, watches, repairs and prunes them.
//! It also decides whether to act at all (the [`Gate`]), and keeps finalizers, status and Events.
//!
//! - Children that are as desired cost no write, also after a restart.
//! - Fields that others set survive, unless they make the desired form invalid.
//! - Nothing is deleted that is kept or someone else's, and nothing after a failed apply.
//! - Secret values reach no plan, condition, Event or error.
//!
//! `windlass-controller` runs all of it around a reconciler. Without that crate:
//!
//! ```no_run
//! use windlass_actuation::{Actuator, Error, Policy};
//! use windlass_cache::{Cache, Object};
//!
//! fn actuator(cache: &Cache, sites: windlass_object::Gvk) -> Actuator {
//!     Actuator::new(cache, "sites", sites, Policy::default(), |wake| {
//!         // Queue the objects that `wake` names.
//!     })
//! }
//!
//! async fn reconcile(actuator: &Actuator, cache: &Cache, site: Object) -> Result<(), Error> {
//!     let subject = actuator.subject(cache.writer("sites"), site);
//!     let page = serde_json::json!({
//!         "apiVersion": "v1", "kind": "ConfigMap",
//!         "metadata": {"name": "page"}, "data": {"index.html": "Hello"},
//!     });
//!     let plan = subject.children().with(page).apply().await?;
//!     tracing::info!(%plan);
//!     Ok(())
//! }
//! ```

mod actuator;
mod children;
mod condition;
mod error;
mod events;
mod gate;
mod lifecycle;
mod marks;
mod memory;
mod pause;
mod policy;
mod readiness;
mod standard_status;
mod standby;
mod status;
mod subject;
mod text;
mod watches;

pub use actuator::{Actuator, Affected};
pub use children::{
    Action, Children, Drift, FieldChange, HeldFields, Ignore, IgnoreError, Plan, Step,
};
pub use condition::Condition;
pub use error::Error;
pub use events::Severity;
pub use gate::{DeletionPolicy, Gate, GateError, PausedBy, Verdict, jitter, should_skip};
pub use lifecycle::{Course, Progress};
pub use pause::Pause;
pub use policy::Policy;
pub use readiness::Readiness;
pub use standard_status::{StandardStatus, StoredCondition};
pub use status::Status;
pub use subject::Subject;
