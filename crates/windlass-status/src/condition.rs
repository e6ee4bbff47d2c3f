use std::time::SystemTime;

use serde_json::{Value, json};
use windlass_object::text::shorten;

use crate::reason::UP_TO_DATE;

/// The type of the condition that sums up an object.
pub const READY: &str = "Ready";

/// The standard condition type allows 32,768 bytes. Nobody reads that much.
const MESSAGE_BYTES: usize = 4096;

/// One entry of `status.conditions`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Condition {
    kind: String,
    status: &'static str,
    reason: String,
    message: String,
}

impl Condition {
    /// A condition of this type. An empty reason is left out. A message is cut to 4,096 bytes, and
    /// is sent even if it is empty, as the standard schema requires one.
    pub fn new(kind: &str, holds: bool, reason: &str, message: impl AsRef<str>) -> Self {
        Self {
            kind: kind.to_owned(),
            status: if holds { "True" } else { "False" },
            reason: reason.to_owned(),
            message: shorten(message.as_ref(), MESSAGE_BYTES).into_owned(),
        }
    }

    /// A condition of this type that is neither true nor false, as for something that cannot be reached.
    pub fn unknown(kind: &str, reason: &str, message: impl AsRef<str>) -> Self {
        Self {
            status: "Unknown",
            ..Self::new(kind, false, reason, message)
        }
    }

    /// `Ready` is true, with the reason that [`should_skip`](windlass_gate::should_skip) looks for.
    pub fn up_to_date() -> Self {
        Self::new(READY, true, UP_TO_DATE, "The resource is up to date")
    }

    /// `Ready` is false.
    pub fn not_ready(reason: &str, message: impl AsRef<str>) -> Self {
        Self::new(READY, false, reason, message)
    }

    /// Its type.
    pub fn kind(&self) -> &str {
        &self.kind
    }

    /// Its reason.
    pub fn reason(&self) -> &str {
        &self.reason
    }

    /// The entry that replaces `old`.
    pub(crate) fn after(&self, old: Option<&Value>, generation: Option<i64>, now: &str) -> Value {
        let status = self.status;
        let since = match old.filter(|old| old["status"] == status) {
            Some(old) => old["lastTransitionTime"].clone(),
            None => now.into(),
        };
        let mut entry = json!({
            "type": self.kind,
            "status": status,
            "reason": self.reason,
            "message": self.message,
            "lastTransitionTime": since,
            "observedGeneration": generation,
        });
        if let Some(fields) = entry.as_object_mut() {
            fields.retain(|name, value| !value.is_null() && (name != "reason" || value != ""));
        }
        entry
    }
}

/// A time as the API writes it: UTC, in whole seconds.
pub fn timestamp(time: SystemTime) -> String {
    format!("{:.0}", jiff::Timestamp::try_from(time).unwrap_or_default())
}
