//! A refused request, as the `Status` that the server answers with.

use std::fmt::{self, Display};

use serde_json::{Value, json};
use windlass_strategy::Rejection;

use crate::json::text;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// A request that the simulator refused, or a wait that failed.
#[derive(Clone, PartialEq, Eq)]
pub struct Error(Box<Value>);

impl Error {
    /// The HTTP status. 501 means that the simulator does not model what was asked.
    pub fn code(&self) -> u16 {
        let code = self.0["code"].as_u64().and_then(|it| it.try_into().ok());
        code.unwrap_or(500)
    }

    /// The `meta/v1` `Status` object.
    pub fn status(&self) -> &Value {
        &self.0
    }

    pub(crate) fn new(code: u16, reason: &str, message: impl Display) -> Self {
        Self::from_status(json!({
            "apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Failure",
            "code": code, "reason": reason, "message": message.to_string(),
        }))
    }

    pub(crate) fn from_status(status: Value) -> Self {
        Self(Box::new(status))
    }

    pub(crate) fn with_details(mut self, details: Value) -> Self {
        self.0["details"] = details;
        self
    }

    pub(crate) fn bad_request(message: impl Display) -> Self {
        Self::new(400, "BadRequest", message)
    }

    pub(crate) fn forbidden(message: impl Display) -> Self {
        Self::new(403, "Forbidden", message)
    }

    pub(crate) fn no_such_path() -> Self {
        let message = "the server could not find the requested resource";
        Self::new(404, "NotFound", message).with_details(json!({}))
    }

    pub(crate) fn invalid(message: impl Display) -> Self {
        Self::new(422, "Invalid", message)
    }

    /// What the server makes of an error that has no status of its own.
    pub(crate) fn unclassified(message: impl Display) -> Self {
        Self::new(500, "", message)
    }

    pub(crate) fn not_modelled(what: impl Display) -> Self {
        let message = format!("the simulator does not model {what}");
        Self::new(501, "NotModelled", message)
    }
}

impl From<Rejection> for Error {
    fn from(rejection: Rejection) -> Self {
        Self::from_status(rejection.to_status())
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(text(&self.0["message"]))
    }
}

/// The same as `Display`, since a failed test prints this.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}
