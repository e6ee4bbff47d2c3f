//! Conditions, edits to a status, and whether an object is ready. It is synchronous and needs no
//! client.
//!
//! ```
//! use std::time::SystemTime;
//! use windlass_status::{Condition, Readiness, Status};
//!
//! let status = Status::default();
//! status.set_condition(Condition::up_to_date());
//! let written = status.edits()?.applied_to(&serde_json::Value::Null, Some(3), SystemTime::UNIX_EPOCH);
//!
//! let object = serde_json::json!({"metadata": {"generation": 3}, "status": written});
//! assert_eq!(Readiness::of(&object), Readiness::Ready);
//! # Ok::<(), String>(())
//! ```

mod condition;
mod edits;
mod readiness;
pub mod reason;
mod skipped;
mod standard_status;

pub use condition::{Condition, READY, timestamp};
pub use edits::{Edits, Status};
pub use readiness::Readiness;
pub use standard_status::{StandardStatus, StoredCondition};
