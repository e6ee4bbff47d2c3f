//! The defaults that a Pod gets and a template does not.

use std::collections::HashMap;

use serde_json::Value;

use super::OWN_CONTAINERS;
use crate::built_in::kind::Checked;
use crate::pod_template::Gates;
use crate::pod_template::resources::{HUGE_PAGES, peak_usage};
use crate::{FeatureGate, Quantity, field, json};

pub(super) fn fill(pod: &mut Value, gates: Gates) -> Checked<()> {
    let Some(spec) = pod.get_mut("spec") else {
        return Ok(());
    };
    json::fill(spec, &["enableServiceLinks"], true);
    if spec["terminationGracePeriodSeconds"]
        .as_i64()
        .is_some_and(i64::is_negative)
    {
        json::set(spec, &["terminationGracePeriodSeconds"], 1);
    }
    for list in OWN_CONTAINERS {
        json::for_each_mut(spec, &[list, "resources"], &mut |resources| {
            request_limits(resources, |_| true)
        });
        if spec["hostNetwork"] == true {
            json::for_each_mut(spec, &[list, "ports"], &mut |port| {
                if let Some(number) = port["containerPort"].as_i64().filter(|number| *number != 0) {
                    json::fill(port, &["hostPort"], number);
                }
            });
        }
    }
    if gates.is_on(FeatureGate::PodLevelResources) {
        fill_pod_resources(spec);
    }
    Ok(())
}

/// What has a limit and no request is requested in full.
fn request_limits(resources: &mut Value, applies: fn(&str) -> bool) {
    let limits = resources["limits"].clone();
    for (name, limit) in json::entries(&limits).filter(|(name, _)| applies(name)) {
        json::fill(resources, &["requests", name], limit.clone());
    }
}

fn fill_pod_resources(spec: &mut Value) {
    let has = |spec: &Value, list: &str| !spec["resources"][list].is_null();
    if has(spec, "limits") || has(spec, "requests") {
        for (name, total) in totals(spec, "limits") {
            if name.starts_with(HUGE_PAGES) && spec["resources"]["requests"][&name].is_null() {
                json::fill(spec, &["resources", "limits", &name], total);
            }
        }
    }
    if has(spec, "limits") {
        for (name, total) in totals(spec, "requests") {
            if matches!(&*name, "cpu" | "memory") {
                json::fill(spec, &["resources", "requests", &name], total);
            }
        }
        json::for_each_mut(spec, &["resources"], &mut |resources| {
            request_limits(resources, |name| {
                matches!(name, "cpu" | "memory") || name.starts_with(HUGE_PAGES)
            });
        });
    }
}

/// The most of each resource that the containers need at once.
fn totals(spec: &Value, list: &'static str) -> Vec<(String, String)> {
    let mut amounts: HashMap<_, Vec<_>> = HashMap::new();
    for container in OWN_CONTAINERS
        .into_iter()
        .flat_map(|containers| json::items(&spec[containers]))
    {
        for (name, amount) in json::entries(&container["resources"][list]) {
            amounts
                .entry(name)
                .or_default()
                .extend(Quantity::from_json(amount));
        }
    }
    let written = |(name, nanos): (&str, i128)| {
        // The server keeps the notation of an amount that is the total, or else of the first.
        let model = amounts
            .get(name)?
            .iter()
            .min_by_key(|amount| (amount.nanos() != nanos, amount.nanos() == 0))?;
        Some((name.to_owned(), model.with_nanos(nanos).to_string()))
    };
    field::read(spec, |spec| {
        peak_usage(spec, list)
            .into_iter()
            .filter_map(written)
            .collect()
    })
}
