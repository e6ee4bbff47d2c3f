//! Decides from an object's annotations and status whether to act on it, and when next. It is
//! synchronous and needs no client.
//!
//! ```
//! use windlass_gate::{Gate, PausedBy, Verdict};
//!
//! let object = serde_json::json!({"metadata": {"annotations": {"windlass.dev/paused": "true"}}});
//! assert_eq!(Gate::default().verdict(&object, None), Verdict::Paused(PausedBy::Object));
//! ```

mod error;
mod gate;
mod jitter;
mod skip;
mod verdict;

pub use error::GateError;
pub use gate::Gate;
pub use jitter::jitter;
pub use skip::{UP_TO_DATE, should_skip};
pub use verdict::{DeletionPolicy, PausedBy, Verdict};
