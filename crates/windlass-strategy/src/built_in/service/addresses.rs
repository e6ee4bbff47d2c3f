//! The addresses, and ranges of them, that a Service names.

use std::net::IpAddr;

use serde_json::Value;

use crate::field::Field;
use crate::pod_template::{Gates, network};
use crate::{FeatureGate, json};

/// Checks an address. One that is in the `stored` list is spared the strict rules.
pub(super) fn validate_new(address: &Field<'_>, stored: &Value, gates: Gates) {
    let is_stored = || json::items(stored).contains(address.value());
    if !gates.is_on(FeatureGate::StrictIPCIDRValidation) || !is_stored() {
        network::validate_address(address, gates);
    }
}

pub(super) fn validate_routable(field: &Field<'_>) {
    let is_local = |address: IpAddr| match address {
        _ if address.is_unspecified() || address.is_loopback() => true,
        IpAddr::V4(address) => {
            address.is_link_local() || address.octets().starts_with(&[224, 0, 0])
        }
        IpAddr::V6(address) => {
            address.is_unicast_link_local() || address.segments()[0] & 0xff0f == 0xff02
        }
    };
    if network::parse_address(field.text()).is_some_and(is_local) {
        field.invalid("must not be an unspecified, loopback or link-local address");
    }
}

/// Checks `text`, which is all or part of `field`. It may have white space around it.
pub(super) fn validate_range(field: &Field<'_>, text: &str, gates: Gates) {
    match Range::parse(text.trim()) {
        None => field.invalid("must be a range of addresses, as in 192.0.2.0/24"),
        Some(range)
            if gates.is_on(FeatureGate::StrictIPCIDRValidation) && !range.is_unambiguous =>
        {
            field.invalid("must have no leading zeros, and no bits set past the prefix");
        }
        Some(_) => {}
    }
}

pub(super) fn warn_of_range(field: &Field<'_>) {
    if Range::parse(field.text()).is_some_and(|range| !range.is_unambiguous || !range.is_standard) {
        field.warn(format!(
            "{:?} is not the standard form of a range",
            field.text()
        ));
    }
}

/// How a range of addresses is written.
struct Range {
    is_unambiguous: bool,
    is_standard: bool,
}

impl Range {
    fn parse(text: &str) -> Option<Self> {
        let (start, digits) = text.split_once('/')?;
        let address = network::parse_address(start)?;
        let length: u32 = digits.parse().ok().filter(|_| !digits.starts_with('+'))?;
        let width: u32 = if start.contains(':') { 128 } else { 32 };
        let zeros = match address {
            IpAddr::V4(address) => address.to_bits().trailing_zeros(),
            IpAddr::V6(address) => address.to_bits().trailing_zeros(),
        };
        Some(Self {
            is_unambiguous: zeros >= width.checked_sub(length)?
                && start.parse() == Ok(address)
                && digits == length.to_string(),
            is_standard: start == address.to_string(),
        })
    }
}
