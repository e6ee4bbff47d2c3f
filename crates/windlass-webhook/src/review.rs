//! The wire format: `AdmissionReview` of `admission.k8s.io/v1`.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Deserialize)]
pub(crate) struct Review {
    pub(crate) request: Question,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Question {
    pub(crate) uid: String,
    pub(crate) kind: Kind,
    pub(crate) sub_resource: String,
    pub(crate) namespace: String,
    pub(crate) name: String,
    pub(crate) operation: String,
    pub(crate) object: Value,
    pub(crate) old_object: Value,
    pub(crate) user_info: User,
    pub(crate) dry_run: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct User {
    pub(crate) username: String,
    pub(crate) groups: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    Mutate,
    Validate,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Kind {
    pub(crate) group: String,
    pub(crate) version: String,
    pub(crate) kind: String,
}

pub(crate) enum Answer {
    Allowed {
        warnings: Vec<String>,
    },
    Patched {
        patch: json_patch::Patch,
        warnings: Vec<String>,
    },
    Denied {
        status: Value,
    },
}

impl Answer {
    /// A denial that is no fault of the object's.
    pub(crate) fn failure(message: String) -> Self {
        let status = json!({"code": 500, "reason": "InternalError", "message": message});
        Self::Denied { status }
    }

    pub(crate) fn warn(mut self, more: Vec<String>) -> Self {
        if let Self::Allowed { warnings } | Self::Patched { warnings, .. } = &mut self {
            warnings.extend(more);
        }
        self
    }

    pub(crate) fn into_review(self, uid: &str) -> Value {
        let response = match self {
            Self::Allowed { warnings } => {
                json!({"uid": uid, "allowed": true, "warnings": warnings})
            }
            Self::Patched { patch, warnings } => {
                let mut response = json!({"uid": uid, "allowed": true});
                if !patch.is_empty() {
                    response["patchType"] = "JSONPatch".into();
                    response["patch"] = BASE64_STANDARD.encode(json!(patch).to_string()).into();
                }
                if !warnings.is_empty() {
                    response["warnings"] = warnings.into();
                }
                response
            }
            Self::Denied { status } => json!({"uid": uid, "allowed": false, "status": status}),
        };
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
    }
}
