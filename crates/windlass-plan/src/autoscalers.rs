//! Matches HorizontalPodAutoscalers with the objects whose replica count they set.

use serde_json::Value;
use windlass_object::ObjectId;

/// The group and kind of an autoscaler.
pub const AUTOSCALER: (&str, &str) = ("autoscaling", "HorizontalPodAutoscaler");

/// The [address](address_of) of what an autoscaler scales.
pub fn target_of(autoscaler: &Value) -> Option<String> {
    let target = &autoscaler["spec"]["scaleTargetRef"];
    let api_version = target["apiVersion"].as_str().unwrap_or_default();
    let parts = [
        autoscaler["metadata"]["namespace"].as_str()?,
        api_version.split_once('/').map_or("", |(group, _)| group),
        target["kind"].as_str()?,
        target["name"].as_str()?,
    ];
    Some(parts.join("/"))
}

/// Text that names an object as an autoscaler would.
pub fn address_of(id: &ObjectId) -> String {
    let namespace = id.key().namespace().unwrap_or_default();
    [
        namespace,
        id.gvk().group(),
        id.gvk().kind(),
        id.key().name(),
    ]
    .join("/")
}
