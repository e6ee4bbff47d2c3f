use serde_json::{Value, json};

use crate::{gate::UP_TO_DATE, text::shorten};

pub(crate) const READY: &str = "Ready";
pub(crate) const UPDATING: &str = "Updating";
pub(crate) const UPDATE_FAILED: &str = "UpdateFailed";
pub(crate) const INVALID_ANNOTATION: &str = "InvalidAnnotation";

/// The standard condition type allows 32,768 bytes. Nobody reads that much.
const MESSAGE_BYTES: usize = 4096;

/// One entry of `status.conditions`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Condition {
    pub(crate) kind: String,
    holds: bool,
    pub(crate) reason: String,
    pub(crate) message: String,
}

impl Condition {
    /// A condition of this type. An empty reason or message is left out, and a message is cut to
    /// 4,096 bytes.
    pub fn new(kind: &str, holds: bool, reason: &str, message: impl AsRef<str>) -> Self {
        Self {
            kind: kind.to_owned(),
            holds,
            reason: reason.to_owned(),
            message: shorten(message.as_ref(), MESSAGE_BYTES).into_owned(),
        }
    }

    /// `Ready` is true, with the reason that [`should_skip`](crate::should_skip) looks for.
    pub fn up_to_date() -> Self {
        Self::new(READY, true, UP_TO_DATE, "The resource is up to date")
    }

    /// `Ready` is false.
    pub fn not_ready(reason: &str, message: impl AsRef<str>) -> Self {
        Self::new(READY, false, reason, message)
    }

    /// The entry that replaces `old`.
    pub(crate) fn after(&self, old: Option<&Value>, generation: Option<i64>, now: &str) -> Value {
        let status = if self.holds { "True" } else { "False" };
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
            fields.retain(|_, value| !value.is_null() && value != "");
        }
        entry
    }
}

/// The time as the API writes it: UTC, in whole seconds.
pub(crate) fn now() -> String {
    format!("{:.0}", jiff::Timestamp::now())
}
