//! Ports, host names and DNS.

use std::collections::HashSet;
use std::net::IpAddr;
use std::ops::RangeInclusive;

use super::gates::{FeatureGate, Gates};
use crate::field::Field;
use crate::syntax;

pub(crate) const PORTS: RangeInclusive<i64> = 1..=65535;
const MAX_NAMESERVERS: usize = 3;
const MAX_SEARCHES: usize = 32;
const MAX_SEARCH_BYTES: usize = 2048;

pub(super) fn validate(spec: &Field<'_>, gates: Gates) {
    if spec.get("hostNetwork").is_true() {
        for port in spec
            .each("containers")
            .flat_map(|container| container.each("ports"))
        {
            if let Some(host) = port
                .find("hostPort")
                .filter(|host| host.int() != port.get("containerPort").int())
            {
                host.invalid("must equal containerPort on the host's network");
            }
        }
    }
    spec.find_all(&["hostname", "subdomain"])
        .for_each(|name| name.matches(syntax::DNS_LABEL));
    if let Some(name) = spec.find("hostnameOverride") {
        for other in ["setHostnameAsFQDN", "hostNetwork"]
            .into_iter()
            .filter(|other| spec.get(*other).is_true())
        {
            name.forbidden(format!("cannot be set together with {other}"));
        }
        name.no_longer_than(64);
        name.matches(syntax::DNS_SUBDOMAIN);
    }
    for alias in spec.each("hostAliases") {
        validate_address(&alias.get("ip"), gates);
        alias
            .each("hostnames")
            .for_each(|name| name.matches(syntax::DNS_SUBDOMAIN));
    }
    validate_dns(spec, gates);
}

fn validate_dns(spec: &Field<'_>, gates: Gates) {
    let (policy, config) = (spec.get("dnsPolicy"), spec.get("dnsConfig"));
    let (servers, searches) = (config.get("nameservers"), config.get("searches"));
    policy.one_of(&["ClusterFirstWithHostNet", "ClusterFirst", "Default", "None"]);
    if policy.text() == "None" && !servers.is_set() {
        let missing = if config.is_set() { servers } else { config };
        return missing.required("dnsPolicy None needs a nameserver");
    }
    if servers.len() > MAX_NAMESERVERS {
        servers.invalid(format!("must have at most {MAX_NAMESERVERS} items"));
    }
    servers
        .items()
        .for_each(|server| validate_address(&server, gates));
    let with_spaces: usize = searches.items().map(|domain| domain.text().len() + 1).sum();
    if searches.len() > MAX_SEARCHES || with_spaces > MAX_SEARCH_BYTES + 1 {
        searches.invalid(format!("must have at most {MAX_SEARCHES} items, and {MAX_SEARCH_BYTES} bytes when joined by spaces"));
    }
    searches
        .items()
        .for_each(|domain| domain.matches(syntax::SEARCH_DOMAIN));
    config
        .each("options")
        .filter(|option| !option.has("name"))
        .for_each(|option| option.required("needs a name"));
}

pub(super) fn validate_ports(container: &Field<'_>) {
    let mut names = HashSet::new();
    for port in container.each("ports") {
        if let Some(name) = port.find("name") {
            name.matches(syntax::PORT_NAME);
            if syntax::PORT_NAME.allows(name.text()) && !names.insert(name.text()) {
                name.duplicate();
            }
        }
        match port.get("containerPort") {
            number if number.int() == 0 => number.required(""),
            number => number.within(PORTS),
        }
        port.get("hostPort").within(PORTS);
        port.get("protocol").one_of(&["SCTP", "TCP", "UDP"]);
    }
}

/// Checks that containers which run together do not ask for the same port of the host.
pub(super) fn validate_host_ports<'a>(containers: impl IntoIterator<Item = Field<'a>>) {
    let mut taken = HashSet::new();
    for port in containers
        .into_iter()
        .flat_map(|container| container.each("ports"))
    {
        if let Some(host) = port.find("hostPort")
            && !taken.insert((port.text_of("protocol"), port.text_of("hostIP"), host.int()))
        {
            host.duplicate();
        }
    }
}

/// Checks a port that is given by number or by name.
pub(crate) fn validate_port_reference(port: &Field<'_>) {
    if port.value().is_string() {
        port.matches(syntax::PORT_NAME);
    } else {
        port.within(PORTS);
    }
}

pub(crate) fn validate_address(field: &Field<'_>, gates: Gates) {
    match parse_address(field.text()) {
        None => field.invalid("must be an IP address"),
        Some(address)
            if gates.is_on(FeatureGate::StrictIPCIDRValidation)
                && field.text().parse() != Ok(address) =>
        {
            field.invalid(format!("is ambiguous: write {address}"));
        }
        Some(_) => {}
    }
}

/// Reads an address as the server does: leading zeros mean nothing, and IPv4 in IPv6 is IPv4.
pub(crate) fn parse_address(text: &str) -> Option<IpAddr> {
    let without_zeros = |mut group: &'_ str| {
        while let Some(rest) = group
            .strip_prefix('0')
            .filter(|rest| rest.starts_with(|c: char| c.is_ascii_hexdigit()))
        {
            group = rest;
        }
        group.to_owned()
    };
    let plain: String = text
        .split_inclusive(['.', ':'])
        .map(without_zeros)
        .collect();
    plain
        .parse()
        .ok()
        .map(|address: IpAddr| address.to_canonical())
}

pub(crate) fn warn_of_address(field: &Field<'_>) {
    if let Some(address) =
        parse_address(field.text()).filter(|address| address.to_string() != field.text())
    {
        field.warn(format!(
            "{:?} is not the standard form of {address}",
            field.text()
        ));
    }
}
