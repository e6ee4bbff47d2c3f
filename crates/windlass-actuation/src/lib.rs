//! Declare an object's children, and this crate owns, applies, watches, repairs and prunes them.
//! It also consults the [`Gate`], and keeps finalizers, status and Events. It is the driver of
//! three pure crates: it observes, lets `windlass-plan` decide, and carries that out.
//!
//! - Children that are as desired cost no write, also after a restart.
//! - Fields that others set survive, unless they make the desired form invalid.
//! - Nothing is deleted that is kept or someone else's, nor by an outdated or incomplete set.
//! - Secret values reach no plan, condition, Event or error.
//!
//! `windlass-controller` runs all of it around a reconciler. Without that crate, put each
//! reconcile between [`begin`](Subject::begin) and [`finish`](Subject::finish), which also see to
//! pauses and to the owner's deletion:
//!
//! ```no_run
//! use std::time::Duration;
//! use windlass_actuation::{Actuator, Course, Error, Policy, Progress};
//! use windlass_cache::{Cache, Object};
//!
//! fn actuator(cache: &Cache, sites: windlass_object::Gvk) -> Actuator {
//!     Actuator::new(cache, "sites", sites, Policy::default(), |wake| {
//!         // Queue the objects that `wake` names.
//!     })
//! }
//!
//! /// Call it for every change of a site, its deletion included. It says when to call it again.
//! async fn reconcile(actuator: &Actuator, cache: &Cache, site: Object) -> Result<Option<Duration>, Error> {
//!     let subject = actuator.subject(cache.writer("sites"), site);
//!     if subject.begin().await? == Course::Reconcile {
//!         let page = serde_json::json!({
//!             "apiVersion": "v1", "kind": "ConfigMap",
//!             "metadata": {"name": "page"}, "data": {"index.html": "Hello"},
//!         });
//!         if let Err(error) = subject.children().with(page).apply().await {
//!             subject.finish(Progress::Failed(&error.to_string())).await?;
//!             return Err(error);
//!         }
//!     }
//!     subject.finish(Progress::Done).await
//! }
//! ```

mod actuator;
mod child;
mod children;
mod clash;
mod contents;
mod definition;
mod driver;
mod error;
mod event_history;
mod events;
mod executor;
mod finder;
mod journal;
mod lifecycle;
mod memory;
mod namespace_pause;
mod observer;
mod owner;
mod pause;
mod policy;
mod prepare;
mod ready;
mod report;
mod sender;
mod shared;
mod status_writer;
mod subject;
mod turn;
mod wake;
mod watches;

pub use actuator::Actuator;
pub use child::Child;
pub use children::Children;
pub use error::Error;
pub use event_history::Severity;
pub use lifecycle::{Course, Progress};
pub use pause::Pause;
pub use policy::Policy;
pub use report::{Plan, Step};
pub use subject::Subject;
pub use wake::Affected;
pub use windlass_gate::{DeletionPolicy, Gate, GateError, PausedBy, Verdict, jitter, should_skip};
pub use windlass_plan::{Action, Drift, FieldChange, Ignore, IgnoreError};
pub use windlass_status::{Condition, Readiness, StandardStatus, Status, StoredCondition};
