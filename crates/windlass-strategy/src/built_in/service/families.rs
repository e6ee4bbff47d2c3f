//! The IP families of a Service, and how its cluster IPs must agree with them.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::{addresses, is_headless};
use crate::built_in::kind::Checked;
use crate::field::{self, Field};
use crate::json;
use crate::pod_template::{Gates, network};

const IPV4: &str = "IPv4";
const IPV6: &str = "IPv6";
const SINGLE: &str = "SingleStack";
const PREFER_DUAL: &str = "PreferDualStack";
const REQUIRE_DUAL: &str = "RequireDualStack";
const LISTS: [&str; 2] = ["clusterIPs", "ipFamilies"];

/// Fills in the policy and the families. The server stops at the first step that finds an error.
pub(super) fn settle(spec: &mut Value, old: &Value, gates: Gates) -> Checked<()> {
    let unchanged = ["ipFamilyPolicy"]
        .iter()
        .chain(&LISTS)
        .all(|name| spec[name] == old[name]);
    if unchanged && spec["ipFamilyPolicy"] == PREFER_DUAL {
        return Ok(());
    }
    // Nothing is allocated for such a Service, so it may have any family in any cluster.
    let is_manual = spec["clusterIP"] == "None" && spec["selector"].is_null();
    let usual = if is_manual { REQUIRE_DUAL } else { SINGLE };
    json::fill(
        spec,
        &["ipFamilyPolicy"],
        old["ipFamilyPolicy"].as_str().unwrap_or(usual),
    );
    check(spec, &|spec| validate_form(spec, old, gates))?;

    let is_single = spec["ipFamilyPolicy"] == SINGLE;
    for name in LISTS {
        if is_single
            && spec[name] == old[name]
            && let Some(Value::Array(items)) = spec.get_mut(name)
        {
            items.truncate(1);
        }
    }
    // The old object's addresses show which other family the cluster has.
    let is_served = |family: &str| {
        family == IPV4
            || json::items(&old["clusterIPs"])
                .iter()
                .any(|it| family_of(it) == Some(family))
    };
    check(spec, &|spec| validate_policy(spec, old, &is_served))?;

    let mut families = json::items(&spec["ipFamilies"]).to_vec();
    let implied = json::items(&spec["clusterIPs"]).iter().skip(families.len());
    families.extend(implied.filter_map(family_of).map(Value::from));
    if families.is_empty() {
        families.push(IPV4.into());
    }
    if let [only] = &families[..]
        && is_manual
        && !is_single
    {
        families.push(json!(if only == IPV4 { IPV6 } else { IPV4 }));
    }
    json::set(spec, &["ipFamilies"], families);
    if is_manual {
        return Ok(());
    }
    check(spec, &|spec| {
        if spec.text_of("ipFamilyPolicy") == REQUIRE_DUAL && !is_served(IPV6) {
            spec.get("ipFamilyPolicy")
                .invalid("needs a dual-stack cluster");
        }
        for family in spec
            .each("ipFamilies")
            .filter(|family| !is_served(family.text()))
        {
            family.invalid("the cluster has no such addresses");
        }
    })
}

fn check(spec: &Value, rules: &dyn Fn(&Field<'_>)) -> Checked<()> {
    let errors = field::validate(spec, "spec".into(), rules);
    if errors.is_empty() {
        Ok(())
    } else {
        Err(errors)
    }
}

fn validate_form(spec: &Field<'_>, old: &Value, gates: Gates) {
    let (list, families) = (spec.get("clusterIPs"), spec.get("ipFamilies"));
    if spec.has("clusterIP") && !list.is_set() {
        list.required("");
    } else if list.value()[0] != spec.value()["clusterIP"] {
        list.invalid("must start with clusterIP");
    }
    let mut seen = HashSet::new();
    for family in families.items() {
        family.one_of(&[IPV4, IPV6]);
        if !seen.insert(family.text()) {
            family.duplicate();
        }
    }
    spec.get("ipFamilyPolicy")
        .one_of(&[PREFER_DUAL, REQUIRE_DUAL, SINGLE]);

    let starts_headless = list.index(0).text() == "None";
    let readable = list.passes(|| {
        if starts_headless && list.len() > 1 {
            list.invalid("None must stand alone");
        }
        for address in list.items().skip(starts_headless.into()) {
            addresses::validate_new(&address, &old["clusterIPs"], gates);
        }
    });
    let kinds: HashSet<_> = list
        .items()
        .map(|address| family_of(address.value()))
        .collect();
    if list.len() > 2 || readable && kinds.len() < list.len() {
        list.invalid("must have at most one address of each family");
    }
    if readable && !is_headless(spec.value()) {
        for (address, family) in list.items().zip(families.items()) {
            if matches!(family.text(), IPV4 | IPV6)
                && family_of(address.value()) != Some(family.text())
            {
                address.invalid(format!("must be an {} address", family.text()));
            }
        }
    }
}

fn validate_policy(spec: &Field<'_>, old: &Value, is_served: &dyn Fn(&str) -> bool) {
    let policy = spec.get("ipFamilyPolicy");
    for name in LISTS {
        let count = spec.get(name).len();
        if policy.text() == SINGLE && count == 2 {
            policy.invalid(format!("must be dual-stack, for two {name}"));
        } else if policy.text() != SINGLE && count == 1 && json::items(&old[name]).len() == 2 {
            policy.invalid(format!("must be {SINGLE}, to give up one of the {name}"));
        }
    }
    for address in spec.each("clusterIPs").skip(spec.get("ipFamilies").len()) {
        if family_of(address.value()).is_some_and(|family| !is_served(family)) {
            address.invalid("the cluster has no such addresses");
        }
    }
}

fn family_of(address: &Value) -> Option<&'static str> {
    network::parse_address(json::text(address))
        .map(|address| if address.is_ipv4() { IPV4 } else { IPV6 })
}
