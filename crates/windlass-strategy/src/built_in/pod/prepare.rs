//! What the server adds to a new Pod.

use serde_json::{Value, json};

use super::OWN_CONTAINERS;
use crate::built_in::kind::Write;
use crate::pod_template::CONTAINER_LISTS;
use crate::pod_template::affinity::{POD_AFFINITIES, PREFERRED, REQUIRED};
use crate::pod_template::annotations::{CONTAINER_APP_ARMOR, LOCALHOST};
use crate::{FeatureGate, Quantity, json, schema};

pub(super) fn prepare(pod: &mut Value, write: &Write<'_>) {
    if !write.is_create() {
        return;
    }
    let class = quality_of_service(&pod["spec"]);
    json::set(
        pod,
        &["status"],
        json!({"phase": "Pending", "qosClass": class}),
    );
    if !pod["spec"]["schedulingGates"].is_null() {
        let condition = json!({
            "type": "PodScheduled",
            "status": "False",
            "reason": "SchedulingGated",
            "message": "Scheduling is blocked due to non-empty scheduling gates",
            "lastTransitionTime": schema::format_time(write.request.timestamp()),
        });
        json::set(pod, &["status", "conditions"], vec![condition]);
    }

    let labels = pod["metadata"]["labels"].clone();
    let merge = &mut |term: &mut Value| select_by_own_labels(term, &labels);
    for affinity in POD_AFFINITIES {
        json::for_each_mut(pod, &["spec", "affinity", affinity, REQUIRED], merge);
        json::for_each_mut(
            pod,
            &["spec", "affinity", affinity, PREFERRED, "podAffinityTerm"],
            merge,
        );
    }
    if write
        .gates
        .is_on(FeatureGate::MatchLabelKeysInPodTopologySpread)
    {
        json::for_each_mut(pod, &["spec", "topologySpreadConstraints"], merge);
    }
}

/// Adds to the term's selector an expression for each of its label keys that the Pod has.
fn select_by_own_labels(term: &mut Value, labels: &Value) {
    let mut expressions = json::items(&term["labelSelector"]["matchExpressions"]).to_vec();
    for (list, operator) in [("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn")] {
        for key in json::items(&term[list]) {
            if let Some(value) = labels.get(json::text(key)) {
                expressions.push(json!({"key": key, "operator": operator, "values": [value]}));
            }
        }
    }
    if !expressions.is_empty() && term["labelSelector"].is_object() {
        json::set(term, &["labelSelector", "matchExpressions"], expressions);
    }
}

fn quality_of_service(spec: &Value) -> &'static str {
    let containers = OWN_CONTAINERS
        .into_iter()
        .flat_map(|list| json::items(&spec[list]));
    let holders: Vec<_> = if spec["resources"].is_null() {
        containers.collect()
    } else {
        vec![spec]
    };
    let pairs: Vec<_> = (holders.iter())
        .flat_map(|holder| {
            ["cpu", "memory"].map(|name| {
                ["requests", "limits"].map(|list| {
                    Quantity::from_json(&holder["resources"][list][name])
                        .map_or(0, |amount| amount.nanos())
                })
            })
        })
        .collect();
    if pairs.iter().all(|pair| *pair == [0, 0]) {
        "BestEffort"
    } else if pairs
        .iter()
        .all(|[request, limit]| *limit > 0 && request == limit)
    {
        "Guaranteed"
    } else {
        "Burstable"
    }
}

/// Gives containers the profiles that the deprecated annotations name, and warns of those.
pub(super) fn copy_app_armor_annotations(pod: &mut Value) -> Vec<String> {
    let mut warnings = Vec::new();
    if pod["spec"]["os"]["name"] == "windows" {
        return warnings;
    }
    let annotations = pod["metadata"]["annotations"].clone();
    let shared = pod["spec"]["securityContext"]
        .get("appArmorProfile")
        .cloned();
    for list in CONTAINER_LISTS {
        json::for_each_mut(pod, &["spec", list], &mut |container| {
            let key = format!("{CONTAINER_APP_ARMOR}{}", json::text(&container["name"]));
            let Some(annotation) = annotations[&key].as_str() else {
                return;
            };
            let profile = app_armor_profile(annotation);
            if !container["securityContext"]["appArmorProfile"].is_null()
                || profile.is_some() && profile == shared
            {
                return;
            }
            warnings.push(format!(
                "metadata.annotations[{key}]: is deprecated; set the field appArmorProfile"
            ));
            if let Some(profile) = profile {
                json::set(container, &["securityContext", "appArmorProfile"], profile);
            }
        });
    }
    warnings
}

fn app_armor_profile(annotation: &str) -> Option<Value> {
    match (annotation, annotation.strip_prefix(LOCALHOST)) {
        ("unconfined", _) => Some(json!({"type": "Unconfined"})),
        ("runtime/default", _) => Some(json!({"type": "RuntimeDefault"})),
        (_, Some(name)) if name.trim() == name && (1..4096).contains(&name.len()) => {
            Some(json!({"type": "Localhost", "localhostProfile": name}))
        }
        _ => None,
    }
}
