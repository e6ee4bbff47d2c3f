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
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Kind {
    pub(crate) group: String,
    pub(crate) version: String,
    pub(crate) kind: String,
}

pub(crate) enum Answer {
    Allowed { warnings: Vec<String> },
    Patched(json_patch::Patch),
    Denied { status: Value },
}

impl Answer {
    /// A denial that is no fault of the object's.
    pub(crate) fn failure(message: String) -> Self {
        let status = json!({"code": 500, "reason": "InternalError", "message": message});
        Self::Denied { status }
    }

    pub(crate) fn into_review(self, uid: &str) -> Value {
        let response = match self {
            Self::Allowed { warnings } => {
                json!({"uid": uid, "allowed": true, "warnings": warnings})
            }
            Self::Patched(patch) if patch.is_empty() => json!({"uid": uid, "allowed": true}),
            Self::Patched(patch) => json!({
                "uid": uid,
                "allowed": true,
                "patchType": "JSONPatch",
                "patch": BASE64_STANDARD.encode(json!(patch).to_string()),
            }),
            Self::Denied { status } => json!({"uid": uid, "allowed": false, "status": status}),
        };
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
    }
}
