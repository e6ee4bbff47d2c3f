//! What the server knows and a strategy cannot, which the comparison therefore leaves out.

use serde_json::{Value, json};

/// Whether a refusal comes from the pools of addresses and node ports, from the database of time
/// zones, or from telling an empty map from none in an immutable object.
pub(crate) fn is_refusal(status: &Value, sent: &Value) -> bool {
    let says = |words: &str| {
        status["message"]
            .as_str()
            .is_some_and(|message| message.contains(words))
    };
    let has_empty_map = ["data", "binaryData"]
        .iter()
        .any(|name| sent[name] == json!({}));
    [
        "failed to allocate",
        "provided port is",
        "duplicate nodePort",
        "unknown time zone",
    ]
    .into_iter()
    .any(says)
        || has_empty_map && says("when `immutable` is set")
}

/// The server stores this field, and hides it from all but the replies to status writes and deletes.
pub(crate) fn hide_unused_traffic_policy(reply: &mut Value) {
    if reply["spec"]["type"] == "ExternalName" {
        reply["spec"]
            .as_object_mut()
            .unwrap()
            .remove("internalTrafficPolicy");
    }
}

/// The server adds such a cause to the proper one when it cannot read one of a Pod's addresses.
pub(crate) fn is_cause(cause: &Value) -> bool {
    cause["reason"] == "InternalError"
}

/// Whether a warning is about the certificate in a Secret, or the deletion of a Job.
pub(crate) fn is_warning(warning: &str) -> bool {
    warning.starts_with("tls: ") || warning.starts_with("child pods are preserved")
}

/// Removes from the server's answer what it has just allocated, where `predicted` leaves a gap.
pub(crate) fn forget_allocations(real: &mut Value, predicted: &Value, stored: &Value) {
    let Some(spec) = real
        .pointer_mut("/stored/spec")
        .filter(|_| predicted["stored"]["kind"] == "Service")
    else {
        return;
    };
    let (predicted, stored) = (&predicted["stored"]["spec"], &stored["spec"]);
    let forget = |real: &mut Value, predicted: &Value, stored: &Value, name: &str| {
        if predicted[name].is_null() && real[name] != stored[name] {
            real.as_object_mut().unwrap().remove(name);
        }
    };
    for name in ["clusterIP", "clusterIPs", "healthCheckNodePort"] {
        forget(spec, predicted, stored, name);
    }
    let ports = spec.get_mut("ports").and_then(Value::as_array_mut);
    for (index, port) in ports.into_iter().flatten().enumerate() {
        let mut earlier = stored["ports"].as_array().into_iter().flatten();
        let namesake = earlier
            .find(|old| old["name"] == port["name"])
            .unwrap_or(&Value::Null);
        forget(port, &predicted["ports"][index], namesake, "nodePort");
    }
}
