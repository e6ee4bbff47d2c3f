use std::time::Duration;

use bytes::Bytes;
use serde_json::{Value, json};

/// What a [`Proxy`](crate::Proxy) does to a request, to its reply, or to the events of a watch.
#[derive(Clone, Debug)]
pub struct Fault {
    pub(super) stage: Stage,
    pub(super) effect: Effect,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    Request,
    Reply,
    Events,
}

#[derive(Clone, Debug)]
pub(super) enum Effect {
    Delay(Duration),
    Hold,
    Drop,
    Answer(Reply),
    Gone,
}

impl Fault {
    /// Sends the request on late.
    pub fn delay(by: Duration) -> Self {
        Self {
            stage: Stage::Request,
            effect: Effect::Delay(by),
        }
    }

    /// Keeps the request from the server until the rule is removed. It is never sent if the client
    /// gives up first.
    pub fn hold() -> Self {
        Self {
            stage: Stage::Request,
            effect: Effect::Hold,
        }
    }

    /// Closes the connection. The server never sees the request.
    pub fn drop_request() -> Self {
        Self {
            stage: Stage::Request,
            effect: Effect::Drop,
        }
    }

    /// Answers with [`Reply::status`]. The server never sees the request.
    ///
    /// kube's default client retries 429, 503 and 504 by itself.
    pub fn fail(code: u16) -> Self {
        Self::reply(Reply::status(code))
    }

    /// Answers with `reply`. The server never sees the request.
    pub fn reply(reply: Reply) -> Self {
        Self {
            stage: Stage::Request,
            effect: Effect::Answer(reply),
        }
    }

    /// Answers as the server does when history has expired: an `ERROR` event for a watch, and
    /// HTTP 410 for anything else, such as the next page of a list.
    pub fn gone() -> Self {
        Self {
            stage: Stage::Request,
            effect: Effect::Gone,
        }
    }

    /// Lets the server act, and passes its reply on late.
    pub fn delay_reply(by: Duration) -> Self {
        Self {
            stage: Stage::Reply,
            effect: Effect::Delay(by),
        }
    }

    /// Lets the server act, and keeps its reply until the rule is removed.
    pub fn hold_reply() -> Self {
        Self {
            stage: Stage::Reply,
            effect: Effect::Hold,
        }
    }

    /// Lets the server act, and then closes the connection.
    pub fn drop_reply() -> Self {
        Self {
            stage: Stage::Reply,
            effect: Effect::Drop,
        }
    }

    /// Lets the server act, and answers with `reply` in place of its own.
    pub fn replace_reply(reply: Reply) -> Self {
        Self {
            stage: Stage::Reply,
            effect: Effect::Answer(reply),
        }
    }

    /// Delivers each event late, on open watches and on new ones.
    pub fn delay_events(by: Duration) -> Self {
        Self {
            stage: Stage::Events,
            effect: Effect::Delay(by),
        }
    }

    /// Keeps events, on open watches and on new ones, until the rule is removed.
    pub fn hold_events() -> Self {
        Self {
            stage: Stage::Events,
            effect: Effect::Hold,
        }
    }
}

/// An answer that the proxy gives in the server's place.
#[derive(Clone, Debug)]
#[must_use]
pub struct Reply {
    pub(super) code: u16,
    pub(super) headers: Vec<(String, String)>,
    pub(super) body: Bytes,
}

impl Reply {
    /// Any body, sent as `application/json`.
    pub fn new(code: u16, body: impl Into<Bytes>) -> Self {
        Self {
            code,
            headers: Vec::new(),
            body: body.into(),
        }
    }

    /// A failure `Status` with the reason that goes with `code`, indented over several lines.
    pub fn status(code: u16) -> Self {
        Self::new(code, format!("{:#}\n", status(code)))
    }

    /// Sets a header.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.to_owned(), value.to_owned()));
        self
    }

    /// Sets the `Retry-After` header.
    pub fn retry_after(self, seconds: u32) -> Self {
        self.header("retry-after", &seconds.to_string())
    }
}

/// The last line of a watch whose history has expired.
pub(super) fn expiry_event() -> Bytes {
    format!("{}\n", json!({"type": "ERROR", "object": status(410)})).into()
}

fn status(code: u16) -> Value {
    let reason = match code {
        400 => "BadRequest",
        401 => "Unauthorized",
        403 => "Forbidden",
        404 => "NotFound",
        405 => "MethodNotAllowed",
        406 => "NotAcceptable",
        409 => "Conflict",
        410 => "Expired",
        413 => "RequestEntityTooLarge",
        422 => "Invalid",
        429 => "TooManyRequests",
        500 => "InternalError",
        503 => "ServiceUnavailable",
        504 => "Timeout",
        _ => "",
    };
    json!({
        "apiVersion": "v1",
        "kind": "Status",
        "metadata": {},
        "status": "Failure",
        "message": format!("the fault proxy answered {code}"),
        "reason": reason,
        "code": code,
    })
}
