//! The addresses and node ports of Services.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;
use std::ops::RangeInclusive;

use serde_json::{Value, json};
use windlass_strategy::{FieldError, Rejection};

use super::Server;
use crate::error::Result;
use crate::json::{self, items, items_mut, text};
use crate::kinds::Resource;

/// 10.96.0.0/12, but for its first two addresses and its last.
const ADDRESSES: RangeInclusive<u64> = 0x0a60_0002..=0x0a6f_fffe;
const NODE_PORTS: RangeInclusive<u64> = 30_000..=32_767;

impl Server {
    /// Fills in what a valid Service leaves to the server, and refuses what another one has.
    pub(super) fn allocate(
        &mut self,
        resource: &Resource,
        service: &mut Value,
        old: Option<&Value>,
    ) -> Result<()> {
        let name = json::name(service).to_owned();
        let is_it =
            |it: &Value| json::name(it) == name && json::namespace(it) == json::namespace(service);
        let others = self.store.list("services").filter(|it| !is_it(it));
        let taken: BTreeSet<_> = others.flat_map(|it| held_by(it)).collect();
        let mut own = held_by(service);
        let mut settle = |asked: Option<u64>, range: RangeInclusive<u64>, path: &str| {
            let start = self.random.u64(range.clone());
            let mut candidates = (start..=*range.end()).chain(*range.start()..start);
            let free = || candidates.find(|it| !taken.contains(it) && !own.contains(it));
            let number = asked.or_else(free);
            let number = number.filter(|it| range.contains(it) && !taken.contains(it));
            own.extend(number);
            number.ok_or_else(|| {
                let error = FieldError::invalid(path, Value::Null, "is taken or out of range");
                Rejection::invalid(&resource.gvk, &name, vec![error])
            })
        };

        let spec = service["spec"].clone();
        let needs_address = old.is_none_or(|old| resource.is_external_name(old));
        if needs_address && spec["type"] != "ExternalName" && spec["clusterIP"] != "None" {
            let number = settle(address_of(&spec), ADDRESSES, "spec.clusterIPs")?;
            let address = Ipv4Addr::from_bits(number.try_into().unwrap_or_default()).to_string();
            json::set(service, "spec.clusterIPs", json!([address]));
            json::set(service, "spec.clusterIP", address);
        }
        let is_balanced = spec["type"] == "LoadBalancer";
        let needs_ports = spec["type"] == "NodePort"
            || (is_balanced && spec["allocateLoadBalancerNodePorts"] != false);
        let ports = items_mut(service, "/spec/ports");
        for index in 0..ports.len() {
            // One number serves a port's every protocol.
            let is_sibling = |it: &&Value| needs_ports && it["port"] == ports[index]["port"];
            let known = [&ports[index]]
                .into_iter()
                .chain(ports.iter().filter(is_sibling));
            let asked = { known }.find_map(|it| it["nodePort"].as_u64());
            if needs_ports || asked.is_some() {
                let path = format!("spec.ports[{index}].nodePort");
                let number = settle(asked, NODE_PORTS, &path)?;
                json::set(&mut ports[index], "nodePort", number);
            }
        }
        if is_balanced && spec["externalTrafficPolicy"] == "Local" {
            let path = "spec.healthCheckNodePort";
            let port = settle(spec["healthCheckNodePort"].as_u64(), NODE_PORTS, path)?;
            json::set(service, path, port);
        }
        Ok(())
    }
}

fn address_of(spec: &Value) -> Option<u64> {
    let address: Ipv4Addr = text(&spec["clusterIP"]).parse().ok()?;
    Some(address.to_bits().into())
}

/// Its address and its ports, whose ranges do not overlap.
fn held_by(service: &Value) -> Vec<u64> {
    let spec = &service["spec"];
    let ports = items(&spec["ports"]).iter().map(|port| &port["nodePort"]);
    let ports = ports.chain([&spec["healthCheckNodePort"]]);
    (ports.filter_map(Value::as_u64).chain(address_of(spec))).collect()
}
